"""Second moments of a table and its principal axes: one pass, or a few if it is very wide."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, SparseRows, dense, elementwise
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.numerics.eigen import eigen, orthonormal

MAX_EXACT_FEATURES = 2_000  # each task returns an n × n matrix: 32 MB at this width
_DENSE_ABOVE = 0.05  # share of stored cells past which BLAS beats a sparse product
_ROUNDING = 1e-12  # variance that float32 cells can fake, as a share of their columns' variance
_SOLVER_ROUNDING = 1e-14  # what the eigensolver can fake, as a share of the largest variance
_SPARE_AXES = 10
_MAX_PASSES = 12
_SETTLED = 1e-5  # relative gain in captured variance at which the randomized passes stop


@dataclass(frozen=True, eq=False)
class Axes:
    """Eigenvectors, largest first. One that the table lacks is all zero, with variance 0."""

    variances: Array  # count
    vectors: Array  # count × n, orthonormal
    diagonal: Array  # n: each column's own variance

    @property
    def whitening(self) -> Array:
        """n × count: gives uncorrelated scores of variance 1."""
        return np.asarray(self.vectors.T * reciprocal(np.sqrt(self.variances)))


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where they are 0."""
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values != 0))


def row_weights(block: Block) -> Array:
    return np.ones(len(block), block.values.dtype) if block.weights is None else block.weights


def projected(block: Block, basis: Array) -> Block:
    """The block's scores on the columns of `basis`, as a step for `Blocks.map`."""
    scores = block.values @ basis.astype(block.values.dtype, copy=False)
    return replace(block, values=scores, missing=None)


def moment_sums(block: Block) -> Arrays:
    """A block's weighted `rows`, column `sums` and `products` XᵀX.

    They are formed in float64: squaring in float32 would lose every direction whose spread is
    below 1/3000 of the largest.
    """
    values, weights = block.values, row_weights(block).astype(np.float64)
    if not isinstance(values, SparseRows):
        rows = values.astype(np.float64, copy=False)
        sums = weights @ rows
        if block.weights is not None:
            rows = rows * np.sqrt(weights)[:, None]
        return {"rows": weights.sum(), "sums": sums, "products": rows.T @ rows}
    stored, fill = values.stored.astype(np.float64), values.fill.astype(np.float64)
    if stored.nnz > _DENSE_ABOVE * len(block) * block.width:
        tiles = Block(SparseRows(stored, fill), weights=block.weights).tiles()
        return sum_arrays(moment_sums(tile.densified()) for tile in tiles)
    stored_sums = weights @ stored
    sums = stored_sums + weights.sum() * fill
    products = dense(stored.T @ stored.multiply(weights[:, None]).tocsr())
    products += np.outer(stored_sums, fill) + np.outer(fill, sums)
    return {"rows": weights.sum(), "sums": sums, "products": products}


def covariance_of(totals: Arrays, centred: bool = True) -> Array:
    """From summed `moment_sums`: the covariance, or XᵀX / rows if not `centred`."""
    mean = totals["sums"] / totals["rows"] * centred
    return np.asarray(totals["products"] / totals["rows"] - np.outer(mean, mean))


def axes_of(covariance: Array, count: int | None = None) -> Axes:
    variances, vectors = eigen(covariance)
    return _without_noise(variances[:count], vectors[:count], np.diag(covariance))


def whitening_of(covariance: Array) -> Array:
    """n × n, with TᵀCT = I but for zero columns. The columns' units do not affect its rank."""
    gain = reciprocal(np.sqrt(np.maximum(np.diag(covariance), 0)))
    return np.asarray(gain[:, None] * axes_of(covariance * np.outer(gain, gain)).whitening)


def principal_axes(data: Blocks, count: int, seed: int, centred: bool = True) -> Axes:
    """The leading axes. If `centred`, the blocks' means must be 0 but for rounding."""
    if data.second_moments is not None:
        return axes_of(data.second_moments, count)
    if data.width <= MAX_EXACT_FEATURES:
        return axes_of(covariance_of(data.sum(moment_sums), centred), count)
    return _randomized_axes(data, count, seed)


def _randomized_axes(data: Blocks, count: int, seed: int) -> Axes:
    """Restarted block Krylov iteration from a random start (Musco and Musco, 2015).

    Each pass multiplies new directions by the covariance; the next are the Ritz residuals.
    """
    size = min(count + _SPARE_AXES, data.width)
    basis = images = np.empty((0, data.width))  # images = basis × covariance
    fresh = np.random.default_rng(seed).standard_normal((size, data.width))
    totals: Arrays = {}
    captured = 0.0
    for _ in range(_MAX_PASSES):
        fresh = _beyond(_beyond(fresh, basis), basis)  # twice, as rounding undoes once
        if not len(fresh):
            break
        directions = np.ascontiguousarray(fresh.T, np.float32)
        totals |= data.sum(partial(_image_sums, directions=directions, squares=not totals))
        basis = np.vstack([basis, fresh])
        images = np.vstack([images, totals["images"] / totals["rows"]])
        variances, rotation = eigen(basis @ images.T)
        basis, images = rotation[: 2 * size] @ basis, rotation[: 2 * size] @ images
        previous, captured = captured, variances[:count].sum()
        if captured - previous <= _SETTLED * captured:
            break
        fresh = images[:size] - variances[:size, None] * basis[:size]
    variances = np.where(variances > 1e-6 * variances[0], variances, 0)  # float32 products
    return _without_noise(variances[:count], basis[:count], totals["squares"] / totals["rows"])


def _image_sums(block: Block, directions: Array, squares: bool) -> Arrays:
    values = block.values
    weights = row_weights(block)
    sums = {"rows": weights.sum(), "images": ((values @ directions).T * weights) @ values}
    if squares:
        sums["squares"] = weights @ elementwise(values, np.square)
    return sums


def _beyond(rows: Array, against: Array) -> Array:
    """Orthonormal rows that span what `rows` add to the orthonormal rows `against`."""
    rows = rows * reciprocal(np.linalg.norm(rows, axis=1, keepdims=True))
    return orthonormal(rows - (rows @ against.T) @ against, energy=1)


def _without_noise(variances: Array, vectors: Array, diagonal: Array) -> Axes:
    floor = _ROUNDING * (np.square(vectors) @ diagonal) + _SOLVER_ROUNDING * variances[0]
    real = variances > np.maximum(floor, 0)
    return Axes(variances * real, vectors * real[:, None], np.maximum(diagonal, 0))
