"""Weighted quantiles and averages of each column of a sample, whether it is dense or sparse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array
from nmfspark.data.moments import Moments
from nmfspark.data.row_sample import RowSample

_BATCH_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class SortedColumns:
    """Some columns' distributions. Results have one row for each column, so they broadcast."""

    columns: Array
    values: Array  # columns × values, ascending in each row
    shares: Array  # of the column's observed cells that each value stands for

    def share(self, where: Array) -> Array:
        return np.asarray((self.shares * where).sum(axis=1, keepdims=True))

    def mean(self, cells: Array, where: Array | None = None) -> Array:
        """The average of `cells`, which are a function of the values. 0 if `where` holds none."""
        if where is None:
            return self.share(cells)
        return self.share(cells * where) / np.maximum(self.share(where), np.finfo(float).tiny)

    def quantiles(self, *levels: float) -> list[Array]:
        """For each level, the lowest value that has that share of the cells at or below it."""
        below = np.cumsum(self.shares, axis=1)
        # The margin settles exact ties the same way, whatever the rounding of the sums.
        firsts = ((below >= level - 1e-9).argmax(axis=1)[:, None] for level in levels)
        return [np.take_along_axis(self.values, first, axis=1) for first in firsts]

    def typical_size(self, cells: Array, where: Array) -> Array:
        """The geometric mean of the sizes of `cells`, which must not be 0 in `where`."""
        return np.asarray(np.exp(self.mean(np.log(np.where(where, np.abs(cells), 1)), where)))


def sorted_columns(sample: RowSample, moments: Moments, columns: Array) -> Iterator[SortedColumns]:
    """These columns, a few at a time. Each must have an observed cell.

    A sample can miss an outlier, so each column's extremes are added to it, as one row each.
    """
    batches = _dense_batches if isinstance(sample.values, np.ndarray) else _sparse_batches
    for some, values, weights in batches(sample, columns):
        missing = np.isnan(values)
        extremes = np.stack([moments.lowest[some], moments.highest[some]], axis=1)
        unseen = [~((values == each[:, None]) & (weights > 0)).any(axis=1) for each in extremes.T]
        values = np.hstack([np.where(missing, extremes[:, :1], values), extremes])
        weights = np.hstack([weights * ~missing, np.stack(unseen, axis=1)])
        order = np.argsort(values, axis=1) + values.shape[1] * np.arange(len(some))[:, None]
        shares = weights.take(order) / weights.sum(axis=1, keepdims=True)
        yield SortedColumns(some, values.take(order), shares)


def _dense_batches(sample: RowSample, columns: Array) -> Iterator[tuple[Array, Array, Array]]:
    for some in _in_batches(columns, len(sample.weights)):
        yield some, np.ascontiguousarray(sample.values[:, some].T), sample.weights[None, :]


def _sparse_batches(sample: RowSample, columns: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Columns with about as many stored cells go together. One more cell stands for the zeros."""
    by_column = sparse.csc_array(sample.values)
    counts = np.diff(by_column.indptr)
    data = np.append(by_column.data, 0.0)  # padding reads this last cell
    stored_weights = np.append(sample.weights[by_column.indices], 0.0)
    lengths = 2 ** np.ceil(np.log2(counts[columns] + 1)).astype(int)
    for length in np.unique(lengths):
        for some in _in_batches(columns[lengths == length], length):
            steps = np.arange(length)
            at = np.where(steps < counts[some, None], by_column.indptr[some, None] + steps, -1)
            weights = stored_weights[at]
            has_zeros = counts[some] < len(sample.weights)
            weights[:, -1] = has_zeros * (sample.weights.sum() - weights.sum(axis=1))
            # Padding repeats the first value, so that it adds no value that the column lacks.
            yield some, np.where(weights > 0, data[at], data[at[:, :1]]), weights


def _in_batches(columns: Array, length: int) -> Iterator[Array]:
    step = max(1, _BATCH_CELLS // length)
    return (columns[start : start + step] for start in range(0, len(columns), step))
