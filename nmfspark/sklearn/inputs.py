"""Arrays, sparse matrices, tables and dicts as a layout and chunks of rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array

from nmfspark.blocks.matrix import Array
from nmfspark.data.arrow import sequence_sizes
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.inference import (
    check_types,
    infer_layout,
    is_row_label,
    locate,
    resolve,
    vocabularies_of,
)
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.errors import InputError
from nmfspark.model.settings import FitSettings
from nmfspark.sklearn.arrow_columns import as_arrow, as_nested
from nmfspark.sklearn.records import records_of

_CHUNK_CELLS = 1 << 20
_SPARSE_CHUNK_ROWS = 50_000
_LABEL = "y"


def as_table(X: Any) -> Any:
    """Dicts as a pandas table, and a polars table as Arrow's. Anything else stays as it is."""
    if records := records_of(X):
        if not all(isinstance(record, Mapping) for record in records):
            raise InputError("X mixes dicts with other rows. Give every row as a dict.")
        return pd.DataFrame(list(map(dict, records)), dtype=object)  # Arrow infers the types
    return X.to_arrow() if hasattr(X, "columns") and hasattr(X, "to_arrow") else X


def columns_of(X: Any) -> list[tuple[Any, Any]]:
    """Each column of a table with its label. An array has none."""
    if isinstance(X, pd.DataFrame):
        return list(X.items())
    return list(zip(X.schema.names, X.columns)) if isinstance(X, pa.Table | pa.RecordBatch) else []


def has_names(X: Any) -> bool:
    """As in scikit-learn, labels are names only if all are text."""
    is_arrow = isinstance(X, pa.Table | pa.RecordBatch)
    return is_arrow or (hasattr(X, "columns") and all(isinstance(n, str) for n in X.columns))


def for_fit(
    X: Any, categorical: Sequence[str] | None, settings: FitSettings, weights: Array | None = None
) -> tuple[Any, FeatureLayout]:
    """X as an Arrow batch or a matrix, and its layout."""
    given = [categorical] if isinstance(categorical, str) else categorical
    categorical = [] if given is None else [str(name) for name in given]
    if not (columns := columns_of(X)):
        if categorical:
            raise InputError("categorical names columns, so X must be a DataFrame.")
        data = as_matrix(X)
        layout = FeatureLayout(tuple(FeatureColumn(f"x{i}") for i in range(data.shape[1])))
        return data, settings.layout_to_read(layout)
    names = [str(label) for label, _ in columns]
    resolve(names, names)  # refuses repeated names
    encoded = set(resolve(categorical, names))
    named = {n: c for n, (_, c) in zip(names, columns) if n in encoded or not is_row_label(n)}
    if not named:
        raise InputError("X holds only pandas' row labels. Give it columns to reduce.")
    batch = _as_batch(named, encoded)
    encoded |= {field.name for field in batch.schema if pa.types.is_dictionary(field.type)}
    layout = settings.layout_to_read(
        _infer_layout(_fitted(batch, weights), list(named), encoded, None)
    )
    return _with_sparse_columns(batch, named, layout), layout


def by_name(X: Any, layout: FeatureLayout, optional: Collection[str]) -> Any:
    """The layout's columns of the table X, in the form that `for_fit` gives.

    An `optional` column that X lacks is null.
    """
    columns = [(str(label), column) for label, column in columns_of(X)]
    present = {name.casefold() for name, _ in columns}
    columns += [(name, pa.nulls(len(X))) for name in optional if name.casefold() not in present]
    found = locate(layout, [name for name, _ in columns])
    named = dict(zip(layout.columns, map(dict(columns).get, found)))
    for source in layout.inputs:
        if source.kind not in ("number", "category"):
            named[source.column] = as_nested(source, named[source.column])
    batch = _as_batch(named, {each.column for each in layout.inputs if each.kind != "number"})
    check_types(layout, batch.schema)
    return _with_sparse_columns(batch, named, layout)


def with_label(
    layout: FeatureLayout, y: Array, weights: Array | None, numeric: bool
) -> tuple[FeatureLayout, Array]:
    """The layout with y as its label, and each row's class, or number if `numeric` allows."""
    batch = pa.record_batch([as_arrow("y", pd.Series(y, dtype=y.dtype), True)], [_LABEL])
    label = _infer_layout(_fitted(batch, weights), [], set(), _LABEL, numeric).label
    assert label is not None
    return replace(layout, label=label), label.as_labels(batch.column(0))


