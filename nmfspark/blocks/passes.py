"""Blocks: all that a method sees of a table, whether it is in memory or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from nmfspark.blocks import sampling
from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, SparseRows, row_energy
from nmfspark.blocks.partitions import MemoryPartitions, Merge, Partitions, sum_arrays
from nmfspark.blocks.sampling import Sample

Step: TypeAlias = Callable[[Block], Block]
_SAMPLE_CELLS = 1 << 23  # 32 MB of float32, which is what the driver's memory is planned for
_SPARSE_BLOCK_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Blocks:
    """A table as a stream of blocks. Functions given to a pass are pickled to the executors."""

    partitions: Partitions
    read: Callable[[Any], Iterator[Block]]  # from one item of a partition to its scaled blocks
    rows: float  # in a weighted table, the sum of the weights
    width: int
    energy: float  # the mean over rows of the sum of squares, before any `map`
    cells_per_row: float  # stored cells before any `map`: the width, unless the table is sparse
    complete: bool = True  # no cell is missing
    second_moments: Array | None = None  # XᵀX / rows, if the scan has summed them already
    weighted_rows: int | None = None  # in a weighted table, the rows themselves
    scan_sample: Sample | None = None  # uniform rows that the scan kept, if they may start a fit
    steps: tuple[Step, ...] = ()
    _samples: dict[tuple[int, int, bool, tuple[float, ...]], Sample] = field(default_factory=dict)

    @staticmethod
    def of(block: Block) -> Blocks:
        """Rows that are already in memory, such as a sample."""
        values = block.values
        cells = values.stored.nnz if isinstance(values, SparseRows) else values.size
        tiles = list(block.tiles(_SPARSE_BLOCK_ROWS if isinstance(values, SparseRows) else None))
        energy = float(np.average(row_energy(values), weights=block.weights))
        return Blocks(
            MemoryPartitions(tiles),
            lambda tile: iter([tile]),
            len(block),
            block.width,
            energy,
            cells / len(block),
            complete=block.missing is None,
        )

    @property
    def max_sample_rows(self) -> int:
        """The largest sample to take unless the user asks for more."""
        return int(_SAMPLE_CELLS / max(self.cells_per_row, 1))

    def map(self, step: Step, width: int | None = None) -> Blocks:
        """These blocks with `step` applied as each is read. It must treat rows one by one."""
        steps = (*self.steps, step)
        return replace(self, steps=steps, width=width or self.width, second_moments=None)

    def sum(self, function: Callable[[Block], Mapping[str, Any]]) -> Arrays:
        """One pass: the float64 totals, by name, of what `function` returns for each block."""
        return self.aggregate(
            lambda blocks: sum_arrays(dict(function(b)) for b in blocks), sum_arrays
        )

    def top(self, score: Callable[[Block], Array], count: int, seed: int = 0) -> Block:
        """One pass: the `count` distinct rows that score highest, best first.

        `score` sees each block with its `keys`. The result's weights count each row's copies.
        """
        return sampling.top(self.aggregate, self.rows, score, count, seed)

    def sample(
        self, size: int, seed: int, by_energy: bool = True, favour: tuple[float, ...] = ()
    ) -> Sample:
        """At most `size` distinct rows, weighted to stand for the table, in a random order.

        It depends on the rows' values alone, not on their order or partitioning. It is drawn
        before any `map`, and only once for the same arguments. `favour` multiplies the chances
        of the unlabelled rows, and then of each class.
        """
        request = (size, seed, by_energy, favour)
        if request not in self._samples:
            source = replace(self, steps=())
            energy = self.energy if by_energy else 0.0
            self._samples[request] = sampling.draw(
                source.aggregate, self.rows, energy, size, seed, self.weighted_rows, favour
            )
        drawn = self._samples[request]
        return replace(drawn, block=_through(self.steps, drawn.block))

    def free_sample(self, fewest: int, fitted_whole: int) -> Sample | None:
        """The scan's sample, which costs no pass, if it has at least `fewest` rows.

        None for a table of up to `fitted_whole` distinct rows, as one pass then spares all others.
        """
        kept = self.scan_sample
        if kept is None or len(kept.block) < fewest or kept.distinct_rows <= fitted_whole:
            return None
        return replace(kept, block=_through(self.steps, kept.block))

    def any_sample(self, size: int, seed: int) -> Sample:
        """The largest sample so far, which saves a pass, or else one of up to `size` rows."""
        drawn = [request for request in self._samples if request[1] == seed]
        if not drawn and (kept := self.free_sample(size // 4, size)):
            return kept
        return self.sample(*max(drawn, default=(max(min(size, self.max_sample_rows), 2), seed)))

    def aggregate(self, summarise: Callable[[Iterator[Block]], Arrays], merge: Merge) -> Arrays:
        """One pass, in its general form: summarise each partition, then merge the summaries."""
        read, steps = self.read, self.steps  # so that the closure does not pickle `self`

        def summarise_items(items: Iterator[Any]) -> Arrays:
            return summarise(_through(steps, block) for item in items for block in read(item))

        return self.partitions.run(summarise_items, merge)


def _through(steps: tuple[Step, ...], block: Block) -> Block:
    return reduce(lambda current, step: step(current), steps, block)
