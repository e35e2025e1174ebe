"""FastMap (Faloutsos and Lin, 1995).

Each axis runs through two rows a and b that are far apart once earlier axes are removed. The
cosine law, (d²(a, x) + d²(a, b) - d²(b, x)) / 2d(a, b), is then a projection on that axis. Here it
is measured from the table's mean, not from a.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block, concatenate
from nmfspark.blocks.matrix import Array, Arrays, as_float64, dense, row_energy, shifted
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import uniform
from nmfspark.methods.selection.base import Selection, chosen_rows
from nmfspark.model.method import Training

_CANDIDATES = 256
_TIE_BREAK = 1e-4  # equal distances are ranked by the rows' keys, never by rounding
_ROUNDING = 1e-5  # of float32 rows, relative to the first axis's length


@dataclass(frozen=True)
class FastMap(Selection):
    """Axes through pairs of far-apart rows. Rows 2i - 1 and 2i are the ends of factor i."""

    name = "fastmap"
    centres = True
    counts_copies = False

    def fit(self, data: Blocks, training: Training) -> Arrays:
        axes, pivots = np.zeros((training.k, data.width)), []
        count = min(_CANDIDATES, data.max_sample_rows)

        def farthest(origin: Array, found: int) -> Block:
            score = partial(_distances, origin=origin, axes=axes[:found].copy())
            return data.top(score, count, training.seed)

        # One end is sought among the far rows of earlier passes, which halves the passes.
        end, shortest = np.zeros(data.width), 0.0
        candidates = outermost = farthest(end, 0)
        for found in range(training.k):
            first = candidates[_distances(candidates, end, axes[:found]).argmax(0, keepdims=True)]
            far = farthest(_row(first), found)
            end = _row(far)
            axis = end - _row(first)
            axis -= (axes @ axis) @ axes
            length = float(np.linalg.norm(axis))
            if length > shortest or not found:
                pivots += [first, far[:1]]
            if length <= shortest:
                break
            axes[found], shortest = axis / length, shortest or _ROUNDING * length
            candidates = concatenate([outermost, far])
        return chosen_rows(concatenate(pivots)) | {"W": axes}


def _row(block: Block) -> Array:
    """The first one."""
    return np.asarray(dense(block.values[:1])[0], np.float64)


def _distances(block: Block, origin: Array, axes: Array) -> Array:
    """Squared distances from `origin`, less their part along the orthonormal `axes`."""
    assert block.keys is not None
    offsets = shifted(as_float64(block.values), origin)
    squared = row_energy(offsets) - row_energy(offsets @ axes.T)
    return np.asarray(squared * (1 + _TIE_BREAK * uniform(block.keys)))
