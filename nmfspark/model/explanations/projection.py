"""The view of a row in which anomalies are measured: a few principal axes of clipped z-scores.

The model's own scaling is made to keep long tails and rare columns from taking factors, which also
hides anomalies. Plain z-scores let one long tail outvote every other column. Clipped ones do
neither, and cost no logarithm.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import tile_rows
from nmfspark.blocks.matrix import Array, dense, row_energy
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments

_AXES = 10
_CLIP = 4.0  # deviations
_RARE = 0.001  # share of the rows
_FEW_ROWS = 3


@dataclass(frozen=True, eq=False)
class Projection:
    mean: Array
    gain: Array  # 1 / deviation, or 0 for a constant
    reach: Array  # how far past the clip a column goes in all but its rarest rows; at least 1
    axes: Array  # features × axes

    @staticmethod
    def fit(
        layout: FeatureLayout, moments: Moments, constant: Array, sample: Array, weights: Array
    ) -> Projection:
        variance = np.where(constant, 0, moments.variance)
        for _, span in layout.categories:  # a category weighs as much as one number
            variance[span] = variance[span].sum()
        gain = np.divide(1, np.sqrt(variance), out=np.zeros(len(variance)), where=variance > 0)
        z = np.nan_to_num((sample - moments.mean) * gain)
        rare = min(max(int(_RARE * len(z)), _FEW_ROWS), len(z))
        reach = np.maximum(np.partition(np.abs(z), -rare, axis=0)[-rare] - _CLIP, 1)
        z = z.clip(-_CLIP, _CLIP) * np.sqrt(weights)[:, None]
        _, axes = np.linalg.eigh(z.T @ z)
        return Projection(moments.mean, gain, reach, axes[:, ::-1][:, :_AXES].copy())

    def of(self, rows: RawBlock) -> tuple[Array, Array, Array]:
        """Each row's codes, the sum of squares that they leave, and the size of what is clipped."""
        count, width = rows.values.shape
        codes = np.empty((count, self.axes.shape[1]))
        energy, excess = np.empty(count), np.empty(count)
        step, weights = max(tile_rows(width) // 4, 1), self.reach**-2
        for start in range(0, count, step):
            span = slice(start, start + step)
            z = dense(rows.values[span, :]) - self.mean
            z *= self.gain
            if not rows.complete:
                z[np.isnan(z)] = 0
            clipped = z.clip(-_CLIP, _CLIP)
            codes[span], energy[span] = clipped @ self.axes, row_energy(clipped)
            z -= clipped
            excess[span] = np.square(z, out=z) @ weights
        return codes, np.maximum(energy - row_energy(codes), 0), np.sqrt(excess)
