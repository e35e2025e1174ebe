"""From the user's units to the table that methods fit, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    SparseRows,
    cells_of,
    per_cell,
    reciprocal,
    with_data,
)
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments, Raw
from nmfspark.data.packing import PackedBlock

SCALES = ("auto", "counts", "standard", "robust", "none")
_ROUNDING = 4 * np.finfo(np.float64).eps  # a relative spread below this is no signal
_SLAB_CELLS = 1 << 14
_LARGEST_FILL = 32  # a scaled zero further out would cancel the stored float32 values


@dataclass(frozen=True, eq=False)
class Scaling:
    """z = (g(x) - shift) / spread, where g(x) is asinh(x / knee), or x if there is no knee."""

    mean: Array  # of g(x); it stands in for missing cells
    shift: Array
    spread: Array  # 0 makes z = 0, for a column that centring leaves empty
    constant: Array
    observed: Array  # cells seen in training
    knee: Array | None = None

    @cached_property
    def gain(self) -> Array:
        return reciprocal(self.spread)

    @cached_property
    def scaled_mean(self) -> Array:
        return np.asarray((self.mean - self.shift) * self.gain)

    @property
    def is_linear(self) -> bool:
        return self.knee is None

    def select(self, columns: Array) -> Self:
        """The scaling of these columns alone."""
        return replace(self, **{name: array[columns] for name, array in self.to_arrays().items()})

    def compressed(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        """g(values), whose last axis runs over `columns`."""
        return values if self.knee is None else np.asarray(np.arcsinh(values / self.knee[columns]))

    def expanded(self, values: Array) -> Array:
        """The inverse of g, for whole rows."""
        return values if self.knee is None else np.asarray(np.sinh(values) * self.knee)

    def apply(self, rows: RawBlock, dtype: type = np.float64) -> Block:
        if isinstance(rows.values, sparse.csr_array):
            return self._sparse_block(rows.values, rows, dtype)
        scaled = self.compressed(rows.values) - self.shift
        scaled *= self.gain
        return self._dense_block(scaled.astype(dtype, copy=False), rows.complete, rows.labels)

    def tiles(self, packed: PackedBlock) -> Iterator[Block]:
        """Scale a packed block for training, a cache-sized tile at a time."""
        if packed.centre is None or packed.unit is None:
            yield self.apply(packed.as_rows(), np.float32)
            return
        scaled, step = self._tile_scaler(packed.centre, packed.unit), tile_rows(len(self.mean))
        for start in range(0, len(packed), step):
            values = packed.values[start : start + step]
            labels = None if packed.labels is None else packed.labels[start : start + step]
            yield self._dense_block(scaled(values), packed.complete, labels)

    def invert(self, scaled: Array) -> Array:
        """Rows in the user's units. A column that training never observed comes back as NaN."""
        values = np.where(self.constant, self.mean, scaled * self.spread + self.shift)
        values = self.expanded(values)
        values[:, self.observed == 0] = np.nan
        return values

    def _tile_scaler(self, centre: Array, unit: Array) -> Callable[[Array], Array]:
        """The function from packed float32 values to scaled ones."""
        gain, offset = as_float32(unit * self.gain), as_float32((centre - self.shift) * self.gain)

        def linear(values: Array) -> Array:
            scaled: Array = values * gain
            scaled += offset
            return scaled

        def curved(values: Array) -> Array:
            return as_float32((self.compressed(values * unit + centre) - self.shift) * self.gain)

        return linear if self.knee is None else curved

    def _dense_block(self, scaled: Array, complete: bool, labels: Array | None) -> Block:
        if complete:
            return Block(scaled, labels=labels)
        missing = np.isnan(scaled)
        # fmax and fmin drop NaN, several times quicker than writing through a random mask.
        scaled = np.fmax(scaled, 0) + np.fmin(scaled, 0)
        if self.scaled_mean.any():
            scaled += missing * self.scaled_mean.astype(scaled.dtype)
        return Block(scaled, missing, labels=labels)

    def _sparse_block(self, raw: sparse.csr_array, rows: RawBlock, dtype: type) -> Block:
        at_zero = self.compressed(np.zeros(len(self.mean)))
        zero = (at_zero - self.shift) * self.gain
        far = np.abs(zero) > _LARGEST_FILL  # such columns have almost no zeros, so store them all
        fill = np.where(far, 0, zero)
        if rows.complete and not zero.any() and not at_zero.any():
            stored = with_data(raw, self._scaled_cells(raw, dtype))
            return Block(SparseRows(stored, fill.astype(dtype)), labels=rows.labels)
        data = self.compressed(raw.data, raw.indices)
        missing = None
        if not rows.complete:
            absent = np.isnan(data)
            data = np.where(absent, self.mean[raw.indices], data)
            missing = with_data(raw, absent).copy()
            missing.eliminate_zeros()
        if at_zero.any():
            data = data - at_zero[raw.indices]
        if far.any():
            stored = _with_far_columns(with_data(raw, data), far, self.shift - at_zero, self.gain)
        else:
            stored = with_data(raw, data * self.gain[raw.indices])
        values = SparseRows(with_data(stored, stored.data.astype(dtype)), fill.astype(dtype))
        return Block(values, missing, labels=rows.labels)

    def _scaled_cells(self, raw: sparse.csr_array, dtype: type) -> Array:
        """g(x) / spread for the stored cells, a cache-sized slab at a time."""
        scaled: Array = np.empty(len(raw.data), dtype)
        for start in range(0, len(scaled), _SLAB_CELLS):
            slab = slice(start, start + _SLAB_CELLS)
            columns = raw.indices[slab].astype(np.intp)
            scaled[slab] = self.compressed(raw.data[slab], columns) * self.gain[columns]
        return scaled

    def to_arrays(self) -> Arrays:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: array for name, array in arrays.items() if array is not None}


