"""Appending computed columns leaves the others as they are."""

import os

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T

from nmfspark.data.arrow import as_vectors
from nmfspark.errors import InputError
from nmfspark.spark.scan.appending import with_computed
from nmfspark.spark.scan.plan import plan_scan
from tests.spark.scanned import every_type, table_of, write_arrow


def map_rows(df, compute, added):
    return with_computed(df, df.columns, compute, added)


def count_rows(batch):
    return [pa.array(range(batch.num_rows), pa.int64())]


def plan_of(df):
    return df._jdf.queryExecution().executedPlan().toString()


def test_appending_leaves_every_column_untouched(spark):
    df = every_type(spark).select(
        "*",
        F.expr("map('k', moment)").alias("a.b"),
        F.expr("named_struct('x y', id, 'z', list)").alias("tick`", metadata={"unit": "€"}),
        F.lit(1).alias("id"),
        F.lit(None).alias("c0"),
    )
    names = df.columns
    added = T.StructType().add("c1", VectorUDT()).add("n", "long", nullable=False)

    def compute(batch):
        assert batch.schema.names == names
        return [batch.column("vector"), *count_rows(batch)]

    out = map_rows(df, compute, added)
    assert out.schema == T.StructType(df.schema.fields + added.fields)
    assert [row[:-1] for row in out.collect()] == [(*row, row.vector) for row in df.collect()]


def test_appending_follows_a_delta_table_unless_it_is_pinned(spark, tmp_path):
    def is_direct(df):
        return any(sign in plan_of(df) for sign in ("Range", "row_index"))

    spark.range(3).write.format("delta").save(str(tmp_path))
    latest, pinned = (
        map_rows(reader.load(str(tmp_path)), count_rows, T.StructType().add("n", "long"))
        for reader in (
            spark.read.format("delta"),
            spark.read.format("delta").option("versionAsOf", 0),
        )
    )
    spark.range(2).write.format("delta").mode("append").save(str(tmp_path))
    assert (latest.count(), is_direct(latest)) == (5, False)
    assert (pinned.count(), is_direct(pinned)) == (3, True)


def test_appending_keeps_char_and_varchar(spark):
    spark.sql("CREATE TABLE padded (a char(3), b varchar(3)) USING parquet")
    spark.sql("INSERT INTO padded VALUES ('x', 'y')")
    df = spark.table("padded")
    out = map_rows(df, count_rows, T.StructType().add("n", "long"))
    assert out.schema.fields[:2] == df.schema.fields
    assert out.collect() == [("x  ", "y", 0)]
    assert table_of(plan_scan(df, ["a", "b"])).to_pydict() == {"a": ["x  "], "b": ["y"]}
    spark.sql("DROP TABLE padded")


def test_appending_names_a_column_that_arrow_cannot_carry(spark):
    with pytest.raises(InputError, match="'age' has type interval"):
        map_rows(spark.sql("SELECT INTERVAL 1 YEAR AS age"), count_rows, T.StructType())


def test_appending_on_a_stream(spark, numbers, tmp_path):
    stream = spark.readStream.schema("id long, x double").parquet(os.path.dirname(numbers))
    out = map_rows(stream, lambda batch: [batch.column("x")], T.StructType().add("y", "double"))
    writer = out.writeStream.format("memory").queryName("streamed").trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path)).start().awaitTermination()
    assert sorted(spark.table("streamed").collect()) == [(i, i / 2, i / 2) for i in range(10)]


@pytest.mark.parametrize("file_format", ["parquet", "delta"], ids=["direct", "through Spark"])
def test_later_filters_and_choices_of_columns_reach_the_scan(spark, tmp_path, file_format):
    if not hasattr(F, "arrow_udf"):
        pytest.skip("Spark has Arrow UDFs from 4.1")
    rows = "id", "id / 2 AS x", "'unread' AS note", "INTERVAL 1 YEAR AS age"
    spark.range(50).selectExpr(*rows[: 3 if file_format == "delta" else 4]).write.save(
        str(tmp_path), file_format, "overwrite"
    )
    df = spark.read.load(str(tmp_path), file_format)

    def double(batch):
        assert batch.schema.names == ["x"]
        return [pa.array(2 * batch["x"].to_numpy())]

    out = with_computed(df, ["x"], double, T.StructType().add("y", "double"))
    assert out.columns == [*df.columns, "y"]
    one = out.where(df.id == 7).select(df.id, "y")
    assert one.collect() == [(7, 7.0)]
    assert "EqualTo(id,7)" in plan_of(one)
    assert "note" not in plan_of(one)
    assert "Python" not in plan_of(out.select("id", "note"))
    assert sorted(out.where("y > 47").select("id", "y").collect()) == [(48, 48.0), (49, 49.0)]


def test_two_appended_columns_survive_a_sort_and_a_join(spark, tmp_path):
    ids = np.arange(30_000)
    path = write_arrow(tmp_path / "t.parquet", {"id": ids, "x": ids / 2}, row_group_size=7_000)
    out = spark.read.parquet(path)
    for name in "yz":
        out = with_computed(out, ["x"], lambda b: [b["x"]], T.StructType().add(name, "double"))
    last = out.orderBy(F.desc("id")).select("id", "y", "z").take(2)
    assert last == [(29_999, 14_999.5, 14_999.5), (29_998, 14_999.0, 14_999.0)]
    assert out.alias("a").join(out.alias("b"), "id").where("a.y = b.z").count() == len(ids)


def test_vectors_go_in_and_come_out_over_a_columnar_scan_or_cache(spark, tmp_path):
    vector = Vectors.dense([1.0, 2.0])
    spark.createDataFrame([(1.0, vector)], ["x", "v"]).write.save(str(tmp_path), "delta")
    stored, added = spark.read.load(str(tmp_path), "delta"), T.StructType().add("w", VectorUDT())
    cached = spark.range(1, 2).selectExpr("double(id) AS x").cache()
    for df in stored, cached:
        out = with_computed(df, ["x"], lambda b: [as_vectors(np.outer(b["x"], [1, 2]))], added)
        assert out.collect() == [(*df.first(), vector)]
    cached.unpersist()
