"""The Gram matrix XᵀX of weighted rows, dense or sparse."""

from __future__ import annotations

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, SparseRows, as_float64, dense
from nmfspark.blocks.partitions import sum_arrays

_DENSE_ABOVE = 0.05  # share of stored cells past which BLAS beats a sparse product


def moment_sums(block: Block, exact: bool = True) -> Arrays:
    """A block's weighted `rows`, column `sums` and `products` XᵀX.

    Unless `exact`, float32 rows are squared as they are. That is twice as quick, but loses every
    direction whose spread is below 1/3000 of the largest.
    """
    values = as_float64(block.values) if exact else block.values
    weights = np.ones(len(block)) if block.weights is None else block.weights
    weights = weights.astype(values.dtype, copy=False)
    total = np.asarray(weights.sum())
    if not isinstance(values, SparseRows):
        rows = values if block.weights is None else values * np.sqrt(weights)[:, None]
        return {"rows": total, "sums": weights @ values, "products": rows.T @ rows}
    stored, fill = values.stored, values.fill
    if not exact or stored.nnz > _DENSE_ABOVE * len(block) * block.width:
        tiles = Block(values, weights=block.weights).tiles()
        return sum_arrays(moment_sums(tile.densified(), exact) for tile in tiles)
    stored_sums = weights @ stored
    sums = stored_sums + total * fill
    products = dense(stored.T @ stored.multiply(weights[:, None]).tocsr())
    products += np.outer(stored_sums, fill) + np.outer(fill, sums)
    return {"rows": total, "sums": sums, "products": products}


def covariance_of(totals: Arrays, centred: bool = True) -> Array:
    """From summed `moment_sums`: the covariance, or XᵀX / rows if not `centred`."""
    mean = totals["sums"] / totals["rows"] * centred
    return np.asarray(totals["products"] / totals["rows"] - np.outer(mean, mean))
