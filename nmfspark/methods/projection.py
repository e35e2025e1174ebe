"""Scaling, folding, encoding and ordering as two small products, for methods that allow it.

With d = x - shift, the negative part is max(d, 0) - d. So a folded row times V is
d·A + max(d, 0)·B, and no scaled or folded copy of the rows is made.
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
    of_positives: Array | None  # B; None if nothing is folded, and then codes may be negative

    @staticmethod
    def of(matrix: Array, scaling: Scaling, folding: Folding | None) -> Projection:
        """`matrix` takes a scaled, folded row to its embedding."""
        gain = scaling.gain[:, None]
        if folding is None:
            return Projection(scaling.shift, np.ascontiguousarray(gain * matrix), None)
        positive = matrix[: folding.width]
        negative = np.zeros_like(positive)
        negative[folding.signed] = matrix[folding.width :]
        parts = (np.ascontiguousarray(gain * part) for part in (-negative, positive + negative))
        return Projection(scaling.shift, *parts)

    def __call__(self, values: Array) -> Array:
        """rows × k, for complete rows in the user's units."""
        width, k = self.of_values.shape
        step = max(min(_SMALL_PRODUCT // (width * k), _MOST_CELLS // width), _FEWEST_ROWS)
        embedding = np.empty((len(values), k))
        # Whole tiles, not a row and a scalar, so that numpy runs each step as one long loop.
        shifts, zeros, deviations = (np.zeros_like(values[:step]) for _ in range(3))
        shifts += self.shift
        for start in range(0, len(values), step):
            tile, codes = values[start : start + step], embedding[start : start + step]
            own = np.subtract(tile, shifts[: len(tile)], out=deviations[: len(tile)])
            np.matmul(own, self.of_values, out=codes)
            if self.of_positives is not None:
                codes += np.maximum(own, zeros[: len(tile)], out=own) @ self.of_positives
        return embedding if self.of_positives is None else embedding.clip(0, None, out=embedding)
