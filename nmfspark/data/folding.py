"""Folding: a signed table as a non-negative one, [positive parts | negative parts]."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Mask, Matrix, SparseRows, elementwise


@dataclass(frozen=True, eq=False)
class Folding:
    width: int  # features before folding
    signed: Array  # the features that have a negative half, ascending

    @property
    def sources(self) -> Array:
        """The feature behind each folded column."""
        return np.concatenate([np.arange(self.width), self.signed])

    @property
    def _signed(self) -> slice | Array:
        return slice(None) if len(self.signed) == self.width else self.signed  # a slice is a view

    def __call__(self, block: Block) -> Block:
        missing = None if block.missing is None else self._both_halves(block.missing)
        return replace(block, values=self._fold(block.values), missing=missing)

    def unfold(self, folded: Array) -> Array:
        signed = folded[:, : self.width].copy()
        signed[:, self._signed] -= folded[:, self.width :]
        return signed

    def _fold(self, values: Matrix) -> Matrix:
        if isinstance(values, SparseRows):
            return elementwise(self._with_negatives(values), lambda cells: np.maximum(cells, 0))
        folded = np.empty_like(values, shape=(len(values), self.width + len(self.signed)))
        positive = positive_part(values, out=folded[:, : self.width])
        np.subtract(positive[:, self._signed], values[:, self._signed], out=folded[:, self.width :])
        return folded

    def _with_negatives(self, values: SparseRows) -> SparseRows:
        if not len(self.signed):
            return values
        stored = _beside(values.stored, -values.stored[:, self._signed])
        return SparseRows(stored, np.concatenate([values.fill, -values.fill[self._signed]]))

    def _both_halves(self, missing: Mask) -> Mask:
        if isinstance(missing, np.ndarray):
            return np.concatenate([missing, missing[:, self._signed]], axis=1)
        return _beside(missing, missing[:, self._signed])


def positive_part(values: Array, out: Array | None = None) -> Array:
    """max(values, 0). Against a scalar, numpy's maximum is four times slower than against a row."""
    by_column = values.strides[0] < values.strides[1]
    zeros = np.zeros((len(values), 1) if by_column else values.shape[1], values.dtype)
    return np.asarray(np.maximum(values, zeros, out=out))


def _beside(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.hstack([left, right], format="csr"))
