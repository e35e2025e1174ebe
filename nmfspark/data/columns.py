"""The kinds of column that can hold features, each read from Arrow and written back to it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nmfspark.blocks.matrix import Array
from nmfspark.data.arrow import (
    as_floats,
    as_lists,
    as_text,
    as_vectors,
    is_vector,
    map_entries,
    sequence_sizes,
    without_trailing_zeros,
)
from nmfspark.data.moments import Raw

Kind: TypeAlias = Literal["number", "array", "vector", "category", "entries"]
QualityCounts: TypeAlias = Counter[tuple[str, str]]  # (problem, column or feature) → count

# A null category makes every one-hot feature of its column missing. With more values than this,
# that would make sparse rows dense, so the null is read as all zeros, which is close to the means.
MAX_MASKED_VALUES = 256
BOOLEANS = {"true": "1", "t": "1", "1": "1", "false": "0", "f": "0", "0": "0"}
NULL_FEATURE = "(null)"  # in long form, the name of the feature whose lines have none


@dataclass(frozen=True)
class FeatureColumn:
    """One source column, and the `width` features that it becomes."""

    column: str
    kind: Kind = "number"
    width: int = 1
    names: tuple[str, ...] = ()  # category values, map keys, or a vector's own element names

    @property
    def features(self) -> list[str]:
        if self.kind == "number":
            return [self.column]
        if self.kind == "category":
            return [f"{self.column}={value}" for value in self.names]
        return list(self.names) or [f"{self.column}[{index}]" for index in range(self.width)]

    @cached_property
    def _vocabulary(self) -> pa.Array:
        return pa.array(self.names, pa.string())

    @cached_property
    def is_boolean(self) -> bool:
        return all(name.lower() in BOOLEANS for name in self.names)

    def _canonical(self, texts: pa.Array) -> pa.Array:
        """One spelling for 1.5 and 1.50, and for true, True and 1."""
        texts = without_trailing_zeros(pc.ascii_lower(texts))
        # Among other values, such as M and F, a single letter is not a boolean.
        words = [word for word in BOOLEANS if self.is_boolean or len(word) > 1]
        digits = pa.array([BOOLEANS[word] for word in words])
        return pc.coalesce(digits.take(pc.index_in(texts, pa.array(words))), texts)

    @cached_property
    def _canonical_vocabulary(self) -> pa.Array:
        return self._canonical(self._vocabulary)

    def codes(self, values: pa.Array) -> Array:
        """Each value's place in the vocabulary, or -1."""
        texts = as_text(values)
        found = pc.index_in(texts, value_set=self._vocabulary)
        # Other text must match exactly, since 007 and 7 may be two codes.
        if found.null_count > texts.null_count and (self.is_boolean or _is_not_text(values.type)):
            respelt = pc.index_in(self._canonical(texts), self._canonical_vocabulary)
            found = pc.coalesce(found, respelt)
        return np.asarray(found.fill_null(-1))

    def as_labels(self, values: pa.Array) -> Array:
        """Class numbers with -1 for null, or for a number, floats with NaN."""
        return as_floats(values) if self.kind == "number" else self.codes(values)

    def read(self, column: pa.Array, quality_counts: QualityCounts) -> Raw:
        """rows × width, for every kind but numbers, which are read side by side."""
        if self.kind == "category":
            return self._read_category(column, quality_counts)
        if self.kind == "entries":
            return self._read_entries(column, quality_counts)
        return self._read_sequence(column, quality_counts)

    def _read_category(self, column: pa.Array, quality_counts: QualityCounts) -> Raw:
        codes = self.codes(column)
        known = codes >= 0
        quality_counts["unseen", self.column] += int((~known).sum()) - as_text(column).null_count
        indicators = _csr(np.ones(known.sum()), codes[known], known, self.width)
        if self.width > MAX_MASKED_VALUES:
            return indicators
        return _with_missing_rows(indicators, ~known)

    def _read_entries(self, column: pa.Array, quality_counts: QualityCounts) -> Raw:
        keys, values, lengths = map_entries(column)
        codes = self.codes(keys)
        known = codes >= 0
        quality_counts["unseen", self.column] += int((~known).sum())
        rows = np.repeat(np.arange(len(column)), lengths)[known]
        shape = (len(column), self.width)
        return sparse.csr_array((as_floats(values)[known], (rows, codes[known])), shape=shape)

    def _read_sequence(self, column: pa.Array, quality_counts: QualityCounts) -> Raw:
        sizes = sequence_sizes(column)
        usable = sizes == self.width
        quality_counts["ragged", self.column] += int((~usable & (sizes >= 0)).sum())
        kept = column if usable.all() else column.filter(pa.array(usable))
        if is_vector(column.type):
            raw = _read_vectors(kept, self.width)
        else:
            raw = as_floats(kept.flatten()).reshape(-1, self.width)
        if usable.all():
            return raw
        if isinstance(raw, np.ndarray):
            padded = np.full((len(column), self.width), np.nan)
            padded[usable] = raw
            return padded
        lengths = np.zeros(len(column), np.int64)
        lengths[usable] = np.diff(raw.indptr)
        return _with_missing_rows(_csr(raw.data, raw.indices, lengths, self.width), ~usable)

    def write(self, values: Array) -> pa.Array:
        """The column for rebuilt `values` (rows × width). NaN becomes null."""
        if self.kind == "number":
            return pa.array(values[:, 0], from_pandas=True)
        if self.kind == "category":
            return self._vocabulary.take(values.argmax(axis=1))
        if self.kind == "entries":
            entries = sparse.csr_array(np.nan_to_num(values))
            keys = self._vocabulary.take(entries.indices)
            return pa.MapArray.from_arrays(entries.indptr.astype(np.int32), keys, entries.data)
        return as_vectors(values) if self.kind == "vector" else as_lists(values)


def _is_not_text(arrow_type: pa.DataType) -> bool:
    plain = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return bool(pa.types.is_primitive(plain) or pa.types.is_decimal(plain))


def _read_vectors(column: pa.Array, width: int) -> Raw:
    kind, _, indices, values = column.flatten()
    is_sparse = np.asarray(kind) == 0
    data = as_floats(values.flatten())
    if not is_sparse.any():
        return data.reshape(-1, width)
    lengths = np.asarray(values.value_lengths())
    if is_sparse.all():
        return _csr(data, np.asarray(indices.flatten()), lengths, width)
    positions = np.empty(len(data), np.int32)
    listed = np.repeat(is_sparse, lengths)
    positions[listed] = np.asarray(indices.filter(pa.array(is_sparse)).flatten())
    positions[~listed] = np.tile(np.arange(width), (~is_sparse).sum())
    return _csr(data, positions, lengths, width)


def _csr(data: Array, indices: Array, lengths: Array, width: int) -> sparse.csr_array:
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return sparse.csr_array((data, indices, indptr), shape=(len(lengths), width))


def _with_missing_rows(matrix: sparse.csr_array, absent: Array) -> sparse.csr_array:
    if not absent.any():
        return matrix
    # The absent rows are empty. Adding a matrix of NaN would drop the other rows' stored zeros.
    width = matrix.shape[1]
    lengths = np.diff(matrix.indptr) + absent * width
    blank = np.repeat(absent, lengths)
    data, indices = np.full(len(blank), np.nan), np.empty(len(blank), np.int32)
    data[~blank], indices[~blank] = matrix.data, matrix.indices
    indices[blank] = np.tile(np.arange(width, dtype=np.int32), int(absent.sum()))
    return _csr(data, indices, lengths, width)
