"""Per-feature counts, means, variances and ranges, in a form that merges precisely."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array

Raw: TypeAlias = Array | sparse.csr_array  # rows × features in the user's units; NaN is missing


@dataclass(frozen=True, eq=False)
class Moments:
    count: Array  # observed cells
    mean: Array
    squares: Array  # sum of squared deviations from the mean
    lowest: Array  # NaN if no cell is observed, as is `highest`
    highest: Array

    @property
    def negative(self) -> Array:
        return np.asarray(self.lowest < 0)

    @property
    def variance(self) -> Array:
        return np.asarray(self.squares / np.maximum(self.count, 1))

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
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
        offset = total / np.maximum(count, 1)
        about_mean = np.maximum(squares - offset * total, 0)
        return Moments(count, origin + offset, about_mean, lowest, highest)

    @staticmethod
    def of(raw: Raw, absent: str = "zero") -> Moments:
        return _of_dense(raw) if isinstance(raw, np.ndarray) else _of_sparse(raw, absent)


def _of_dense(raw: Array) -> Moments:
    # Deviations from one of the column's own values keep a huge mean out of the squares.
    lowest, highest = np.fmin.reduce(raw, axis=0), np.fmax.reduce(raw, axis=0)
    origin = np.nan_to_num(lowest)
    deviations = raw - origin
    total = deviations.sum(axis=0)
    count = np.full(raw.shape[1], float(len(raw)))
    if np.isnan(total).any():
        count -= np.isnan(deviations).sum(axis=0)
        total = np.fmax(deviations, 0, out=deviations).sum(axis=0)
    squares = np.einsum("ij,ij->j", deviations, deviations)
    return Moments.about(origin, count, total, squares, lowest, highest)


def _of_sparse(raw: sparse.csr_array, absent: str) -> Moments:
    rows, width = raw.shape
    observed = ~np.isnan(raw.data)
    data, columns = raw.data[observed], raw.indices[observed].astype(np.intp)
    zeros = (rows - np.bincount(raw.indices, minlength=width)) * float(absent == "zero")
    count = zeros + np.bincount(columns, minlength=width)
    guess = np.bincount(columns, data, width) / np.maximum(count, 1)
    deviations = data - guess[columns]
    total = np.bincount(columns, deviations, width) - zeros * guess
    squares = np.bincount(columns, deviations**2, width) + zeros * guess**2
    lowest, highest = (np.where(zeros > 0, 0.0, np.nan) for _ in range(2))
    np.fmin.at(lowest, columns, data)
    np.fmax.at(highest, columns, data)
    return Moments.about(guess, count, total, squares, lowest, highest)
