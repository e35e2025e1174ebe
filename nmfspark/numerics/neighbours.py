"""Exact nearest neighbours among a few thousand landmarks, dense or sparse, in float64."""

from __future__ import annotations

from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    Matrix,
    SparseRows,
    as_float64,
    dense,
    prefixed,
    row_energy,
    shifted,
    unprefixed,
)

_DENSE_TILE_CELLS = 1 << 18  # a tile of distances stays in the processor's cache
_SPARSE_TILE_CELLS = 1 << 21
# Later landmarks count as up to this much further away. Equal distances, which are common among
# categories and counts, are then ranked by position and never by rounding.
_TIE_BREAK = 1e-4


class Neighbours(NamedTuple):
    """For each row, its nearest landmarks, nearest first."""

    indices: Array  # rows × count
    squared: Array  # rows × count: squared distances

    def graph(self, weights: Array) -> sparse.csr_array:
        """The landmarks' own neighbours as a directed graph, with `weights` on its edges."""
        size, count = self.indices.shape
        parts = (weights.flatten(), self.indices.flatten(), np.arange(size + 1) * count)
        return sparse.csr_array(parts, shape=(size, size))


def landmarks_to_arrays(values: Matrix) -> Arrays:
    return prefixed("landmarks", Block(values).to_arrays())


class Landmarks:
    """Rows to measure distances to. Sparse ones stay sparse."""

    def __init__(self, values: Matrix) -> None:
        self.values = values = as_float64(values)
        # Distances are taken after subtracting the fill, which leaves only the stored cells.
        if isinstance(values, SparseRows):
            self._rows, self._origin = values.stored, values.fill
            self._columns = sparse.csr_array(-2 * values.stored.T)
        else:
            self._rows, self._origin = values, np.zeros(values.shape[1])
            self._columns = np.multiply(values.T, -2, order="C")
        self._energy = row_energy(shifted(values, self._origin))

    @staticmethod
    def from_arrays(arrays: Arrays) -> Landmarks:
        return Landmarks(Block.from_arrays(unprefixed("landmarks", arrays)).values)

    def __len__(self) -> int:
        return len(self.values)

    def squared_to(self, values: Matrix) -> Array:
        """rows × landmarks squared distances. Rounding can leave a zero slightly negative."""
        values = shifted(as_float64(values), self._origin)
        if isinstance(values, SparseRows):
            squared = dense(values.stored @ self._columns)
            squared += self._energy + values.fill @ self._columns
        else:
            squared = np.asarray(values @ self._columns)
            squared += self._energy
        squared += row_energy(values)[:, None]
        return squared

    def pairwise(self) -> Array:
        """landmarks × landmarks squared distances."""
        squared = self.squared_to(self.values)
        squared = np.maximum(squared, squared.T)
        np.fill_diagonal(squared, 0)
        return np.asarray(np.maximum(squared, 0, out=squared))

    def nearest(self, values: Matrix, count: int) -> Neighbours:
        count = min(count, len(self))
        cells = _SPARSE_TILE_CELLS if isinstance(values, SparseRows) else _DENSE_TILE_CELLS
        handicap = 1 + np.linspace(0, _TIE_BREAK, len(self))
        found = []
        for tile in Block(values).tiles(max(cells // len(self), min(values.shape[1], 256))):
            squared = self.squared_to(tile.values)
            squared *= handicap
            found.append(_smallest(squared, count))
        indices, squared = map(np.concatenate, zip(*found))
        return Neighbours(indices, np.maximum(squared / handicap[indices], 0))

    def neighbours(self, count: int) -> Neighbours:
        """Each landmark's nearest other landmarks."""
        found = self.nearest(self.values, count + 1)
        is_itself = found.indices == np.arange(len(self))[:, None]
        others = np.argsort(is_itself, axis=1, kind="stable")[:, :-1]
        return Neighbours(*(np.take_along_axis(part, others, axis=1) for part in found))

    def among(self, indices: Array) -> Array:
        """rows × count × count: squared distances within each row's set of landmarks."""
        if isinstance(self._rows, np.ndarray):
            step = max(_DENSE_TILE_CELLS // (indices.shape[1] * len(self._origin)), 1)
            sets = (self._rows[indices[at : at + step]] for at in range(0, len(indices), step))
            products = np.concatenate([rows @ rows.transpose(0, 2, 1) for rows in sets])
        else:
            used, places = np.unique(indices, return_inverse=True)
            rows, places = self._rows[used, :], places.reshape(indices.shape)
            products = dense(rows @ rows.T)[places[:, :, None], places[:, None, :]]
        energy = self._energy[indices]
        return np.asarray(energy[:, :, None] + energy[:, None, :] - 2 * products)


def _smallest(table: Array, count: int) -> tuple[Array, Array]:
    """The columns and values of each row's `count` smallest cells, in order.

    They lie in the `count` groups of columns with the smallest minima. Minima vectorise well,
    so this is several times quicker than partitioning whole rows.
    """
    rows, width = table.shape
    size = isqrt(width // count)
    groups = width // size
    minima = table[:, : size * groups].reshape(rows, size, groups).min(axis=1)
    best = np.argpartition(minima, count - 1, axis=1)[:, :count]
    members = (best[:, :, None] + groups * np.arange(size)).reshape(rows, -1)
    ungrouped = np.tile(np.arange(size * groups, width), (rows, 1))
    columns = np.hstack([members, ungrouped])
    each = np.arange(rows)[:, None]
    cells = table[each, columns]
    kept = np.argpartition(cells, count - 1, axis=1)[:, :count]
    kept = kept[each, np.argsort(cells[each, kept], axis=1)]
    return columns[each, kept], cells[each, kept]
