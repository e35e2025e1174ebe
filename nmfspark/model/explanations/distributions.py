"""How each column's values were spread in training, in bins that later rows are counted into."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays, cells_of, dense, with_cells
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.moments import Raw
from nmfspark.data.row_sample import RowSample

BINS = 24  # for each column
_MAX_ELEMENTS = 1000  # a longer array or vector is judged as a whole
_DECILES = np.linspace(0, 1, 11)
_COMMON = 0.02  # a value with this share of the cells gets a bin to itself
_SAME = 1e-6  # a column may come as float32 on one night and float64 on the next


def judged_columns(layout: FeatureLayout) -> list[tuple[str, FeatureColumn, slice]]:
    """The parts of a table that are judged apart: its columns, or the elements of a short one."""
    parts = []
    for source, span in layout.spans():
        if source.kind in ("array", "vector") and source.width <= _MAX_ELEMENTS:
            places = enumerate(source.features, span.start)
            parts += [(name, source, slice(at, at + 1)) for at, name in places]
        else:
            parts.append((source.column, source, span))
    return parts


def is_one_number(source: FeatureColumn, span: slice) -> bool:
    return source.kind not in ("category", "entries") and span.stop - span.start == 1


@dataclass(frozen=True, eq=False)
class Distributions:
    """A number is binned by its value. A category, map or long vector is binned by feature: its
    commonest features have a bin each, and the others share the last."""

    numbers: Array  # the features that are binned by value
    edges: Array  # edges × numbers, ascending, padded with infinity
    bins: Array  # for each feature: its column × BINS, plus its bin
    # The training sample's `sums`, and its size.
    counts: Array
    totals: Array
    rows: Array

    @staticmethod
    def fit(layout: FeatureLayout, sample: RowSample) -> Distributions:
        values, weights = sample.values, sample.weights
        used = _column_sums(values, np.abs(cells_of(values)) > 0, weights)
        numbers, bins = [], np.empty(layout.width, int)
        for column, (_, source, span) in enumerate(judged_columns(layout)):
            ranks = np.argsort(-used[span], kind="stable").argsort()
            bins[span] = column * BINS + np.minimum(ranks, BINS - 1)
            if is_one_number(source, span):
                numbers.append(span.start)
        features = np.array(numbers, int)
        found = [_edges(cells, weights) for cells in dense(values[:, features]).T]
        edges = np.full((max(map(len, found), default=0), len(found)), np.inf)
        for place, own in enumerate(found):
            edges[: len(own), place] = own
        rows = np.array(float(weights.sum() if sample.whole else len(weights)))
        empty = Distributions(features, edges, bins, np.zeros(0), np.zeros(0), rows)
        return replace(empty, **empty.sums(values, weights / weights.sum()))

    def sums(self, values: Raw, weights: Array) -> Arrays:
        """`counts`, of columns × BINS, and `totals`.

        `totals` is 3 × columns: the non-zero cells, their sum, and the sum of their log magnitudes.
        """
        cells, column = cells_of(values), self.bins // BINS
        columns, sizes = column[-1] + 1, np.abs(cells)
        nonzero = sizes > 0
        summed = nonzero, np.where(nonzero, cells, 0), np.log(np.where(nonzero, sizes, 1))
        by_feature = [_column_sums(values, each, weights) for each in summed]
        totals = np.array([np.bincount(column, each, columns) for each in by_feature])

        by_feature[0][self.numbers] = 0
        counts = np.bincount(self.bins, by_feature[0], columns * BINS)
        numbers = np.ascontiguousarray(dense(values[:, self.numbers]))
        places = np.zeros(numbers.shape, np.uint8)
        for edge in self.edges:
            places += numbers > edge
        known = weights[:, None] * ~np.isnan(numbers)
        counts += np.bincount(
            (places + self.bins[self.numbers]).ravel(), known.ravel(), len(counts)
        )
        return {"counts": counts.reshape(columns, BINS), "totals": totals}


def _column_sums(values: Raw, cells: Array, weights: Array) -> Array:
    """Weighted sums of `cells`, which stand in the places of those of `values`."""
    return np.asarray(weights @ with_cells(values, np.asarray(cells, np.float64)))


def _edges(cells: Array, weights: Array) -> Array:
    """Just above each decile, just below the least value, and just below each common decile."""
    known = ~np.isnan(cells)
    values, place = np.unique(cells[known], return_inverse=True)
    if not len(values):
        return values
    shares: Array = np.bincount(place, weights[known])
    # A column that is mostly 0 would otherwise have no bins left for its other values.
    mode = shares.argmax()
    shares[mode] = min(shares[mode], (shares.sum() - shares[mode]) / 4) or 1
    shares /= shares.sum()
    chosen = np.unique(np.searchsorted(shares.cumsum(), _DECILES).clip(max=len(values) - 1))
    alone = chosen[(shares[chosen] >= _COMMON) | (chosen == 0)]
    margin = _SAME * np.abs(values) + 1e-300
    return np.sort(np.append((values + margin)[chosen], (values - margin)[alone]))