def as_float32(values: Array) -> Array:
    largest = np.finfo(np.float32).max
    return np.asarray(np.clip(values, -largest, largest), np.float32)


def _with_far_columns(
    raw: sparse.csr_array, far: Array, shift: Array, gain: Array
) -> sparse.csr_array:
    columns = np.flatnonzero(far)
    scaled = sparse.csr_array((raw[:, columns].toarray() - shift[columns]) * gain[columns])
    placed = sparse.csr_array((scaled.data, columns[scaled.indices], scaled.indptr), raw.shape)
    return with_data(raw, raw.data * np.where(far, 0, gain)[raw.indices]) + placed


def compress(raw: Raw, knee: Array | None) -> Raw:
    """asinh(x / knee): linear for small values, logarithmic for large ones, and 0 at 0."""
    if knee is None:
        return raw
    if isinstance(raw, np.ndarray):
        return np.asarray(np.arcsinh(raw / knee))
    return with_data(raw, np.arcsinh(raw.data / knee[raw.indices]))


def log_magnitudes(raw: Raw, weights: Array | None = None) -> Arrays:
    """Sums for the knee, which is the geometric mean of a column's non-zero magnitudes."""
    logs = np.abs(cells_of(raw))
    counted = logs > 0
    np.copyto(logs, 1, where=~counted)
    np.log(logs, out=logs)
    if weights is not None:
        each = weights[:, None] if isinstance(raw, np.ndarray) else per_cell(raw, weights)
        logs, counted = logs * each, counted * each
    if isinstance(raw, np.ndarray):
        return {"logs": logs.sum(axis=0), "count": counted.sum(axis=0)}
    ones = np.ones(raw.shape[0])
    return {"logs": ones @ with_data(raw, logs), "count": ones @ with_data(raw, counted)}


def standard_scaling(moments: Moments, layout: FeatureLayout, knee: Array | None = None) -> Scaling:
    """Z-scores."""
    constant = constant_columns(moments)
    deviations = shared_deviations(moments, constant, layout)
    return Scaling(moments.mean, moments.mean, deviations, constant, moments.count, knee)


def shared_deviations(moments: Moments, constant: Array, layout: FeatureLayout) -> Array:
    """A category's indicators share one deviation, so that it weighs as much as one number."""
    variance = np.where(constant, 0, moments.variance)
    for _, span in layout.categories:
        variance[span] = variance[span].sum()
    return np.asarray(np.sqrt(variance))


def unit_scaling(moments: Moments, layout: FeatureLayout, centred: bool) -> tuple[Scaling, float]:
    """One divisor for the whole table, the numeric cells' RMS, and that divisor.

    A categorical column weighs as much as the average numeric one.
    """
    constant = constant_columns(moments)
    energy = moments.variance + (0 if centred else moments.mean**2)
    numeric = np.ones(layout.width, bool)
    spread = np.ones(layout.width)
    for _, span in layout.categories:
        numeric[span] = False
        spread[span] = np.sqrt(energy[span].sum()) or 1
    unit = float(np.sqrt(energy[numeric].mean())) if energy[numeric].any() else 1.0
    spread[numeric] = unit
    shift = moments.mean if centred else np.zeros(layout.width)
    return Scaling(moments.mean, shift, spread, constant, moments.count), unit


def constant_columns(moments: Moments) -> Array:
    return np.asarray(np.sqrt(moments.variance) <= _ROUNDING * np.abs(moments.mean))
