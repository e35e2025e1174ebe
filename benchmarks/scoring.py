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
from nmfspark.store.schemas import ScoringRow
from nmfspark.workflows.summary import Run

_UPDATE = "UPDATE {source} SET x0 = x0 + 1 WHERE pmod(hash(id), 100) = {night}"
_APPEND = """INSERT INTO {source}
    SELECT id + {rows} * {night}, * EXCEPT (id) FROM {source} WHERE id < {rows} / 100"""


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
    """--incremental, × a full scoring, once 1% of the rows have changed; 100 features, k = 20"""
    with_room(_nights)  # Spark cannot rewrite this table in the default heap


def _nights(spark: SparkSession) -> None:
    small = _Nights(spark, 1_000_000)
    small.compare("updates in every file", _UPDATE)
    small.compare("new rows", _APPEND)
    refit = small.train()
    cosines = [metric.value for metric in refit.metrics if metric.name == "parent_similarity"]
    show("least cosine with the parent's factor, after a refit", min(cosines), at_least=0.95)

    large = _Nights(spark, 5_000_000)
    large.compare("new rows", _APPEND)
    large.enable("DeletionVectors", large.source)
    large.compare("updates in every file", _UPDATE)
    large.enable("DeletionVectors", large.merged)
    large.compare("the same, with deletion vectors", _UPDATE)


class _Nights:
    """One source, and an output for each way of scoring it."""

    def __init__(self, spark: SparkSession, rows: int) -> None:
        self.spark, self.rows, self.night = spark, rows, 0
        self.source, self.store = as_delta(spark, generated(rows)), emptied("store")
        self.merged, self.replaced = emptied("output"), emptied("scores")
        self.enable("ChangeDataFeed", self.source)
        self.train()
        self.score(incremental=False)

    def train(self) -> Run:
        return nmfspark.train(self.source, id="id", k=20, store=self.store, output=self.merged)

    def enable(self, feature: str, table: object) -> None:
        self.spark.sql(
            f"ALTER TABLE delta.`{table}` SET TBLPROPERTIES (delta.enable{feature} = true)"
        )

    def score(self, incremental: bool) -> ScoringRow:
        output = self.merged if incremental else self.replaced
        return nmfspark.transform(
            self.source, store=self.store, output=output, incremental=incremental
        )

    def compare(self, what: str, change: str) -> None:
        """Whichever way comes first pays for the source's new log and files, so they take turns."""
        seconds, modes = {True: 0.0, False: 0.0}, {}
        for order in (True, False), (False, True):
            self.night += 1
            table = f"delta.`{self.source}`"
            self.spark.sql(change.format(source=table, night=self.night, rows=self.rows))
            for incremental in order:
                spent, scoring = timed(partial(self.score, incremental))
                seconds[incremental] += spent / 2
                modes[incremental] = scoring.mode
        slower(f"{self.rows:,}: {what}, as {modes[True]}", seconds[True], seconds[False], 1.1)
