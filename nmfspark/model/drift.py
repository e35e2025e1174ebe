"""How a table's rows compare with those that a model was trained on, from sums made in scoring."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    cells_of,
    elementwise,
    prefixed,
    row_energy,
    shifted,
    with_cells,
)
from nmfspark.data.columns import QualityCounts
from nmfspark.data.layout import RawBlock
from nmfspark.model.explanations.distributions import judged_columns
from nmfspark.model.fitted import Model

MAX_DRIFT = 3.0
_SAMPLE_ROWS = 256  # of each block, for the figures that need no exact count
_BINNED_ROWS, _BINNED_CELLS = 1024, 1 << 18  # of each block, for the columns' distributions
_OCTAVES = 64  # histograms cover 2**-64 to 2**64, with two bins to an octave
_ROUNDING = 1e-4  # an exact fit leaves only rounding, and a ratio of roundings is noise


class ColumnProfile(NamedTuple):
    present: float  # the share of its cells that are neither null nor unseen
    # (mean |x - training mean|)² / mean (x - training mean)²: 0 if constant, about 4p for a flag
    # that is set in a share p of rows, and 0.64 for a normal column. None if it was not recorded.
    variation: float | None
    offset: float = 0.0  # if constant, its squared distance from the training mean, scaled
    unseen: float = 0.0  # the share of its cells with a category or key that is no feature


@dataclass(frozen=True)
class Profile:
    """What a table looks like to a model. A run stores the profile of its training rows."""

    rows: int
    columns: dict[str, ColumnProfile]
    distance: float = 1.0  # the scaled cells' RMS distance from the training means
    not_finite: int = 0  # rows whose scores are not finite
    # If the fit had weights: its RMS error and its segments' sizes, with each row counted once.
    unweighted_error: float | None = None
    unweighted_segments: list[float] | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> Profile:
        stored = json.loads(text)
        columns = {name: ColumnProfile(*each) for name, each in stored["columns"].items()}
        return Profile(**stored | {"columns": columns})

    @staticmethod
    def from_scaling(model: Model, rows: int) -> Profile:
        """As much as a model itself shows, for a run that stored no profile."""
        scaling, columns = model.scaling, {}
        for name, source, span in judged_columns(model.layout):
            present = scaling.observed[span].mean() / rows
            if source.kind == "category":  # a wide one counts a null as observed, and as no value
                present *= min(scaling.mean[span].sum(), 1)
            columns[name] = ColumnProfile(present, 0 if scaling.constant[span].all() else None)
        return Profile(rows, columns)

    @staticmethod
    def from_sums(model: Model, rows: int, sums: Arrays, counts: QualityCounts) -> Profile:
        if not rows:
            return Profile(0, {})
        count = np.maximum(sums["drift.sampled"], 1)
        mean, absolute, square = sums["drift.moments"] / count
        with np.errstate(all="ignore"):  # squares of extreme cells overflow
            constant = square - mean**2 <= 1e-10 * square + 1e-12
            variation = np.where(constant, 0, np.nan_to_num(absolute**2 / square) + 1e-6)
        columns = {}
        for name, source, span in judged_columns(model.layout):
            missing, cells = sums["drift.missing"][span], rows
            unseen = counts["unseen", source.column]
            present = 1 - missing.mean() / rows
            if source.kind == "category":
                present = sums["drift.nonzero"][span].sum() / rows
            elif source.kind == "entries":
                known = sums["drift.nonzero"][span].sum()
                cells = max(known + missing.sum() + unseen, 1)
                present = known / cells
            offset = square[span].max() if constant[span].all() else 0
            figures = present, variation[span].max(), offset, unseen / cells
            columns[name] = ColumnProfile(*np.round(figures, 6))
        distance = _rms(sums["drift.distances"], np.inf)
        return Profile(rows, columns, distance, int(sums["drift.not_finite"]))


def drift_sums(model: Model, rows: RawBlock, scores: Arrays) -> Arrays:
    """One block's part of the sums that this module reads. `scores` is what would be published."""
    raw, (count, width) = rows.values, rows.values.shape
    sums: Arrays = {"missing": np.zeros(width)}
    observed = np.full(count, width)
    if model.absent == "missing" and not isinstance(raw, np.ndarray):
        observed = np.diff(raw.indptr)
    shuffled = np.random.default_rng(0).permutation(count)
    picked = np.sort(shuffled[:_SAMPLE_ROWS])
    sums["sampled"] = np.full(width, len(picked))
    if not rows.complete:
        missing = with_cells(raw, np.isnan(cells_of(raw)))
        sums["missing"] = np.ravel(missing.sum(axis=0))
        sums["sampled"] -= np.ravel(missing[picked, :].sum(axis=0))
        observed -= np.ravel(missing.sum(axis=1))
    if any(source.kind in ("category", "entries") for source in model.layout.inputs):
        sums["nonzero"] = np.ravel((raw != 0).sum(axis=0)) - sums["missing"]

    scaled = model.scaling.apply(RawBlock(raw[picked, :], rows.complete)).values
    offsets, ones = shifted(scaled, model.scaling.scaled_mean), np.ones(len(picked))
    with np.errstate(all="ignore"):
        powers = (offsets, elementwise(offsets, np.abs), elementwise(offsets, np.square))
        sums["moments"] = np.array([ones @ power for power in powers])
        sums["distances"] = _histogram(np.sqrt(row_energy(offsets) / width), ones)
        finite = np.isfinite(scores["embedding"].sum(axis=1, dtype=np.float64))
        if "error" in scores:
            finite &= np.isfinite(scores["error"])
            sums["errors"] = _histogram(scores["error"].astype(np.float64), observed)
    for name in ("sampled", "moments", "distances"):  # or small blocks would count for too much
        sums[name] = sums[name] * (count / max(len(picked), 1))
    if count and model.explanations and (distributions := model.explanations.distributions):
        affordable = _BINNED_CELLS * count // max(raw.size, 1)
        binned = np.sort(shuffled[: np.clip(affordable, 16, _BINNED_ROWS)])
        weights = np.full(len(binned), count / len(binned))
        sums |= distributions.sums(raw[binned, :], weights) | {"squared_weights": weights @ weights}
    if "top_factor" in scores:
        sums["segments"] = np.bincount(scores["top_factor"] - 1, minlength=model.k)
    sums["not_finite"] = np.array((~finite).sum())
    return prefixed("drift", sums)


