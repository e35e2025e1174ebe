"""The leading axes of rows in memory: where factorisations start, and how steps are scaled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.gram import covariance_of, moment_sums
from nmfspark.blocks.matrix import Array, row_energy
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.numerics.eigen import (
    FLOAT32_NOISE,
    SPARE_AXES,
    eigen,
    leading_eigen,
    random_directions,
)
from nmfspark.numerics.moments import row_weights

_EXACT_WIDTH = 512  # up to here, the n × n matrix is quicker than iterating
_KRYLOV_STEPS = 2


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

    def times_moments(directions: Array) -> Array:
        return np.asarray(((values @ directions.T).T * shares) @ values, np.float32)

    if block.width <= max(_EXACT_WIDTH, rank + SPARE_AXES):
        totals = sum_arrays(moment_sums(tile, exact=False) for tile in block.tiles())
        energies, axes = eigen(covariance_of(totals, centred=False))
    else:  # Starting within the rows' span keeps the axes at exactly 0 in empty columns.
        start = times_moments(random_directions(rank, block.width, seed))
        energies, axes = leading_eigen(times_moments, start, rank, _KRYLOV_STEPS)
    kept = energies > FLOAT32_NOISE * energies.max(initial=0)
    energy = float(shares @ row_energy(values))
    rest = max(min(energy - energies[kept].sum(), energies[kept].min(initial=energy)), 0)
    return Spectrum(energies[kept], axes[kept].astype(values.dtype), float(rest), energy)
