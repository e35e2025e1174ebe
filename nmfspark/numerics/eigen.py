"""Eigenvectors as rows, largest first, and the bases that they give."""

from __future__ import annotations

import numpy as np

from nmfspark.blocks.matrix import Array

_ROUNDING = 1e-12


def eigen(symmetric: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], vectors.T[::-1]


def orthonormal(rows: Array, energy: float | None = None) -> Array:
    """A basis of the rows' span. On very wide rows this is many times quicker than QR.

    Directions that are only rounding beside `energy`, by default the strongest one's, are dropped.
    """
    exact = rows.astype(np.float64, copy=False)
    energies, axes = eigen(exact @ exact.T)
    kept = energies > _ROUNDING * (energy or energies.max(initial=0))
    return np.asarray((axes[kept] / np.sqrt(energies[kept])[:, None]) @ exact, rows.dtype)
