"""What each cell should hold, given the rest of its row.

A rebuilt row is a poor guide, since a wrong cell pulls the codes towards itself and spreads its
error over other columns. Here each column is regressed on all the others, through the inverse P
of their covariance: the gap between a cell and its prediction is (zP)ⱼ / Pⱼⱼ.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array
from nmfspark.data.layout import FeatureLayout

_RIDGE = 0.1  # of each variance; without it, near copies of a column would share its blame
_SWEEPS = 3  # over a row's missing cells, each predicted from the rest


@dataclass(frozen=True, eq=False)
class Expectations:
    mean: Array  # of the scaled rows
    precision: Array  # features × features
    # A flag that is set in a share p of rows lies 1/p squared deviations out, but is only as rare
    # as a normal value at -2 ln p. The surprise of its 0 or 1 is multiplied by this ratio.
    damping: Array

    @staticmethod
    def fit(raw: Array, scaled: Array, weights: Array) -> Expectations:
        weights = weights / weights.sum()
        mean = weights @ scaled
        deviations = (scaled - mean) * np.sqrt(weights)[:, None]
        covariance = deviations.T @ deviations
        variance = covariance.diagonal()
        varies = variance > 1e-20 * (mean**2 + variance.max())
        ridge = _RIDGE * np.where(varies, variance, variance.max() or 1)
        rate = weights @ (raw == 1)
        is_flag = ((raw == 0) | (raw == 1) | np.isnan(raw)).all(axis=0)
        rate = np.clip(np.minimum(rate, 1 - rate), weights.min() / 2, 0.5)
        damping = np.where(is_flag, np.minimum(-2 * np.log(rate) * rate / (1 - rate), 1), 1)
        return Expectations(mean, np.linalg.inv(covariance + np.diag(ridge)), damping)

    def of(self, layout: FeatureLayout, raw: Array, scaled: Block) -> tuple[Array, Array]:
        """For dense rows: each cell's expected scaled value, and its squared gap in deviations."""
        precision, deviations = self.precision, scaled.values - self.mean
        # The indicators of one category give each other away, so they are predicted together.
        own = np.diag(1 / precision.diagonal())
        spans = [slice(feature, feature + 1) for feature in range(len(own))]
        for _, span in layout.categories:
            own[span, span] = np.linalg.inv(precision[span, span])
            spans[span] = [span] * (span.stop - span.start)
        to_gaps = precision @ own
        if scaled.missing is not None:
            holes = [j for j in np.flatnonzero(scaled.missing.any(axis=0)) if spans[j].start == j]
            for feature in holes * _SWEEPS:
                rows, span = np.flatnonzero(scaled.missing[:, feature]), spans[feature]
                deviations[rows, span] -= deviations[rows] @ to_gaps[:, span]
        gaps = deviations @ to_gaps
        surprise = gaps * (deviations @ precision)
        for _, span in layout.categories:
            surprise[:, span] = surprise[:, span].sum(axis=1, keepdims=True)
        np.multiply(surprise, self.damping, out=surprise, where=(raw == 0) | (raw == 1))
        return deviations + self.mean - gaps, surprise
