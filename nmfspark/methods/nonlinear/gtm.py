"""The generative topographic mapping (Bishop, Svensén and Williams, 1998).

Maximises, by EM, the likelihood of equal Gaussians centred on a smooth image of a grid.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.nonlinear import grid
from nmfspark.model.iterative import Update
from nmfspark.model.method import Training
from nmfspark.options import option

_LEAST_VARIANCE = 1e-4  # the nodes can land on a small table's rows, where the likelihood is ∞
_LOWEST_LOGIT = -40  # smaller shares would be subnormal in float32 products, which is very slow


@dataclass(frozen=True)
class GTM(grid.GridMethod):
    """Each row's expected position on a smooth sheet that is bent to the data."""

    name = "gtm"

    bumps: int = option(25, "Gaussian basis functions; more bend the sheet more.", low=8, high=1000)
    l2: float = option(1e-5, "Penalty on the basis weights, per row.", low=1e-12)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        sample, k = self.draw(data, training, grid.SAMPLE_ROWS), training.k
        rows, positions = Blocks.of(sample.block), grid.grid(self.side(k), k)
        basis = self._basis(positions)
        arrays = training.start
        if arrays is None:
            weights = np.zeros((basis.shape[1], data.width))
            weights[:k] = sheet = grid.flat_sheet(rows, k, training.seed)
            # Noise as wide as the sheet's narrowest step, or as what the sheet leaves out.
            left_out = (rows.energy - np.square(sheet).sum() / 3) / max(data.width - k, 1)
            spacing = np.square(sheet[0]).sum() / (self.side(k) - 1) ** 2
            variance = np.array(max(left_out, spacing, _LEAST_VARIANCE))
            arrays = {"weights": weights, "variance": variance, "positions": positions}
        step = partial(self._step, basis)
        return self.refine(step, self.settle(step, arrays, rows), data, sample, training)

    def encode(self, arrays: Arrays, block: Block) -> Array:
        positions, variance = arrays["positions"], arrays["variance"].item()
        tiles = grid.distances(block, self.decode(arrays, positions))
        return np.vstack([_posterior(squares, variance)[0] @ positions for _, squares in tiles])

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        return np.asarray(self._basis(codes) @ arrays["weights"])

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"weights": 1}

    def _basis(self, points: Array) -> Array:
        """The points' own coordinates, 1, and the bumps."""
        k = points.shape[1]
        side = round(self.bumps ** (1 / k))
        bumps = grid.bumps(points, grid.grid(side, k), 2 / (side - 1))
        return np.hstack([points, np.ones((len(points), 1)), bumps])

    def _step(self, basis: Array, data: Blocks, arrays: Arrays) -> Update:
        old, variance, n = basis @ arrays["weights"], arrays["variance"].item(), data.width
        means = grid.node_means(data, old, partial(_posterior, variance=variance))
        ridge = self.l2 * np.eye(basis.shape[1])
        gram = (basis.T * means["shares"]) @ basis + ridge
        weights = np.linalg.solve(gram, basis.T @ means["sums"])
        fitted = max(grid.scatter(means, basis @ weights) / n, _LEAST_VARIANCE)
        loss = means["loss"] + means["energy"] / (2 * variance) + np.log(len(basis))
        loss = loss / n + np.log(2 * np.pi * variance) / 2  # minus the log-likelihood of a cell
        change = weights - arrays["weights"]
        gain = np.vdot(change, gram @ change) / (n * variance) + np.log(fitted / variance) ** 2 / 2
        return Update(arrays | {"weights": weights, "variance": np.array(fitted)}, loss, gain)


def _posterior(squares: Array, variance: float) -> tuple[Array, Array]:
    nearest = squares.min(axis=1, keepdims=True)
    logits = np.subtract(nearest, squares, out=squares)
    logits *= 1 / (2 * variance)
    shares = np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    total = shares.sum(axis=1, keepdims=True)
    shares /= total
    return shares, (nearest / (2 * variance) - np.log(total))[:, 0]
