"""Scaling, folding, encoding and ordering as two small products, for methods that allow it.

With c the shift, a cell's positive part is max(x, c) - c and its negative part is max(x, c) - x.
So a folded row times V is x·A + max(x, c)·B + a constant, and no scaled copy of the rows is made.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.data.folding import Folding
from nmfspark.data.scaling import Scaling

# Up to this many multiplications, OpenBLAS works in place rather than repack both matrices.
_SMALL_PRODUCT = 900_000
_MIN_ROWS, _MAX_CELLS = 128, 1 << 16
_FARTHEST_SHIFT = 1e3  # deviations; each factor of ten costs a digit when the constant is added


@dataclass(frozen=True, eq=False)
class LinearEncoder:
    shift: Array
    of_values: Array  # A, features × k
    of_maxima: Array | None  # B; None if nothing is folded, and then codes may be negative
    constant: Array

    @staticmethod
    def of(matrix: Array, scaling: Scaling, folding: Folding | None) -> LinearEncoder | None:
        """`matrix` takes a scaled, folded row to its embedding. None if `scaling` is unsuitable."""
        shift = scaling.shift
        if scaling.knee is not None or np.abs(shift * scaling.gain).max() > _FARTHEST_SHIFT:
            return None
        positive = np.ascontiguousarray(scaling.gain[:, None] * matrix[: len(shift)])
        if folding is None:
            return LinearEncoder(shift, positive, None, -shift @ positive)
        negative = np.zeros_like(positive)
        negative[folding.signed] = scaling.gain[folding.signed, None] * matrix[len(shift) :]
        return LinearEncoder(shift, -negative, positive + negative, -shift @ positive)

    def __call__(self, values: Array) -> Array:
        """rows × k, for complete rows in the user's units."""
        width, k = self.of_values.shape
        step = max(min(_SMALL_PRODUCT // (width * k), _MAX_CELLS // width), _MIN_ROWS)
        tiles = [slice(start, start + step) for start in range(0, len(values), step)]
        embedding = np.empty((len(values), k))
        for rows in tiles:
            np.matmul(values[rows], self.of_values, out=embedding[rows])
        embedding += self.constant
        if self.of_maxima is None:
            return embedding
        # A whole tile of shifts, not one row, so that numpy compares in one long loop.
        shifts, maxima = np.empty_like(values[:step]), np.empty_like(values[:step])
        shifts[:] = self.shift
        rest = np.empty_like(embedding)
        for rows in tiles:
            size = len(tile := values[rows])
            np.maximum(tile, shifts[:size], out=maxima[:size])
            np.matmul(maxima[:size], self.of_maxima, out=rest[rows])
        embedding += rest
        return np.maximum(embedding, np.zeros(k), out=embedding)
