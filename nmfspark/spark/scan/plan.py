"""Bring the rows of a DataFrame to Python on the executors, as Arrow batches."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from nmfspark.errors import InputError, unknown_name
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema
from nmfspark.spark.runtime.frames import map_in_arrow
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.spark.runtime.worker import freeze_imports
from nmfspark.spark.scan.direct import plan_direct
from nmfspark.spark.scan.long_form import LONG_FORMS, LongForm, gathered
from nmfspark.spark.scan.ordinary import numbered, ordinary_settings, plan_ordinary, resized
from nmfspark.spark.scan.parquet_files import DirectReadUnsupported


@dataclass(frozen=True)
class Scan:
    """A planned reading of some columns. Both paths give the same rows, in batches of `schema`."""

    schema: pa.Schema
    direct: bool
    reason: str  # a clause for the log
    _source: DataFrame
    _reader: Callable[[Batches], Batches]  # from the batches of `_source` to those of `schema`
    _settings: Mapping[str, str | int | bool]

    def map(self, fn: Callable[[Batches], Batches], out_schema: StructType | str) -> DataFrame:
        """Lazily apply `fn` once in each task, to its batches, of which there may be none."""
        reader = self._reader

        def run(batches: Batches) -> Batches:
            freeze_imports()
            yield from fn(reader(batches))

        return map_in_arrow(self._source, run, out_schema)

    def tuned(self) -> AbstractContextManager[object]:
        """The settings under which to run an action on the result of `map`."""
        return temporary_conf(self._source.sparkSession, self._settings)


def plan_scan(df: DataFrame, columns: Sequence[str]) -> Scan:
    """Choose how to read `columns`, which are top-level names, taken literally."""
    fields = df.schema.fields
    positions = _positions([field.name for field in fields], columns)
    schema = arrow_schema([fields[i] for i in positions], _timezone(df))
    if (long := LONG_FORMS.get(df)) and long.has_plain_keys:
        return _plan_long(long, arrow_schema(fields), positions, schema)
    try:
        return Scan(schema, True, "a plain scan of files", *plan_direct(df, positions, schema), {})
    except DirectReadUnsupported as reason:
        source, reader = plan_ordinary(df, positions, schema)
        settings = ordinary_settings(schema, df.sparkSession.version)
        return Scan(schema, False, str(reason), source, reader, settings)


def _plan_long(long: LongForm, whole: pa.Schema, positions: list[int], schema: pa.Schema) -> Scan:
    lines, averages = long.sorted_lines(), long.averages

    def reader(batches: Batches) -> Batches:
        rows = resized(gathered(resized(batches), whole, averages))
        return (batch.select(positions) for batch in rows)

    settings = ordinary_settings(arrow_schema(lines.schema), lines.sparkSession.version)
    return Scan(schema, False, "it is in long form", lines, reader, settings)


def _timezone(df: DataFrame) -> str:
    return str(df.sparkSession.conf.get("spark.sql.session.timeZone"))


def _positions(names: Sequence[str], columns: Sequence[str]) -> list[int]:
    counts = Counter(names)
    for name in columns:
        if not counts[name]:
            raise unknown_name("column", name, names)
        if counts[name] > 1:
            raise InputError(f"{counts[name]} columns are named {name!r}. Rename all but one.")
    position = {name: i for i, name in enumerate(names)}
    return [position[name] for name in columns]


def map_rows(
    df: DataFrame, fn: Callable[[pa.RecordBatch], list[pa.Array]], added: StructType
) -> DataFrame:
    """Lazily append the columns `added`, which `fn` computes from each batch of all of `df`."""
    names = df.columns
    fields = [*df.schema.fields, *added.fields]
    schema = arrow_schema(df.schema, _timezone(df))
    reader: Callable[[Batches], Batches] = iter
    try:
        source, reader = plan_direct(df, range(len(names)), schema, for_later=True)
    except DirectReadUnsupported:
        source = numbered(df)
    out = StructType(
        [StructField(f"c{i}", f.dataType, f.nullable, f.metadata) for i, f in enumerate(fields)]
    )
    out_names = out.names

    def run(batches: Batches) -> Batches:
        freeze_imports()
        for batch in reader(batches):
            arrays = batch.columns
            computed = fn(pa.RecordBatch.from_arrays(arrays, names))
            yield pa.RecordBatch.from_arrays([*arrays, *computed], out_names)

    return map_in_arrow(source, run, out).toDF(*names, *added.names)
