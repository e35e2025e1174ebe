"""Arrow columns as numbers and as text, and numbers as Arrow's lists and Spark ML's vectors."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby, islice
from operator import attrgetter
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.blocks.matrix import Array

Item = TypeVar("Item")
VECTOR_FIELDS = ["type", "size", "indices", "values"]  # Spark ML's vector; type 0 is sparse


def is_vector(arrow_type: pa.DataType) -> bool:
    return pa.types.is_struct(arrow_type) and [f.name for f in arrow_type] == VECTOR_FIELDS


def as_floats(column: pa.Array) -> Array:
    """Any numeric, decimal or boolean column as float64, with NaN for null."""
    floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    return np.asarray(floats.to_numpy(zero_copy_only=False))


def as_matrix(batch: pa.RecordBatch) -> Array:
    """Numeric columns as column-major float64 rows, which must not be written to.

    Neighbours of one type are converted together, as a call for each column is slow on wide tables.
    """
    runs = groupby(batch.columns, attrgetter("type"))
    parts = [as_floats(pa.concat_arrays(list(run))) for _, run in runs]
    cells = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return cells.reshape(batch.num_columns, batch.num_rows).T


def as_text(column: pa.Array) -> pa.Array:
    """Categories compare as text, so that 7, 7.0 and "7" agree between tables."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        numbers = as_floats(column)
        whole = (np.abs(numbers) < 2**63) & (numbers == np.rint(numbers))
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole)
        others = pc.if_else(whole | np.isnan(numbers), None, column)
        return pc.coalesce(integers.cast(pa.string()), others.cast(pa.string()))
    if pa.types.is_timestamp(column.type):  # in UTC, whatever the session's time zone
        texts = without_trailing_zeros(
            column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        )
        return pc.replace_substring(texts, " 00:00:00", "")
    if isinstance(column.type, pa.BaseExtensionType):  # such as a UUID
        return pa.array([as_string(value) for value in column.to_pylist()], pa.string())
    try:
        texts = column.cast(pa.string())
        texts.validate(full=True)  # Spark's strings need not be UTF-8
    except pa.ArrowInvalid:
        return pa.array(map(as_string, column.cast(pa.binary()).to_pylist()), pa.string())
    return texts


def as_string(value: object) -> str | None:
    """Any value as valid text. A byte that is not UTF-8 is written as an escape."""
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else str(value)


def without_trailing_zeros(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, r"(?:(\.\d*[1-9])|\.)0*$", r"\1")


def as_lists(values: Array) -> pa.Array:
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(values.ravel()))


def as_vectors(values: Array) -> pa.Array:
    """Dense Spark ML vectors, in the struct that carries them through Arrow."""
    rows = len(values)
    fields = [
        pa.array(np.ones(rows, np.int8)),
        pa.nulls(rows, pa.int32()),
        pa.nulls(rows, pa.list_(pa.int32())),
        as_lists(values.astype(np.float64)),
    ]
    return pa.StructArray.from_arrays(fields, VECTOR_FIELDS)


def as_tuples(lists: pa.ListArray, kind: Callable[..., Item]) -> list[list[Item]]:
    """Lists of structs as Python objects. `to_pylist` is several times slower, making dicts."""
    fields = []
    for field in lists.flatten().flatten():
        values = field.to_numpy(zero_copy_only=False).astype(object)
        values[np.asarray(field.is_null())] = None
        fields.append(values.tolist())
    items = map(kind, *fields)
    return [list(islice(items, length)) for length in np.asarray(lists.value_lengths()).tolist()]


def map_entries(column: pa.Array) -> tuple[pa.Array, pa.Array, Array]:
    """A map column's keys and values, end to end, and how many each row has."""
    entry = pa.struct([column.type.key_field, column.type.item_field])
    lists = column.cast(pa.list_(entry))
    keys, values = lists.flatten().flatten()
    return keys, values, np.asarray(lists.value_lengths().fill_null(0))


def sequence_sizes(column: pa.Array) -> Array:
    """The length of each array or vector, or -1 where it is null."""
    if not is_vector(column.type):
        return np.asarray(column.value_lengths().fill_null(-1))
    kind, size, _, values = column.flatten()
    return np.asarray(pc.if_else(pc.equal(kind, 0), size, values.value_lengths()).fill_null(-1))
