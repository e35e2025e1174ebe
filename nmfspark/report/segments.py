"""The segments as the page shows them: names, sizes, figures in the table's units, and trust."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.model.explanations.descriptions import Highlight, descriptions, highlights
from nmfspark.model.explanations.labels import labels_to_show
from nmfspark.model.explanations.tables import commonest_categories, profiled_features
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.stability import FEW_ROWS, STABLE
from nmfspark.report.data import RunData, named
from nmfspark.report.figure import CLASS_COLOURS, PALE
from nmfspark.report.findings import Finding, amount, counted, percent

MIN_ROWS = 30  # the mean of fewer rows is mostly chance
_HIGHLIGHTS = 6
_CATEGORIES = 3
_MOST = 0.6  # of a segment's rows
_SOLE = 0.95  # of a factor's squared loadings


class Comparison(NamedTuple):
    """A segment's mean, or its share of rows, beside the whole table's."""

    name: str
    value: float
    overall: float
    is_share: bool
    full_bar: float  # the value that fills the bar; 0 for no bar
    difference: float  # the size of difference that its decimals must show

    def text(self, value: float) -> str:
        return percent(value) if self.is_share else amount(value, self.overall, self.difference)


@dataclass(frozen=True)
class Segment:
    number: int  # its factor's, from 1
    given_name: str | None
    description: str
    rows: int
    share: float
    colour: str  # pale unless it is among the largest
    highlights: list[Comparison]
    label: Comparison | None
    categories: list[tuple[str, float]]  # commonest values besides the highlights, and shares
    trust: Finding

    @property
    def name(self) -> str:
        return self.given_name or self.description

    @property
    def is_featured(self) -> bool:
        return self.colour != PALE


def segments_of(data: RunData) -> list[Segment]:
    """One for each factor, in order. A run of format 1 has none."""
    if (model := data.model) is None or model.explanations is None:
        return []
    fitted, colours = model.explanations.segments, segment_colours(model)
    names, owners = model.given_names, named(data.metrics, "share_holding_half")
    holding_half = dict(zip(owners["stage"], owners["value"]))
    stabilities = np.full(model.k, np.nan) if model.stabilities is None else model.stabilities
    profiled = profiled_features(model)
    means, overall = dict(zip(profiled, fitted.means.T)), dict(zip(profiled, fitted.overall))
    texts, found = descriptions(model), highlights(model, _HIGHLIGHTS)
    labels, categories = _label_rates(data, model), commonest_categories(model)
    sole = _sole_features(data, model)
    shares = fitted.shares.tolist()  # of the total weight, if rows have weights
    rows = [max(round(share * data.row.rows), int(share > 0)) for share in shares]
    return [
        Segment(
            place + 1,
            names[place],
            texts[place],
            rows[place],
            shares[place],
            colours[place],
            [_compared(each, means[each.feature]) for each in found[place]],
            labels[place],
            _other_categories(categories[place], found[place], overall),
            _trust(rows[place], stabilities[place], holding_half.get(factor, 1), sole[place]),
        )
        for place, factor in enumerate(factor_names(model.k))
    ]


def segment_colours(model: Model) -> list[str]:
    """A colour for each of the largest segments. The rest, and empty ones, are pale."""
    rows = model.require_explanations().segments.rows
    largest = np.sort(np.argsort(-rows, kind="stable")[: len(CLASS_COLOURS)])
    colours = dict(zip(largest, CLASS_COLOURS))
    return [colours.get(place, PALE) if rows[place] else PALE for place in range(model.k)]


def is_centred(model: Model) -> bool:
    """Whether codes are compared about their means to find a row's segment."""
    baseline = model.require_explanations().segments.baseline
    return bool(baseline[np.isfinite(baseline)].any())


def is_by_presence(model: Model) -> bool:
    """Whether highlights give the share of rows that have a feature, as they do for counts."""
    return model.require_explanations().segments.by_presence


def _other_categories(
    commonest: dict[str, tuple[str, float]], shown: list[Highlight], overall: dict[str, float]
) -> list[tuple[str, float]]:
    """Values that most of the segment has. The furthest above the whole table's come first."""
    shares = {f"{column}={value}": share for column, (value, share) in commonest.items()}
    figures = {(each.value, each.overall) for each in shown}  # equal figures say the same thing
    rest = [(f, s) for f, s in shares.items() if s > _MOST and (s, overall[f]) not in figures]
    return sorted(rest, key=lambda pair: overall[pair[0]] - pair[1])[:_CATEGORIES]


def _compared(found: Highlight, means: Array) -> Comparison:
    full_bar = 1 if found.is_share else _full_bar(means)
    name, value, overall = found.feature, found.value, found.overall
    return Comparison(name, value, overall, found.is_share, full_bar, value - overall)


def _full_bar(means: Array) -> float:
    """The largest segment mean, so that bars compare between cards. Bars cannot be negative."""
    known = means[np.isfinite(means)]
    return float(known.max()) if len(known) and known.min() >= 0 else 0.0


def _label_rates(data: RunData, model: Model) -> list[Comparison | None]:
    explanations = model.require_explanations()
    if explanations.label_means is None:
        return [None] * model.k
    names, means = explanations.labels, explanations.label_means[:-1]
    overall, is_share = explanations.label_means[-1], True
    chosen = labels_to_show(data.row.label, names, explanations.label_means)
    if names[0] == data.row.label:
        values = data.sample.labels
        is_share = values is not None and set(values.dropna().astype(float)) <= {0, 1}
    full_bar = 1 if is_share else _full_bar(means[:, 0])
    spread = np.nanmax(np.abs(means[:, 0] - overall[0]), initial=0)
    return [
        Comparison(names[at], own[at], overall[at], is_share, full_bar, spread)
        if np.isfinite(own[at])
        else None
        for at, own in zip(chosen, means)
    ]


def _sole_features(data: RunData, model: Model) -> list[str | None]:
    """For each factor, the feature that it merely copies. With few features, that is no fault."""
    if data.loadings is None or model.layout.width <= 2 * model.k:
        return [None] * model.k
    features, squares = list(data.loadings.columns), map(np.square, data.loadings.to_numpy())
    return [features[own.argmax()] if own.max() > _SOLE * own.sum() else None for own in squares]


def _trust(rows: int, stability: float, share_holding_half: float, sole: str | None) -> Finding:
    shown = min(stability, STABLE - 0.01) if stability < STABLE else stability  # 0.799 is not 0.80
    measured = "" if np.isnan(stability) else f" (stability\N{NO-BREAK SPACE}{shown:.2f})"
    if not rows:
        return Finding("Empty", "No row has this as its strongest factor.", True)
    if share_holding_half <= FEW_ROWS:
        detail = f"{FEW_ROWS:.0%} of the rows hold over half of its factor{measured}."
        return Finding("Owned by a few rows", f"{detail} Look for outliers or a rare group.", True)
    if stability < STABLE:
        return Finding("Unstable", f"A fit to half of the rows may not find it{measured}.", True)
    if sole:
        return Finding("Based on one feature", f"Its factor only repeats {sole}{measured}.", True)
    if rows < MIN_ROWS:
        return Finding("Very small", f"Its figures rest on {counted(rows, 'row')}{measured}.", True)
    if not measured:
        return Finding("Untested", "Its stability was not measured.")
    return Finding("Stable", f"Each half of the rows shows it{measured}.")
