"""`Store`: read, name, promote and prune the runs of one data set."""

from __future__ import annotations

import os
from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from nmfspark.errors import InputError
from nmfspark.limits import ABANDONED_AFTER_HOURS
from nmfspark.locations import Location, quote
from nmfspark.model.explanations.tables import ONE_PER_FACTOR
from nmfspark.model.fitted import NEEDS_REFIT
from nmfspark.spark.engine.scoring import key_fields
from nmfspark.spark.model import ReducerModel
from nmfspark.spark.runtime.frames import to_frame
from nmfspark.spark.runtime.session import get_spark, require_delta
from nmfspark.store.delta import is_in
from nmfspark.store.folded import read_folded
from nmfspark.store.names import name_factors
from nmfspark.store.pruning import Pruned, prune
from nmfspark.store.schemas import DriftRow, PromotionRow, as_table
from nmfspark.store.tables import Tables


class Store:
    """A folder or a catalog schema that jobs train into.

    Readers see only finished runs, and take the latest unless given a `run_id`.
    """

    def __init__(self, location: str | os.PathLike[str], spark: SparkSession | None = None) -> None:
        place = Location.parse(location)
        spark = spark or get_spark(catalog=not place.is_path)
        require_delta(spark)
        self.tables = Tables(spark, place)

    def runs(self) -> DataFrame:
        """One row per finished run, newest first."""
        self.tables.run()  # a plain error if there is none
        return self.tables["runs"].read().orderBy(F.desc("finished_at"))

    def model(self, run_id: str | None = None) -> ReducerModel:
        """The run's fitted model, to transform DataFrames with."""
        return ReducerModel.of(self.tables.model(self.tables.run(run_id).run_id))

    def embeddings(self, run_id: str | None = None) -> DataFrame:
        """A row for each training row: its ids and label, `embedding` and `error`."""
        run = self.tables.run(run_id)
        columns = [*map(quote, run.key_columns), "embedding", "error", "run_id"]
        return self.tables.rows_of("embeddings", run.run_id).select(*columns)

    def factors(self, run_id: str | None = None) -> DataFrame:
        """The run's fitted arrays, a row for each feature or slice."""
        return self.tables.rows_of("factors", self.tables.run(run_id).run_id)

    def profiles(self, run_id: str | None = None) -> DataFrame:
        """A row for each segment and feature: the segment's mean, beside the whole table's."""
        run_id = self.tables.run(run_id).run_id
        if not self.tables["profiles"].values("run_id", is_in("run_id", [run_id])):
            raise InputError(NEEDS_REFIT)
        return self.tables.rows_of("profiles", run_id)

    def segments(self, run_id: str | None = None) -> DataFrame:
        """A row for each factor: its name, description, share of the rows and stability."""
        rows = self.profiles(run_id).where(ONE_PER_FACTOR).orderBy("factor")
        return rows.select("factor", "name", "description", "share", "stability")

    def drift(self) -> DataFrame:
        """Each scoring's columns and segments against training: newest first, then worst first."""
        if (rows := self.tables["drift"].read_if_present()) is None:
            rows = to_frame(self.tables.spark, as_table(DriftRow, []))
        return rows.orderBy(F.desc("scored_at"), "kind", "rank")

    def metrics(self, run_id: str | None = None) -> DataFrame:
        """The run's losses, errors and timings."""
        return self.tables.rows_of("metrics", self.tables.run(run_id).run_id)

    def folded(self, run_id: str | None = None) -> DataFrame:
        """The run's input, scaled and folded, as an array per row. A missing cell is NaN."""
        run = self.tables.run(run_id)
        keys = key_fields(self.embeddings(run.run_id), run.key_columns)
        return read_folded(self.tables, run, self.tables.model(run.run_id), keys)

    def serving_run_id(self) -> str:
        """The run that scores a new output: the one last promoted, or else the latest."""
        return self.tables.run(self.tables.promoted()).run_id

    def name(self, names: Mapping[int, str | None], run_id: str | None = None) -> list[str]:
        """Name factors, as in `name({3: "cash advances"})`. An empty name clears one.

        It returns the runs named: the serving run, or `run_id`, and that run's refits.
        """
        return name_factors(self.tables, run_id, names)

    def promote(self, run_id: str | None = None) -> str:
        """Make scoring use this run, whatever is trained later. An older run is a rollback."""
        promotion = PromotionRow(self.tables.run(run_id).run_id)
        self.tables["promotions"].append(as_table(PromotionRow, [promotion]))
        return promotion.run_id

    def prune(self, keep: int, abandoned_after_hours: float = ABANDONED_AFTER_HOURS) -> Pruned:
        """Remove all but the newest `keep` runs and those in use, and free their files."""
        return prune(self.tables, keep, abandoned_after_hours)

    def __repr__(self) -> str:
        return f"Store({str(self.tables.location)!r})"
