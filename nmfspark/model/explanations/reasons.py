"""The cells that make a row unusual, each with its value and the value that was expected."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from nmfspark.blocks.block import tile_rows
from nmfspark.blocks.matrix import Array, dense
from nmfspark.data.layout import RawBlock
from nmfspark.data.observed import observed_cells
from nmfspark.model.explanations.novelty import changed_constants
from nmfspark.model.fitted import Model
from nmfspark.options import Option

REASON_COUNT = Option(3, "How many reasons to give for each row.", int, low=1, high=1000)
_WIDE_CELLS = 1 << 22  # cells × k that are worked on at once


class Reason(NamedTuple):
    """In the table's units. A category's value is 1, and `expected` is how likely it was."""

    feature: str
    value: float | None  # None if the cell is null
    expected: float | None


class _Cells(NamedTuple):
    """Candidates for reasons. `surprise` is on the scale of a squared number of deviations."""

    rows: Array
    names: Array
    values: Array
    expected: Array
    surprise: Array


def reasons_for(model: Model, rows: RawBlock, embedding: Array, top: int) -> pa.Array:
    """Each row's `top` reasons at most, the strongest first, as lists of `Reason` structs."""
    count = len(embedding)
    with np.errstate(all="ignore"):  # extreme cells overflow, and come first
        parts = [*_novel_cells(model, rows), *_known_cells(model, rows, embedding, top)]
    cells = _Cells(*map(np.concatenate, zip(*parts)))
    best = _best_of_each_row(cells.rows, cells.surprise, top)
    numbers = [pa.array(each[best], from_pandas=True) for each in (cells.values, cells.expected)]
    fields = [pa.array(cells.names[best], pa.string()), *numbers]
    offsets = np.searchsorted(cells.rows[best], np.arange(count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, Reason._fields))


def _best_of_each_row(rows: Array, surprise: Array, top: int) -> Array:
    order = np.lexsort((-surprise, rows))
    rank = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    return np.asarray(order[rank < top])


def _names(model: Model, features: Array) -> Array:
    return np.array([model.layout.features[feature] for feature in features.tolist()], object)


def _novel_cells(model: Model, rows: RawBlock) -> Iterator[_Cells]:
    """Values that training never saw. They come first, unless new values are common."""
    novelty = model.require_explanations().novelty
    at, features, values, usual = changed_constants(model.scaling, rows)
    surprise = np.full(len(at), 1 / novelty.chances[-1])
    yield _Cells(at, _names(model, features), values, usual, surprise)
    for start, unseen in rows.unseen.items():
        surprise = np.full(len(unseen.rows), 1 / novelty.chance_at(model.layout, start))
        names = np.array(unseen.features.to_pylist(), object)
        yield _Cells(unseen.rows, names, unseen.values, np.zeros(len(names)), surprise)


def _known_cells(model: Model, rows: RawBlock, embedding: Array, top: int) -> Iterator[_Cells]:
    explanations, scaling = model.require_explanations(), model.scaling
    count, width = rows.values.shape
    # For an indicator: its column's name, and its first feature, which stands for a null.
    columns, first = np.empty(width, object), np.full(width, -1)
    for source, span in model.layout.categories:
        columns[span], first[span] = source.column, span.start
    null_rate = np.maximum(1 - scaling.observed / explanations.novelty.rows, 0)
    null_surprise = -2 * np.log(null_rate + explanations.novelty.never)
    # An unseen category is missing too, but `_novel_cells` has told of it.
    unseen = [each.rows * width + start for start, each in rows.unseen.items()]
    told = np.concatenate([np.zeros(0, int), *unseen])

    narrow = explanations.expectations is not None
    stored = max(rows.values.size // max(count, 1), 1)
    step = tile_rows(width) if narrow else max(_WIDE_CELLS // (stored * model.k), 1)
    for start in range(0, count, step):
        tile = RawBlock(rows.values[start : start + step, :], rows.complete, absent=rows.absent)
        at, features, values, expected, surprise = (
            _every_cell(model, tile) if narrow else _stored_cells(model, tile, embedding[start:])
        )
        at, null, is_indicator = at + start, np.isnan(values), first[features] >= 0
        surprise = np.where(null, null_surprise[features], np.nan_to_num(surprise, nan=np.inf))
        usable = np.where(null, features == first[features], values == 1) | ~is_indicator
        usable &= null | ~scaling.constant[features]
        usable[null] &= ~np.isin(at[null] * width + features[null], told)
        if narrow and top < width:  # far quicker than sorting every cell
            by_row = np.where(usable, surprise, -np.inf).reshape(-1, width)
            usable &= (by_row >= np.partition(by_row, -top)[:, [-top]]).ravel()
        best = np.flatnonzero(usable)
        best = best[_best_of_each_row(at[best], surprise[best], top)]
        features, null, is_indicator = features[best], null[best], is_indicator[best]
        chance = np.where(null, np.nan, expected[best].clip(0, 1))
        expected = np.where(is_indicator, chance, expected[best])
        names = np.where(null & is_indicator, columns[features], _names(model, features))
        yield _Cells(at[best], names, values[best], expected, surprise[best])


def _every_cell(model: Model, tile: RawBlock) -> tuple[Array, ...]:
    """Rows, features, values, expected values and surprise, for every cell of a tile."""
    expectations = model.require_explanations().expectations
    assert expectations is not None
    raw = dense(tile.values)
    scaled = model.scaling.apply(RawBlock(raw, tile.complete))
    expected, surprise = expectations.of(model.layout, raw, scaled)
    expected = model.scaling.invert(expected)
    return tuple(each.ravel() for each in (*np.indices(raw.shape), raw, expected, surprise))


def _stored_cells(model: Model, tile: RawBlock, embedding: Array) -> tuple[Array, ...]:
    """The same for a wide table, against the rebuilt row, and without the zeros that are usual."""
    scaling, (count, width) = model.scaling, tile.values.shape
    cells = sparse.coo_array(tile.values)
    zero = dense(scaling.apply(RawBlock(np.zeros((1, width)), True)).values)[0]
    rarely_zero = np.flatnonzero(np.abs(zero - scaling.scaled_mean) > 1)
    stored = cells.data != 0
    if tile.absent == "missing":  # every zero is an observed one, and a NaN is merely absent
        cells = observed_cells(tile.values, absent_is_missing=True).tocoo()
        stored, rarely_zero = np.ones(cells.nnz, bool), rarely_zero[:0]
    zero_rows, places = np.nonzero(dense(tile.values[:, rarely_zero]) == 0)
    rows = np.append(cells.row[stored], zero_rows)
    features = np.append(cells.col[stored], rarely_zero[places])
    values = np.append(cells.data[stored], np.zeros(len(places)))
    of_cells = scaling.select(features)  # it scales the cells as if they were one long row
    scaled = dense(of_cells.apply(RawBlock(values[None, :], False)).values)[0]
    expected = scaling.scaled_mean[features]
    if model.method.invertible and model.method.decodes_linearly:
        expected = model.rebuild_cells(embedding[:count], rows, features)
    # A wild cell pulls its rebuilt value towards itself, so its distance from the mean counts too.
    surprise = (np.square(scaled - expected) + np.square(scaled - of_cells.scaled_mean)) / 2
    expected = of_cells.invert(expected[None, :])[0]
    for _, span in model.layout.categories:  # a category's indicators cannot be inverted apart
        inside = (features >= span.start) & (features < span.stop)
        expected[inside] = scaling.mean[features[inside]]
    return rows, features, values, expected, surprise
