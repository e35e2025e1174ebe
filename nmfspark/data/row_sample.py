"""A uniform sample of raw rows that the scan keeps, so that quantiles cost no pass.

Rows are chosen by a hash of their values. So the sample is the same in any order, partitioning
and shape, and the samples of two blocks merge into the sample of both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    matrix_from_arrays,
    matrix_to_arrays,
    with_data,
)
from nmfspark.blocks.sampling import mix
from nmfspark.data.moments import Raw
from nmfspark.data.observed import observed_cells

_MIN_ROWS, _MAX_ROWS = 512, 8_192
_MAX_CELLS = 1 << 19  # non-zero ones; every task sends its sample to be merged
_COMMON = 1 / 200  # a row with this share of the table is kept whatever its hash
_BUCKETS = 1 << 12
_NO_LIMIT = np.array(2**64 - 1, np.uint64)
_SLAB_CELLS = 1 << 15
_BESIDE_VALUES = ("keys", "cells", "copies", "limit", "buckets")


@dataclass(frozen=True, eq=False)
class RowSample:
    """The distinct rows of lowest hash, and any common rows that those leave out."""

    values: Raw  # in the order of their keys
    keys: Array
    cells: Array  # each row's non-zero cells, which limit the sample's size
    copies: Array  # of each row; exact for the keys below `limit`
    limit: Array  # every row whose key is below it is here
    buckets: Array  # a count-min sketch of all keys, which finds the common rows

    @staticmethod
    def of(
        raw: Raw, weights: Array | None = None, absent: str = "zero", limit: Array = _NO_LIMIT
    ) -> RowSample:
        """The sample of one block. `limit` may be that of any other part of the same table."""
        keys = _keys(_observed(raw) if absent == "missing" else raw)
        copies = np.ones(len(keys)) if weights is None else weights
        buckets = np.array([np.bincount(each, weights, _BUCKETS) for each in _buckets_of(keys)])
        if not (kept := _may_be_kept(keys, limit, buckets)).all():
            raw, keys, copies = raw[np.flatnonzero(kept), :], keys[kept], copies[kept]
        rows = RowSample(raw, keys, _nonzero_cells(raw), copies, limit, buckets)
        return RowSample.merged([rows])

    @staticmethod
    def merged(parts: Sequence[RowSample]) -> RowSample:
        """The sample of all the rows that `parts` were drawn from."""
        buckets = np.sum([part.buckets for part in parts], axis=0)
        limit = min(part.limit for part in parts)
        every_key = np.concatenate([part.keys for part in parts])
        keys, first, copy_of = np.unique(every_key, return_index=True, return_inverse=True)
        copies = np.bincount(copy_of, np.concatenate([part.copies for part in parts]))
        cells = np.concatenate([part.cells for part in parts])[first]
        size = np.clip(np.searchsorted(cells.cumsum(), _MAX_CELLS, "right"), _MIN_ROWS, _MAX_ROWS)
        if size < len(keys):
            limit = min(limit, keys[size])
        kept = _may_be_kept(keys, limit, buckets)
        values = _rows_of([part.values for part in parts], first[kept])
        return RowSample(values, keys[kept], cells[kept], copies[kept], np.array(limit), buckets)

    @property
    def whole(self) -> bool:
        """Whether it holds every distinct row of the table."""
        return bool(self.limit == _NO_LIMIT)

    @property
    def distinct_rows(self) -> float:
        """In the table, estimated unless `whole`."""
        return float(np.count_nonzero(self.keys < self.limit) * (_NO_LIMIT / self.limit))

    @cached_property
    def weights(self) -> Array:
        """How many of the table's rows each row stands for."""
        if self.whole:
            return self.copies
        rows, counted = self.buckets[0].sum(), _count(self.buckets, self.keys)
        weights = np.where(self.keys < self.limit, self.copies, counted)
        drawn = counted < _COMMON * rows
        weights[drawn] *= max(rows - weights[~drawn].sum(), 1) / weights[drawn].sum()
        return weights

    def to_arrays(self) -> Arrays:
        beside = {name: getattr(self, name) for name in _BESIDE_VALUES}
        return beside | matrix_to_arrays(self.values)

    @staticmethod
    def from_arrays(arrays: Arrays) -> RowSample:
        return RowSample(matrix_from_arrays(arrays), *(arrays[name] for name in _BESIDE_VALUES))


