"""The leading axes of rows in memory: where factorisations start, and how steps are scaled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, dense, row_energy
from nmfspark.numerics.eigen import eigen, orthonormal
from nmfspark.numerics.moments import row_weights

_EXACT_WIDTH = 512  # up to here, the n × n matrix is quicker than subspace iteration
_SPARE_AXES = 10
_POWER_STEPS = 3
_ROUNDING = 1e-6  # in float32, an axis with less than this share of the first's energy is noise


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The weighted mean of xᵀx, as its eigenvalues and eigenvectors."""

    energies: Array  # descending, all positive
    axes: Array  # one orthonormal row each
    rest: float  # at least the energy along any other axis
    energy: float  # the mean of ‖x‖²

    def solve(self, right: Array, damping: float) -> Array:
        """(That matrix + damping · I)⁻¹ · right."""
        floor = self.rest + damping
        change = (1 / (self.energies + damping) - 1 / floor).astype(right.dtype)
        return np.asarray(right / floor + self.axes.T @ (change[:, None] * (self.axes @ right)))


def row_shares(block: Block) -> Array:
    """The rows' weights, summing to 1."""
    weights = row_weights(block)
    return np.asarray(weights / weights.sum(), block.values.dtype)


def spectrum(block: Block, rank: int, seed: int) -> Spectrum:
    """Uncentred: all axes of narrow rows, about `rank` of wide ones, and none without energy."""
    values, shares = block.values, row_shares(block)
    size = rank + _SPARE_AXES
    if block.width <= max(_EXACT_WIDTH, size):
        rooted = (dense(t.values) * np.sqrt(row_weights(t))[:, None] for t in block.tiles())
        moment = sum((tile.T @ tile).astype(np.float64) for tile in rooted)
        energies, axes = eigen(moment / row_weights(block).sum())
    else:
        basis = np.random.default_rng(seed).standard_normal((size, block.width), np.float32)
        for _ in range(_POWER_STEPS):
            basis = orthonormal(((values @ basis.T).T * shares) @ values)
        scores = (values @ basis.T).astype(np.float64)
        energies, rotation = eigen((scores.T * shares) @ scores)
        axes = rotation @ basis
    kept = energies > _ROUNDING * energies.max(initial=0)
    energy = float(shares @ row_energy(values))
    rest = max(min(energy - energies[kept].sum(), energies[kept].min(initial=energy)), 0)
    return Spectrum(energies[kept], axes[kept].astype(values.dtype), float(rest), energy)
