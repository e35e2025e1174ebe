"""How well a model fits a table, from sums gathered while its rows are embedded."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    Matrix,
    elementwise,
    row_energy,
    shifted,
)
from nmfspark.model.fitted import Model
from nmfspark.model.method import Completing
from nmfspark.numerics.moments import row_weights

_FEW_ROWS = 10
_MIN_TABLE_ROWS = 100  # in a smaller table, it is normal for a few rows to hold the variance


@dataclass(frozen=True)
class Assessment:
    model: Model
    sums: Arrays

    def figures(self) -> dict[str, float]:
        """Errors are on the scaled, unfolded table, over its observed cells."""
        sums = self.sums
        figures = {"unseen_signs": float(sums["unseen_signs"])}
        if "squared_error" in sums:
            energy = sums["energy"] * self.model.unit**2
            figures["rms_error"] = float(np.sqrt(sums["squared_error"] / max(sums["observed"], 1)))
            figures["relative_error"] = float(np.sqrt(sums["squared_error"] / (energy or 1)))
        return figures

    def skewed_features(self, rows: int) -> list[str]:
        """Features whose variance comes from a few rows: (Σz²)² / Σz⁴ counts those rows."""
        if self.model.scale != "standard" or rows < _MIN_TABLE_ROWS:
            return []
        if isinstance(self.model.method, Completing):  # a column may have only a few cells
            return []
        squares, fourths = self.sums["squares"], self.sums["fourths"]
        skewed = (fourths > 0) & (squares**2 <= _FEW_ROWS * fourths)
        for _, span in self.model.layout.categories:
            skewed[span] = False  # rare values are not scaled up
        return [self.model.layout.features[index] for index in np.flatnonzero(skewed)]


def assessment_sums(model: Model, tile: Block, squared_errors: Array | None) -> Arrays:
    """One scaled tile's part of the sums that `Assessment` reads."""
    squares = elementwise(tile.values, np.square)
    weights = row_weights(tile)
    sums: Arrays = {
        "squares": weights @ squares,
        "fourths": weights @ elementwise(squares, np.square),
        "observed": weights @ tile.observed_per_row,
        "unseen_signs": np.asarray(_unseen_signs(model, tile.values)),
    }
    sums["energy"] = sums["squares"].sum() if model.scale != "none" else _raw_energy(model, tile)
    if model.scale != "none" and (mean := model.scaling.scaled_mean).any():
        # Measured about the means, so that a relative error of 1 is no better than they are.
        sums["energy"] += mean @ (weights.sum() * mean - 2 * (weights @ tile.values))
    if squared_errors is not None:
        sums["squared_error"] = weights @ squared_errors
    return sums


def _raw_energy(model: Model, tile: Block) -> Array:
    """The sum of squares under `scale="none"`, with any means that were subtracted put back."""
    energy = row_energy(shifted(tile.values, -model.scaling.shift / model.scaling.spread))
    if tile.missing is not None:
        filled = np.square(model.scaling.mean / model.scaling.spread)
        energy -= tile.missing @ filled
    return np.asarray(row_weights(tile) @ energy)


def _unseen_signs(model: Model, values: Matrix) -> int:
    """Negative cells of features that have no negative half. Folding reads them as 0."""
    if model.folding is None or len(model.folding.signed) == model.folding.width:
        return 0
    unsigned = np.ones(model.folding.width, values.dtype)
    unsigned[model.folding.signed] = 0
    negative = elementwise(values, lambda cells: (cells < 0).astype(cells.dtype))
    return round(float((negative @ unsigned).sum()))
