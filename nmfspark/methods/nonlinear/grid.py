"""What SOM and GTM share: a regular grid of nodes, each with a prototype row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError
from nmfspark.limits import MAX_WEIGHTS
from nmfspark.methods.linear.base import oriented
from nmfspark.model.iterative import Iterative
from nmfspark.numerics.moments import principal_axes, row_weights
from nmfspark.options import option

SAMPLE_ROWS = 10_000
_MAX_DIMENSIONS = 3  # the nodes that a grid needs grow exponentially with its dimensions
_TILE_CELLS = 1 << 18

# From rows × nodes squared distances, less each row's own energy: each row's shares of the
# nodes, and its loss. It may overwrite the distances.
Assign = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class GridMethod(Iterative):
    """Codes are positions in the cube from -1 to 1, whose axes follow the principal axes."""

    centres = True
    keeps_units = False

    nodes: int = option(400, "Nodes in the grid, rounded to a square or a cube.", low=8, high=4096)

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        if self.nodes * len(features) > MAX_WEIGHTS // 2:
            raise InputError(
                f"{self.name} holds {self.nodes:,} nodes × {len(features):,} features, past its "
                f"limit of {MAX_WEIGHTS // 2:,}. Lower the option nodes, or reduce with svd first."
            )
        return min(len(features), _MAX_DIMENSIONS)

    @property
    def decodes_linearly(self) -> bool:
        return False

    def side(self, k: int) -> int:
        return round(float(self.nodes ** (1 / k)))


def grid(side: int, k: int) -> Array:
    """sideᵏ × k positions."""
    return np.asarray(np.linspace(-1, 1, side)[np.indices((side,) * k).reshape(k, -1).T])


def bumps(points: Array, centres: Array, width: float) -> Array:
    """points × centres Gaussians of the distance."""
    squares = np.square(points[:, None] - centres).sum(axis=2)
    return np.asarray(np.exp(-squares / (2 * width**2)))


def flat_sheet(rows: Blocks, k: int, seed: int) -> Array:
    """k × n: lays the grid along the principal axes, with their variances."""
    axes = oriented(principal_axes(rows, k, seed))
    return np.asarray(np.sqrt(3 * axes.variances)[:, None] * axes.vectors)


def distances(block: Block, prototypes: Array) -> Iterator[tuple[Block, Array]]:
    """Each tile, and its squared distances to the prototypes less its rows' own energy."""
    dtype = block.values.dtype
    twice, energy = (-2 * prototypes.T).astype(dtype, "C"), row_energy(prototypes).astype(dtype)
    # A wide tile's sums are as large as the prototypes, so it must have rows enough to repay them.
    for tile in block.tiles(max(_TILE_CELLS // len(prototypes), min(block.width, 4096))):
        squares = tile.values @ twice
        squares += energy
        yield tile, squares


def node_means(data: Blocks, prototypes: Array, assign: Assign) -> Arrays:
    """One pass. Per row of the table: the nodes' `shares` and `sums`, `energy` and `loss`."""
    totals = data.sum(partial(_node_sums, prototypes=prototypes, assign=assign))
    return {name: total / totals["rows"] for name, total in totals.items()}


def scatter(means: Arrays, prototypes: Array) -> float:
    """The mean squared distance from rows to these prototypes, under the pass's assignment."""
    own = means["shares"] @ row_energy(prototypes) - 2 * np.vdot(means["sums"], prototypes)
    return max(float(means["energy"] + own), 0.0)


def _node_sums(block: Block, prototypes: Array, assign: Assign) -> Arrays:
    def sums(tile: Block, squares: Array) -> Arrays:
        weights = row_weights(tile)
        shares, losses = assign(squares)
        if tile.weights is not None:
            shares *= weights[:, None]
        return {
            "rows": weights.sum(),
            "shares": np.ones(len(tile), shares.dtype) @ shares,
            "sums": shares.T @ tile.values,
            "energy": weights @ row_energy(tile.values),
            "loss": weights @ losses,
        }

    return sum_arrays(sums(*pair) for pair in distances(block, prototypes))
