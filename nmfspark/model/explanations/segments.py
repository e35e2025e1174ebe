"""Segments: rows grouped by their strongest factor, with each group's size and mean row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays, Matrix, cells_of, per_cell, with_cells, with_data
from nmfspark.data.layout import RawBlock
from nmfspark.data.moments import Raw

_ROWS, _TOTALS = "segments.rows", "segments.totals"
_MISSING, _PRESENT = "segments.missing", "segments.present"
_MAX_FEATURES = 20_000
_MAX_CELLS = 1_000_000  # k × features: each task returns this many sums, and the model keeps them


@dataclass(frozen=True, eq=False)
class Segments:
    baseline: Array  # k; a row's segment is the factor whose code is furthest above this
    features: Array  # those that are profiled, ascending: all of them, unless the table is wide
    contrast: Array  # k × features: a segment's mean less the table's, scaled, in the sample
    rows: Array  # k
    means: Array  # k × features, in the table's units; NaN where a segment has no observed cell
    overall: Array  # features: the whole table's means
    # For counts, whose means a few large rows rule: the share of rows in which a feature is above
    # 0, in each segment and then in the table. Empty for other tables.
    presence: Array

    @staticmethod
    def fit(
        baseline: Array, embedding: Array, scaled: Matrix, weights: Array, counts: bool
    ) -> Segments:
        """Choose the features to profile, on a sample. `with_sums` then gives sizes and means."""
        k, width = len(baseline), scaled.shape[1]
        top = np.argmax(embedding - baseline, axis=1)
        overall = (weights / weights.sum()) @ scaled

        def contrast_of(factor: int) -> Array:
            rows = np.flatnonzero(top == factor)
            if len(rows) in (0, len(top)):
                return np.zeros(width)
            return np.asarray((weights[rows] / weights[rows].sum()) @ scaled[rows] - overall)

        features, most = np.arange(width), min(_MAX_FEATURES, _MAX_CELLS // k)
        if width > most:
            each = max(most // k, 1)
            chosen = [_largest(np.abs(contrast_of(factor)), each) for factor in range(k)]
            features = np.unique(np.concatenate(chosen))
        contrast = np.array([contrast_of(factor)[features] for factor in range(k)])
        unknown = np.full(contrast.shape, np.nan)
        presence = np.zeros((k + 1 if counts else 0, len(features)))
        return Segments(baseline, features, contrast, np.zeros(k), unknown, unknown[0], presence)

    @property
    def shares(self) -> Array:
        return np.asarray(self.rows / self.rows.sum())

    @property
    def by_presence(self) -> bool:
        """Whether to show the share of rows that have a feature, as for counts, or else means."""
        return bool(len(self.presence))

    def top_factors(self, embedding: Array) -> Array:
        """Each row's segment, counted from 1. A tie goes to the earlier factor."""
        codes = embedding - self.baseline if self.baseline.any() else embedding
        return np.asarray(codes.argmax(axis=1) + 1, np.int32)

    def sums(self, rows: RawBlock, top_factors: Array, weights: Array | None = None) -> Arrays:
        """One block's part of the totals that `with_sums` reads."""
        k, (count, width) = len(self.baseline), rows.values.shape
        weights = np.ones(count) if weights is None else weights
        totals = partial(_segment_totals, top_factors - 1, weights, k)
        values: Raw = rows.values if len(self.features) == width else rows.values[:, self.features]
        sizes = np.bincount(top_factors - 1, weights, k)
        sums = {_ROWS: sizes}
        if self.by_presence:
            sums[_PRESENT] = totals(values > 0)
        if not rows.complete:
            missing = np.isnan(cells_of(values))
            sums[_MISSING] = totals(with_cells(values, missing))
            values = with_cells(values, np.where(missing, 0, cells_of(values)))
        if rows.absent == "missing" and not isinstance(values, np.ndarray):
            stored = totals(with_data(values, np.ones(values.nnz)))
            sums[_MISSING] = sums.get(_MISSING, 0) + sizes[:, None] - stored
        return sums | {_TOTALS: totals(values)}

    def with_sums(self, sums: Arrays) -> Segments:
        rows, totals = sums[_ROWS], sums[_TOTALS]
        observed = rows[:, None] - sums.get(_MISSING, np.zeros(totals.shape))
        observed[observed < 1e-9 * rows[:, None]] = 0  # what rounding leaves of weighted counts
        overall = ratio(totals.sum(axis=0), observed.sum(axis=0))
        presence = self.presence
        if self.by_presence:
            in_table = ratio(sums[_PRESENT].sum(axis=0), observed.sum(axis=0))
            presence = np.vstack([ratio(sums[_PRESENT], observed), in_table])
        means = ratio(totals, observed)
        return replace(self, rows=rows, means=means, overall=overall, presence=presence)


def _segment_totals(segments: Array, weights: Array, k: int, cells: Raw) -> Array:
    """k × features: the weighted sum of each segment's rows."""
    count, width = cells.shape
    if isinstance(cells, np.ndarray):
        members = np.zeros((k, count))
        members[segments, np.arange(count)] = weights
        return np.asarray(members @ cells)
    rows = per_cell(cells, np.arange(count))
    places = segments[rows].astype(np.int64) * width + cells.indices
    totals = np.bincount(places, weights[rows] * cells.data, k * width)
    return totals.reshape(k, width).astype(np.float64)  # with no cells, bincount gives integers


def ratio(totals: Array, counts: Array) -> Array:
    """Means, with NaN where nothing was counted."""
    return np.asarray(totals / np.where(counts > 0, counts, np.nan))


def _largest(sizes: Array, count: int) -> Array:
    return np.argpartition(-sizes, count)[:count].copy()  # a view would keep all the indices
