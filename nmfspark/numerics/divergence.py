"""Non-negative codes under the generalised Kullback-Leibler divergence, Σ x log(x/y) - x + y.

Only cells above zero need their y = bW, so sparse counts cost their non-zeros.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    Mask,
    SparseRows,
    cells_of,
    dense,
    per_cell,
    with_cells,
)
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.numerics import nnls
from nmfspark.numerics.coding import observed_values
from nmfspark.numerics.moments import row_weights

Cells: TypeAlias = Array | sparse.csr_array

_FLOOR = 1e-7  # added to y, so that a cell which no part covers costs a finite amount
_OPENING_STEPS = 8
_MAX_NEWTON_STEPS = 100
_LARGEST_FALL = 0.6  # a Newton step that takes no more than this from any y lowers the loss
_DAMPING = 1e-4  # a row with fewer non-zeros than factors has a singular Hessian
_SPARSE_TILE_CELLS = 1 << 21  # non-zeros × k


@dataclass(frozen=True, eq=False)
class Counts:
    """A tile of non-negative rows, with 0 in the missing cells."""

    values: Cells
    missing: Mask | None
    weights: Array

    def __getitem__(self, rows: Array) -> Counts:
        missing = None if self.missing is None else self.missing[rows, :]
        return Counts(self.values[rows, :], missing, self.weights[rows])

    @property
    def cells(self) -> Array:
        return cells_of(self.values)

    def as_matrix(self, cells: Array) -> Cells:
        """Numbers in the shape of `self.cells`, as rows × n."""
        return with_cells(self.values, cells)

    def product(self, codes: Array, W: Array) -> Array:
        """codes × W, in the shape of `cells`."""
        if isinstance(self.values, np.ndarray):
            return np.asarray(codes @ W)
        repeated = per_cell(self.values, codes)
        return np.asarray(np.einsum("ck,ck->c", repeated, W.T.take(self.values.indices, axis=0)))

    def ratios(self, codes: Array, W: Array) -> Cells:
        """x / y."""
        fitted = self.product(codes, W)
        fitted += _FLOOR
        return self.as_matrix(np.divide(self.cells, fitted, out=fitted))

    def part_sums(self, W: Array) -> Array:
        """Each part's sum over each row's observed columns."""
        sums = np.broadcast_to(W.sum(axis=1), (len(self.weights), len(W)))
        return sums if self.missing is None else np.maximum(sums - self.missing @ W.T, 0)


def tiles(block: Block, k: int, hessians: bool = True) -> Iterator[Counts]:
    """Z-scored sparse rows are above zero in nearly every column, so they are densified.

    With `hessians`, a tile is small enough to hold a k × k matrix for each of its rows.
    """
    values = block.values
    stays_sparse = isinstance(values, SparseRows) and not values.fill.any()
    rows = tile_rows(block.width)
    if isinstance(values, SparseRows) and stays_sparse:
        rows = max(1, _SPARSE_TILE_CELLS * len(block) // (k * max(values.stored.nnz, 1)))
    for tile in block.tiles(min(rows, nnls.rows_at_once(k)) if hessians else rows):
        observed, weights = observed_values(tile), row_weights(tile)
        if isinstance(observed, SparseRows) and stays_sparse:
            yield Counts(observed.stored.maximum(0), tile.missing, weights)
        else:
            yield Counts(np.maximum(dense(observed), 0, order="C"), tile.missing, weights)


@dataclass(frozen=True)
class Divergence:
    """A row's code minimises its divergence + l1 ‖b‖₁ + ½ l2 ‖b‖²."""

    l1: float = 0.0
    l2: float = 0.0

    def codes(self, block: Block, W: Array, tolerance: float = nnls.EXACT) -> Array:
        W = np.asfortranarray(W, block.values.dtype)
        return np.vstack([self._solve(tile, W, tolerance) for tile in tiles(block, len(W))])

    def sums(self, block: Block, W: Array) -> Arrays:
        W = np.asfortranarray(W, block.values.dtype)
        solved = ((tile, self._solve(tile, W, nnls.ROUGH)) for tile in tiles(block, len(W)))
        return sum_arrays(tile_sums(tile, codes, W) for tile, codes in solved)

    def first_codes(self, tile: Counts, W: Array) -> Array:
        codes = np.ones((len(tile.weights), len(W)), W.dtype)
        for _ in range(_OPENING_STEPS):
            codes = self.multiplied(tile, codes, W)
        return codes

    def multiplied(self, tile: Counts, codes: Array, W: Array) -> Array:
        """One multiplicative step (Lee and Seung, 2001)."""
        pull = codes * (tile.ratios(codes, W) @ W.T)
        return minimiser(pull, tile.part_sums(W) + self.l1, self.l2)

    def _solve(self, tile: Counts, W: Array, tolerance: float) -> Array:
        codes = self.first_codes(tile, W)
        rows = np.arange(len(codes))
        for _ in range(_MAX_NEWTON_STEPS):
            step, share = self._newton_step(tile, codes[rows], W, tolerance)
            codes[rows] += share * step
            # Near the minimum, what remains after a step is far smaller than the step.
            size = np.abs(codes[rows]).max(axis=1)
            moving = np.flatnonzero(np.abs(step).max(axis=1) > 30 * tolerance * size)
            if not len(moving):
                break
            tile, rows = tile[moving], rows[moving]
        return np.asarray(np.maximum(codes, 0))

    def _newton_step(
        self, tile: Counts, codes: Array, W: Array, tolerance: float
    ) -> tuple[Array, Array]:
        """The step to the quadratic model's non-negative minimum, and the share of it to take."""
        inverse = 1 / (tile.product(codes, W) + _FLOOR)
        ratios, diagonal = tile.cells * inverse, np.diag_indices(len(W))
        hessians = nnls.weighted_grams(W, tile.as_matrix(ratios * inverse))
        hessians[diagonal] = hessians[diagonal] * (1 + _DAMPING) + self.l2
        downhill = tile.as_matrix(ratios) @ W.T - tile.part_sums(W) - self.l1 - self.l2 * codes
        targets = downhill + np.einsum("ijr,rj->ri", hessians, codes)
        step = nnls.solve(hessians, targets, tolerance=tolerance) - codes
        falls = tile.as_matrix(tile.product(step, W) * -inverse * (tile.cells > 0))
        largest = dense(falls.max(axis=1)).reshape(-1, 1)
        return step, _LARGEST_FALL / np.maximum(largest, _LARGEST_FALL)


def minimiser(pull: Array, slope: Array, l2: float) -> Array:
    """The v ≥ 0 that minimises slope·v + ½ l2 v² - pull·log v, cell by cell."""
    divisor = (slope + np.sqrt(slope**2 + 4 * l2 * pull)) / 2 if l2 else slope
    return np.asarray(pull / np.maximum(divisor, 1e-20))


def tile_sums(tile: Counts, codes: Array, W: Array, with_loss: bool = True) -> Arrays:
    """What an update of W needs: its gradient is `sizes` - `uncovered` - `cross`."""
    weighted, ratios = codes.T * tile.weights, tile.ratios(codes, W)
    sums = {
        "rows": tile.weights.sum(),
        "cross": weighted @ ratios,
        "sizes": weighted.sum(axis=1),
        "squares": np.einsum("kr,rk->k", weighted, codes),
    }
    if tile.missing is not None:
        sums["uncovered"] = weighted @ tile.missing
    if with_loss:
        logs = np.log(np.maximum(cells_of(ratios), 1e-30))
        own = np.ravel(tile.as_matrix(tile.cells * (logs - 1)).sum(axis=1))
        sums["loss"] = tile.weights @ (own + np.einsum("rk,rk->r", codes, tile.part_sums(W)))
    return sums
