"""Scaling, folding, encoding and ordering as two small products, for methods that allow it.

With d = x - shift, the positive and negative parts are (|d| ± d) / 2. So a folded row times V is
d·A + |d|·B, and no scaled or folded copy of the rows is made.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.folding import Folding
from nmfspark.blocks.matrix import Array
from nmfspark.blocks.scaling import Scaling

# Up to this many multiplications, OpenBLAS works in place rather than repack both matrices.
_SMALL_PRODUCT = 900_000
_FEWEST_ROWS, _MOST_CELLS = 128, 1 << 16


@dataclass(frozen=True, eq=False)
class Projection:
    shift: Array
    of_values: Array  # A, features × k
    of_sizes: Array | None  # B; None if nothing is folded, and then codes may be negative

    @staticmethod
    def of(matrix: Array, scaling: Scaling, folding: Folding | None) -> Projection:
        """`matrix` takes a scaled, folded row to its embedding."""
        gain = scaling.gain[:, None]
        if folding is None:
            return Projection(scaling.shift, np.ascontiguousarray(gain * matrix), None)
        difference = folding.unfold(matrix.T).T
        total = 2 * matrix[: folding.width] - difference
        halves = (np.ascontiguousarray(gain * part / 2) for part in (difference, total))
        return Projection(scaling.shift, *halves)

    def __call__(self, values: Array) -> Array:
        """rows × k, for complete rows in the user's units."""
        width, k = self.of_values.shape
        step = max(min(_SMALL_PRODUCT // (width * k), _MOST_CELLS // width), _FEWEST_ROWS)
        embedding = np.empty((len(values), k))
        shifts = np.empty_like(values[:step])  # whole, so that subtracting it is one long loop
        shifts[:] = self.shift
        deviations = np.empty_like(shifts)
        for start in range(0, len(values), step):
            tile, codes = values[start : start + step], embedding[start : start + step]
            own = np.subtract(tile, shifts[: len(tile)], out=deviations[: len(tile)])
            np.matmul(own, self.of_values, out=codes)
            if self.of_sizes is not None:
                codes += np.abs(own, out=own) @ self.of_sizes
        return embedding if self.of_sizes is None else embedding.clip(0, None, out=embedding)
