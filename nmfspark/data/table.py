"""A scanned table: its packed blocks, and what the one scan learnt about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial, reduce
from operator import add
from typing import TypeAlias

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays, prefixed, unprefixed
from nmfspark.blocks.partitions import MemoryPartitions, Partitions, sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.data.columns import QualityCounts
from nmfspark.data.cross_products import CrossProducts
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments, Raw
from nmfspark.data.packing import PackedBlock, pack, without_zero_weights
from nmfspark.data.row_sample import RowSample, RowSampler
from nmfspark.data.scaled_table import Inheritance, ScaledTable, ScaleRequest, scale_table
from nmfspark.data.scaling import Scaling, log_magnitudes
from nmfspark.data.weights import WeightedPartitions
from nmfspark.errors import InputError, quoted_list

Sampler: TypeAlias = Callable[[Raw, Array | None, str], RowSample]
_MAX_MAGNITUDE = 1e150  # squares of this, and of its reciprocal, still fit in float64


@dataclass(frozen=True, eq=False)
class TableStats:
    """What a scan counts. The blocks' stats add up to the table's. A row counts as its weight."""

    moments: Moments
    rows: float = 0
    cells: float = 0  # stored ones
    quality_counts: QualityCounts = field(default_factory=Counter)
    cross_products: CrossProducts | None = None
    sample: RowSample | None = None  # None only if there are no rows
    weighted_rows: int | None = None  # if there are weights, how many of them are above 0
    log_magnitudes: Arrays | None = None  # only if every block is sparse, where they cost little

    @staticmethod
    def merged(parts: Sequence[TableStats]) -> TableStats:
        products = [part.cross_products for part in parts if part.cross_products]
        samples = [part.sample for part in parts if part.sample]
        weighted = [part.weighted_rows for part in parts if part.weighted_rows is not None]
        logs = [part.log_magnitudes or {} for part in parts if part.rows]
        return TableStats(
            reduce(add, (part.moments for part in parts)),
            sum(part.rows for part in parts),
            sum(part.cells for part in parts),
            reduce(add, (part.quality_counts for part in parts)),
            reduce(add, products) if products else None,
            RowSample.merged(samples) if samples else None,
            sum(weighted) if weighted else None,
            sum_arrays(logs) if all(logs) else None,
        )

    @property
    def is_weighted(self) -> bool:
        return self.weighted_rows is not None

    @property
    def weight_gain(self) -> float:
        """What brings weights up to a mean of 1, since priors and limits take them for counts."""
        return max(self.weighted_rows / self.rows, 1.0) if self.weighted_rows else 1.0

    def times(self, gain: float) -> TableStats:
        """The stats if every weight were `gain` times as large."""
        moments, sample = self.moments, self.sample
        return replace(
            self,
            moments=replace(moments, count=moments.count * gain, squares=moments.squares * gain),
            rows=self.rows * gain,
            cells=self.cells * gain,
            sample=sample
            and replace(sample, copies=sample.copies * gain, buckets=sample.buckets * gain),
        )

    @property
    def missing(self) -> int:
        return int(np.ceil((self.rows - self.moments.count).sum()))

    def to_arrays(self) -> Arrays:
        totals = {"totals": np.array([self.rows, self.cells])}
        if self.is_weighted:
            totals["weighted_rows"] = np.array(self.weighted_rows)
        if self.cross_products:
            totals |= prefixed("cross_products", vars(self.cross_products))
        if self.log_magnitudes:
            totals |= prefixed("log_magnitudes", self.log_magnitudes)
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
            int(arrays["weighted_rows"]) if "weighted_rows" in arrays else None,
            unprefixed("log_magnitudes", arrays),
        )


def merge_stats(parts: Iterable[Arrays]) -> Arrays:
    stats = map(TableStats.from_arrays, parts)  # two at a time, as each holds a sample
    return reduce(lambda total, part: TableStats.merged([total, part]), stats).to_arrays()


def quality_counts_to_arrays(quality_counts: QualityCounts) -> Arrays:
    return {f"{what}:{name}": np.array(count) for (what, name), count in quality_counts.items()}


def quality_counts_from_arrays(arrays: Arrays) -> QualityCounts:
    named = ((key.partition(":"), count) for key, count in arrays.items() if ":" in key)
    return Counter({(what, name): int(count) for (what, _, name), count in named})


def pack_with_stats(
    rows: RawBlock, sampler: Sampler = RowSample.of
) -> tuple[PackedBlock, TableStats]:
    if rows.weights is not None:
        return _pack_weighted(rows, sampler)
    packed, moments = pack(rows)
    sample = sampler(rows.values, None, rows.absent)
    logs = None if isinstance(rows.values, np.ndarray) else log_magnitudes(rows.values)
    counted = len(packed), packed.values.size, rows.quality_counts
    return packed, TableStats(moments, *counted, sample=sample, log_magnitudes=logs)


def _pack_weighted(rows: RawBlock, sampler: Sampler) -> tuple[PackedBlock, TableStats]:
    """Rows of weight 0 are packed, since they will be scored, but count in nothing."""
    fitted, width = without_zero_weights(rows), rows.values.shape[1]
    values, weights = fitted.values, fitted.weights
    assert weights is not None
    if not len(weights):
        packed = replace(pack(replace(rows, weights=None))[0], weights=rows.weights)
        return packed, TableStats(Moments.empty(width), 0, 0, rows.quality_counts, weighted_rows=0)
    packed, moments = pack(rows, fitted)
    total = float(weights.sum())
    cells = total * width if isinstance(values, np.ndarray) else weights @ np.diff(values.indptr)
    sample = sampler(values, weights, rows.absent)
    return packed, TableStats(
        moments, total, cells, rows.quality_counts, None, sample, len(weights)
    )


def cross_product_stats(rows: RawBlock, sampler: Sampler = RowSample.of) -> tuple[None, TableStats]:
    """For a fit that makes no pass: sum the rows' products, and keep no block."""
    products, sample = CrossProducts.of(rows), sampler(rows.values, None, rows.absent)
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
    def of(partitions: Partitions, layout: FeatureLayout, stats: TableStats) -> ScannedTable:
        """From what a scan left. Passes over the result see only the rows that are fitted."""
        if stats.is_weighted:
            gain = stats.weight_gain
            partitions, stats = WeightedPartitions(partitions, gain), stats.times(gain)
        return ScannedTable(partitions, layout, stats)

    @staticmethod
    def in_memory(
        layout: FeatureLayout, packs: Sequence[tuple[PackedBlock | None, TableStats]]
    ) -> ScannedTable:
        stats = TableStats.merged([stats for _, stats in packs])
        return ScannedTable.of(MemoryPartitions([packed for packed, _ in packs]), layout, stats)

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
