"""A row's anomaly score: its distances as a percentile, raised by what training never saw."""

from __future__ import annotations

import numpy as np

from nmfspark.blocks.matrix import Array, row_energy
from nmfspark.data.layout import RawBlock
from nmfspark.model.explanations.anomalies import Position
from nmfspark.model.explanations.projection import Projection
from nmfspark.model.fitted import Model


def anomaly_scores(model: Model, rows: RawBlock, embedding: Array, errors: Array | None) -> Array:
    """The share of training rows that are less unusual. Only a wide table needs the `errors`."""
    explanations = model.require_explanations()
    with np.errstate(all="ignore"):  # squares of extreme cells overflow, and their score is 1
        position = position_of(model, explanations.projection, rows, embedding, errors)
        tails = explanations.anomalies.tail(position)
    tails *= explanations.novelty.of_nulls(model.layout, rows)
    tails *= explanations.novelty.of_values(model.layout, model.scaling, rows)
    return np.asarray(1 - tails)


def position_of(
    model: Model,
    projection: Projection | None,
    rows: RawBlock,
    embedding: Array,
    errors: Array | None,
) -> Position:
    """A table that is too wide for a projection of its own uses the model's codes and errors."""
    if projection:
        return Position(*projection.of(rows))
    if errors is None:  # without an inverse, nothing counts as explained
        left = row_energy(model.scaling.apply(rows).values)
    else:
        left = np.square(errors / model.unit) * model.layout.width
    return Position(embedding, left, np.zeros(len(left)))