def _fitted(batch: pa.RecordBatch, weights: Array | None) -> pa.RecordBatch:
    """The rows whose categories become features: all but those of weight 0."""
    return batch if weights is None or weights.all() else batch.filter(pa.array(weights > 0))


def _infer_layout(
    batch: pa.RecordBatch,
    names: list[str],
    categorical: set[str],
    label: str | None,
    numeric_label: bool = False,
) -> FeatureLayout:
    return infer_layout(
        batch.schema,
        names,
        categorical,
        label,
        find_vocabularies=lambda encoded: vocabularies_of([batch.select(encoded)]),
        find_elements=lambda name: (int(sequence_sizes(batch.column(name)).max(initial=0)), ()),
        numeric_label=numeric_label,
    )


def _as_batch(columns: dict[str, Any], categorical: set[str]) -> pa.RecordBatch:
    """A sparse column is left as nulls, which take no memory, for `_with_sparse_columns`."""
    arrays = [
        pa.nulls(len(column))
        if _is_sparse(column) and name not in categorical
        else as_arrow(name, column, name in categorical)
        for name, column in columns.items()
    ]
    if not len(arrays[0]):
        raise InputError("X has 0 rows.")
    return pa.record_batch(arrays, list(columns))


def _is_sparse(column: Any) -> bool:
    """Whether this is a pandas column of numbers that leaves its zeros out."""
    dtype = getattr(column, "dtype", None)
    return (
        isinstance(dtype, pd.SparseDtype)
        and dtype.kind in "biuf"
        and dtype.fill_value is not pd.NA
        and dtype.fill_value == 0
    )


def _with_sparse_columns(
    batch: pa.RecordBatch, columns: dict[str, Any], layout: FeatureLayout
) -> Any:
    """The whole table as one sparse matrix if it has a sparse column, or else `batch`."""
    if not any(map(_is_sparse, columns.values())):
        return batch

    def part(source: FeatureColumn) -> sparse.csc_array:
        if source.kind == "number" and _is_sparse(columns[source.column]):
            cells = columns[source.column].array
            stored = (cells.sp_values, cells.sp_index.to_int_index().indices, [0, cells.npoints])
            return sparse.csc_array(stored, (len(cells), 1), np.float64)
        rows = replace(layout, inputs=(source,)).read(batch)
        layout.raise_if_invalid(rows.quality_counts)
        return sparse.csc_array(layout.as_sparse(rows.values))

    return sparse.csr_array(sparse.hstack(list(map(part, layout.inputs)), format="csc"))


def unmasked(X: Any) -> Any:
    """A NumPy mask marks missing cells."""
    if not np.ma.is_masked(X):
        return X
    numbers = X.dtype.kind in "biuf"
    return np.where(X.mask, np.nan, X.data if numbers else X.data.astype(object))


def as_matrix(X: Any) -> Any:
    # Infinity is found later, where it can be counted by column. The keyword was renamed in 1.6.
    keyword = next(name for name in signature(check_array).parameters if name.endswith("_finite"))
    matrix = check_array(
        unmasked(X), accept_sparse="csr", dtype=[np.float64, np.float32], **{keyword: False}
    )
    if not sparse.issparse(matrix):
        return matrix
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def count_rows(data: Any) -> int:
    return int(data.num_rows if isinstance(data, pa.RecordBatch) else data.shape[0])


def chunks(data: Any, layout: FeatureLayout) -> list[slice]:
    count = count_rows(data)
    if isinstance(data, pa.RecordBatch):
        cells_per_row = min(layout.cells_per_row(data), layout.width)
    else:
        cells_per_row = max(data.size // count, 1)  # a sparse matrix's size is its stored cells
    step = max(_CHUNK_CELLS // cells_per_row, min(256, 16 * _CHUNK_CELLS // cells_per_row))
    if cells_per_row < layout.width:
        step = min(4 * step, _SPARSE_CHUNK_ROWS)
    return [slice(start, start + step) for start in range(0, count, step)]


def read(data: Any, layout: FeatureLayout, rows: slice, labels: Array | None = None) -> RawBlock:
    if isinstance(data, pa.RecordBatch):
        read = layout.read(data[rows])
    else:
        read = layout.checked(data[rows, :].astype(np.float64, copy=False), Counter())
    return (
        read.labelled(layout.label, labels[rows]) if layout.label and labels is not None else read
    )
