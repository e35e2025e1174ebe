"""A scanned table: its packed blocks, and what the one scan learnt about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial, reduce
from operator import add
from typing import TypeAlias

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.partitions import MemoryPartitions, Partitions, sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.data.columns import QualityCounts
from nmfspark.data.cross_products import CrossProducts
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments
from nmfspark.data.observed import pooled_scaling
from nmfspark.data.packing import PackedBlock, pack
from nmfspark.data.scaling import (
    Scaling,
    compress,
    log_magnitudes,
    standard_scaling,
    unit_scaling,
)
from nmfspark.errors import InputError, quoted_list

_MAX_MAGNITUDE = 1e150  # squares of this, and of its reciprocal, still fit in float64


@dataclass(frozen=True, eq=False)
class TableStats:
    """What a scan counts. The blocks' stats add up to the table's."""

    moments: Moments
    rows: int = 0
    cells: int = 0  # stored ones
    quality_counts: QualityCounts = field(default_factory=Counter)
    cross_products: CrossProducts | None = None

    def __add__(self, other: TableStats) -> TableStats:
        return TableStats(
            self.moments + other.moments,
            self.rows + other.rows,
            self.cells + other.cells,
            self.quality_counts + other.quality_counts,
            self.cross_products + other.cross_products
            if self.cross_products and other.cross_products
            else None,
        )

    @property
    def missing(self) -> int:
        return int((self.rows - self.moments.count).sum())

    def to_arrays(self) -> Arrays:
        totals = {"totals": np.array([self.rows, self.cells])}
        if self.cross_products:
            totals |= {
                f"cross_products.{name}": array for name, array in vars(self.cross_products).items()
            }
        return vars(self.moments) | totals | quality_counts_to_arrays(self.quality_counts)

    @staticmethod
    def from_arrays(arrays: Arrays) -> TableStats:
        moments = Moments(*(arrays[each.name] for each in fields(Moments)))
        rows, cells = arrays["totals"].tolist()
        cross_products = None
        if "cross_products.origin" in arrays:
            cross_products = CrossProducts(
                *(arrays[f"cross_products.{each.name}"] for each in fields(CrossProducts))
            )
        return TableStats(moments, rows, cells, quality_counts_from_arrays(arrays), cross_products)


def merge_stats(parts: Iterable[Arrays]) -> Arrays:
    return reduce(add, map(TableStats.from_arrays, parts)).to_arrays()


def quality_counts_to_arrays(quality_counts: QualityCounts) -> Arrays:
    return {f"{what}:{name}": np.array(count) for (what, name), count in quality_counts.items()}


def quality_counts_from_arrays(arrays: Arrays) -> QualityCounts:
    named = ((key.partition(":"), count) for key, count in arrays.items() if ":" in key)
    return Counter({(what, name): int(count) for (what, _, name), count in named})


def pack_with_stats(rows: RawBlock) -> tuple[PackedBlock, TableStats]:
    packed, moments = pack(rows)
    return packed, TableStats(moments, len(packed), packed.values.size, rows.quality_counts)


def cross_product_stats(rows: RawBlock) -> tuple[None, TableStats]:
    """For a fit that makes no pass: sum the rows' products, and keep no block."""
    cross_products = CrossProducts.of(rows)
    return None, TableStats(
        cross_products.moments(), rows.values.shape[0], 0, rows.quality_counts, cross_products
    )


Packer: TypeAlias = Callable[[RawBlock], tuple[PackedBlock | None, TableStats]]


@dataclass(frozen=True, eq=False)
class ScannedTable:
    partitions: Partitions  # of PackedBlock
    layout: FeatureLayout
    stats: TableStats
    _scaled: dict[tuple[str, bool], tuple[Blocks, Scaling, float]] = field(default_factory=dict)

    @staticmethod
    def in_memory(
        layout: FeatureLayout, packs: Sequence[tuple[PackedBlock | None, TableStats]]
    ) -> ScannedTable:
        stats = reduce(add, (stats for _, stats in packs))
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
        """The blocks under `scale`, their scaling, and the unit that `"none"` divides by.

        `centred` lets `"none"` subtract the means too, for methods that would anyway.
        """
        request = (scale, centred and scale == "none")
        if request not in self._scaled:
            if scale == "none":
                scaling, unit = unit_scaling(self.stats.moments, self.layout, centred)
                self._scaled[request] = self._blocks(scaling, self.stats.moments), scaling, unit
            else:
                knee = self._knee() if scale == "robust" else None
                moments = self.stats.moments if knee is None else self._compressed_moments(knee)
                scaling = standard_scaling(moments, self.layout, knee)
                self._scaled[request] = self._blocks(scaling, moments), scaling, 1.0
        return self._scaled[request]

    def observed(self, scale: str) -> tuple[Blocks, Scaling, float]:
        """Like `scaled`, for blocks that store only the observed cells."""
        knee = self._knee() if scale == "robust" else None
        moments = self.stats.moments if knee is None else self._compressed_moments(knee)
        is_missing = self.layout.absent == "missing"
        scaling, unit = pooled_scaling(moments, knee, scale, is_missing)
        cells_per_row = moments.count.sum() / self.stats.rows
        return replace(self._blocks(scaling, moments), cells_per_row=cells_per_row), scaling, unit

    def _blocks(self, scaling: Scaling, moments: Moments) -> Blocks:
        used = scaling.spread > 0
        squares = moments.variance + (moments.mean - scaling.shift) ** 2
        rows = self.stats.rows
        energy = (squares * moments.count)[used] @ scaling.spread[used] ** -2.0 / rows
        return Blocks(
            self.partitions,
            scaling.tiles,
            rows,
            self.layout.width,
            float(energy),
            self.stats.cells / rows,
            complete=not self.stats.missing,
            second_moments=self._second_moments(scaling),
        )

    def _second_moments(self, scaling: Scaling) -> Array | None:
        if self.stats.cross_products is None or scaling.knee is not None:
            return None
        covariance = self.stats.cross_products.about(scaling.mean).products / self.stats.rows
        means = scaling.scaled_mean
        return np.asarray(
            covariance * np.outer(scaling.gain, scaling.gain) + np.outer(means, means)
        )

    def _knee(self) -> Array:
        sums = self.partitions.run(_log_magnitudes, sum_arrays)
        return np.asarray(np.exp(sums["logs"] / np.maximum(sums["count"], 1)))

    def _compressed_moments(self, knee: Array) -> Moments:
        summarise = partial(_moments, knee=knee, absent=self.layout.absent)
        return Moments(**self.partitions.run(summarise, _merge_moments))


def _log_magnitudes(partition: Iterator[PackedBlock]) -> Arrays:
    return sum_arrays(log_magnitudes(packed.unpacked()) for packed in partition)


def _moments(partition: Iterator[PackedBlock], knee: Array, absent: str) -> Arrays:
    compressed = (compress(packed.unpacked(), knee) for packed in partition)
    return _merge_moments(vars(Moments.of(raw, absent)) for raw in compressed)


def _merge_moments(parts: Iterable[Arrays]) -> Arrays:
    return vars(reduce(add, (Moments(**part) for part in parts)))
