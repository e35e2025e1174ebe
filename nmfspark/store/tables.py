"""The tables of one store, and the check that its location holds nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from nmfspark.errors import InputError, unknown_name
from nmfspark.locations import Location
from nmfspark.model.explanations.tables import ONE_PER_FACTOR, with_stored_names
from nmfspark.model.fitted import Model
from nmfspark.spark.runtime.frames import collect, to_table
from nmfspark.store.delta import DeltaTable, files_under, is_in
from nmfspark.store.schemas import (
    TABLES,
    EvaluationRow,
    PromotionRow,
    Record,
    RunRow,
    ScoringRow,
    Status,
    from_table,
)
from nmfspark.stored_model import SCHEMA, from_records, reading_model, require_known_format

_FIRST_WRITTEN = ("checkpoints", "staging", "runs")


@dataclass(frozen=True)
class Tables:
    spark: SparkSession
    location: Location

    def __getitem__(self, name: str) -> DeltaTable:
        return DeltaTable(self.spark, self.location.child(name))

    def records(self, name: str, kind: type[Record], where: str = "true") -> list[Record]:
        rows = self[name].read_if_present()
        return [] if rows is None else from_table(kind, to_table(rows.where(where).coalesce(1)))

    def rows_of(self, name: str, run_id: str) -> DataFrame:
        return self[name].read().where(is_in("run_id", [run_id]))

    def runs(self) -> list[RunRow]:
        """The finished runs, oldest first."""
        if (rows := self["runs"].read_if_present()) is None:
            return []
        table = to_table(rows.coalesce(1))
        newest = max(table["format_version"].to_pylist(), default=0)
        require_known_format(newest, f"The store {self.location}")
        return sorted(from_table(RunRow, table), key=lambda run: run.finished_at)

    def run(self, run_id: str | None = None, among: Iterable[RunRow] = ()) -> RunRow:
        """A finished run: by default the latest. `among` saves reading the runs again."""
        runs = {run.run_id: run for run in among or self.runs()}
        if not runs:
            raise InputError(f"The store {self.location} has no finished run. Train into it first.")
        if run_id is not None and run_id not in runs:
            raise unknown_name("run", run_id, reversed(runs))
        return runs[run_id or next(reversed(runs))]

    def evaluations(self) -> list[EvaluationRow]:
        """The finished evaluations, oldest first."""
        return sorted(self.records("evaluations", EvaluationRow), key=lambda row: row.finished_at)

    def promoted(self) -> str | None:
        promotions = self.records("promotions", PromotionRow)
        return max(promotions, key=lambda row: row.promoted_at).run_id if promotions else None

    def publications(self) -> dict[str, ScoringRow]:
        """The last scoring that was published to each output."""
        rows = self.records("scorings", ScoringRow, is_in("status", [Status.PUBLISHED]))
        return {row.output: row for row in sorted(rows, key=lambda row: row.scored_at)}

    def model(self, run_id: str) -> Model:
        """The run's model, with the names that its factors have now."""

        def names() -> dict[int, str]:
            if (rows := self["profiles"].read_if_present()) is None:
                return {}
            own = rows.where(f"{is_in('run_id', [run_id])} AND {ONE_PER_FACTOR}")
            return dict(collect(own.select("factor", "name")))

        with reading_model(self.location):
            records, named = run_concurrently(
                lambda: to_table(self.rows_of("factors", run_id).select(*SCHEMA.names)), names
            )
            return with_stored_names(from_records(records), named)

    def require_store(self) -> None:
        """Refuse a location that holds anything but a store."""
        if self.location.is_path and not self._was_started():
            if files := files_under(self.spark, self.location):
                raise self._foreign(f"other files, such as {unquote(files[0].rsplit('/')[-1])}")
            return
        schemas = run_concurrently(*(self[name].schema for name in TABLES))
        for (name, columns), schema in zip(TABLES.items(), schemas):
            if schema is not None and not set(columns) <= set(schema.names):
                raise self._foreign(f"a table {name!r} that is not a store's")

    def _was_started(self) -> bool:
        """Whether a job has begun its first write, which makes a table's log folder first."""
        logs = (self.location.child(f"{name}/_delta_log") for name in _FIRST_WRITTEN)
        return any(files_under(self.spark, log) is not None for log in logs)

    def _foreign(self, what: str) -> InputError:
        return InputError(
            f"{self.location} holds {what}. Nothing was written: give --store an empty place, or "
            "an existing store."
        )


def run_concurrently(*actions: Callable[[], Any]) -> list[Any]:
    """Run independent Spark actions at once. A small Delta commit is mostly waiting."""
    with ThreadPoolExecutor(len(actions)) as pool:
        return [future.result() for future in [pool.submit(action) for action in actions]]