class RowSampler:
    """Samples one scan's blocks. It skips rows that its earlier blocks have already outranked."""

    def __init__(self) -> None:
        self._so_far: list[RowSample] = []  # their merged sample, without its values

    def __call__(self, raw: Raw, weights: Array | None = None, absent: str = "zero") -> RowSample:
        before = self._so_far  # threads may overwrite each other's, which only skips fewer rows
        sample = RowSample.of(raw, weights, absent, before[0].limit if before else _NO_LIMIT)
        keys_only = replace(sample, values=np.empty((len(sample.keys), 0)))
        self._so_far = [RowSample.merged([*before, keys_only])]
        return sample


def _observed(raw: Raw) -> sparse.csr_array:
    """Cells to hash where absent means missing: NaN is then no cell, and an observed 0 is one."""
    cells = observed_cells(raw, absent_is_missing=True)
    return with_data(cells, np.where(cells.data == 0, np.inf, cells.data))  # no real cell is inf


def _keys(raw: Raw) -> Array:
    """Each row's hash. A zero adds nothing to it, whether it is stored or not."""
    multipliers = _multipliers(raw.shape[1])
    if isinstance(raw, sparse.csr_array):
        return mix(_row_sums(_bits(raw.data) * multipliers[raw.indices], raw.indptr))
    keys = np.zeros(len(raw), np.uint64)
    # Slabs follow the memory order, and keep the temporaries in the processor's cache.
    by_column = raw.strides[0] < raw.strides[1]
    step = max(1, _SLAB_CELLS // raw.shape[0 if by_column else 1])
    for start in range(0, raw.shape[1 if by_column else 0], step):
        slab = slice(start, start + step)
        rows, columns = (slice(None), slab) if by_column else (slab, slice(None))
        keys[rows] += np.einsum("ij,j->i", _bits(raw[rows, columns]), multipliers[columns])
    return mix(keys)


def _nonzero_cells(raw: Raw) -> Array:
    if isinstance(raw, np.ndarray):
        return np.asarray((raw != 0).sum(axis=1))
    return _row_sums(raw.data != 0, raw.indptr).astype(np.int64)


def _bits(cells: Array) -> Array:
    """Round numbers differ only in their high bits, which a product would lose, so copy those."""
    bits = (cells + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits ^= bits >> np.uint64(32)
    return np.asarray(bits)


def _row_sums(terms: Array, indptr: Array) -> Array:
    running = np.concatenate([np.zeros(1, np.uint64), terms.cumsum(dtype=np.uint64)])
    return np.diff(running[indptr])


@lru_cache(maxsize=4)
def _multipliers(width: int) -> Array:
    return mix(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)


def _buckets_of(keys: Array) -> tuple[Array, Array]:
    first, second = np.divmod((keys % np.uint64(_BUCKETS**2)).astype(np.intp), _BUCKETS)
    return first, second


def _count(buckets: Array, keys: Array) -> Array:
    """Each key's copies in the table, plus about a 4,000th of all rows."""
    first, second = _buckets_of(keys)
    return np.asarray(np.minimum(buckets[0, first], buckets[1, second]))


def _may_be_kept(keys: Array, limit: Array, buckets: Array) -> Array:
    """A row that is common in the table is common in some part of it, so it survives merging."""
    return np.asarray((keys < limit) | (_count(buckets, keys) >= _COMMON * buckets[0].sum()))


def _rows_of(parts: Sequence[Raw], rows: Array) -> Raw:
    """These rows of the parts, counted as if they were stacked. Sparse if any part is."""
    starts = np.cumsum([0, *(part.shape[0] for part in parts)])
    places = [np.flatnonzero((rows >= start) & (rows < end)) for start, end in pairwise(starts)]
    if all(isinstance(part, np.ndarray) for part in parts):
        values = np.empty((len(rows), parts[0].shape[1]))
        step = _SLAB_CELLS // (values.shape[1] + 1) + 1  # copied through the processor's cache
        for part, at, start in zip(parts, places, starts):
            for first in range(0, len(at), step):
                some = at[first : first + step]
                values[some] = part[rows[some] - start]
        return values
    pieces = (part[rows[at] - start, :] for part, at, start in zip(parts, places, starts))
    stacked = sparse.csr_array(sparse.vstack(list(map(sparse.csr_array, pieces)), format="csr"))
    return stacked[np.argsort(np.concatenate(places)), :]
