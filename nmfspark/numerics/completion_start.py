"""Where a fit to observed cells starts: the leading axes, turned and lifted to be non-negative."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, SparseRows, with_data
from nmfspark.numerics.completion import Completion, pair_count
from nmfspark.numerics.spectrum import spectrum

_FEW_CELLS = 5  # added to counts, so that a row or column with one cell does not lead an axis
_CODE_MEAN = 2.5  # deviations above 0. Codes that start on their bound converge slowly.
_TURNS = 30


def starting_point(cells: sparse.csr_array, weights: Array | None, k: int, seed: int) -> Completion:
    """`cells` are centred. Half of their variance is put down to the factors, and half to noise."""
    width, per_row = cells.shape[1], np.diff(cells.indptr)
    per_column = np.bincount(cells.indices, minlength=width)
    damping = np.repeat(np.sqrt(per_row + _FEW_CELLS, dtype=np.float32), per_row)
    damped = SparseRows(with_data(cells, cells.data / damping), np.zeros(width, cells.dtype))
    axes = spectrum(Block(damped, weights=weights), k, seed).axes[:k].astype(np.float64)
    parts = np.zeros((k, width))
    parts[: len(axes)] = _varimax(axes) / np.sqrt(per_column + _FEW_CELLS)
    parts *= np.where((parts**3).sum(axis=1, keepdims=True) < 0, -1, 1)
    sizes = np.sqrt(np.square(parts) @ per_column / max(cells.nnz, 1))[:, None]
    parts = np.divide(parts, sizes, out=np.full_like(parts, -1), where=sizes > 0)
    noise = float(np.square(cells.data, dtype=np.float64).sum() / max(cells.nnz, 1)) / 2 or 1.0
    W = np.maximum(parts + 1, 0) * np.sqrt(noise / k)
    offset = -_CODE_MEAN * W.sum(axis=0)
    spread = np.full(k + 1, W.var() + noise / k)
    return Completion(
        W,
        offset,
        np.zeros((width, pair_count(k)), np.float32),
        np.vstack([np.full(k, _CODE_MEAN), np.eye(k)]),
        np.vstack([np.append(W.mean(axis=1), offset.mean()), np.diag(spread)]),
        np.array([noise]),
    )


def _varimax(axes: Array) -> Array:
    """The axes turned so that each has a few large entries (Kaiser, 1958)."""
    turned = axes
    for _ in range(_TURNS):
        squares = np.square(turned)
        target = turned * (squares - squares.mean(axis=1, keepdims=True))
        left, _, right = np.linalg.svd(target @ axes.T)
        turned = left @ right @ axes
    return turned
