"""What distances cannot see: a new category, a constant that has changed, and too many nulls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array, dense, with_data
from nmfspark.data.columns import MAX_MASKED_VALUES
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.scaling import Scaling
from nmfspark.model.explanations.anomalies import quantile

_NEVER = 0.1  # what training never saw counts as a tenth of a row, so it outranks what it saw once
_SAME = 1e-6  # cached blocks hold float32


@dataclass(frozen=True, eq=False)
class Novelty:
    rows: Array  # one number: the training rows
    # The chance that a row brings something new: in each categorical column, then in all others.
    chances: Array
    usual_missing: Array  # one number: the share of columns that 99% of rows lack at most

    @staticmethod
    def fit(layout: FeatureLayout, sample: RawBlock, weights: Array, rows: float) -> Novelty:
        """From a sample. New values are about as likely as those seen once (Good and Turing)."""
        present = sparse.csr_array(abs(sample.values) > 0, dtype=np.float64)
        once = present.T @ weights <= weights.min()
        chances, elsewhere = [], once.copy()
        for _, span in layout.categories:
            chances.append(weights @ (present[:, span] @ once[span] > 0))
            elsewhere[span] = False
        chances.append(weights @ (present @ elsewhere > 0))
        usual_missing = quantile(_missing_share(layout, sample), weights, 0.99)
        if layout.absent == "missing":  # few cells are the rule, so only an empty row stands out
            usual_missing = 1.0
        shares = np.minimum(np.array(chances) / weights.sum() + _NEVER / rows, 1)
        return Novelty(np.array(float(rows)), shares, np.array(usual_missing))

    @property
    def never(self) -> float:
        """The chance given to what training never saw."""
        return float(_NEVER / self.rows)

    def chance_at(self, layout: FeatureLayout, start: int) -> float:
        """The chance of a new value in the column whose first feature is `start`."""
        starts = [span.start for _, span in layout.categories]
        return float(self.chances[starts.index(start) if start in starts else -1])

    def of_values(self, layout: FeatureLayout, scaling: Scaling, rows: RawBlock) -> Array:
        """Each row's chance of the values that training never saw, or 1 if it has none."""
        chances = np.ones(rows.values.shape[0])
        chances[changed_constants(scaling, rows)[0]] = self.chances[-1]
        for start, unseen in rows.unseen.items():
            chance = self.chance_at(layout, start)
            chances[unseen.rows] = np.minimum(chances[unseen.rows], chance)
        return chances

    def of_nulls(self, layout: FeatureLayout, rows: RawBlock) -> Array:
        """1 for a row with no more nulls than usual, falling to `never` if it has nothing else."""
        missing = _missing_share(layout, rows)
        excess = np.maximum(missing - self.usual_missing, 0) / max(1 - self.usual_missing, _SAME)
        return np.asarray(self.never ** np.where(missing > 1 - 1e-9, 1, excess))


def changed_constants(scaling: Scaling, block: RawBlock) -> tuple[Array, Array, Array, Array]:
    """Cells that differ from their feature's one value in training: rows, features, both values."""
    if not scaling.constant.any():
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros(0)
    raw = block.values
    usual = scaling.invert(np.zeros((1, raw.shape[1])))[0]  # NaN if it was always null
    # Sparse rows can differ from a constant 0 only where they store a cell.
    whole = scaling.constant & (
        isinstance(raw, np.ndarray) | ((np.abs(usual) > 0) & (block.absent == "zero"))
    )
    features = np.flatnonzero(whole)
    values = dense(raw[:, features])
    rows, places = np.nonzero(_differs(values, usual[features]))
    features, values = features[places], values[rows, places]
    if not isinstance(raw, np.ndarray):
        cells = raw.tocoo()
        new = (scaling.constant & ~whole)[cells.col] & _differs(cells.data, usual[cells.col])
        rows, features = np.append(rows, cells.row[new]), np.append(features, cells.col[new])
        values = np.append(values, cells.data[new])
    return rows, features, values, usual[features]


def _differs(values: Array, usual: Array) -> Array:
    return np.asarray(~(np.isnan(values) | (np.abs(values - usual) <= _SAME * np.abs(usual))))


def _missing_share(layout: FeatureLayout, rows: RawBlock) -> Array:
    """Each row's share of null columns. A category is one column, however many values it has."""
    raw, (count, width) = rows.values, rows.values.shape
    only_stored = rows.absent == "missing" and not isinstance(raw, np.ndarray)
    if rows.complete and not only_stored:
        return np.zeros(count)
    weights = np.ones(width)
    for source, span in layout.categories:  # the null of a very wide one is not marked as missing
        weights[span] = (source.width <= MAX_MASKED_VALUES) / max(source.width, 1)
    weights /= weights.sum() or 1
    if isinstance(raw, np.ndarray):
        return np.asarray(np.isnan(raw) @ weights)
    if only_stored:
        return np.asarray(1 - with_data(raw, ~np.isnan(raw.data)) @ weights)
    return np.asarray(with_data(raw, np.isnan(raw.data)) @ weights)
