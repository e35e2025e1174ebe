"""A scanned table under one scale: the blocks that a method fits, and how they were scaled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.data import auto, column_rules
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.moments import Moments, mean_of
from nmfspark.data.observed import pooled_scaling
from nmfspark.data.packing import PackedBlock
from nmfspark.data.scaling import (
    Scaling,
    compress,
    constant_columns,
    log_magnitudes,
    standard_scaling,
    unit_scaling,
)
from nmfspark.data.weights import weighted_tiles
from nmfspark.errors import quoted_list

if TYPE_CHECKING:
    from nmfspark.data.table import ScannedTable


class ScaleRequest(NamedTuple):
    """A scale, and what the method that will fit the table needs of it. See `Method`."""

    scale: str
    centres: bool = False
    folds: bool = False
    ignores_row_size: bool = False


class Inheritance(NamedTuple):
    """The decisions of an earlier fit, which a refit keeps."""

    scaling: AutoScaling
    features: list[str]


@dataclass(frozen=True, eq=False)
class ScaledTable:
    blocks: Blocks
    scaling: Scaling
    signed: Array  # the features that get a negative half when the table is folded
    unit: float = 1.0  # what `"none"` divides by
    notes: list[str] = field(default_factory=list)


def scale_table(
    table: ScannedTable, request: ScaleRequest, parent: Inheritance | None = None
) -> ScaledTable:
    moments, layout, every = table.stats.moments, table.layout, np.arange(table.layout.width)
    if request.scale in ("auto", "counts"):
        return _automatic(table, request, parent)
    if request.scale == "none":
        scaling, unit = unit_scaling(moments, layout, request.centres)
        blocks = _blocks(table, scaling, _energy(table, scaling, moments))
        return ScaledTable(blocks, scaling, np.flatnonzero(moments.negative), unit)
    knee, moments = _knee_and_moments(table, request.scale)
    scaling = standard_scaling(moments, layout, knee)
    return ScaledTable(_blocks(table, scaling, _energy(table, scaling, moments)), scaling, every)


def scale_observed_cells(table: ScannedTable, scale: str) -> ScaledTable:
    """For methods whose blocks store only the observed cells."""
    knee, moments = _knee_and_moments(table, scale)
    scaling, unit = pooled_scaling(moments, knee, scale, table.layout.absent == "missing")
    blocks = _blocks(table, scaling, _energy(table, scaling, moments))
    blocks = replace(blocks, cells_per_row=moments.count.sum() / table.stats.rows)
    signed = np.flatnonzero(moments.negative | (scale != "none"))
    return ScaledTable(blocks, scaling, signed, unit)


def _automatic(
    table: ScannedTable, request: ScaleRequest, parent: Inheritance | None
) -> ScaledTable:
    moments, sample, layout = table.stats.moments, table.stats.sample, table.layout
    assert sample is not None
    if parent:
        counts = parent.scaling.is_counts
    else:
        counts = request.scale == "counts" or column_rules.looks_like_counts(sample, layout)
    if counts:
        decided = column_rules.for_counts(*_typical_sizes(table), moments)
    else:
        constant = constant_columns(moments)
        decided = column_rules.for_columns(sample, moments, layout, constant)
    centred = request.centres if counts else not request.folds
    scaling, notes = auto.auto_scaling(decided, counts, centred, moments, sample, layout), []
    if parent:
        decided, outgrown = auto.inherited(*parent, scaling, layout.features, sample)
        scaling = auto.auto_scaling(decided, counts, centred, moments, sample, layout)
        changed = f", but for these, whose size has changed: {quoted_list(outgrown)}"
        notes.append(f"Scaled as in the last run{changed if outgrown else ''}.")
    notes += auto.scaling_notes(scaling, layout.features)
    if counts and request.folds and moments.negative.any():
        negative = np.array(layout.features, object)[moments.negative]
        notes.append(f"Negative values, such as returns, count as 0 in {quoted_list(negative)}.")

    even_rows = counts and request.ignores_row_size
    rows = auto.sample_block(scaling, sample, np.float32)
    rows = auto.with_even_rows(rows) if even_rows else rows
    energy = float(np.average(row_energy(rows.values), 0, rows.weights))
    blocks = _blocks(table, scaling, energy, even_rows)
    # These scales let no rare row take a factor, so a uniform sample serves. It has no labels.
    if layout.label is None and not sample.whole:
        weights = (sample.weights / sample.weights.mean()).astype(np.float32)
        rows = replace(rows, weights=weights, keys=sample.keys)
        blocks = replace(blocks, scan_sample=Sample(rows, False, sample.distinct_rows))
    return ScaledTable(blocks, scaling, np.arange(0 if counts else layout.width), notes=notes)


def _even_row_tiles(scaling: Scaling, packed: PackedBlock) -> Iterator[Block]:
    return map(auto.with_even_rows, scaling.tiles(packed))


def _energy(table: ScannedTable, scaling: Scaling, moments: Moments) -> float:
    used = scaling.spread > 0
    squares = (moments.variance + (moments.mean - scaling.shift) ** 2) * moments.count
    return float(squares[used] @ scaling.spread[used] ** -2.0 / table.stats.rows)


def _blocks(
    table: ScannedTable, scaling: Scaling, energy: float, even_rows: bool = False
) -> Blocks:
    stats = table.stats
    tiles = partial(_even_row_tiles, scaling) if even_rows else scaling.tiles
    second_moments = None
    if stats.cross_products and scaling.is_linear:
        covariance = stats.cross_products.about(scaling.mean).products / stats.rows
        gain, means = scaling.gain, scaling.scaled_mean
        second_moments = covariance * np.outer(gain, gain) + np.outer(means, means)
    return Blocks(
        table.partitions,
        partial(weighted_tiles, tiles) if stats.is_weighted else tiles,
        stats.rows,
        table.layout.width,
        energy,
        stats.cells / stats.rows,
        complete=not stats.missing,
        second_moments=second_moments,
        weighted_rows=stats.weighted_rows,
    )


def _knee_and_moments(table: ScannedTable, scale: str) -> tuple[Array | None, Moments]:
    """Under `robust`, two passes find the knee and then the compressed columns' moments."""
    if scale != "robust":
        return None, table.stats.moments
    knee, _ = _typical_sizes(table)
    summarise = partial(_moments, knee=knee, absent=table.layout.absent)
    return knee, Moments(**table.partitions.run(summarise, _merge_moments))


def _typical_sizes(table: ScannedTable) -> tuple[Array, Array]:
    """The geometric mean of each column's non-zero sizes, and how many it has. At most a pass."""
    sums = table.stats.log_magnitudes or table.partitions.run(_log_magnitudes, sum_arrays)
    return np.exp(mean_of(sums["logs"], sums["count"])), sums["count"]


def _log_magnitudes(partition: Iterator[PackedBlock]) -> Arrays:
    return sum_arrays(log_magnitudes(packed.unpacked(), packed.weights) for packed in partition)


def _moments(partition: Iterator[PackedBlock], knee: Array, absent: str) -> Arrays:
    compressed = ((compress(packed.unpacked(), knee), packed.weights) for packed in partition)
    return _merge_moments(vars(Moments.of(raw, absent, weights)) for raw, weights in compressed)


def _merge_moments(parts: Iterable[Arrays]) -> Arrays:
    return vars(reduce(add, (Moments(**part) for part in parts)))
