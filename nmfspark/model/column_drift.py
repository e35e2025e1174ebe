"""Which columns and segments differ from training, by how much, and in what way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, rel_entr

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.data.columns import FeatureColumn, QualityCounts
from nmfspark.model.drift import Profile, drift
from nmfspark.model.explanations.distributions import (
    BINS,
    Distributions,
    is_one_number,
    judged_columns,
)
from nmfspark.model.explanations.segments import ratio
from nmfspark.model.fitted import Model, factor_names

_ALARM = 0.1  # the least distance that matters, however many rows show it
_CHANCE = 1e-4  # of a false alarm in one scoring
_MIN_ROWS = 30
_MIN_CELLS = 20  # non-zero ones, to tell their typical size
_OTHER_UNITS = 8  # a little under 10, so that noise does not hide a factor of ten


@dataclass(frozen=True)
class Drift:
    """One column, or one segment's share of the rows, against training."""

    kind: str  # column or segment
    name: str
    rank: int  # 1 is the worst of its kind
    distance: float  # Jensen-Shannon: 0 for the same shares in every bin, 1 for no bin in common
    alarm: bool
    change: str  # in words that follow the name
    mean: float | None = None  # a number's mean, or a segment's share
    training_mean: float | None = None
    missing: float | None = None
    training_missing: float | None = None
    unseen: float | None = None
    training_unseen: float | None = None
    scale: float | None = None  # the geometric mean of its non-zero sizes, over training's

    def __str__(self) -> str:
        return f"{self.name!r} {self.change}"


@dataclass(frozen=True)
class TableDrift:
    """Scored rows against training: as a whole, by column and by segment."""

    profile: Profile
    overall: float | None = None  # what --max-drift limits; None if there are no rows
    columns: Sequence[Drift] = ()  # worst first
    segments: Sequence[Drift] = ()

    @staticmethod
    def of(
        model: Model,
        rows: int,
        sums: Arrays,
        counts: QualityCounts,
        training: Profile,
        training_error: float | None,
    ) -> TableDrift:
        profile = Profile.from_sums(model, rows, sums, counts)
        if not rows:
            return TableDrift(profile)
        columns = _columns(model, sums, profile, training)
        # A scaling that compresses tails hides a change of units from the error.
        grown = [c.scale for c in columns if c.alarm and c.scale and c.scale >= _OTHER_UNITS]
        overall = max([drift(model, sums, training, training_error), *grown])
        return TableDrift(profile, overall, columns, _segments(model, sums, training))


def _columns(model: Model, sums: Arrays, scored: Profile, training: Profile) -> list[Drift]:
    """A model without distributions is compared on missing and unseen values alone."""
    parts = judged_columns(model.layout)
    if not all(name in training.columns for name, _, _ in parts):
        return []
    # Along its first axis, an array has the scored rows and then training.
    profiles = [[table.columns[name] for name, _, _ in parts] for table in (scored, training)]
    present = np.array([[column.present for column in table] for table in profiles])
    unseen = np.array([[column.unseen for column in table] for table in profiles])
    missing = np.maximum(1 - present - unseen, 0).round(5)
    counts, means = np.ones((2, len(parts), 1)), np.full((2, len(parts)), np.nan)
    rows, scales = np.array([scored.rows, training.rows], float), np.full(len(parts), np.nan)
    if usual := model.explanations.distributions if model.explanations else None:
        counts = np.array([sums["drift.counts"] / scored.rows, usual.counts])
        cells, totals, logs = np.stack([sums["drift.totals"] / scored.rows, usual.totals], axis=1)
        rows = np.array([scored.rows**2 / sums["drift.squared_weights"], usual.rows])
        means = ratio(totals, counts.sum(axis=2))
        sizes = ratio(logs, cells * (cells * rows[:, None] >= _MIN_CELLS))
        scales = np.exp((sizes[0] - sizes[1]).clip(-700, 700))
    # Where a sample holds none of a column's few values, take them to be as on the other side.
    counts = np.where(counts.any(axis=2, keepdims=True), counts, counts[::-1])
    spread = np.nan_to_num(ratio(counts, counts.sum(axis=2, keepdims=True)))
    shares = np.dstack([missing, unseen, present[:, :, None] * spread])
    distances, margins, alarms = _compared(shares, rows)

    found = []
    for at, (name, source, span) in enumerate(parts):
        number, scale = (
            is_one_number(source, span),
            np.nan if source.kind == "category" else scales[at],
        )
        is_rescaled = max(scale, 1 / scale) >= _OTHER_UNITS
        # Bins by feature do not see the cells' sizes.
        alarm = bool(alarms[at] or (is_rescaled and not number and rows[0] >= _MIN_ROWS))
        if is_rescaled:
            change = f"has values {scale:.3g} times their size in training"
        elif number and usual:
            change = "has a mean of {} ({} in training)".format(*map(figure_text, means[:, at]))
        else:
            change = _grown_value(usual, source, span, shares[:, at, 2:])
        moved = shares[0, at] - shares[1, at]
        if abs(moved[:2].sum()) >= np.abs(moved[2:]).sum() / 2 > 0 or not usual:
            worst = int(moved[1] > max(moved[0], 0))
            change = _share_text(shares[:, at, worst], ("missing", "unseen")[worst])
        figures = [*(means[:, at] if number else [np.nan] * 2), *missing[:, at], *unseen[:, at]]
        known = (float(each) if np.isfinite(each) else None for each in (*figures, scale))
        found.append(Drift("column", name, 0, float(distances[at]), alarm, change, *known))
    return _ranked(found, margins)


