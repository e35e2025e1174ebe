"""`k="auto"`: the number of factors that best predicts held-out cells.

Principal axes come from some rows of a sample. In the other rows each cell in turn is held out
and predicted from the rest of its row (Bro, Kjeldahl, Smilde and Kiers, 2008). That has a closed
form, so the whole curve costs one decomposition. It measures the table, whatever the method.

Non-negative factors are meant to be read, so they get a k at which all of them replicate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, as_float64, dense, elementwise, shifted
from nmfspark.blocks.passes import Blocks
from nmfspark.model.method import Metric
from nmfspark.numerics.coding import observed_values
from nmfspark.numerics.filling import filled
from nmfspark.numerics.moments import row_weights
from nmfspark.numerics.spectrum import row_shares, spectrum

AUTO = "auto"
DEFAULT_K = 10
RANK_ERROR = "rank_error"  # the curve's name in the metrics
_SAMPLE_ROWS = 4096
_FOLDS = 5
_ENOUGH_TEST_ROWS = 500
_FIRST_REACH, _LAST_REACH = 32, 256  # the largest k tried at first, and at most
_MAX_CELLS = 1 << 22  # k × features, in each of a few float64 arrays
_AS_GOOD = 1.005  # an error within this factor of the least is not worth another factor
_GOOD_ENOUGH_TO_KEEP = 1.02
_FITTED_KS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64)
_PATIENCE = 2  # fits past the lowest error
_STEP_DOWN = 0.85  # from one k to the next whose stability is tried
_ROUNDING = 1e-4
_MAX_IMPUTED_WIDTH = 256  # in a wider table, filling gaps with means adds little noise to an axis
_IMPUTATION_STEPS = 15
_LEAST_FREE = 1e-6  # the least value of 1 - leverage that is divided by


def choose_k(
    data: Blocks,
    most: int,
    seed: int,
    before: int | None = None,
    replicates: Callable[[Block, int], bool] | None = None,
    centre: Array | None = None,
) -> tuple[int, list[Metric]]:
    """The best k up to `most`, and the error of each k tried. `before` is a parent run's k.

    `centre` is taken from the rows first, where their offset would count as one more axis.
    """
    sample = data.sample(max(min(_SAMPLE_ROWS, data.max_sample_rows), _FOLDS), seed).block
    values = sample.values if centre is None else shifted(sample.values, centre.astype(np.float32))
    curve = _error_curve(replace(sample, values=values), most, seed)
    if replicates:
        return stable_k(curve, partial(replicates, sample), before), _as_metrics(curve)
    return best_k(curve, before), _as_metrics(curve)


def choose_k_by_fits(
    error: Callable[[int], float], most: int, before: int | None
) -> tuple[int, list[Metric]]:
    """The same where few cells are observed, so that each k's held-out `error` takes a fit."""
    curve, tried = np.full(most, np.inf), [k for k in _FITTED_KS if k <= most]
    for place, k in enumerate(tried):
        curve[k - 1] = error(k)
        if place - tried.index(int(curve.argmin()) + 1) >= _PATIENCE:
            break
    if before and before <= most and np.isinf(curve[before - 1]):
        curve[before - 1] = error(before)
    return best_k(curve, before), _as_metrics(curve)


def _as_metrics(curve: Array) -> list[Metric]:
    tried = ((k, error) for k, error in enumerate(curve.tolist(), 1) if error != np.inf)
    return [Metric(RANK_ERROR, error, "rank", split="holdout", k=k) for k, error in tried]


def stable_k(curve: Array, replicates: Callable[[int], bool], before: int | None = None) -> int:
    """The first k, going down from the best, whose factors replicate; else the best.

    A k is tried only if it predicts at least half as much as the best. If even that predicts less
    than half of the table, the curve is too flat to trust, and the search starts no lower than 10.
    """
    best, predicted = best_k(curve, before), 1 - np.square(curve)
    first = best if predicted.max() >= 0.5 else min(max(best, DEFAULT_K), len(curve))
    near = [k for k in range(first, 1, -1) if predicted[k - 1] >= predicted.max() / 2]
    if before in near:  # a schedule keeps its k, and with it its factors
        return int(before)
    next_to_try = float(first)
    for k in near:
        if k <= next_to_try:
            if replicates(k):
                return k
            next_to_try = np.ceil(_STEP_DOWN * k)
    return best


