"""What sets each segment apart, in a few words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.model.fitted import Model

_PHRASES = 3  # in a description
_WEAKEST = 0.25  # of a segment's strongest contrast; weaker ones are not mentioned
_CANDIDATES = 200


class Highlight(NamedTuple):
    feature: str
    phrase: str  # such as "high CASH_ADVANCE", or "Contract=Two year"
    value: float  # the segment's mean, in the table's units
    overall: float  # the whole table's
    is_share: bool  # both are the shares of rows that have a category's value, or a count above 0


def highlights(model: Model, most: int = 5) -> list[list[Highlight]]:
    """For each segment, the features in which it differs most from the table, strongest first."""
    segments, found = model.require_explanations().segments, []
    sources = sources_of(model.layout, segments.features)
    by_presence = segments.by_presence
    *shown, overall = segments.presence if by_presence else (*segments.means, segments.overall)
    for contrast, means in zip(segments.contrast, shown):
        # On a long tail, scaled and plain means can disagree. The words must fit the figures shown.
        agreed = np.where(contrast * (means - overall) > 0, contrast, 0)
        phrases = _phrases(model, agreed, sources, most)
        found.append(
            [
                Highlight(
                    model.layout.features[segments.features[place]],
                    phrase,
                    float(means[place]),
                    float(overall[place]),
                    by_presence or sources[place].kind == "category",
                )
                for place, phrase in phrases.items()
            ]
        )
    return found


def descriptions(model: Model) -> list[str]:
    """One for each factor. A factor that sets no segment apart is described by its loadings."""
    texts = [", ".join(each.phrase for each in found) for found in highlights(model, _PHRASES)]
    for factor in model.output.dead:
        texts[factor] = "dead: 0 in every row"
    if model.has_components and not all(texts):
        features = model.require_explanations().segments.features
        sources = sources_of(model.layout, features)
        for factor, loadings in enumerate(model.signed_components[:, features]):
            phrases = {} if texts[factor] else _phrases(model, loadings, sources, _PHRASES)
            texts[factor] += ", ".join(phrases.values())
    return [text or "no distinct features" for text in texts]


def sources_of(layout: FeatureLayout, features: Array) -> list[FeatureColumn]:
    """The column behind each of these features."""
    ends = np.cumsum([source.width for source in layout.inputs])
    return [layout.inputs[index] for index in np.searchsorted(ends, features, side="right")]


def _phrases(
    model: Model, contrast: Array, sources: list[FeatureColumn], most: int
) -> dict[int, str]:
    """Words for the largest contrasts, by their place among the profiled features."""
    segments = model.require_explanations().segments
    # Categories and keys are told by what a segment has, since it lacks nearly all of them.
    by_presence = np.array([s.kind in ("category", "entries") and s.width > 1 for s in sources])
    sizes = np.where(by_presence, contrast, np.abs(contrast))
    phrases: dict[int, str] = {}
    categories, is_category = set(), np.array([s.kind == "category" for s in sources])
    for ranked in np.argsort(-sizes, kind="stable")[:_CANDIDATES].tolist():
        if len(phrases) == most or sizes[ranked] <= max(_WEAKEST * sizes.max(), 0):
            break
        place, is_high = ranked, contrast[ranked] > 0
        if is_category[place]:
            # Several columns may mark the same rows, as with "No internet service". Tell the first.
            alike = np.isclose(segments.means, segments.means[:, [place]], 1e-9, 0, True).all(
                axis=0
            )
            place = int(np.argmax(alike & is_category))
        source, name = sources[place], model.layout.features[segments.features[place]]
        if source.kind not in ("category", "entries"):
            phrases[place] = f"{'high' if is_high else 'low'} {name}"
        elif source.kind == "entries" or source.column not in categories:
            phrases[place] = name if is_high else f"not {name}"
            categories.add(source.column)
    return phrases
