"""Sums of products, gathered in the scan itself for methods that need nothing else."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.gram import moment_sums
from nmfspark.blocks.matrix import Array, dense
from nmfspark.data.layout import RawBlock
from nmfspark.data.moments import Moments

MAX_CROSS_PRODUCT_FEATURES = 500  # every block makes three n × n matrices
_TILE_ROWS = 4_000


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """With D the deviations from `origin`, 0 where missing, and O marking the observed cells."""

    origin: Array  # one of each column's own values, which keeps a huge mean out of the products
    products: Array  # DᵀD
    totals: Array  # DᵀO
    counts: Array  # OᵀO

    @staticmethod
    def of(rows: RawBlock) -> CrossProducts:
        starts = range(0, rows.values.shape[0], _TILE_ROWS)
        tiles = (dense(rows.values[start : start + _TILE_ROWS, :]) for start in starts)
        return reduce(add, (CrossProducts._of_dense(tile, rows.complete) for tile in tiles))

    @staticmethod
    def _of_dense(raw: Array, complete: bool) -> CrossProducts:
        origin = raw[0].copy() if complete else np.nan_to_num(np.fmin.reduce(raw, axis=0))
        deviations = raw - origin if complete else np.fmax(raw - origin, 0)
        gram = moment_sums(Block(deviations))
        if complete:
            ones = np.ones_like(gram["products"])
            totals, counts = gram["sums"][:, None] * ones, len(raw) * ones
        else:
            observed = 1.0 - np.isnan(raw)
            totals, counts = deviations.T @ observed, observed.T @ observed
        return CrossProducts(origin, gram["products"], totals, counts)

    def about(self, origin: Array) -> CrossProducts:
        gap = self.origin - origin
        totals = self.totals + gap[:, None] * self.counts
        products = self.products + totals * gap + gap[:, None] * self.totals.T
        return CrossProducts(origin, products, totals, self.counts)

    def __add__(self, other: CrossProducts) -> CrossProducts:
        origin = np.where(self.counts.diagonal() > 0, self.origin, other.origin)
        first, second = self.about(origin), other.about(origin)
        return CrossProducts(
            origin,
            first.products + second.products,
            first.totals + second.totals,
            first.counts + second.counts,
        )

    def moments(self) -> Moments:
        """Ranges are not tracked, as only folding and `auto` need them."""
        sums = (matrix.diagonal() for matrix in (self.counts, self.totals, self.products))
        count, total, squares = sums
        return Moments.about(self.origin, count, total, squares, *np.full((2, len(count)), np.nan))
