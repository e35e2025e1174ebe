"""Eigenvalues of a symmetric matrix, largest first, with their eigenvectors as rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nmfspark.blocks.matrix import Array, row_energy

SPARE_AXES = 10  # sought beyond those that are wanted, which then converge sooner
FLOAT32_NOISE = 1e-6  # an eigenvalue below this share of the largest is float32 rounding
_SETTLED = 1e-5  # relative gain in the eigenvalues' sum at which iteration stops
_DEPENDENT = 1e-11  # a unit row that adds less squared length to a basis adds only rounding
_ROOMY_CELLS = 1 << 23  # up to this size, twice as many directions are kept between steps
_CHUNK_COLUMNS = 4096


def eigen(symmetric: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(symmetric)
    return values[::-1], vectors.T[::-1]


def random_directions(count: int, width: int, seed: int) -> Array:
    shape = min(count + SPARE_AXES, width), width
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def leading_eigen(
    multiply: Callable[[Array], Array], directions: Array, count: int, steps: int
) -> tuple[Array, Array]:
    """`eigen` of a matrix too large to form: as many pairs as there are starting `directions`.

    Restarted block Krylov iteration (Musco and Musco, 2015), until the first `count` settle.
    Each step calls `multiply` once, for rows × the matrix; the next rows are the Ritz residuals.
    """
    size, width = directions.shape
    kept = 2 * size if directions.size <= _ROOMY_CELLS else size
    basis = images = np.empty((0, width), np.float32)  # images = basis × the matrix
    values, captured = np.empty(0), 0.0
    for _ in range(steps):
        directions = _orthonormal(_orthonormal(directions, basis), basis)  # once leaves rounding
        if not len(directions):
            break
        images = np.vstack([images, multiply(directions)], dtype=np.float32)
        basis = np.vstack([basis, directions])
        values, rotation = eigen(_inner_products(basis, images))
        rotation = rotation[:kept].astype(np.float32)
        basis = rotation @ basis
        images = rotation @ images
        previous, captured = captured, values[:count].sum()
        if captured - previous <= _SETTLED * captured:
            break
        directions = images[:size] - values[:size, None].astype(np.float32) * basis[:size]
    return values[:size] * (values[:size] > FLOAT32_NOISE * values.max(initial=0)), basis[:size]


def _orthonormal(rows: Array, basis: Array) -> Array:
    """Orthonormal rows that span what `rows` add to `basis`. It is many times quicker than QR."""
    rows = rows / np.sqrt(np.maximum(row_energy(rows), np.finfo(np.float32).tiny))[:, None]
    if len(basis):
        rows -= (rows @ basis.T) @ basis
    energies, axes = eigen(_inner_products(rows, rows))
    new = energies > _DEPENDENT
    return np.asarray((axes[new] / np.sqrt(energies[new])[:, None]).astype(np.float32) @ rows)


def _inner_products(left: Array, right: Array) -> Array:
    """left × rightᵀ in float64, without a float64 copy of either."""
    spans = (slice(at, at + _CHUNK_COLUMNS) for at in range(0, left.shape[1], _CHUNK_COLUMNS))
    return np.asarray(sum(left[:, span].astype(np.float64) @ right[:, span].T for span in spans))
