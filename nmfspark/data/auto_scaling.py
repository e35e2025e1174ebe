"""The scaling that `auto` and `counts` give: each column has its own origin, tail and weight."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.data.scaling import Scaling, as_float32


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoScaling(Scaling):
    """z = (g(x) - shift) / spread, as in `Scaling`.

    With d = x - origin, g(x) is origin + sign(d) × tail × ln(1 + |d| / tail), or x if tail is 0.
    """

    origin: Array  # the fold point
    tail: Array  # the distance from the origin at which g turns from linear to logarithmic
    weight: Array  # below 1 for a rare column; under counts, the idf. `spread` includes it
    lowest: Array  # the training range, which the inverse stays within
    highest: Array
    implied: Array  # the first value of a two-valued category: z is 0, and the second stands for it
    counts: Array  # whether the table was scaled as counts; the same for every column

    @cached_property
    def is_counts(self) -> bool:
        return bool(self.counts.all())

    @property
    def is_linear(self) -> bool:
        return not len(self._damped)

    @cached_property
    def _damped(self) -> Array:
        return np.flatnonzero(self.tail)

    def compressed(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        tail = self.tail[columns]
        if self.is_counts and tail.all():  # every origin is 0
            return np.asarray(tail * log_distance(values, tail))
        origin = self.origin[columns]
        if not len(at := np.flatnonzero(tail)):
            return values
        if len(at) == len(tail):
            return np.asarray(origin + tail * log_distance(values - origin, tail))
        result = values.copy(order="K")
        result[..., at] = origin[at] + tail[at] * log_distance(
            values[..., at] - origin[at], tail[at]
        )
        return result

    def expanded(self, values: Array) -> Array:
        at = self._damped
        distance = (values[:, at] - self.origin[at]) / self.tail[at]
        with np.errstate(over="ignore"):  # the range below clips an infinity
            grown = np.expm1(np.abs(distance)) * self.tail[at]
        values[:, at] = self.origin[at] + np.copysign(grown, distance)
        np.clip(values, self.lowest, self.highest, out=values)
        implied = np.flatnonzero(self.implied[:-1])
        values[:, implied] = 1 - values[:, implied + 1]
        return values

    def _tile_scaler(self, centre: Array, unit: Array) -> Callable[[Array], Array]:
        """In float32 and in packed units, as every epoch runs this on every cell."""
        linear, at = super()._tile_scaler(centre, unit), self._damped
        if not len(at):
            return linear
        origin = as_float32((self.origin - centre) / unit)[at]
        tail = np.maximum(as_float32(self.tail / unit)[at], np.finfo(np.float32).tiny)
        gain = as_float32(self.tail * self.gain)[at]
        offset = as_float32((self.origin - self.shift) * self.gain)[at]
        is_centred = offset.any()

        def damped(values: Array) -> Array:
            scaled = log_distance(values - origin, tail)
            scaled *= gain
            if is_centred:
                scaled += offset
            return scaled

        def mixed(values: Array) -> Array:
            with np.errstate(over="ignore"):  # only in the columns that are replaced
                scaled = linear(values)
            scaled[:, at] = damped(values[:, at])
            return scaled

        return damped if len(at) == len(centre) else mixed


def log_distance(distance: Array, tail: Array) -> Array:
    """sign(d) × ln(1 + |d| / tail). A difference of logs is quick, and cannot overflow."""
    size = np.abs(distance)
    size += tail
    np.log(size, out=size)
    size -= np.log(tail)
    # Copy the sign bits, which is twice as quick as np.copysign.
    bits = size.view(f"i{size.itemsize}")
    bits |= distance.view(bits.dtype) & np.iinfo(bits.dtype).min
    return np.asarray(size)
