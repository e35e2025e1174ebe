"""Factor analysis (Lawley, 1940), by the alternation in Barber (2012), algorithm 21.1.

Maximises the likelihood of x ~ N(0, WᵀW + Ψ), with Ψ diagonal. Codes are posterior means.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays, reciprocal
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.linear.base import Linear, working_axes
from nmfspark.model.method import StopReason, Training
from nmfspark.numerics.eigen import SPARE_AXES
from nmfspark.numerics.moments import axes_of
from nmfspark.options import option

_LEAST_NOISE = 1e-6  # share of a column's variance; at 0, collinear columns have no maximum


@dataclass(frozen=True)
class FactorAnalysis(Linear):
    """Factors that explain the correlations, leaving each column its own noise."""

    name = "factor-analysis"
    centres = True
    keeps_units = False

    max_iterations: int = option(1000, "Most iterations on the driver; none is a pass.", low=1)
    tol: float = option(1e-6, "Stop when a row's log-likelihood gains less than this.", low=0)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        axes = working_axes(data, training)
        spread = np.sqrt(axes.diagonal)
        gain = reciprocal(spread)
        root = np.sqrt(axes.variances)[:, None] * axes.vectors * gain  # rootᵀroot: correlations
        W, noise = self._maximise(root, training)
        V = np.linalg.solve(np.eye(training.k) + (W / noise) @ W.T, W / noise).T
        return {"V": V * gain[:, None], "W": W * spread, "noise": noise * axes.diagonal}

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"V": 0, "W": 1, "noise": 0}

    def _maximise(self, root: Array, training: Training) -> tuple[Array, Array]:
        k, noise, loss = training.k, np.ones(root.shape[1]), np.inf
        span = axes_of(root @ root.T, k + SPARE_AXES).vectors
        training.stop_reason = StopReason.MAX_ITERATIONS
        for _ in range(self.max_iterations):
            # The leading axes move little, so one power step replaces a decomposition.
            scaled = root / np.sqrt(noise)
            span = np.linalg.qr(scaled @ (span @ scaled).T)[0].T
            reduced = span @ scaled
            axes = axes_of(reduced @ reduced.T, k)
            strength = np.maximum(axes.variances, 1)
            W = np.sqrt(1 - 1 / strength)[:, None] * (axes.vectors @ reduced) * np.sqrt(noise)
            explained = np.sum(np.log(strength) + 1 - strength)
            previous, loss = loss, (explained + np.sum(np.log(noise) + 1 / noise)) / 2
            noise = np.maximum(1 - np.square(W).sum(axis=0), _LEAST_NOISE)
            if previous - loss < self.tol:
                training.stop_reason = StopReason.CONVERGED
                break
        return W, noise