def drift(model: Model, sums: Arrays, training: Profile, rms_error: float | None) -> float:
    """The rows' error over the training error, leaving out a few wild rows.

    A method with no inverse has no error, and any method may rebuild rows in other units well. So
    the rows' distance from the training means stands in for the error in those two cases.
    """
    usual = max(training.distance, 1)  # a sample of a long tail underestimates it
    distance = _rms(sums["drift.distances"], usual) / usual
    if rms_error is None or "drift.errors" not in sums:
        return distance
    floor = _ROUNDING * model.unit
    usual = max(training.unweighted_error or rms_error, floor)
    error = max(_rms(sums["drift.errors"], usual), floor) / usual
    return max(error, distance) if distance > MAX_DRIFT else error


def _histogram(values: Array, weights: Array) -> Array:
    """3 × bins of magnitude: the rows, their weights, and their weighted squares."""
    values = np.clip(np.nan_to_num(values), 2.0**-_OCTAVES, 2.0**_OCTAVES)
    bins = (2 * (np.log2(values) + _OCTAVES)).astype(np.intp)
    sums = (None, weights, weights * values**2)
    return np.array([np.bincount(bins, each, 4 * _OCTAVES + 1) for each in sums])


def _rms(histogram: Array, usual: float) -> float:
    """The root mean square, without the wildest 1% of rows, or the wildest three.

    A row is wild if it is 10 times `usual`, or would alone double the sum of a smaller batch.
    """
    rows, weights, squares = histogram[:, ::-1]  # the largest first
    is_wild = squares / np.maximum(weights, 1) > min(rows.sum(), 100) * usual**2
    dropped = is_wild * np.clip(max(3, rows.sum() // 100) - (rows.cumsum() - rows), 0, rows)
    kept = 1 - dropped / np.maximum(rows, 1)
    return float(np.sqrt(kept @ squares / max(kept @ weights, 1)))
