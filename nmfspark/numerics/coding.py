"""Each row's best code for given parts, under squared error over its observed cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, Mask, Matrix, row_energy
from nmfspark.numerics import nnls
from nmfspark.numerics.filling import filled


@dataclass(frozen=True)
class Coding:
    """A row's code minimises ½‖x - bW‖² + l1 ‖b‖₁ + ½ l2 ‖b‖², with b ≥ 0 unless `signed`.

    A missing cell holds its column's mean, which weighs `prior` × the row's share of missing cells.
    """

    l1: float = 0.0
    l2: float = 0.0
    signed: bool = False
    prior: float = 0.0

    def codes(self, block: Block, W: Array, tolerance: float = nnls.EXACT) -> Array:
        """rows × k."""
        W = W.astype(block.values.dtype, copy=False)
        targets = observed_values(block) @ W.T
        gram = W @ W.T + self.l2 * np.eye(len(W), dtype=W.dtype)
        if block.missing is None:
            return nnls.solve(gram, targets, self.l1, self.signed, tolerance)
        codes, is_dense = np.empty_like(targets), isinstance(block.missing, np.ndarray)
        gappy = block.missing.any(axis=1) if is_dense else block.observed_per_row < block.width
        if not gappy.all():
            codes[~gappy] = nnls.solve(gram, targets[~gappy], self.l1, self.signed, tolerance)
        if self.prior:
            leaning = (self.prior * (1 - block.observed_per_row / block.width)).astype(W.dtype)
            targets += leaning[:, None] * (block.values @ W.T - targets)
        indices, step = np.flatnonzero(gappy), nnls.rows_at_once(len(W))
        for start in range(0, len(indices), step):
            tile = slice(start, start + step)
            rows = tile if len(indices) == len(block) else indices[tile]  # a slice is a view
            grams = _observed_grams(W, block.missing[rows, :])
            grams[np.diag_indices(len(W))] += self.l2
            if self.prior:
                grams += leaning[rows] * (gram[..., None] - grams)
            codes[rows] = nnls.solve(grams, targets[rows], self.l1, self.signed, tolerance)
        return codes

    def sums(self, block: Block, W: Array) -> Arrays:
        """What an update of W needs. Missing cells hold the rebuilt value, so add no error."""
        codes = self.codes(block, W, nnls.ROUGH)
        values = filled(block, codes, W)
        weighted = codes.T if block.weights is None else codes.T * block.weights
        energy = row_energy(values)
        return {
            "rows": np.asarray(len(block) if block.weights is None else block.weights.sum()),
            "gram": weighted @ codes,
            "cross": weighted @ values,
            "sizes": np.abs(weighted).sum(axis=1),
            "energy": energy.sum() if block.weights is None else block.weights @ energy,
        }

    def loss(self, means: Arrays, W: Array) -> float:
        """A row's mean objective for the codes behind `means`, the `sums` divided by the rows."""
        error = means["energy"] + np.vdot(W, means["gram"] @ W - 2 * means["cross"])
        penalty = self.l1 * means["sizes"].sum() + self.l2 / 2 * np.trace(means["gram"])
        return float(max(error, 0) / 2 + penalty)


def observed_values(block: Block) -> Matrix:
    """The values, with 0 in the missing cells."""
    if isinstance(block.missing, np.ndarray):
        return np.asarray(block.values * ~block.missing)
    dtype = block.values.dtype
    return filled(block, np.zeros((len(block), 1), dtype), np.zeros((1, block.width), dtype))


def _observed_grams(W: Array, missing: Mask) -> Array:
    """k × k × rows: WWᵀ over each row's observed columns."""
    if isinstance(missing, np.ndarray):
        gaps = missing.any(axis=0)
        if gaps.all():
            return nnls.weighted_grams(W, ~missing)
        whole = W[:, ~gaps]
        return nnls.weighted_grams(W[:, gaps], ~missing[:, gaps]) + (whole @ whole.T)[..., None]
    # Subtracting costs only the missing cells; float64 keeps what is left of the difference.
    gaps, exact = np.unique(missing.indices), W.astype(np.float64)
    gram = (exact @ exact.T)[..., None]
    grams = gram - nnls.weighted_grams(exact[:, gaps], missing[:, gaps])
    return np.asarray(grams * (np.abs(grams) > nnls.EXACT * np.abs(gram)), W.dtype)
