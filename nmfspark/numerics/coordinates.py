"""Coordinates for landmarks from eigenvectors. All of this runs on the driver."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Matrix, as_float64, shifted
from nmfspark.blocks.passes import Blocks
from nmfspark.numerics.moments import Axes, principal_axes, row_weights

_ROUNDING = 1e-9  # an eigenvalue below this share of the largest is taken for 0


def mean_row(block: Block) -> Array:
    weights = row_weights(block).astype(np.float64)
    return np.asarray(weights @ as_float64(block.values) / weights.sum())


def centred_axes(block: Block, count: int, seed: int) -> tuple[Matrix, Axes]:
    """Rows in memory less their mean, and their leading principal axes."""
    centred = shifted(as_float64(block.values), mean_row(block))
    return centred, principal_axes(Blocks.of(Block(centred, weights=block.weights)), count, seed)


def principal_coordinates(values: Matrix, count: int, seed: int) -> Array:
    centred, axes = centred_axes(Block(values), count, seed)
    return np.asarray(centred @ axes.vectors.T)


def classical_scaling(squared: Array, count: int) -> tuple[Array, Array]:
    """The leading eigenvalues and vectors of the products that squared distances imply.

    Both are 0 for a dimension that the points lack.
    """
    means = squared.mean(axis=0)
    values, vectors = _lowest((squared - means - means[:, None] + means.mean()) / 2, count)
    real = -values > _ROUNDING * abs(values[0])
    return -values * real, vectors * real


def smoothest(cost: Array, trivial: Array, count: int) -> Array:
    """The `count` orthonormal vectors y of least yᵀ cost y that are orthogonal to `trivial`."""
    above_all = np.abs(cost).sum(axis=1).max() + 1
    return _lowest(cost + np.outer(trivial, trivial * above_all / (trivial @ trivial)), count)[1]


def piece_by_piece(pieces: Array, guide: Array, embed: Callable[[Array], Array | None]) -> Array:
    """Embed each piece of a graph alone, then move, turn and size it to lie as in `guide`.

    `embed` gets a piece's members. If it returns None, they stay where `guide` has them.
    """
    places = guide.copy()
    for piece in np.unique(pieces):
        members = np.flatnonzero(pieces == piece)
        if (own := embed(members)) is not None:
            centre = guide[members].mean(axis=0)
            own, target = own - own.mean(axis=0), guide[members] - centre
            left, agreement, right = np.linalg.svd(own.T @ target)
            # Directions in which the guide is flat could be turned any way, so they are dropped.
            turned = own @ (left * (agreement > _ROUNDING * agreement[0])) @ right
            size = np.linalg.norm(target) / (np.linalg.norm(turned) or 1)
            places[members] = centre + turned * size
    return places


def _lowest(matrix: Array, count: int) -> tuple[Array, Array]:
    from scipy.linalg import eigh

    values, vectors = eigh(matrix, subset_by_index=(0, count - 1), check_finite=False)
    if len(values) < count:  # LAPACK's partial solver can miss eigenvalues that are all equal
        values, vectors = np.linalg.eigh(matrix)
    return values[:count], vectors[:, :count]
