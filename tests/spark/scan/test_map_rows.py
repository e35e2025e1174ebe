"""Appending computed columns leaves the others as they are."""

import os

import pyarrow as pa
import pytest
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T

from nmfspark.errors import InputError
from nmfspark.spark.scan.plan import map_rows, plan_scan
from tests.spark.scanned import every_type, table_of


def count_rows(batch):
    return [pa.array(range(batch.num_rows), pa.int64())]


def test_map_rows_leaves_every_column_untouched(spark):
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


def test_map_rows_follows_a_delta_table_unless_it_is_pinned(spark, tmp_path):
    def is_direct(df):
        return "Range" in df._jdf.queryExecution().analyzed().toString()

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


def test_map_rows_keeps_char_and_varchar(spark):
    spark.sql("CREATE TABLE padded (a char(3), b varchar(3)) USING parquet")
    spark.sql("INSERT INTO padded VALUES ('x', 'y')")
    df = spark.table("padded")
    out = map_rows(df, count_rows, T.StructType().add("n", "long"))
    assert out.schema.fields[:2] == df.schema.fields
    assert out.collect() == [("x  ", "y", 0)]
    assert table_of(plan_scan(df, ["a", "b"])).to_pydict() == {"a": ["x  "], "b": ["y"]}
    spark.sql("DROP TABLE padded")


def test_map_rows_names_a_column_that_arrow_cannot_carry(spark):
    with pytest.raises(InputError, match="'age' has type interval"):
        map_rows(spark.sql("SELECT INTERVAL 1 YEAR AS age"), count_rows, T.StructType())


def test_map_rows_on_a_stream(spark, numbers, tmp_path):
    stream = spark.readStream.schema("id long, x double").parquet(os.path.dirname(numbers))
    out = map_rows(stream, lambda batch: [batch.column("x")], T.StructType().add("y", "double"))
    writer = out.writeStream.format("memory").queryName("streamed").trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path)).start().awaitTermination()
    assert sorted(spark.table("streamed").collect()) == [(i, i / 2, i / 2) for i in range(10)]