def _error_curve(sample: Block, most: int, seed: int) -> Array:
    """The relative error on held-out cells for k = 1, 2, ..., to well past its minimum."""
    # Near the full width, exact sums among columns would be all that the curve shows.
    most = min(most, -(-3 * sample.width // 4), max(_MAX_CELLS // sample.width, 1), _LAST_REACH)
    reach = min(_FIRST_REACH, most)
    has_gaps = sample.missing is not None and sample.width <= _MAX_IMPUTED_WIDTH
    while True:
        curve = (_curve_with_gaps if has_gaps else _curve)(sample, reach, seed)
        if reach == most or best_k(curve) <= 0.8 * reach:
            return curve
        reach = min(2 * reach, most)


def best_k(curve: Array, before: int | None = None) -> int:
    """The smallest k that is as good as any, unless an earlier run's k is nearly so."""
    least = curve.min()
    if (
        before
        and before <= len(curve)
        and curve[before - 1] <= _GOOD_ENOUGH_TO_KEEP * least + _ROUNDING
    ):
        return before
    return int(np.argmax(curve <= _AS_GOOD * least + _ROUNDING)) + 1


def held_out_errors(test: Block, axes: Array) -> Array:
    """(1 + axes) × features: each column's squared error when the first 0, 1, ... axes predict it.

    Left out of a least-squares fit, a cell's residual grows by 1 / (1 - its column's leverage).
    """
    values, axes = as_float64(test.values), axes.astype(np.float64)
    weights = row_weights(test).astype(np.float64)
    energy = weights @ elementwise(values, np.square)
    codes = values @ axes.T
    weighted = codes.T * weights
    gram = weighted @ codes
    # What each axis adds to a column's Σ(x - Σ code · axis)², given the axes before it
    added = axes * ((np.tril(gram) + np.tril(gram, -1)) @ axes - 2 * (weighted @ values))
    residuals = np.maximum(energy + np.cumsum(added, axis=0), 1e-9 * energy)
    free = np.maximum(1 - np.cumsum(np.square(axes), axis=0), 1e-9)
    return np.vstack([energy, residuals / np.square(free)])


def _observed_errors(test: Block, axes: Array) -> Array:
    """As `held_out_errors`, but each row is predicted, and judged, on its observed cells alone."""
    errors = np.zeros((1 + len(axes), test.width))
    for tile in test.tiles(max(_MAX_CELLS // 8 // errors.size, 1)):
        assert tile.missing is not None
        values, seen = tile.values * ~tile.missing, axes.T * ~tile.missing[:, :, None]
        # QR keeps the axes' order, so the first k of its columns span the first k axes.
        bases = np.linalg.qr(seen.astype(np.float64))[0]
        residuals = values[:, :, None] - np.cumsum(bases * (values[:, None] @ bases), axis=2)
        free = np.maximum(1 - np.cumsum(np.square(bases), axis=2), _LEAST_FREE)
        # A row with no more observed cells than axes is fitted exactly, which predicts nothing.
        left = np.where(free > _LEAST_FREE, residuals / free, values[:, :, None])
        squares = np.square(np.dstack([values, left])) * ~tile.missing[:, :, None]
        errors += np.tensordot(row_weights(tile), squares, 1).T
    return errors


def _curve_with_gaps(sample: Block, reach: int, seed: int) -> Array:
    """Gaps filled with means hide the weak axes, so they are refilled at a rank that rises."""
    sample, rank = sample.densified(), 0
    centred = np.allclose(dense(sample.values), dense(observed_values(sample)), atol=_ROUNDING)
    curve = _curve(sample, reach, seed, _observed_errors)
    while rank <= (best := best_k(curve)) and rank < reach:
        # Settle the known axes first, or the new one would be spent on a column's filled gaps.
        for rank in np.repeat([best, best + 1], _IMPUTATION_STEPS).tolist():
            axes = spectrum(sample, rank, seed).axes[:rank]
            values = dense(filled(sample, sample.values @ axes.T, axes))
            if centred:  # the observed cells' means are a little off, which would look like an axis
                values -= row_shares(sample) @ values
            sample = replace(sample, values=values)
        curve = _curve(sample, reach, seed, _observed_errors)
    return curve


def _curve(
    sample: Block, reach: int, seed: int, judge: Callable[[Block, Array], Array] = held_out_errors
) -> Array:
    errors, folds = np.zeros((1 + reach, sample.width)), np.arange(len(sample)) % _FOLDS
    needed = -(-_ENOUGH_TEST_ROWS * _FOLDS // len(sample))
    for fold in range(min(needed, _FOLDS, len(sample) - 1)):
        axes = spectrum(sample[np.flatnonzero(folds != fold)], reach, seed).axes[:reach]
        found = judge(sample[np.flatnonzero(folds == fold)], axes)
        errors += np.pad(found, ((0, reach - len(axes)), (0, 0)), mode="edge")
    # A column that the others cannot predict does no worse than with no factors at all.
    return np.asarray(
        np.sqrt(np.minimum(errors[1:], errors[0]).sum(axis=1) / (errors[0].sum() or 1))
    )
