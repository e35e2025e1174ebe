"""A DataFrame's column of row weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from nmfspark.data.arrow import as_floats
from nmfspark.data.inference import resolve
from nmfspark.data.layout import RawBlock
from nmfspark.data.table import TableStats
from nmfspark.data.weights import all_weights_zero, are_invalid, invalid_weights
from nmfspark.errors import InputError
from nmfspark.locations import quote

_INVALID = "invalid_weight"


def weight_column(frame: DataFrame, name: str | None, features: Collection[str] = ()) -> str | None:
    """The table's own spelling of `name`, once it is known to hold numbers and be no feature."""
    if not name:
        return None
    (column,) = resolve([name], frame.columns, "weight column")
    held = frame.schema[column].dataType
    if not isinstance(held, NumericType | BooleanType):
        raise InputError(f"The weight {column!r} is {held.simpleString()}, not numbers. Cast it.")
    if column.casefold() in map(str.casefold, features):
        raise InputError(
            f"The weight {column!r} cannot also be a feature. Take it out of the features, or "
            "copy it to another column."
        )
    return column


def fitted_rows(frame: DataFrame, weight: str | None) -> DataFrame:
    """The rows whose categories and keys become features: all but those of weight 0."""
    return frame.where(~F.col(quote(weight)).cast("double").eqNullSafe(0)) if weight else frame


def with_weights(rows: RawBlock, batch: pa.RecordBatch, weight: str) -> RawBlock:
    """Invalid weights are counted and set to 0, so that the scan can finish and report them all."""
    weights = as_floats(batch.column(weight))
    invalid = are_invalid(weights)
    counts = rows.quality_counts + Counter({(_INVALID, weight): int(invalid.sum())})
    return replace(rows, weights=np.where(invalid, 0, weights), quality_counts=counts)


def require_usable_weights(stats: TableStats, weight: str) -> None:
    if count := stats.quality_counts[_INVALID, weight]:
        raise invalid_weights(weight, count)
    if stats.weighted_rows == 0:
        raise all_weights_zero(weight)
