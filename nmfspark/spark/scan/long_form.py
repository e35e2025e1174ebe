"""Read what `from_long` made: Spark sorts the lines, and Python gathers them.

This saves Spark two aggregations, and gives the same rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from nmfspark.blocks.matrix import Array
from nmfspark.data.columns import NULL_FEATURE
from nmfspark.spark.runtime.arrow_types import Batches

_WHOLE_NUMBERS = (T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType())
_PLAIN_KEYS = (*_WHOLE_NUMBERS, T.StringType(), T.BooleanType(), T.DateType())


def feature_name(column: Column) -> Column:
    return F.coalesce(column.cast("string"), F.lit(NULL_FEATURE))


@dataclass(frozen=True, eq=False)
class LongForm:
    """The long table behind a DataFrame whose last column is a map."""

    lines: DataFrame  # c0, c1 ...: the DataFrame's other columns, the feature, and the value
    id_count: int  # of the first columns, which name a row
    averages: bool  # repeated pairs, instead of adding them

    @property
    def has_plain_keys(self) -> bool:
        """Whether Arrow and Spark agree on which keys are equal."""
        return all(field.dataType in _PLAIN_KEYS for field in self.lines.schema.fields[:-2])

    def features(self) -> DataFrame:
        """The map's distinct keys, from one column and with no gathering."""
        feature = F.col(self.lines.columns[-2])
        return self.lines.select(feature).distinct().select(feature_name(feature))

    def sorted_lines(self) -> DataFrame:
        """With each row's lines together. Whole numbers travel as they are, which is quicker."""
        *keys, feature, value = self.lines.columns
        is_whole = self.lines.schema[feature].dataType in _WHOLE_NUMBERS
        name = F.col(feature) if is_whole else feature_name(F.col(feature)).alias(feature)
        lines = self.lines.select(*keys, name, value)
        return lines.repartition(*keys[: self.id_count]).sortWithinPartitions(*keys)


# Any DataFrame that is derived from one of these is not listed, and Spark gathers its rows.
LONG_FORMS: WeakKeyDictionary[DataFrame, LongForm] = WeakKeyDictionary()


def gathered(batches: Batches, schema: pa.Schema, averages: bool) -> Batches:
    """Batches of `schema`, from batches of `sorted_lines`."""
    for pairs, starts in _whole_rows(batches):
        *keys, features, totals, counts = pairs.columns
        values = np.asarray(totals) / (np.maximum(counts, 1) if averages else 1)
        features = features.dictionary_encode(null_encoding="encode")
        names = features.dictionary.cast(pa.string()).fill_null(NULL_FEATURE)
        maps = pa.MapArray.from_arrays(
            np.append(starts, len(pairs)).astype(np.int32),
            names.take(features.indices),
            pa.array(values, mask=np.asarray(counts) == 0),
            type=schema.types[-1],
        )
        yield pa.RecordBatch.from_arrays([*(key.take(starts) for key in keys), maps], schema=schema)


def _whole_rows(batches: Batches) -> Iterator[tuple[pa.RecordBatch, Array]]:
    """Distinct pairs with their totals and counts, and where each row's pairs start."""
    last_row: list[pa.RecordBatch] = []  # it may go on in the next batch
    for batch in filter(len, batches):
        *others, values = batch.columns
        counts = values.is_valid().cast(pa.float64())
        lines = pa.record_batch([*others, values.fill_null(0), counts], [*batch.schema.names, "n"])
        (lines,) = pa.Table.from_batches([*last_row, lines]).combine_chunks().to_batches()
        pairs, starts = _distinct_pairs(lines)
        last_row = [pairs[int(starts[-1]) :]]
        if len(starts) > 1:
            yield pairs[: int(starts[-1])], starts[:-1]
    yield from ((pairs, np.zeros(1, np.intp)) for pairs in last_row)


def _distinct_pairs(lines: pa.RecordBatch) -> tuple[pa.RecordBatch, Array]:
    *keys, features = (
        np.asarray(column.dictionary_encode(null_encoding="encode").indices)
        for column in lines.columns[:-2]
    )
    rows = np.cumsum(np.diff(keys, prepend=-1).any(axis=0))
    _, first, pair = np.unique(rows * len(lines) + features, return_index=True, return_inverse=True)
    sums = [pa.array(np.bincount(pair, np.asarray(column))) for column in lines.columns[-2:]]
    labels = [column.take(first) for column in lines.columns[:-2]]
    starts = np.flatnonzero(np.diff(rows[first], prepend=0))
    return pa.record_batch([*labels, *sums], lines.schema.names), starts
