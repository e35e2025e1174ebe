"""Rows as they are cached between passes: unscaled, and in float32 unless they are sparse."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array, Arrays, cells_of, csr_from_arrays, csr_to_arrays
from nmfspark.data.layout import RawBlock
from nmfspark.data.moments import Moments, Raw

_FAR_FROM_ZERO = 32  # standard deviations; a larger mean is subtracted, to keep float32 precise
_SAFE_EXPONENT = 60  # magnitudes within 2**±60 need no unit to fit float32
_SLAB_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class PackedBlock:
    """Dense rows are `centre + unit × values`, in float32. Sparse rows stay as they came.

    Ordinary columns get centre 0 and unit 1, so what they hold does not depend on which rows
    share their block, and neither does the model.
    """

    values: Raw
    centre: Array | None = None
    unit: Array | None = None
    complete: bool = True
    labels: Array | None = None
    weights: Array | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def unpacked(self) -> Raw:
        if self.centre is None or self.unit is None:
            return self.values
        values = self.values.astype(np.float64)
        if self.centre.any() or np.any(self.unit != 1):
            values *= self.unit
            values += self.centre
        return values

    def as_rows(self, absent: str = "zero") -> RawBlock:
        values, weights = self.unpacked(), self.weights
        return RawBlock(values, self.complete, self.labels, absent=absent, weights=weights)

    def to_arrays(self) -> Arrays:
        named = {"centre": self.centre, "unit": self.unit, "labels": self.labels}
        named["weights"] = self.weights
        arrays = {name: array for name, array in named.items() if array is not None}
        arrays["header"] = np.array([self.values.shape[1], self.complete], np.int64)
        if isinstance(self.values, np.ndarray):
            return arrays | {"values": self.values.ravel(order="F")}
        return arrays | csr_to_arrays("values", self.values)

    @staticmethod
    def from_arrays(arrays: Arrays) -> PackedBlock:
        width, complete = arrays["header"]
        if "centre" in arrays:
            values = arrays["values"].reshape((-1, width), order="F")
        else:
            values = csr_from_arrays("values", arrays, width)
        centre, unit, labels, weights = map(arrays.get, ("centre", "unit", "labels", "weights"))
        return PackedBlock(values, centre, unit, bool(complete), labels, weights)


Rows = TypeVar("Rows", RawBlock, PackedBlock)


def without_zero_weights(rows: Rows) -> Rows:
    """The rows that take part in a fit."""
    if rows.weights is None or rows.weights.all():
        return rows
    kept = np.flatnonzero(rows.weights)
    values = rows.values[kept, :]
    complete = rows.complete or not np.isnan(cells_of(values)).any()
    labels = None if rows.labels is None else rows.labels[kept]
    return replace(
        rows, values=values, complete=complete, labels=labels, weights=rows.weights[kept]
    )


def pack(rows: RawBlock, fitted: RawBlock | None = None) -> tuple[PackedBlock, Moments]:
    """All the rows packed, and the moments of those that are `fitted`, by default all of them."""
    raw, fitted = rows.values, fitted or rows
    if isinstance(raw, sparse.csr_array):
        moments = Moments.of(fitted.values, rows.absent, fitted.weights)
        return PackedBlock(raw, None, None, rows.complete, rows.labels, rows.weights), moments
    moments = _dense_moments(fitted.values, fitted.weights)
    spread = np.sqrt(moments.variance)
    centre = np.where(np.abs(moments.mean) > _FAR_FROM_ZERO * spread, moments.mean, 0.0)
    _, exponent = np.frexp(spread)
    unit = np.ldexp(1.0, np.where(np.abs(exponent) > _SAFE_EXPONENT, exponent, 0))
    values = np.empty(raw.shape, np.float32, order="F")  # a feature's values lie together
    unusual = np.flatnonzero((centre != 0) | (unit != 1))
    with np.errstate(over="ignore"):  # only the unusual columns can overflow, and they are redone
        values[...] = raw
    values[:, unusual] = (raw[:, unusual] - centre[unusual]) / unit[unusual]
    return PackedBlock(values, centre, unit, rows.complete, rows.labels, rows.weights), moments


def _dense_moments(raw: Array, weights: Array | None) -> Moments:
    """Column-major rows go a few columns at a time, so that temporaries stay in cache."""
    if not raw.flags.f_contiguous:
        return Moments.of(raw, weights=weights)
    step = max(1, _SLAB_CELLS // len(raw))
    starts = range(0, raw.shape[1], step)
    slabs = [Moments.of(raw[:, start : start + step], weights=weights) for start in starts]
    return Moments(*map(np.concatenate, zip(*(vars(slab).values() for slab in slabs), strict=True)))
