"""Using a fitted model: transforming a table, and scoring it in full or where it has changed."""

from functools import partial

from pyspark.sql import DataFrame, SparkSession

import nmfspark
from benchmarks.harness import (
    as_delta,
    emptied,
    features_of,
    generated,
    show,
    slower,
    timed,
    with_room,
)
from nmfspark import Reducer
from nmfspark.spark.runtime.settings import temporary_conf

_UPDATE = "UPDATE {source} SET x0 = x0 + 1, x1 = 0 WHERE pmod(hash(id), 100) = {night}"
_APPEND = """INSERT INTO {source}
    SELECT id + 1000000 * {night}, * EXCEPT (id) FROM {source} WHERE id < 10000"""


def transform() -> None:
    """Transform and write 1,000,000 × 100, k = 20, × Spark reading it and writing as many floats"""
    with_room(_transforms)  # Spark's own scan and write exhaust the default heap


def _transforms(spark: SparkSession) -> None:
    path = generated()
    columns, delta = features_of(path), str(as_delta(spark, path))
    model = Reducer(k=20, inputCols=columns, outputType="array").fit(spark.read.parquet(str(path)))
    sums = ", ".join(f"float({' + '.join(columns[start::20])})" for start in range(20))

    def seconds_to_write(rows: DataFrame) -> float:
        writer = rows.write.format("delta").mode("overwrite")
        with temporary_conf(spark, {"parquet.enable.dictionary": False}):
            return timed(partial(writer.save, str(emptied("written"))), 3)[0]

    for name, frame in {
        "Parquet": spark.read.parquet(str(path)),
        "Delta at a version": spark.read.load(delta, "delta", versionAsOf=0),
        "Delta's latest": spark.read.load(delta, "delta"),
    }.items():
        floor = seconds_to_write(frame.selectExpr("id", f"array({sums}) AS embedding"))
        ours = seconds_to_write(model.transform(frame).select("id", "embedding"))
        slower(f"ReducerModel.transform, from {name}", ours, floor, 1.5)
        one = model.transform(frame).where("id = 654321").select("id", "embedding")
        slower(
            "  one row, × all rows",
            timed(lambda one=one: one.alias("t").collect(), 3)[0],
            ours,
            0.25,
        )


def nightly() -> None:
    """--incremental, × a full scoring, once 1% of 1,000,000 × 100 has changed, k = 20"""
    with_room(_nights)  # Spark cannot rewrite this table in the default heap


def _nights(spark: SparkSession) -> None:
    source = as_delta(spark, generated())
    place = {"store": emptied("store"), "output": emptied("output")}
    score, nights = partial(nmfspark.transform, source, **place), iter(range(100))

    def enable(feature: str, table: object) -> None:
        spark.sql(f"ALTER TABLE delta.`{table}` SET TBLPROPERTIES (delta.enable{feature} = true)")

    def night(change: str) -> tuple[float, float, str]:
        spark.sql(change.format(source=f"delta.`{source}`", night=next(nights)))
        # Whichever scoring came first would pay for reading the source's new log.
        spark.read.load(str(source), "delta").count()
        seconds, scoring = timed(partial(score, incremental=True))
        return seconds, timed(score)[0], scoring.mode

    def compare(what: str, change: str) -> None:
        ours, full, modes = zip(*(night(change) for _ in range(2)))
        slower(f"{what}, scored as {modes[-1]}", min(ours), min(full), 1.1)

    enable("ChangeDataFeed", source)
    nmfspark.train(source, id="id", k=20, **place)
    compare("updates in every file", _UPDATE)
    refit = nmfspark.train(source, id="id", k=20, **place)
    cosines = [metric.value for metric in refit.metrics if metric.name == "parent_similarity"]
    show("least cosine with the parent's factor, after a refit", min(cosines), at_least=0.95)
    compare("new rows", _APPEND)
    enable("DeletionVectors", source)
    enable("DeletionVectors", place["output"])
    compare("updates, with deletion vectors on both tables", _UPDATE)
