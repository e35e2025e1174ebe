"""Bring the rows of a DataFrame to Python on the executors, as Arrow batches."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from nmfspark.errors import InputError, unknown_name
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema
from nmfspark.spark.runtime.frames import BatchSource
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.spark.scan.direct import DirectRead, doubting_failures
from nmfspark.spark.scan.file_table import DirectReadUnsupported
from nmfspark.spark.scan.long_form import LONG_FORMS, LongForm, gathered
from nmfspark.spark.scan.ordinary import Bundles, numbered, ordinary_settings, resized, selected
from nmfspark.spark.scan.whole_files import MAX_TASK_BYTES

T = TypeVar("T")
# A task's error has a Python class that depends on the platform, so it is known by its text.
_UNSUPPORTED_IN_TASK = re.compile(r"\.DirectReadUnsupported: (.*)")


@dataclass(frozen=True)
class Scan:
    """A planned reading of some columns. Both paths give the same rows, in batches of `schema`."""

    schema: pa.Schema
    source: BatchSource
    reason: str | None  # why Spark reads the rows, as a clause for the log
    _settings: Mapping[str, str | int | bool]

    @property
    def direct(self) -> bool:
        return self.reason is None

    def map(self, fn: Callable[[Batches], Batches], out_schema: StructType | str) -> DataFrame:
        return self.source.map(fn, out_schema)

    def tuned(self) -> AbstractContextManager[object]:
        """The settings under which to run an action on the result of `map`."""
        return temporary_conf(self.source.frame.sparkSession, self._settings)


def run_scan(df: DataFrame, columns: Sequence[str], action: Callable[[Scan], T]) -> T:
    """Run `action` on a scan. If a task cannot read a file directly, run it again through Spark."""
    scan = plan_scan(df, columns)
    try:
        with scan.tuned():
            return action(scan)
    except Exception as error:
        if not (scan.direct and (found := _UNSUPPORTED_IN_TASK.search(str(error)))):
            raise
    scan = _through_spark(df, _positions(df.columns, columns), scan.schema, found[1])
    with scan.tuned():
        return action(scan)


def plan_scan(df: DataFrame, columns: Sequence[str]) -> Scan:
    """Choose how to read `columns`, which are top-level names, taken literally."""
    positions = _positions(df.columns, columns)
    if (long := LONG_FORMS.get(df)) and long.has_plain_keys:
        return _plan_long(long, arrow_schema(df.schema), positions, schema_of(df, positions))
    return plan_positions(df, positions)


def plan_positions(df: DataFrame, positions: Sequence[int], for_later: bool = False) -> Scan:
    schema = schema_of(df, positions)
    try:
        with doubting_failures():
            read = DirectRead.plan(df, positions, schema, for_later)
            source = read.source()
    except DirectReadUnsupported as reason:
        return _through_spark(df, positions, schema, str(reason))
    sent = arrow_schema(source.frame.schema.fields[2:])  # a row's file and place come first
    settings = ordinary_settings(sent, df.sparkSession.version)
    if source.is_pointer and not read.table.is_random:  # every later pass pays for each task
        settings["spark.sql.files.maxPartitionBytes"] = MAX_TASK_BYTES
    return Scan(schema, source, None, settings)


def schema_of(df: DataFrame, positions: Sequence[int]) -> pa.Schema:
    fields, timezone = df.schema.fields, df.sparkSession.conf.get("spark.sql.session.timeZone")
    return arrow_schema([fields[i] for i in positions], str(timezone))


def _through_spark(df: DataFrame, positions: Sequence[int], schema: pa.Schema, reason: str) -> Scan:
    bundles = Bundles.of(schema)
    sent = selected(numbered(df), bundles.expressions([f"c{i}" for i in positions]))
    settings = ordinary_settings(schema, df.sparkSession.version)
    return Scan(schema, BatchSource(sent, bundles), reason, settings)


def _plan_long(long: LongForm, whole: pa.Schema, positions: list[int], schema: pa.Schema) -> Scan:
    lines, averages = long.sorted_lines(), long.averages

    def reader(batches: Batches) -> Batches:
        rows = resized(gathered(resized(batches), whole, averages))
        return (batch.select(positions) for batch in rows)

    settings = ordinary_settings(arrow_schema(lines.schema), lines.sparkSession.version)
    return Scan(schema, BatchSource(lines, reader), "it is in long form", settings)


def _positions(names: Sequence[str], columns: Sequence[str]) -> list[int]:
    counts = Counter(names)
    for name in columns:
        if not counts[name]:
            raise unknown_name("column", name, names)
        if counts[name] > 1:
            raise InputError(f"{counts[name]} columns are named {name!r}. Rename all but one.")
    position = {name: i for i, name in enumerate(names)}
    return [position[name] for name in columns]
