"""A block: the scaled rows that a method sees at one time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    Mask,
    Matrix,
    SparseRows,
    Unstored,
    csr_from_arrays,
    csr_to_arrays,
    dense,
    stack,
)

_PER_ROW = ("weights", "labels", "keys")
_TILE_CELLS = 1 << 17  # a folded float32 tile and its temporaries stay in the processor's cache
_MIN_TILE_ROWS = 256  # below this, adding up weight-sized gradients outweighs the products
_MAX_TILE_CELLS = 1 << 23


def tile_rows(width: int) -> int:
    """How many dense rows of this width to work on at once."""
    rows = max(_TILE_CELLS // width, _MIN_TILE_ROWS)
    return max(1, min(rows, _MAX_TILE_CELLS // width))


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of the scaled table: float32 in training, float64 in scoring. Never write to them."""

    values: Matrix  # rows × n, in either memory order; a missing cell holds its column's mean
    missing: Mask | None = None  # rows × n booleans, sparse with sparse values; None if complete
    weights: Array | None = None  # how many rows each stands for; in a sample, relative to 1
    labels: Array | None = None  # class numbers, -1 where null; or floats, NaN where null
    keys: Array | None = None  # in a sample, a uniform uint64 hash of the row

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def observed_per_row(self) -> Array:
        missing = np.zeros(len(self), int) if self.missing is None else self.missing.sum(axis=1)
        return np.asarray(self.width - np.ravel(missing))

    def __getitem__(self, rows: slice | Array) -> Block:
        values, missing = self.values[rows], self.missing
        if isinstance(missing, Unstored):
            assert isinstance(values, SparseRows)
            missing = Unstored(values.stored)
        elif missing is not None:
            missing = missing[rows, :]
        per_row = {name: column[rows] for name, column in self._per_row().items()}
        return Block(values, missing, **per_row)

    def tiles(self, rows: int | None = None) -> Iterator[Block]:
        """Slices small enough to densify, or to rebuild, in the processor's cache."""
        rows = rows or tile_rows(self.width)
        if len(self) <= rows:
            yield self
        else:
            yield from (self[start : start + rows] for start in range(0, len(self), rows))

    def densified(self) -> Block:
        missing = None if self.missing is None else dense(self.missing)
        return replace(self, values=dense(self.values), missing=missing)

    def _per_row(self) -> Arrays:
        return {name: getattr(self, name) for name in _PER_ROW if getattr(self, name) is not None}

    def to_arrays(self) -> Arrays:
        """The block as named arrays, the form in which every pass returns its result."""
        arrays = self._per_row()
        if isinstance(self.values, SparseRows):
            arrays |= csr_to_arrays("values", self.values.stored) | {"fill": self.values.fill}
        else:
            arrays["values"] = self.values
        if isinstance(self.missing, np.ndarray):
            arrays["missing"] = self.missing
        elif isinstance(self.missing, Unstored):
            arrays["unstored"] = np.array(True)
        elif self.missing is not None:
            arrays |= csr_to_arrays("missing", self.missing)
        return arrays

    @staticmethod
    def from_arrays(arrays: Arrays) -> Block:
        per_row = {name: arrays[name] for name in _PER_ROW if name in arrays}
        if "fill" not in arrays:
            return Block(arrays["values"], arrays.get("missing"), **per_row)
        width = len(arrays["fill"])
        values = SparseRows(csr_from_arrays("values", arrays, width), arrays["fill"])
        missing = csr_from_arrays("missing", arrays, width) if "missing" in arrays else None
        return Block(
            values, Unstored(values.stored) if "unstored" in arrays else missing, **per_row
        )


def concatenate(blocks: Sequence[Block]) -> Block:
    values = stack([block.values for block in blocks])
    per_row = {
        name: np.concatenate([getattr(block, name) for block in blocks])
        for name in blocks[0]._per_row()
    }
    if all(block.missing is None for block in blocks):
        return Block(values, None, **per_row)
    if isinstance(blocks[0].missing, Unstored):
        assert isinstance(values, SparseRows)
        return Block(values, Unstored(values.stored), **per_row)
    masks = [
        sparse.csr_array(block.values.shape if block.missing is None else block.missing, dtype=bool)
        for block in blocks
    ]
    missing = sparse.csr_array(sparse.vstack(masks, format="csr"))
    return Block(values, missing if isinstance(values, SparseRows) else dense(missing), **per_row)
