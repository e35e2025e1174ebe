"""`--output`: the table that other people read, one row per id and never a mix of runs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from nmfspark.errors import InputError, quoted_list
from nmfspark.locations import Location, literal, quote
from nmfspark.model.fitted import Model, factor_names
from nmfspark.spark.engine.block_rows import StoredBlock
from nmfspark.spark.engine.explanations import EXPLANATION_TYPES, explanation_column
from nmfspark.spark.engine.scoring import ERROR, Scores, errors_of
from nmfspark.spark.runtime.arrow_types import arrow_schema
from nmfspark.spark.runtime.frames import ArrowRows, to_table
from nmfspark.store.delta import DeltaTable, files_under
from nmfspark.store.schemas import TABLES, RunRow, ScoringRow, Status, as_table, now
from nmfspark.store.tables import Tables

ID_DOES_NOT_FIT = "nmfspark: the id does not fit its type"
_OWN_COMMENT = " (nmfspark name)"  # it tells our comments from those that users write
_WIDER = ("tinyint", "smallint", "int", "bigint")


@dataclass(frozen=True)
class Output:
    """An output as a job found it."""

    table: DeltaTable
    ids: Sequence[T.StructField] = ()  # empty if there is no table yet
    rows: int = 0
    run_id: str | None = None
    explanations: Sequence[str] = ()  # its columns after `run_id`

    @staticmethod
    def open(tables: Tables, location: Location) -> Output:
        """Refuse a place that holds anything but an earlier output."""
        table, store = DeltaTable(tables.spark, location), tables.location
        holds_store = store.text.startswith(f"{location.text}/")
        if holds_store or location in (store, *map(store.child, TABLES)):
            raise InputError(
                f"--output {location} is, or holds, part of the store. Choose another."
            )
        # A job killed in its first write leaves a log folder and files, but no table.
        if location.is_path and files_under(table.spark, location.child("_delta_log")) is None:
            if files_under(table.spark, location):
                raise _foreign(location)
            return Output(table)
        if (frame := table.read_if_present()) is None:
            return Output(table)
        names = frame.columns
        if "factor_1" not in names[1:]:
            raise _foreign(location)
        first = names.index("factor_1")
        after = [name for name in names[first:] if not re.fullmatch(r"factor_\d+", name)]
        ours = _free_names(EXPLANATION_TYPES, names[:first]).values()
        if after[:2] != ["error", "run_id"] or not set(after[2:]) <= set(ours):
            raise _foreign(location)
        rows, run_id = frame.agg(F.count("*"), F.max("run_id")).collect()[0]
        return Output(table, frame.schema.fields[:first], rows, run_id, after[2:])

    def require_ids(self, ids: Sequence[str]) -> None:
        if self.ids and [id.name.casefold() for id in self.ids] != [id.casefold() for id in ids]:
            raise _foreign(self.table.location)

    def id_types(
        self, tables: Tables, ids: Sequence[T.StructField], force: bool
    ) -> dict[str, T.DataType]:
        """The types that `ids` keep: this output's, or in a new one the run's, unless narrower."""
        fields = self.ids or tables["embeddings"].schema() or ()
        before, kept = {field.name.casefold(): field.dataType for field in fields}, {}
        for id in ids:
            new = id.dataType
            old = before.get(id.name.casefold(), new)
            always_fits = old in (new, T.StringType()) or _widens(new, old)
            if always_fits or (self.ids and not _widens(old, new) and not force):
                kept[id.name] = old
        return kept

    def explanations_for(self, model: Model, ids: Sequence[str], reasons: int) -> dict[str, str]:
        """The explanations to publish, each with its column's name.

        A model that explains nothing adds no column, and keeps those that readers already have.
        """
        names = _free_names(
            (kind for kind in EXPLANATION_TYPES if reasons or kind != "reasons"), ids
        )
        return {
            kind: n for kind, n in names.items() if model.explanations or n in self.explanations
        }

    def show_names(self, model: Model) -> None:
        """Give each factor's column its name as a comment, unless a user has written one."""
        comments = {f.name: f.metadata.get("comment", "") for f in self.table.schema() or ()}
        for column, name in zip(factor_names(model.k), model.given_names):
            before, after = comments.get(column, ""), f"{name}{_OWN_COMMENT}" if name else ""
            if before != after and (not before or before.endswith(_OWN_COMMENT)):
                self.table.set_comment(column, after)

    def replace(self, rows: ArrowRows, id_types: dict[str, T.DataType]) -> None:
        are_kept = all(rows.schema[name].dataType == kind for name, kind in id_types.items())
        try:
            self.table.replace(rows if are_kept else with_id_types(rows.frame(), id_types))
        except Exception as error:  # a JVM error's Python class depends on the platform
            if ID_DOES_NOT_FIT not in str(error):
                raise
            kinds = ", ".join(kind.simpleString() for kind in id_types.values())
            raise InputError(
                f"Nothing was published. The id {quoted_list(id_types)} has values that its type "
                f"in the output, {kinds}, cannot hold. Cast it, or give --force to retype it."
            ) from None

    def __str__(self) -> str:
        return str(self.table.location)


