"""The view of a row in which anomalies are measured: a few principal axes of clipped z-scores.

The model's own scaling is made to keep long tails and rare columns from taking factors, which also
hides anomalies. Plain z-scores let one long tail outvote every other column. Clipped ones do
neither, and cost no logarithm.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import tile_rows
from nmfspark.blocks.matrix import Array, dense, reciprocal, row_energy
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments
from nmfspark.data.scaling import shared_deviations

_AXES = 10
_CLIP = 4.5  # deviations
_PAST_RANGE = 1.25
_PAST_OTHERS = 10.0
_WILD_ROW = 80.0  # the length of a row of z-scores that is wild even if each cell is in range
_WILD_WEIGHT = 10.0  # twice the limit then outweighs the distances of nearly any row
_FEW_ROWS = 3


@dataclass(frozen=True, eq=False)
class Projection:
    mean: Array
    gain: Array  # 1 / deviation, or 0 for a constant
    limit: Array  # in deviations: a cell beyond it is wild
    axes: Array  # features × axes

    @staticmethod
    def fit(
        layout: FeatureLayout, moments: Moments, constant: Array, sample: Array, weights: Array
    ) -> Projection:
        gain = reciprocal(shared_deviations(moments, constant, layout))
        z = np.nan_to_num((sample - moments.mean) * gain)
        ends = np.abs(np.array([moments.lowest, moments.highest]) - moments.mean) * gain
        limit = _limits(z, np.fmax(ends.max(axis=0), np.abs(z).max(axis=0)))
        z = z.clip(-_CLIP, _CLIP) * np.sqrt(weights)[:, None]
        _, axes = np.linalg.eigh(z.T @ z)
        return Projection(moments.mean, gain, limit, axes[:, ::-1][:, :_AXES].copy())

    def of(self, rows: RawBlock) -> tuple[Array, Array, Array]:
        """Each row's codes, the sum of squares that they leave, and its excess over the limits."""
        count, width = rows.values.shape
        codes = np.empty((count, self.axes.shape[1]))
        energy, wildest = np.empty(count), np.empty(count)
        step = max(tile_rows(width) // 4, 1)
        for start in range(0, count, step):
            span = slice(start, start + step)
            z = dense(rows.values[span, :]) - self.mean
            z *= self.gain
            if not rows.complete:
                z[np.isnan(z)] = 0
            clipped = z.clip(-_CLIP, _CLIP)
            codes[span], energy[span] = clipped @ self.axes, row_energy(clipped)
            length = np.sqrt(row_energy(z)) / _WILD_ROW
            z *= 1 / self.limit
            wildest[span] = np.maximum(np.abs(z, out=z).max(axis=1), length)
        errors = np.maximum(energy - row_energy(codes), 0)
        return codes, errors, _WILD_WEIGHT * np.maximum(wildest - 1, 0)


def _limits(z: Array, furthest: Array) -> Array:
    """Well past a column's training range, or past its other rows if one or two stretched it."""
    few = min(_FEW_ROWS, len(z))
    others = _PAST_OTHERS * np.partition(np.abs(z), -few, axis=0)[-few]
    ordered = np.partition(z, [few - 1, len(z) - few], axis=0)
    others[ordered[few - 1] >= ordered[-few]] = np.inf  # as in a rare flag, the others are equal
    return np.minimum(np.maximum(_PAST_RANGE * furthest, _CLIP), others)
