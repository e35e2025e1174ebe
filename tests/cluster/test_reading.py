"""Direct reads from S3 give the rows that Spark reads."""

from dataclasses import replace

import numpy as np
import pytest

from nmfspark.spark.scan.file_systems import FileSystem
from nmfspark.spark.scan.plan import run_scan
from tests.spark.scanned import read_both_ways, table_of

pytestmark = pytest.mark.cluster

COLUMNS = {
    "x": "IF(hash(id, {seed}) % 9 = 0, NULL, randn({seed}))",
    "n": "int(hash(id, {seed}) % 100)",
    "money": "CAST(rand({seed}) * 100 AS decimal(9, 2))",
    "word": "concat('é ', hash(id) % 7)",
    "day": "date_add(DATE'2020-01-01', int(id % 400))",
    "list": "array(float(id), float(rand({seed})))",
    "flag": "id % 3 = 0",
}
CONDITIONS = ["id % 7 = {n}", "id < {n}000", "shop = 'a b/{n}'", "hash(id, {n}) % 4 = 0"]


@pytest.mark.parametrize("seed", range(6))
def test_random_tables_filters_and_deletes(workers, folder, seed):
    random = np.random.default_rng(seed)
    has_vectors, is_mapped, is_partitioned = seed % 2 == 0, seed % 3 == 1, seed > 2

    def condition():
        return random.choice(CONDITIONS).format(n=random.integers(1, 3))

    chosen = random.choice(list(COLUMNS), 5, replace=False)
    columns = [f"{COLUMNS[name].format(seed=seed)} AS {name}" for name in chosen]
    rows = workers.range(0, int(random.integers(20_000, 90_000)), 1, 3)
    writer = rows.selectExpr("id", "concat('a b/', id % 3) AS shop", *columns).write.format("delta")
    options = {
        "delta.enableDeletionVectors": has_vectors,
        "delta.columnMapping.mode": "name" if is_mapped else "none",
        "parquet.block.size": 100_000,  # several row groups in each file
    }
    writer.options(**options).partitionBy(*["shop"] * is_partitioned).save(folder)
    workers.sql(f"DELETE FROM delta.`{folder}` WHERE {condition()}")
    if is_mapped:
        workers.sql(f"ALTER TABLE delta.`{folder}` RENAME COLUMN {chosen[0]} TO `new name`")
    latest = workers.read.load(folder, "delta")
    for frame in latest, workers.read.load(folder, "delta", versionAsOf=0).where(condition()):
        assert len(read_both_ways(frame)["id"]) == frame.count() > 0


def test_spark_reads_what_pyarrow_is_refused(workers, platform, folder, monkeypatch):
    workers.range(10).write.parquet(folder)
    frame, reasons, translate = workers.read.parquet(folder).where("id > 6"), [], FileSystem.of
    assert read_both_ways(frame) == {"id": [7, 8, 9]}

    def with_wrong_key(root, settings):
        files = translate(root, settings)
        options = dict(files.s3_options) | {"secret_key": "wrong"}
        return replace(files, s3_options=tuple(options.items()))

    def collect(scan):
        reasons.append(scan.reason)
        return sorted(table_of(scan)["id"].to_pylist())

    monkeypatch.setattr(FileSystem, "of", with_wrong_key)
    assert run_scan(frame, ["id"], collect) == [7, 8, 9]
    assert reasons == [None, "pyarrow raised OSError on a file"]
