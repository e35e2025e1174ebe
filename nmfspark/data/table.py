"""A scanned table: its packed blocks, and what the one scan learnt about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial, reduce
from operator import add
from typing import TypeAlias

import numpy as np

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import MemoryPartitions, Partitions
from nmfspark.blocks.passes import Blocks
from nmfspark.data.columns import QualityCounts
from nmfspark.data.cross_products import CrossProducts
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments, Raw
from nmfspark.data.packing import PackedBlock, pack
from nmfspark.data.row_sample import RowSample, RowSampler
from nmfspark.data.scaled_table import Inheritance, ScaledTable, ScaleRequest, scale_table
from nmfspark.data.scaling import Scaling
from nmfspark.errors import InputError, quoted_list

Sampler: TypeAlias = Callable[[Raw], RowSample]
_MAX_MAGNITUDE = 1e150  # squares of this, and of its reciprocal, still fit in float64


@dataclass(frozen=True, eq=False)
class TableStats:
    """What a scan counts. The blocks' stats add up to the table's."""

    moments: Moments
    rows: int = 0
    cells: int = 0  # stored ones
    quality_counts: QualityCounts = field(default_factory=Counter)
    cross_products: CrossProducts | None = None
    sample: RowSample | None = None  # None only if there are no rows

    @staticmethod
    def merged(parts: Sequence[TableStats]) -> TableStats:
        products = [part.cross_products for part in parts if part.cross_products]
        return TableStats(
            reduce(add, (part.moments for part in parts)),
            sum(part.rows for part in parts),
            sum(part.cells for part in parts),
            reduce(add, (part.quality_counts for part in parts)),
            reduce(add, products) if products else None,
            RowSample.merged([part.sample for part in parts if part.sample]),
        )

    @property
    def missing(self) -> int:
        return int((self.rows - self.moments.count).sum())

    def to_arrays(self) -> Arrays:
        totals = {"totals": np.array([self.rows, self.cells])}
        if self.cross_products:
            totals |= prefixed("cross_products", vars(self.cross_products))
        if self.sample:
            totals |= prefixed("sample", self.sample.to_arrays())
        return vars(self.moments) | totals | quality_counts_to_arrays(self.quality_counts)

    @staticmethod
    def from_arrays(arrays: Arrays) -> TableStats:
        moments = Moments(*(arrays[each.name] for each in fields(Moments)))
        rows, cells = arrays["totals"].tolist()
        products, sample = unprefixed("cross_products", arrays), unprefixed("sample", arrays)
        return TableStats(
            moments,
            rows,
            cells,
            quality_counts_from_arrays(arrays),
            CrossProducts(**products) if products else None,
            RowSample.from_arrays(sample) if sample else None,
        )


def merge_stats(parts: Iterable[Arrays]) -> Arrays:
    stats = map(TableStats.from_arrays, parts)  # two at a time, as each holds a sample
    return reduce(lambda total, part: TableStats.merged([total, part]), stats).to_arrays()


def prefixed(group: str, arrays: Arrays) -> Arrays:
    return {f"{group}.{name}": array for name, array in arrays.items()}


def unprefixed(group: str, arrays: Arrays) -> Arrays:
    start = f"{group}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def quality_counts_to_arrays(quality_counts: QualityCounts) -> Arrays:
    return {f"{what}:{name}": np.array(count) for (what, name), count in quality_counts.items()}


def quality_counts_from_arrays(arrays: Arrays) -> QualityCounts:
    named = ((key.partition(":"), count) for key, count in arrays.items() if ":" in key)
    return Counter({(what, name): int(count) for (what, _, name), count in named})


def pack_with_stats(
    rows: RawBlock, sampler: Sampler = RowSample.of
) -> tuple[PackedBlock, TableStats]:
    packed, moments = pack(rows)
    sample = sampler(rows.values)
    return packed, TableStats(
        moments, len(packed), packed.values.size, rows.quality_counts, sample=sample
    )


def cross_product_stats(rows: RawBlock, sampler: Sampler = RowSample.of) -> tuple[None, TableStats]:
    """For a fit that makes no pass: sum the rows' products, and keep no block."""
    products, sample = CrossProducts.of(rows), sampler(rows.values)
    return None, TableStats(
        products.moments(), rows.values.shape[0], 0, rows.quality_counts, products, sample
    )


Packer: TypeAlias = Callable[[RawBlock], tuple[PackedBlock | None, TableStats]]


def new_packer(keeps_blocks: bool = True) -> Packer:
    """The packer for one scan."""
    return partial(pack_with_stats if keeps_blocks else cross_product_stats, sampler=RowSampler())


@dataclass(frozen=True, eq=False)
class ScannedTable:
    partitions: Partitions  # of PackedBlock
    layout: FeatureLayout
    stats: TableStats
    _scaled: dict[ScaleRequest, ScaledTable] = field(default_factory=dict)

    @staticmethod
    def in_memory(
        layout: FeatureLayout, packs: Sequence[tuple[PackedBlock | None, TableStats]]
    ) -> ScannedTable:
        stats = TableStats.merged([stats for _, stats in packs])
        return ScannedTable(MemoryPartitions([packed for packed, _ in packs]), layout, stats)

    def check(self) -> None:
        if not self.stats.rows:
            raise InputError("The table has 0 rows. Check the input and its filter.")
        self.layout.raise_if_invalid(self.stats.quality_counts)
        moments = self.stats.moments
        size = np.sqrt(moments.variance) + np.abs(moments.mean)
        tiny = (size < 1 / _MAX_MAGNITUDE) & ((size > 0) | moments.negative)
        for extreme, word in ((~(size < _MAX_MAGNITUDE), "large"), (tiny, "small")):
            if extreme.any():
                names = quoted_list(np.array(self.layout.features, object)[extreme])
                raise InputError(
                    f"The values of {names} are too {word} to square. Rescale them, or leave "
                    "them out."
                )

    def scaled(self, scale: str, centred: bool) -> tuple[Blocks, Scaling, float]:
        """The blocks, scaling and unit for a method that does not fold."""
        scaled = self.scaled_for(ScaleRequest(scale, centred))
        return scaled.blocks, scaled.scaling, scaled.unit

    def scaled_for(self, request: ScaleRequest, parent: Inheritance | None = None) -> ScaledTable:
        """Fits that make the same request share the result, and so the samples drawn from it."""
        if parent:
            return scale_table(self, request, parent)
        if request.scale in ("standard", "robust"):  # the same for every method
            request = ScaleRequest(request.scale)
        if request not in self._scaled:
            self._scaled[request] = scale_table(self, request)
        return self._scaled[request]
