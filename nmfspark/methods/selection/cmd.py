"""Compact matrix decomposition (Sun, Xie, Zhang and Faloutsos, 2008).

Draws columns and rows in proportion to their squared lengths, and keeps one copy of each; a
column is scaled by the root of its count. U minimises ‖X - CUR‖² over all rows, where the paper
estimates it from the drawn ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, as_float64, elementwise, row_energy
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.selection.base import ColumnsAndRows
from nmfspark.model.method import Training
from nmfspark.numerics.moments import row_weights

_ROUNDING = 1e-14  # a smaller share of the table's energy is an empty column


@dataclass(frozen=True)
class CMD(ColumnsAndRows):
    """k columns and some rows, drawn by size. It suits counts under `scale="none"`."""

    name = "cmd"

    def fit(self, data: Blocks, training: Training) -> Arrays:
        energy = data.sum(_column_energy)["energy"]
        shares = energy / (energy.sum() or 1)
        columns, counts = _draw_until_distinct(shares, training.k, training.seed)
        gains = np.sqrt(counts / (counts.sum() * shares[columns]))
        return self.decompose(data, training, columns, gains, lambda rows: row_energy(rows.values))


def _draw_until_distinct(shares: Array, count: int, seed: int) -> tuple[Array, Array]:
    """Draw with replacement until `count` differ: which ones, and how often each came up.

    Draws are Poisson arrivals, so that a dominant share does not take millions of them.
    """
    random = np.random.default_rng(seed)
    possible = np.flatnonzero(shares > _ROUNDING)
    arrivals = random.exponential(size=len(shares))[possible] / shares[possible]
    first = np.argsort(arrivals)[:count]
    remaining = arrivals[first].max(initial=0) - arrivals[first]
    return possible[first], 1 + random.poisson(shares[possible[first]] * remaining)


def _column_energy(block: Block) -> Arrays:
    return {"energy": row_weights(block) @ elementwise(as_float64(block.values), np.square)}
