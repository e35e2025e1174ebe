"""What `auto` and `counts` decide for each column. docs/scaling.md explains the rules to users."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmfspark.blocks.matrix import Array, with_data
from nmfspark.data.auto_scaling import log_distance
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.moments import Moments
from nmfspark.data.quantiles import SortedColumns, sorted_columns
from nmfspark.data.row_sample import RowSample

_LOW_END = 0.01  # a quantile
_FENCE = 3.0  # interquartile ranges below the first quartile: Tukey's "far out"
_USUAL = 0.6  # one value in more of the rows is the origin; 0.5 would be a toss-up for many flags
_HEAVY = (3, 9)  # the excess kurtosis at which compression starts, and at which it is full
_SLIGHT = 0.02  # less compression than this is not worth its time, or its rounding
_SPARSE = 0.1  # share of the cells that are not 0
_OTHER = 0.2  # share of the non-zero cells that may be negative, or in filled columns
_FILLED = 0.9  # a column that is non-zero in more of the rows is a measurement, not a count
_COUNT_TAIL = 0.01  # of a column's typical non-zero size
_IDF_FLOOR = 0.03  # share of the rows added to each feature's, which bounds the weight of rare ones


class Decisions(NamedTuple):
    """One number for each feature. `AutoScaling` says what they mean."""

    origin: Array
    tail: Array
    weight: Array
    spread: Array


def is_category(layout: FeatureLayout) -> Array:
    kinds = [source.kind == "category" for source in layout.inputs]
    return np.repeat(kinds, [source.width for source in layout.inputs])


def looks_like_counts(sample: RowSample, layout: FeatureLayout) -> bool:
    """Whether the numbers are nearly all 0, with few negatives and few in well-filled columns."""
    values, numeric, rows = sample.values, ~is_category(layout), sample.weights.sum()

    def rows_where(test: Callable[[Array], Array]) -> Array:
        if isinstance(values, np.ndarray):
            return np.asarray(np.einsum("i,ij->j", sample.weights, test(values))[numeric])
        return np.asarray((with_data(values, test(values.data)).T @ sample.weights)[numeric])

    negative, observed = rows_where(lambda cells: cells < 0), rows - rows_where(np.isnan)
    nonzero = negative + rows_where(lambda cells: cells > 0)
    total, filled = nonzero.sum(), nonzero[nonzero > _FILLED * observed].sum()
    return bool(0 < total < _SPARSE * observed.sum() and negative.sum() + filled < _OTHER * total)


def for_counts(typical: Array, rows_with: Array, moments: Moments) -> Decisions:
    """A column's typical non-zero size becomes its idf, and ten times that size 1.5 times its idf.

    That a product was bought, or a word used, says more than how often.
    """
    idf = np.log1p(moments.count / np.maximum(rows_with + _IDF_FLOOR * moments.count, 1))
    tail = _COUNT_TAIL * typical
    at_typical = tail * np.log1p(1 / _COUNT_TAIL)
    spread = np.divide(at_typical, idf, out=np.zeros(len(idf)), where=idf > 0)
    return Decisions(np.zeros(len(idf)), tail, idf, spread)


def for_columns(
    sample: RowSample, moments: Moments, layout: FeatureLayout, constant: Array
) -> Decisions:
    zeros, ones = np.zeros(layout.width), np.ones(layout.width)
    decided = Decisions(moments.mean.copy(), zeros, ones, np.sqrt(moments.variance))
    for some in sorted_columns(sample, moments, np.flatnonzero(~constant & ~is_category(layout))):
        for every, own in zip(decided, _for_numbers(some, decided.spread[some.columns, None])):
            every[some.columns] = own[:, 0]
    for _, span in layout.categories:
        if not constant[span].all():
            for every, own in zip(decided, _for_category(moments.mean[span])):
                every[span] = own
    return decided


def _for_numbers(columns: SortedColumns, exact_deviation: Array) -> Decisions:
    values = columns.values
    low, first, median, third = columns.quantiles(_LOW_END, 0.25, 0.5, 0.75)
    # Measured up from its low end, a column needs no factor for "everything is low".
    low_end = np.maximum(low, first - _FENCE * (third - first))
    off_median = columns.share(values != median)
    origin = np.where(off_median < 1 - _USUAL, median, low_end)
    distance = values - origin
    away = distance != 0
    # Compression sets in gradually, so that similar tables get similar scalings.
    strength = np.interp(_excess_kurtosis(columns, distance, away), _HEAVY, (0, 1))
    tail, is_heavy = np.zeros_like(origin), strength > _SLIGHT
    if is_heavy.any():
        tail = columns.typical_size(distance, away) / np.maximum(strength, _SLIGHT)
        distance = np.where(is_heavy, tail * log_distance(distance, tail), distance)
    weight = _weight(off_median)
    # A rare column's deviation and weight both come from the sample, so that their errors cancel.
    sampled = np.sqrt(columns.mean(np.square(distance - columns.mean(distance))))
    deviation = np.where(is_heavy | (weight < 1), sampled, exact_deviation)
    return Decisions(origin, tail * is_heavy, weight, deviation / weight)


def _for_category(shares: Array) -> Decisions:
    """The indicators share one spread, so that the column weighs as much as one number."""
    variances, width = shares * (1 - shares), len(shares)
    variance = variances[1] if width == 2 else variances.sum()  # of two, only the second is used
    weight = np.full(width, _weight(1 - shares.max()))
    origin = (shares > _USUAL).astype(float)
    return Decisions(origin, np.zeros(width), weight, np.sqrt(variance) / weight)


def _weight(share_off_usual_value: Array) -> Array:
    """A z-score makes a rare value huge. With this weight, a flag is at most 2 however rare."""
    return np.asarray(np.sqrt(np.minimum(2 * share_off_usual_value, 1)))


def _excess_kurtosis(columns: SortedColumns, distance: Array, where: Array) -> Array:
    relative = distance / np.abs(distance[:, [0, -1]]).max(axis=1, keepdims=True)  # no overflow
    squares = np.square(relative - columns.mean(relative, where))
    variance = np.maximum(columns.mean(squares, where), 1e-20)  # less is only rounding
    return np.asarray(columns.mean(np.square(squares), where) / variance**2 - 3)