def _grown_value(
    usual: Distributions | None, source: FeatureColumn, span: slice, shares: Array
) -> str:
    """Words for the category, key or element whose share has grown most."""
    grown, value = int((shares[0] - shares[1]).argmax()), "rare values"
    if usual and grown < BINS - 1 and source.width:
        place = int(np.argmax(usual.bins[span] % BINS == grown))
        value = repr((source.names or source.features)[place])
    return _share_text(shares[:, grown], value)


def _segments(model: Model, sums: Arrays, training: Profile) -> list[Drift]:
    """Each segment's share of the rows, worst first."""
    if model.explanations is None or "drift.segments" not in sums:
        return []
    counts = np.array(
        [sums["drift.segments"], training.unweighted_segments or model.explanations.segments.rows]
    )
    rows = counts.sum(axis=1)
    shares = counts / rows[:, None]
    distances, margins, alarms = _compared(np.dstack([shares, 1 - shares]), rows)
    found = [
        Drift("segment", name, 0, distance, alarm, _share_text(own, "of the rows"), *own.tolist())
        for name, distance, alarm, own in zip(
            factor_names(model.k), distances.tolist(), alarms.tolist(), shares.T
        )
    ]
    return _ranked(found, margins)


def _compared(shares: Array, rows: Array) -> tuple[Array, Array, Array]:
    """For shares of 2 × items × bins: distances, their margins over chance, and alarms."""
    middle = shares.mean(axis=0)
    distances = np.sqrt(np.clip(rel_entr(shares, middle).sum(axis=(0, 2)) / np.log(4), 0, 1))
    # Between samples of one table, the divergence is about chi-squared × (1/m + 1/n) / 8.
    freedom = np.maximum((middle > 0).sum(axis=1) - 1, 1)
    by_chance = np.sqrt(chdtri(freedom, _CHANCE / len(middle)) * (1 / rows).sum() / (8 * np.log(2)))
    # A rare flag that is never set moves only a short distance. The chance of that is the chance
    # that all the rows outside the one bin left would have fallen in training.
    outside = ((shares[0] == 0) * shares[1]).sum(axis=1) * rows[1]
    is_stuck = (shares[0] > 0).sum(axis=1) == 1
    is_stuck &= outside * np.log(rows[1] / rows.sum()) < np.log(_CHANCE / len(middle))
    alarms = ((distances >= np.maximum(by_chance, _ALARM)) | is_stuck) & (rows[0] >= _MIN_ROWS)
    return distances, distances - by_chance, alarms


def _ranked(found: list[Drift], margins: Array) -> list[Drift]:
    order = sorted(range(len(found)), key=lambda at: (not found[at].alarm, -margins[at]))
    return [replace(found[at], rank=rank) for rank, at in enumerate(order, 1)]


def _share_text(shares: Array, what: str) -> str:
    digits = int(0 < shares.max() < 0.1)
    return f"is {shares[0]:.{digits}%} {what} ({shares[1]:.{digits}%} in training)"


def figure_text(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
