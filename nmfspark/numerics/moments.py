"""A table's principal axes, from one pass, or a few if it is very wide."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.gram import covariance_of, moment_sums
from nmfspark.blocks.matrix import Array, Arrays, elementwise, reciprocal
from nmfspark.blocks.passes import Blocks
from nmfspark.numerics.eigen import eigen, leading_eigen, random_directions

MAX_EXACT_FEATURES = 2_000  # each task returns an n × n matrix: 32 MB at this width
_ROUNDING = 1e-12  # variance that is only float32 rounding, as a share of their columns' variance
_SOLVER_ROUNDING = 1e-14  # the eigensolver's rounding, as a share of the largest variance
_MAX_PASSES = 12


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


def row_weights(block: Block) -> Array:
    return np.ones(len(block), block.values.dtype) if block.weights is None else block.weights


def projected(block: Block, basis: Array) -> Block:
    """The block's scores on the columns of `basis`, as a step for `Blocks.map`."""
    scores = block.values @ basis.astype(block.values.dtype, copy=False)
    return replace(block, values=scores, missing=None)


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
    totals: Arrays = {}

    def times_moments(directions: Array) -> Array:
        totals.update(data.sum(partial(_image_sums, directions=directions, squares=not totals)))
        return np.asarray(totals.pop("images") / float(totals["rows"]))

    start = random_directions(count, data.width, seed)
    variances, vectors = leading_eigen(times_moments, start, count, _MAX_PASSES)
    vectors = vectors[:count].astype(np.float64)
    return _without_noise(variances[:count], vectors, totals["squares"] / totals["rows"])


def _image_sums(block: Block, directions: Array, squares: bool) -> Arrays:
    values, weights = block.values, row_weights(block)
    sums = {"rows": weights.sum(), "images": ((values @ directions.T).T * weights) @ values}
    if squares:
        sums["squares"] = weights @ elementwise(values, np.square)
    return sums


def _without_noise(variances: Array, vectors: Array, diagonal: Array) -> Axes:
    floor = _ROUNDING * (np.square(vectors) @ diagonal) + _SOLVER_ROUNDING * variances[0]
    real = variances > np.maximum(floor, 0)
    return Axes(variances * real, vectors * real[:, None], np.maximum(diagonal, 0))
