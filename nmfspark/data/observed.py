"""Scaling for tables of which few cells are observed, such as ratings. It keeps only those cells.

A column with a few cells has no mean or spread to trust, so both are drawn towards those of the
other columns. How far depends on how alike the columns are: films share a scale, and sensors in
different units do not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, SparseRows, Unstored, dense, stored_where, with_data
from nmfspark.data.layout import RawBlock
from nmfspark.data.moments import Moments, Raw
from nmfspark.data.packing import PackedBlock
from nmfspark.data.scaling import Scaling, compress, constant_columns

_ENOUGH_CELLS = 30  # with fewer, a column's cells may be equal, or close together, by chance
_SAME_UNIT = 4  # spreads that are all within this ratio are taken to share a unit, as ratings do


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedScaling(Scaling):
    """Its blocks are sparse in whatever form the rows came, and store just the observed cells."""

    absent_is_missing: Array  # of the cells that sparse rows leave out; the same for every column
    lowest: Array | None = None  # under `auto`, the range that the inverse stays within
    highest: Array | None = None

    def apply(self, rows: RawBlock, dtype: type = np.float64) -> Block:
        cells = compress(observed_cells(rows.values, bool(self.absent_is_missing.all())), self.knee)
        assert isinstance(cells, sparse.csr_array)
        scaled = (cells.data - self.shift[cells.indices]) * self.gain[cells.indices]
        stored = with_data(cells, scaled.astype(dtype, copy=False))
        values = SparseRows(stored, np.zeros(len(self.shift), dtype))
        return Block(values, Unstored(stored), labels=rows.labels)

    def tiles(self, packed: PackedBlock) -> Iterator[Block]:
        yield self.apply(packed.as_rows(), np.float32)

    def expanded(self, values: Array) -> Array:
        values = super().expanded(values)
        return values if self.lowest is None else np.clip(values, self.lowest, self.highest)


def observed_cells(raw: Raw, absent_is_missing: bool) -> sparse.csr_array:
    """A matrix that stores every observed cell, zeros too, and no other."""
    if not (isinstance(raw, sparse.csr_array) and absent_is_missing):
        raw = dense(raw)
        return stored_where(raw, ~np.isnan(raw))
    kept = ~np.isnan(raw.data)
    if kept.all():
        return raw
    starts = np.concatenate([[0], np.cumsum(kept)])[raw.indptr].astype(raw.indptr.dtype)
    return sparse.csr_array((raw.data[kept], raw.indices[kept], starts), shape=raw.shape)


def pooled_scaling(
    moments: Moments, knee: Array | None, scale: str, absent_is_missing: bool
) -> tuple[ObservedScaling, float]:
    """Z-scores by pooled means and spreads, and the one divisor that `"none"` uses instead."""
    count, is_flat = moments.count, constant_columns(moments)
    mean, spread, unit = moments.mean, np.zeros(len(count)), 1.0
    constant = is_flat & ((count >= _ENOUGH_CELLS) | is_flat.all())
    if not is_flat.all():
        variance = _pooled_variances(moments, ~is_flat)
        pooled = _pooled(moments.mean, variance / np.maximum(count, 1), count > 0)
        mean = np.where(constant, moments.mean, pooled)
        spread, common = np.sqrt(variance), float(np.sqrt(moments.squares.sum() / count.sum()))
        alike = spread[~is_flat].max() < _SAME_UNIT * spread[~is_flat].min()
        if scale == "none":
            spread[:] = unit = common
        elif scale == "auto" and alike:
            spread[:] = common
        spread = np.where(constant, 0, spread)
    flag = np.full(len(count), absent_is_missing)
    scaling = ObservedScaling(mean, mean, spread, constant, count, knee, absent_is_missing=flag)
    if scale == "auto":  # a film with one rating may yet get any other
        few = count < _ENOUGH_CELLS
        lowest = np.where(few, np.fmin.reduce(moments.lowest), moments.lowest)
        highest = np.where(few, np.fmax.reduce(moments.highest), moments.highest)
        scaling = replace(scaling, lowest=lowest, highest=highest)
    return scaling, unit


def _pooled_variances(moments: Moments, varies: Array) -> Array:
    """Pooled as logarithms, so that a column in small units is not swamped (Smyth, 2004)."""
    from scipy.special import digamma, polygamma  # executors load this module, and need neither

    half_freedom = np.maximum(moments.count - 1, 1) / 2
    logs = np.log(np.where(varies, moments.squares, 1) / 2) - digamma(half_freedom)  # unbiased
    return np.asarray(np.exp(_pooled(logs, polygamma(1, half_freedom), varies)))


def _pooled(estimates: Array, errors: Array, known: Array) -> Array:
    """Each estimate moved towards their mean, as far as its squared error warrants."""
    centre = estimates[known].mean()
    between = max(estimates[known].var() - np.median(errors[known]), 0)
    return np.asarray(
        estimates + (centre - estimates) * np.where(known, errors / (between + errors), 1)
    )