def _foreign(location: Location) -> InputError:
    return InputError(
        f"{location} holds something other than an nmfspark output with these ids. Nothing was "
        "written: give --output a new place, or remove what is there yourself."
    )


def _free_names(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Each name, with a prefix if one of the user's columns has it."""
    used, free = set(map(str.casefold, taken)), {name: name for name in names}
    for name in free:
        while free[name] in used:
            free[name] = f"nmfspark_{free[name]}"
    return free


def _widens(before: T.DataType, after: T.DataType) -> bool:
    """Whether `after` is a longer kind of the same whole number or decimal."""
    if isinstance(before, T.DecimalType) and isinstance(after, T.DecimalType):
        return after.scale == before.scale and after.precision > before.precision
    names = before.simpleString(), after.simpleString()
    return set(names) <= set(_WIDER) and _WIDER.index(names[0]) < _WIDER.index(names[1])


def with_id_types(rows: DataFrame, types: dict[str, T.DataType]) -> DataFrame:
    """Cast ids. The write fails on one that would not cast back to itself, such as 007 to 7."""
    for name, kind in types.items():
        id, own = quote(name), rows.schema[name].dataType.simpleString()
        if own != kind.simpleString():
            cast = f"try_cast({id} AS {kind.simpleString()})"
            failure = f"raise_error({literal(ID_DOES_NOT_FIT)})"
            checked = f"IF(try_cast({cast} AS {own}) <=> {id}, {cast}, {failure})"
            rows = rows.withColumn(name, F.expr(checked))
    return rows


def output_rows(
    scores: Scores, ids: Sequence[str], run_id: str, explanations: Mapping[str, str]
) -> ArrowRows:
    """`ids` are the scores' first keys. `explanations` is what `Output.explanations_for` gave."""
    factors = [T.StructField(name, T.FloatType()) for name in factor_names(scores.model.k)]
    last = [T.StructField(name, EXPLANATION_TYPES[kind]) for kind, name in explanations.items()]
    kinds, count = dict(zip(explanations, arrow_schema(last).types)), len(ids)

    def columns(stored: StoredBlock) -> list[pa.Array]:
        assert stored.key_columns is not None
        arrays, rows = stored.arrays, stored.rows
        explained = [
            explanation_column(arrays, kind) if kind in arrays else pa.nulls(rows, arrow_type)
            for kind, arrow_type in kinds.items()
        ]
        keys, codes = stored.key_columns.columns[:count], arrays["embedding"].T.copy()
        return [*keys, *codes, errors_of(stored), pa.repeat(run_id, rows), *explained]

    run = T.StructField("run_id", T.StringType())
    return scores.as_rows([*scores.keys[:count], *factors, ERROR, run, *last], columns)


def next_run_id(runs: Sequence[RunRow], run_id: str | None, last: ScoringRow | None) -> str | None:
    """An output's next run: the newest in the lineage of `run_id`, or of its `last` scoring."""
    lineages = {run.run_id: run.lineage for run in runs}
    lineage = lineages.get(run_id or "") or (last and lineages.get(last.run_id, last.lineage))
    return next((run.run_id for run in reversed(runs) if run.lineage == lineage), None)


def record_scoring(tables: Tables, scoring: ScoringRow, output: Output) -> ScoringRow:
    """Record a scoring, with the output's commit, by which the next one sees other writers."""
    scoring = replace(scoring, scored_at=now())
    if scoring.status == Status.PUBLISHED:
        commit = to_table(output.table.history(1).select("version", "timestamp")).to_pylist()[0]
        scoring = replace(
            scoring, output_version=commit["version"], output_committed_at=commit["timestamp"]
        )
    tables["scorings"].append(as_table(ScoringRow, [scoring]))
    return scoring
