"""Small tables with known structure, and comparisons between models."""

import numpy as np
import pandas as pd
import pyarrow as pa

# On tables this small, Java's optimising compiler would only take a core.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"
QUICK_SPARK = {
    "spark.master": "local[2]",
    "spark.sql.session.timeZone": "UTC",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    # Most of the suite's time goes on Delta commits of a few rows. These make them cheaper.
    "spark.databricks.delta.allFilesInCrc.enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.codegen.cache.maxEntries": "5000",
}
QUICK = {"sample_size": 150, "max_epochs": 2}  # less than the rows, so that epochs are distributed


def planted(rows=400, features=8, rank=3, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    parts = np.random.default_rng(0).gamma(0.5, 1, (rank, features))
    return random.gamma(0.5, 1, (rows, rank)) @ parts + random.normal(0, noise, (rows, features))


def names_for(values):
    return [f"x{index}" for index in range(values.shape[1])]


def with_ids(values, first=0):
    table = pd.DataFrame(values, columns=names_for(values))
    table.insert(0, "id", np.arange(first, first + len(values)))
    return table


def as_frame(spark, table, partitions=2):
    from nmfspark.spark.runtime.frames import to_frame

    return to_frame(spark, pa.Table.from_pandas(table, preserve_index=False)).repartition(
        partitions
    )


def cosines(first, second):
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / lengths


def embedding_of(frame, order="id"):
    rows = sorted(frame.select(order, "embedding").collect(), key=lambda row: row[0])
    return np.array([np.asarray(row.embedding) for row in rows])


def read_delta(path):
    """Through `deltalake`, which shares no code with Spark."""
    from deltalake import DeltaTable, QueryBuilder

    table = DeltaTable(str(path))
    rows = QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all()
    return pa.table(rows, schema=pa.schema(table.schema().to_arrow())).to_pandas()


def customers(rows=600, seed=0):
    """Three groups, each with a plan of its own, and high in cash, purchases or age."""
    random, group = np.random.default_rng(seed), np.arange(rows) % 3
    sizes = np.array([1000, 50, 20]) * (1 + 2 * np.eye(3)[group] + random.normal(0, 0.2, (rows, 3)))
    return pd.DataFrame(sizes, columns=["cash", "purchases", "age"]).assign(
        visits=random.normal(10, 2, rows),
        plan=np.array(["gold", "silver", "basic"])[group],
        paper=np.where(random.random(rows) < 0.5, "yes", "no"),
    )


def hidden_signal(rows, seed=0):
    """A table of rank 3 with noise, and a signal that lies only in two columns' own noise."""
    values = planted(rows, 12, seed=seed)
    noise = np.random.default_rng(seed + 100).normal(size=(rows, 2))
    values[:, -2:] = values[:, :1] + 0.3 * values[:, 0].std() * noise
    return values, (noise[:, 0] - noise[:, 1]) / np.sqrt(2)
