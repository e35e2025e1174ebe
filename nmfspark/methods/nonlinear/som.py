"""The self-organising map, trained in batches (Kohonen, 1982 and 2013).

Each prototype becomes the mean of the rows nearest to it and, less so, to its grid neighbours.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.nonlinear import grid
from nmfspark.model.iterative import Update
from nmfspark.model.method import Training
from nmfspark.options import option

_ORDERING_STEPS = 15
_INERTIA = 1e-6  # the weight of a prototype's old place, which holds a node that is far from rows
_TIE = 1e-10  # added per node, so that rounding does not choose among equal prototypes


@dataclass(frozen=True)
class SOM(grid.GridMethod):
    """Each row's nearest node on a grid that is bent to the data."""

    name = "som"

    radius: float = option(0.7, "Width of a node's final neighbourhood, in grid steps.", low=0.1)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        sample, side = self.draw(data, training, grid.SAMPLE_ROWS), self.side(training.k)
        rows, positions = Blocks.of(sample.block), grid.grid(side, training.k)
        arrays = training.start
        if arrays is None:
            sheet = grid.flat_sheet(rows, training.k, training.seed)
            arrays = {"prototypes": positions @ sheet, "positions": positions}
            steps = min(_ORDERING_STEPS, self.max_iterations)
            for radius in np.geomspace(max(side / 4, self.radius), self.radius, steps):
                arrays = _step(_neighbourhoods(positions, side, radius), rows, arrays).arrays
        step = partial(_step, _neighbourhoods(positions, side, self.radius))
        return self.refine(step, self.settle(step, arrays, rows), data, sample, training)

    def encode(self, arrays: Arrays, block: Block) -> Array:
        ties = _TIE * np.arange(len(arrays["positions"]))
        tiles = grid.distances(block, arrays["prototypes"])
        nearest = np.concatenate([(squares + ties).argmin(axis=1) for _, squares in tiles])
        return np.asarray(arrays["positions"][nearest])

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        k = codes.shape[1]
        side = self.side(k)
        steps = np.rint((codes.T + 1) * (side - 1) / 2).astype(np.intp)
        nodes = np.ravel_multi_index(tuple(steps), (side,) * k, mode="clip")
        return np.asarray(arrays["prototypes"][nodes])

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"prototypes": 1}


def _neighbourhoods(positions: Array, side: int, radius: float) -> Array:
    return grid.bumps(positions, positions, radius * 2 / (side - 1))


def _step(neighbourhoods: Array, data: Blocks, arrays: Arrays) -> Update:
    old = arrays["prototypes"]
    means = grid.node_means(data, old, _winner_takes_all)
    pulled = neighbourhoods @ means["sums"] + _INERTIA * old
    new = pulled / (neighbourhoods @ means["shares"] + _INERTIA)[:, None]
    error = grid.scatter(means, old)
    moved = means["shares"] @ row_energy(new - old)
    return Update(arrays | {"prototypes": new}, error / data.width, moved / max(error, 1e-12))


def _winner_takes_all(squares: Array) -> tuple[Array, Array]:
    winners = np.arange(len(squares)), squares.argmin(axis=1)
    losses = squares[winners]
    squares.fill(0)
    squares[winners] = 1
    return squares, losses
