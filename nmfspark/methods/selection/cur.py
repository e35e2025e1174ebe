"""CUR decomposition (Mahoney and Drineas, 2009).

Minimises ‖X - CUR‖² over U, for columns and rows of high leverage on the k leading singular
vectors. Columns come from pivoting on those vectors (Golub, Klema and Stewart, 1976) where the
paper draws them at random, so that exactly k are chosen and none repeats another.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.selection.base import ColumnsAndRows
from nmfspark.model.method import Training
from nmfspark.numerics.moments import principal_axes

_TIE_BREAK = 1e-4  # of equal columns the first is chosen, whatever their last digits


@dataclass(frozen=True)
class CUR(ColumnsAndRows):
    """The k columns, and some rows, that best stand for the table."""

    name = "cur"

    def fit(self, data: Blocks, training: Training) -> Arrays:
        from scipy.linalg import qr

        axes = principal_axes(data, training.k, training.seed, centred=False)
        ranked = axes.vectors * np.linspace(1, 1 - _TIE_BREAK, data.width)
        columns = qr(ranked, mode="r", pivoting=True)[1][: np.count_nonzero(axes.variances)]
        leverage = partial(_leverage, whitening=axes.whitening)
        return self.decompose(data, training, columns, np.ones(len(columns)), leverage)


def _leverage(block: Block, whitening: Array) -> Array:
    return row_energy(block.values @ whitening)
