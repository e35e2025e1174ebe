"""`top=N`: the largest rebuilt features that a row lacks, a tile of rows at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nmfspark.blocks.block import tile_rows
from nmfspark.blocks.matrix import Array
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.layout import RawBlock
from nmfspark.data.moments import Raw
from nmfspark.data.observed import observed_cells
from nmfspark.model.fitted import Model
from nmfspark.model.method import Completing
from nmfspark.options import Option

TOP = Option(None, "How many features to give for each row.", int, low=1)
_TIE_BREAK = 1e-12


class TopFeature(NamedTuple):
    feature: str
    value: float  # rebuilt, in the table's units; for counts, damped, with 1 for a typical amount


def top_features(model: Model, embedding: Array, top: int, seen: RawBlock | None) -> pa.Array:
    """A list of `TopFeature` structs for each row, the largest first.

    `seen` holds the same rows. A list is short if its row lacks few features.
    """
    if seen is not None:
        model.layout.raise_if_invalid(seen.quality_counts)
    top, step = min(top, model.layout.width), tile_rows(model.layout.width)
    columns, values = np.empty((len(embedding), top), np.intp), np.empty((len(embedding), top))
    lacked = np.empty(values.shape, bool)
    for start in range(0, len(embedding), step):
        span = slice(start, start + step)
        rebuilt, ranks = _rebuilt(model, embedding[span])
        ranks[:, model.scaling.observed == 0] = -np.inf
        if seen is not None:
            ranks[_held_cells(model, seen.values[span, :])] = -np.inf
        best = np.sort(np.argpartition(ranks, -top, axis=1)[:, -top:], axis=1)
        order = np.argsort(-np.take_along_axis(ranks, best, 1), axis=1, kind="stable")
        columns[span] = best = np.take_along_axis(best, order, 1)
        values[span] = np.take_along_axis(rebuilt, best, 1)
        lacked[span] = np.take_along_axis(ranks, best, 1) > -np.inf
    names = pa.array(model.layout.features, pa.string()).take(columns[lacked])
    structs = pa.StructArray.from_arrays([names, pa.array(values[lacked])], TopFeature._fields)
    starts = np.concatenate([[0], np.cumsum(lacked.sum(axis=1))]).astype(np.int32)
    return pa.ListArray.from_arrays(starts, structs)


def _rebuilt(model: Model, embedding: Array) -> tuple[Array, Array]:
    """rows × features: the values to give, and the numbers to rank them by."""
    scaled, scaling = model.rebuild(embedding), model.scaling
    if isinstance(scaling, AutoScaling) and scaling.is_counts:
        # In the table's units, whatever is sold by the dozen would come first for everyone.
        damped = (scaled + scaling.shift * scaling.gain) / np.where(scaling.gain, scaling.weight, 1)
        return damped, damped
    values = scaling.invert(scaled)
    # Values that were cut to the top of their range are tied, so the uncut ones decide.
    return values, values + _TIE_BREAK * (scaled * scaling.spread + scaling.shift)


def _held_cells(model: Model, seen: Raw) -> tuple[Array, ...]:
    """The rows and columns of the cells that are not lacking. Among ratings, a 0 is a rating."""
    if isinstance(model.method, Completing):
        cells = observed_cells(seen, model.absent == "missing").tocoo()
        return cells.row, cells.col
    rows, columns = (abs(seen) > 0).nonzero()
    return rows, columns
