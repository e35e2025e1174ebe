"""Per-feature counts, means, variances and ranges, in a form that merges precisely."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array, per_cell

Raw: TypeAlias = Array | sparse.csr_array  # rows × features in the user's units; NaN is missing


@dataclass(frozen=True, eq=False)
class Moments:
    count: Array  # observed cells, each counted with its row's weight
    mean: Array
    squares: Array  # sum of squared deviations from the mean
    lowest: Array  # NaN if no cell is observed, as is `highest`
    highest: Array

    @property
    def negative(self) -> Array:
        return np.asarray(self.lowest < 0)

    @property
    def variance(self) -> Array:
        return mean_of(self.squares, self.count)

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        share = mean_of(other.count, count)
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap * (gap * self.count * share)
        extremes = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return Moments(count, self.mean + gap * share, squares, *extremes)

    @staticmethod
    def empty(width: int) -> Moments:
        return Moments(*np.zeros((3, width)), *np.full((2, width), np.nan))

    @staticmethod
    def about(
        origin: Array, count: Array, total: Array, squares: Array, lowest: Array, highest: Array
    ) -> Moments:
        """From the sum, and the sum of squares, of deviations from `origin`."""
        offset = mean_of(total, count)
        about_mean = np.maximum(squares - offset * total, 0)
        return Moments(count, origin + offset, about_mean, lowest, highest)

    @staticmethod
    def of(raw: Raw, absent: str = "zero", weights: Array | None = None) -> Moments:
        """Any `weights` must be above 0."""
        if isinstance(raw, np.ndarray):
            return _of_dense(raw, weights)
        return _of_sparse(raw, absent, weights)


def mean_of(total: Array, count: Array) -> Array:
    """total / count, or 0 where both are 0. A weighted count may be below 1."""
    return np.asarray(total / np.where(count > 0, count, 1))


def _of_dense(raw: Array, weights: Array | None) -> Moments:
    # Deviations from one of the column's own values keep a huge mean out of the squares.
    lowest, highest = np.fmin.reduce(raw, axis=0), np.fmax.reduce(raw, axis=0)
    origin = np.nan_to_num(lowest)
    deviations = raw - origin
    if weights is not None:
        return Moments.about(origin, *_weighted_sums(deviations, weights), lowest, highest)
    total = deviations.sum(axis=0)
    count = np.full(raw.shape[1], float(len(raw)))
    if np.isnan(total).any():
        count -= np.isnan(deviations).sum(axis=0)
        total = np.fmax(deviations, 0, out=deviations).sum(axis=0)
    squares = np.einsum("ij,ij->j", deviations, deviations)
    return Moments.about(origin, count, total, squares, lowest, highest)


def _weighted_sums(deviations: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Count, sum and sum of squares. A complete column's count is exactly the total weight."""
    count, missing = np.full(deviations.shape[1], weights.sum()), np.isnan(deviations)
    if len(gaps := np.flatnonzero(missing.any(axis=0))):
        count[gaps] = weights @ ~missing[:, gaps]
        np.fmax(deviations, 0, out=deviations)
    return count, weights @ deviations, weights @ np.square(deviations)


def _of_sparse(raw: sparse.csr_array, absent: str, weights: Array | None) -> Moments:
    rows, width = raw.shape
    data, columns, each = raw.data, raw.indices.astype(np.intp), None
    stored = np.bincount(columns, minlength=width)
    zeros, observed = (rows - stored) * float(absent == "zero"), ~np.isnan(data)
    if not observed.all():
        data, columns = data[observed], columns[observed]
        stored = np.bincount(columns, minlength=width)
    count = zeros + stored
    if weights is not None:
        each = per_cell(raw, weights)
        # The unweighted counts say where the result is exactly 0, or exactly the total weight.
        unstored = np.maximum(weights.sum() - np.bincount(raw.indices, each, width), 0)
        zeros, each = np.where(zeros > 0, unstored, 0), each[observed]
        count = np.where(count == rows, weights.sum(), zeros + np.bincount(columns, each, width))

    def column_sums(cells: Array) -> Array:
        return np.bincount(columns, cells if each is None else cells * each, width)

    lowest, highest = (np.where(zeros > 0, 0.0, np.nan) for _ in range(2))
    np.fmin.at(lowest, columns, data)
    np.fmax.at(highest, columns, data)
    # The value nearest to 0 keeps a huge mean out of the squares, and unstored cells add nothing.
    origin = np.nan_to_num(np.clip(0, lowest, highest))
    deviations = data - origin[columns] if origin.any() else data
    total, squares = column_sums(deviations), column_sums(np.square(deviations))
    return Moments.about(origin, count, total, squares, lowest, highest)
