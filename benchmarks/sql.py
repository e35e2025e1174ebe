"""The exported SQL beside `transform`."""

from functools import partial

import duckdb
import numpy as np
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from benchmarks.harness import emptied, faster, features_of, generated, show, timed
from nmfspark import Reducer
from nmfspark.model.fitted import factor_names
from nmfspark.spark.runtime.settings import temporary_conf

_ADDED = ["id", *factor_names(10), "top_factor"]


def _fitted(spark: SparkSession):
    path = generated(1_000_000, 50, 10)
    frame = spark.read.parquet(str(path))
    reducer = Reducer(k=10, inputCols=features_of(path), outputType="array", topFactorCol="top")
    return path, frame, reducer.fit(frame)


def _seconds_to_write(rows: DataFrame, repeats: int) -> float:
    with temporary_conf(rows.sparkSession, {"parquet.enable.dictionary": False}):
        write = rows.write.mode("overwrite").parquet
        return timed(partial(write, str(emptied("written"))), repeats)[0]


def sql(spark: SparkSession) -> None:
    """Score 1,000,000 × 50 at k = 10, Parquet to Parquet: SQL in DuckDB, and Spark's transform"""
    path, frame, model = _fitted(spark)
    through_spark = _seconds_to_write(model.transform(frame).select("id", "embedding", "top"), 5)
    query, output = model.to_sql("t", dialect="duckdb"), str(emptied("scores.parquet"))
    with duckdb.connect() as database:
        database.read_parquet(str(path / "*.parquet")).create_view("t")
        copy = f"COPY (SELECT {', '.join(_ADDED)} FROM ({query})) TO ? (FORMAT parquet)"
        seconds, _ = timed(partial(database.execute, copy, [output]), 5)
    faster("the SQL in DuckDB", seconds, through_spark, 1)
    scored = pq.read_table(output).sort_by("id").select(factor_names(10)).to_pandas()
    expected = model.to_sklearn().transform(pq.read_table(path).sort_by("id"))
    show("largest difference", np.abs(scored.to_numpy() - expected).max(), at_most=1e-5)


def spark_sql(spark: SparkSession) -> None:
    """The same table and model: the SQL in Spark, with its planning, and transform"""
    _, frame, model = _fitted(spark)
    through_spark = _seconds_to_write(model.transform(frame).select("id", "embedding", "top"), 3)
    frame.createOrReplaceTempView("t")
    query = model.to_sql("t")
    seconds, _ = timed(lambda: _seconds_to_write(spark.sql(query).select(_ADDED), 1))
    faster("the SQL in Spark", seconds, through_spark)
