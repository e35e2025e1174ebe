"""How far each row is from what a model rebuilds of it, at a cost that suits the row's form."""

from __future__ import annotations

import numpy as np

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import (
    Array,
    SparseRows,
    Unstored,
    as_float64,
    row_energy,
    shifted,
    stored_products,
    with_data,
)
from nmfspark.model.fitted import Model


def squared_errors(model: Model, block: Block, embedding: Array) -> Array:
    """Each row's sum of squared errors over its observed cells."""
    if not isinstance(block.values, SparseRows):
        return row_energy(_residuals(model, block, embedding)) * model.unit**2
    if isinstance(block.missing, Unstored):
        cells, (decoder, origin) = block.values.stored, model.decoder
        rebuilt = stored_products(cells, embedding, decoder) + origin[0, cells.indices]
        squares = with_data(cells, np.square(rebuilt - cells.data))
        return np.asarray(squares.sum(axis=1) * model.unit**2)
    errors = np.empty(len(block))
    by_tile = np.ones(len(block), bool)
    if model.method.decodes_linearly:
        errors = _sparse_squared_errors(model, block.values, embedding)
        by_tile = block.observed_per_row < block.width
    rows, step = np.flatnonzero(by_tile), tile_rows(block.width)
    for start in range(0, len(rows), step):
        tile = rows[start : start + step]
        errors[tile] = squared_errors(model, block[tile].densified(), embedding[tile])
    return errors


def _sparse_squared_errors(model: Model, values: SparseRows, embedding: Array) -> Array:
    """‖x - cD‖² = ‖x‖² - 2 c·(xDᵀ) + c(DDᵀ)cᵀ, at the cost of the non-zeros."""
    decoder, origin = model.decoder
    rows = shifted(as_float64(values), origin[0])
    cross = embedding @ (decoder @ decoder.T) - 2 * (rows @ decoder.T)
    errors = row_energy(rows) + np.einsum("ij,ij->i", embedding, cross)
    return np.asarray(np.maximum(errors, 0) * model.unit**2)


def _residuals(model: Model, block: Block, embedding: Array) -> Array:
    """Rebuilt less actual cells of a dense, scaled block, and 0 where a cell is missing."""
    if model.method.decodes_linearly:
        decoder, origin = model.decoder
        # The block's own memory order makes the subtraction one contiguous loop.
        residuals = np.matmul(embedding, decoder, out=np.empty_like(block.values, np.float64))
        if origin.any():
            residuals += origin
    else:
        residuals = model.rebuild(embedding)
    residuals -= block.values
    if block.missing is not None:
        residuals *= ~block.missing
    return np.asarray(residuals)
