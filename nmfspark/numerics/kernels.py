"""Kernels between rows, dense or sparse, and a fixed set of landmarks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmfspark.blocks.matrix import Array, Matrix, as_float64, reciprocal, row_energy

KERNELS = ("rbf", "poly", "cosine", "linear")
_LOWEST_EXPONENT = -300  # the square of less would be subnormal, which is very slow


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    landmarks: Array
    gamma: float
    degree: int

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.landmarks.T, np.float64)

    @cached_property
    def _energy(self) -> Array:
        return row_energy(self._columns.T)

    def __call__(self, rows: Matrix) -> Array:
        """rows × landmarks, in float64 because Nyström's method inverts the result."""
        rows = as_float64(rows)
        products: Array = rows @ self._columns
        if self.name == "poly":
            return np.asarray((self.gamma * products + 1) ** self.degree)
        if self.name == "cosine":
            products *= reciprocal(np.sqrt(np.maximum(row_energy(rows), 0)))[:, None]
            products *= reciprocal(np.sqrt(self._energy))
        elif self.name == "rbf":
            products -= self._energy / 2
            products -= row_energy(rows)[:, None] / 2
            products *= 2 * self.gamma
            np.exp(np.maximum(products, _LOWEST_EXPONENT, out=products), out=products)
        return products
