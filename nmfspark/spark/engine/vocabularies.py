"""The distinct values of a DataFrame's categories and map keys, all found in one scan."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nmfspark.data.few_values import TextValues
from nmfspark.data.inference import Vocabularies, vocabularies_of
from nmfspark.limits import MAX_FEATURES
from nmfspark.locations import quote
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import collect
from nmfspark.spark.scan.long_form import LONG_FORMS
from nmfspark.spark.scan.plan import Scan, run_scan

_SCHEMA = "name string, value string, cells long, too_many boolean"
_FIRST_ROWS = 1_000


def find_vocabularies(
    frame: DataFrame, columns: Sequence[str], if_few: Collection[str] = ()
) -> Vocabularies:
    """Each column's values. One that is in `if_few` is left out unless they are few."""
    columns, known = list(dict.fromkeys(columns)), {}
    if (long := LONG_FORMS.get(frame)) and (column := frame.columns[-1]) in columns:
        known[column] = {key for (key,) in collect(long.features().limit(MAX_FEATURES + 2))}
        columns.remove(column)
    return known | (_scan(frame, columns, if_few) if columns else {})


def _scan(frame: DataFrame, columns: list[str], if_few: Collection[str]) -> Vocabularies:
    required = [name for name in columns if name not in if_few]

    def distinct(batches: Batches) -> Batches:
        texts = {name: TextValues() for name in if_few}

        def required_columns() -> Batches:
            for batch in batches:
                for name, text in texts.items():
                    text.add(batch.column(name))
                yield batch.select(required)

        for name, values in vocabularies_of(required_columns()).items():
            yield _rows(name, values)
        for name, text in texts.items():
            yield _rows(name, text.values)
            yield _rows(name, [None], text.cells, text.too_many)

    def merged(scan: Scan) -> list[tuple[Any, ...]]:
        by_value = scan.map(distinct, _SCHEMA).groupBy("name", "value")
        # Any more would be past a limit, which `infer_layout` then reports.
        return collect(by_value.agg(F.sum("cells"), F.max("too_many")).limit(2 * MAX_FEATURES))

    found = run_scan(frame, columns, merged)
    totals = {name: TextValues() for name in columns}
    for name, value, cells, too_many in found:
        if value is None:
            totals[name].cells, totals[name].too_many = cells, too_many
        else:
            totals[name].values.add(value)
    return {name: t.values for name, t in totals.items() if name not in if_few or t.are_few}


def few_in_first_rows(frame: DataFrame, columns: Sequence[str]) -> list[str]:
    """The text columns that seem to have few values. It is for a hint, so it makes no scan."""
    digests = [F.md5(F.col(quote(name))) for name in columns]  # free text can be long
    rows = frame.select(digests).take(_FIRST_ROWS) if columns else []
    texts = {name: TextValues() for name in columns}
    for text, cells in zip(texts.values(), zip(*rows)):
        text.add(pa.array(cells, pa.string()))
    return [name for name, text in texts.items() if text.are_few]


def _rows(
    name: str, values: Collection[str | None], cells: int = 0, too_many: bool = False
) -> pa.RecordBatch:
    names, *totals = (pa.repeat(each, len(values)) for each in (name, cells, too_many))
    columns = [names, pa.array(values, pa.string()), *totals]
    return pa.record_batch(columns, ["name", "value", "cells", "too_many"])
