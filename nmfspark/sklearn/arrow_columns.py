"""One column of a pandas or Arrow table as an Arrow array."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nmfspark.data.arrow import as_string
from nmfspark.data.columns import FeatureColumn
from nmfspark.errors import InputError


def as_arrow(name: str, column: Any, categorical: bool) -> pa.Array:
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.SparseDtype):
            column = pd.Series(column.to_numpy())
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        dtype = column.cat.categories.dtype if is_category else column.dtype
        if isinstance(dtype, pd.IntervalDtype | pd.PeriodDtype):  # such as the bins of pd.cut
            column = column.astype("category").cat.rename_categories(str)
        try:
            column = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            if not (categorical or is_category):
                raise InputError(
                    f"Column {name!r} cannot be read ({error}). Cast it to numbers, or name it as "
                    "categorical."
                ) from None
            texts = column.astype(object).map(as_string, na_action="ignore")
            column = pa.array(texts, from_pandas=True).dictionary_encode()
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def as_nested(source: FeatureColumn, column: Any) -> pa.Array:
    """A column that the model reads as arrays or maps, whose type Arrow cannot always infer."""
    is_map = source.kind == "entries"
    if is_map and isinstance(column, pd.Series):
        return _as_map(source.column, column)
    values = as_arrow(source.column, column, categorical=False)
    if values.null_count < len(values):
        return values
    nested = pa.map_(pa.string(), pa.float64()) if is_map else pa.list_(pa.float64())
    return pa.nulls(len(values), nested)


def _as_map(name: str, column: pd.Series) -> pa.Array:
    try:
        rows = [{} if is_null else dict(cell) for cell, is_null in zip(column, column.isna())]
        values = np.array([value for row in rows for value in row.values()], np.float64)
    except (TypeError, ValueError):
        raise InputError(f"Column {name!r} must hold dicts of numbers, as in training.") from None
    keys = pd.Series([key for row in rows for key in row], dtype=object)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    texts = as_arrow(name, keys, categorical=True) if len(keys) else pa.array([], pa.string())
    return pa.MapArray.from_arrays(offsets, texts, values)
