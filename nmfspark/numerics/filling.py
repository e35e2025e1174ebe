"""Missing cells filled from a reconstruction, which leaves them out of a squared error."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Matrix, SparseRows, per_cell, stored_products, with_data


def filled(
    block: Block,
    codes: Array,
    parts: Array,
    finish: Callable[[Array, slice | Array], Array] | None = None,
) -> Matrix:
    """The block's values with codes × parts in the missing cells. Sparse rows stay sparse.

    `finish` turns those products, given with their columns, into the values to use.
    """
    values, missing = block.values, block.missing
    if missing is None:
        return values
    if not isinstance(values, SparseRows):
        guess = np.matmul(codes, parts, out=np.empty_like(values))
        guess = finish(guess, slice(None)) if finish else guess
        # Arithmetic is several times quicker than writing through a random mask.
        guess -= values
        guess *= missing
        guess += values
        return guess
    assert not isinstance(missing, np.ndarray)
    if not missing.nnz:
        return values
    rows, columns = per_cell(missing, np.arange(len(block))), missing.indices
    guess = stored_products(missing, codes, parts)
    guess = finish(guess, columns) if finish else guess
    change = guess - np.ravel(values.stored[rows, columns]) - values.fill[columns]
    change = (change * missing.data).astype(values.dtype)
    return SparseRows(values.stored + with_data(missing, change), values.fill)
