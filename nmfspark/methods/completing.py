"""How `n2mfn2` and `nmf` fit a table of which few cells are observed, such as ratings.

One product cannot encode rows that each have other cells, so both fit the same model, which
numerics/completion.py describes. Each column has an offset, so the table needs no folding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    SparseRows,
    per_cell,
    row_energy,
    stored_products,
    stored_where,
)
from nmfspark.blocks.partitions import MemoryPartitions, cores, sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample, uniform
from nmfspark.limits import MAX_COLUMN_SUMS
from nmfspark.model.method import Completing, StopReason, Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.completion import Completion, pair_count
from nmfspark.numerics.completion_start import starting_point

_SAMPLE_ROWS = 20_000
_TILE_CELLS = 1 << 22  # rows × pairs
_MAX_ITERATIONS = 300
_USUAL_TOL = 1e-3
_CREEP = 10  # times tol. The loss creeps down for long after predictions have stopped improving.
_HELD_OUT = 0.1
_HELD_OUT_STREAM = 2000


@dataclass(frozen=True)
class ObservedFit(Completing):
    """Put before a method among a class's bases, it keeps that method's name and options."""

    folds = False

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        most = isqrt(2 * MAX_COLUMN_SUMS // len(features)) - 2  # pair_count(k) < (k + 2)² / 2
        return min(most, len(features))

    def fit(self, data: Blocks, training: Training) -> Arrays:
        sample = self._sample(data, training)
        block = sample.block
        if sample.whole:  # a prior weighs against counts of rows, so copies must count in full
            assert block.weights is not None
            block = replace(block, weights=block.weights * (data.rows / len(block)))
        start = Completion(**training.start) if training.start else None
        stage, split = ("epochs", "all") if sample.whole else ("warm start", "sample")
        record = partial(training.record, "loss", stage=stage, split=split)
        model, settled = self._fit_rows(block, training.k, training.seed, start, record)
        limit = StopReason.MAX_ITERATIONS
        if not sample.whole:
            record = partial(record, stage="epochs", split="all")
            model, settled = self._alternate(model, data, self.epoch_limit or 0, record)
            limit = StopReason.MAX_EPOCHS
        training.stop_reason = StopReason.CONVERGED if settled else limit
        return model.to_arrays()

    def held_out_error(self, data: Blocks, training: Training) -> float:
        block = self._sample(data, training).block
        assert block.keys is not None
        cells = _cells(block)
        keys = per_cell(cells, block.keys) + cells.indices.astype(np.uint64)
        held = uniform(keys, _HELD_OUT_STREAM) < _HELD_OUT
        entries = cells.tocoo()
        kept, test = (
            sparse.csr_array((cells.data[m], (entries.row[m], entries.col[m])), cells.shape)
            for m in (~held, held)
        )
        if not (kept.data.any() and test.data.any()):
            return 1.0
        rows = Block(SparseRows(kept, np.zeros(block.width, kept.dtype)), weights=block.weights)
        model, _ = self._fit_rows(rows, training.k, training.seed)
        rebuilt = stored_products(test, model.codes(kept), model.W) + model.offset[test.indices]
        return float(np.linalg.norm(rebuilt - test.data) / np.linalg.norm(test.data))

    def encode(self, arrays: Arrays, block: Block) -> Array:
        return Completion(**arrays).codes(_cells(block))

    def encoding_matrix(self, arrays: Arrays) -> None:
        return None

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        return np.asarray(codes @ arrays["W"] + arrays["offset"])

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"W": 1, "offset": 0, "uncertainty": 0}

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        """Components of length 1, in the order of the variance that they explain."""
        deviations = np.sqrt(arrays["code_prior"][1:].diagonal())
        return OutputMap.for_parts(np.sqrt(row_energy(arrays["W"])), deviations[None], None)

    def _sample(self, data: Blocks, training: Training) -> Sample:
        return self.draw(data, training, _SAMPLE_ROWS, by_energy=False)

    def _fit_rows(
        self,
        block: Block,
        k: int,
        seed: int,
        start: Completion | None = None,
        record: Callable[..., None] | None = None,
    ) -> tuple[Completion, bool]:
        shares = MemoryPartitions(list(block.tiles(-(-len(block) // cores()))))
        rows = replace(Blocks.of(block), partitions=shares)
        start = start or starting_point(_cells(block), block.weights, k, seed)
        steps = getattr(self, "max_iterations", _MAX_ITERATIONS)
        return self._alternate(start, rows, steps, record)

    def _alternate(
        self, model: Completion, rows: Blocks, passes: int, record: Callable[..., None] | None
    ) -> tuple[Completion, bool]:
        """The model after at most `passes`, and whether its loss settled."""
        tol, losses = getattr(self, "tol", None), []
        enough = _CREEP * (_USUAL_TOL if tol is None else tol)
        for epoch in range(1, passes + 1):
            model = model.updated(rows.sum(partial(_sums, model)))
            losses.append(model.noise[0] / 2)
            if record:
                record(losses[-1], epoch=epoch)
            # The loss can rise before it falls, so one small change may be only the turn.
            if epoch > 2 and np.abs(np.diff(losses[-3:])).max() < enough * losses[-1]:
                return model, True
        return model, False


def _sums(model: Completion, block: Block) -> Arrays:
    tiles = block.tiles(max(_TILE_CELLS // pair_count(len(model.W)), 1))
    return sum_arrays(model.sums(_cells(tile), tile.weights) for tile in tiles)


def _cells(block: Block) -> sparse.csr_array:
    """The observed cells. A block that was densified marks the others as missing."""
    if isinstance(block.values, SparseRows):
        return block.values.stored
    assert isinstance(block.missing, np.ndarray)
    return stored_where(block.values, ~block.missing)
