"""Arrays, sparse matrices and pandas DataFrames as rows: their layout, and chunks to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array

from nmfspark.blocks.matrix import Array
from nmfspark.data.columns import FeatureColumn, sequence_sizes
from nmfspark.data.inference import infer_layout, resolve, vocabularies_of
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.errors import InputError

_CHUNK_CELLS = 1 << 20
_SPARSE_CHUNK_ROWS = 50_000
_LABEL = "__label__"


def layout_of(data: Any, categorical: Sequence[str] | None) -> FeatureLayout:
    """`data` comes from `as_batch` or `as_matrix`."""
    given = [categorical] if isinstance(categorical, str) else categorical
    categorical = [] if given is None else [str(name) for name in given]
    if not isinstance(data, pa.RecordBatch):
        if categorical:
            raise InputError("categorical names columns, so X must be a pandas DataFrame.")
        return FeatureLayout(tuple(FeatureColumn(f"x{index}") for index in range(data.shape[1])))
    names = data.schema.names
    resolve(names, names)  # refuses repeated names
    encoded = [field.name for field in data.schema if pa.types.is_dictionary(field.type)]
    return _infer_layout(data, names, {*resolve(categorical, names), *encoded}, None)


def with_label(layout: FeatureLayout, y: Array) -> tuple[FeatureLayout, Array]:
    """The layout with y's classes, and each row's class number."""
    batch = pa.record_batch([pa.array(y, from_pandas=True)], [_LABEL])
    label = _infer_layout(batch, [], set(), _LABEL).label
    assert label is not None
    return FeatureLayout(layout.inputs, label), label.codes(batch.column(0))


def _infer_layout(
    batch: pa.RecordBatch, names: list[str], categorical: set[str], label: str | None
) -> FeatureLayout:
    return infer_layout(
        batch.schema,
        names,
        categorical,
        label,
        find_vocabularies=lambda worded: vocabularies_of([batch.select(worded)]),
        find_elements=lambda name: (int(sequence_sizes(batch.column(name)).max(initial=0)), ()),
    )


def as_batch(frame: pd.DataFrame) -> pa.RecordBatch:
    if not len(frame):
        raise InputError("X has 0 rows.")
    columns = []
    for name, column in frame.items():
        try:
            array = pa.array(_without_pandas_types(column), from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"Column {name!r} cannot be read ({error}). Cast it to numbers or to text."
            ) from None
        columns.append(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
    return pa.record_batch(columns, [str(name) for name in frame.columns])


def _without_pandas_types(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.SparseDtype):
        return pd.Series(column.to_numpy())
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    if isinstance(values.dtype, pd.IntervalDtype | pd.PeriodDtype):  # such as the bins of pd.cut
        return column.astype("category").cat.rename_categories(str)
    return column


def as_matrix(X: Any) -> Any:
    # Infinity is found later, where it can be counted by column. The keyword was renamed in 1.6.
    keyword = next(name for name in signature(check_array).parameters if name.endswith("_finite"))
    matrix = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], **{keyword: False})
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
    return read if labels is None else replace(read, labels=labels[rows])
