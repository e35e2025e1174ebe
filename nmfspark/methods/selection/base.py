"""What CUR and CMD share: X ≈ CUR, for actual columns C and actual rows R."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, as_float64, dense
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import uniform
from nmfspark.errors import quoted_list
from nmfspark.limits import MAX_FACTORS, MAX_WEIGHTS
from nmfspark.methods.linear.base import Linear
from nmfspark.model.method import Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.moments import row_weights, whitening_of
from nmfspark.options import option

_ROWS_PER_FACTOR = 4
_ROUNDING = 1e-6  # of float32 rows, relative to their largest singular value


def chosen_rows(block: Block) -> Arrays:
    """Rows from `Blocks.top`, with the keys by which their ids can be looked up."""
    assert block.keys is not None
    return {"rows": dense(block.values), "row_keys": block.keys.view(np.int64)}


@dataclass(frozen=True)
class Selection(Linear):
    """A linear method that also stores the `rows` that it chose."""

    def stored_rows(self, arrays: Arrays) -> int:
        return len(np.unique(arrays["row_keys"]))

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return super().feature_axes(arrays) | {"rows": 1}


@dataclass(frozen=True)
class ColumnsAndRows(Selection):
    """Each factor is one column of the scaled table, and W = UR."""

    rows: int | None = option(
        None, f"Rows to choose; if unset, {_ROWS_PER_FACTOR} for each factor.",
        kind=int, low=1, high=_ROWS_PER_FACTOR * MAX_FACTORS,
    )  # fmt: skip

    def decompose(
        self,
        data: Blocks,
        training: Training,
        columns: Array,
        gains: Array,
        importance: Callable[[Block], Array],
    ) -> Arrays:
        """Two passes: draw rows in proportion to `importance`, then solve U = C⁺XR⁺.

        C is `columns` times `gains`. There may be fewer than k, if the table has no more.
        """
        count = min(self.rows or _ROWS_PER_FACTOR * training.k, MAX_WEIGHTS // data.width)
        drawn = data.top(partial(_priority, importance=importance), count, training.seed)
        chosen = chosen_rows(drawn)
        selector = np.zeros((data.width, training.k))
        selector[columns, np.arange(len(columns))] = gains
        cross = data.sum(partial(_cross_products, selector=selector))["cross"]  # CᵀX
        whitening = whitening_of(cross @ selector)
        rows = chosen["rows"].astype(np.float64)
        link = whitening @ (whitening.T @ cross) @ np.linalg.pinv(rows, _ROUNDING)
        if len(columns):
            names = quoted_list((training.features[column] for column in columns), training.k)
            training.notes.append(f"Chosen columns, in the order of the factors: {names}.")
        return chosen | {"columns": columns, "V": selector, "U": link, "W": link @ rows}

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        return OutputMap(np.arange(training.k), np.sign(arrays["V"].max(axis=0)))


def _priority(block: Block, importance: Callable[[Block], Array]) -> Array:
    assert block.keys is not None
    return np.asarray(importance(block) / uniform(block.keys))


def _cross_products(block: Block, selector: Array) -> Arrays:
    values = as_float64(block.values)
    return {"cross": ((values @ selector).T * row_weights(block)) @ values}
