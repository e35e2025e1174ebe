"""How well a model fits a table, from sums gathered while its rows are embedded."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, Matrix, SparseRows, elementwise, row_energy
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.model.fitted import Model

_HANDFUL = 10  # rows
_ENOUGH_ROWS = 100  # in a smaller table, a handful of rows is no surprise


def embed_and_sum(model: Model, tiles: list[Block]) -> tuple[Arrays, Arrays]:
    """The rows' float32 `embedding` and, if the method has an inverse, `error`; and their sums."""
    embeddings = [model.embed(tile) for tile in tiles]
    sums = sum_arrays(_sums(model, tile) for tile in tiles)
    rows = {"embedding": np.concatenate(embeddings, dtype=np.float32)}
    if model.method.invertible:
        errors = np.concatenate([model.row_errors(*pair) for pair in zip(tiles, embeddings)])
        observed = np.concatenate([tile.observed_per_row for tile in tiles])
        sums["squared_error"] = np.square(errors, dtype=np.float64) @ observed
        rows["error"] = errors.astype(np.float32)
    return rows, sums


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
        """Features whose variance comes from a handful of rows: (Σz²)² / Σz⁴ counts those rows."""
        if self.model.scale != "standard" or rows < _ENOUGH_ROWS:
            return []
        squares, fourths = self.sums["squares"], self.sums["fourths"]
        skewed = (fourths > 0) & (squares**2 <= _HANDFUL * fourths)
        for source, span in self.model.layout.spans():
            skewed[span] &= source.kind != "category"  # rare values are not scaled up
        return [self.model.layout.features[index] for index in np.flatnonzero(skewed)]


def _sums(model: Model, tile: Block) -> Arrays:
    squares = elementwise(tile.values, np.square)
    ones = np.ones(len(tile), squares.dtype)
    sums = {
        "squares": ones @ squares,
        "fourths": ones @ elementwise(squares, np.square),
        "observed": tile.observed_per_row.sum(),
        "unseen_signs": _unseen_signs(model, tile.values),
    }
    sums["energy"] = sums["squares"].sum() if model.scale != "none" else _as_given(model, tile)
    return sums


def _as_given(model: Model, tile: Block) -> Array:
    """Energy under `scale="none"`: with the means that a method may have had taken out."""
    offset, values = model.scaling.shift / model.scaling.spread, tile.values
    if isinstance(values, SparseRows):
        energy = row_energy(SparseRows(values.stored, values.fill + offset)).sum()
    else:
        energy = row_energy(values + offset).sum()
    if tile.missing is not None:
        filled = np.square(model.scaling.mean / model.scaling.spread)
        energy -= np.ravel(tile.missing.sum(axis=0)) @ filled
    return np.asarray(energy)


def _unseen_signs(model: Model, values: Matrix) -> int:
    """Negative cells of features that have no negative half. Folding reads them as 0."""
    if model.folding is None or len(model.folding.signed) == model.folding.width:
        return 0
    unsigned = np.ones(model.folding.width, values.dtype)
    unsigned[model.folding.signed] = 0
    negative = elementwise(values, lambda cells: (cells < 0).astype(cells.dtype))
    return round(float((negative @ unsigned).sum()))
