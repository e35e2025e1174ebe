"""The largest segments side by side: a row for each column of the table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmfspark.model.explanations.descriptions import sources_of
from nmfspark.model.fitted import Model
from nmfspark.report.findings import amount, percent
from nmfspark.report.segments import Segment

_MAX_ROWS = 40


class Cell(NamedTuple):
    text: str
    category: str = ""  # the commonest value, whose share `text` gives
    shade: float = 0.0  # from -1 for far below the whole table to 1 for far above


class ProfileGrid(NamedTuple):
    rows: list[tuple[str, list[Cell]]]  # a name; the whole table's cell, then each segment's
    left_out: int


def profile_grid(model: Model, segments: Sequence[Segment]) -> ProfileGrid:
    """In the table's order. Of a wide table, the columns that set these segments apart most."""
    fitted, places = model.require_explanations().segments, [s.number - 1 for s in segments]
    sources, contrast = sources_of(model.layout, fitted.features), fitted.contrast[places]
    shades = contrast / np.maximum(np.abs(contrast).max(axis=1, keepdims=True), 1e-12)
    names = [
        source.column if source.kind == "category" else model.layout.features[index]
        for source, index in zip(sources, fitted.features)
    ]
    features_of: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        features_of.setdefault(name, []).append(at)
    strengths = np.abs(shades).max(axis=0)
    strongest = sorted(features_of, key=lambda name: -strengths[features_of[name]].max())
    by_presence, rows = fitted.by_presence, []
    means = np.vstack([fitted.overall, fitted.means[places]])
    if by_presence:
        means = fitted.presence[[-1, *places]]
    shades = np.vstack([np.zeros(len(names)), shades])
    shades = np.where(shades * (means - means[0]) > 0, shades, 0)  # a shade must fit its figure
    for name in sorted(strongest[:_MAX_ROWS], key=features_of.__getitem__):
        own, cells = features_of[name], []
        overall = means[0, own[0]]
        spread = np.nanmax(np.abs(means[:, own[0]] - overall), initial=0)
        for values, shade in zip(means, shades):
            at = own[np.nan_to_num(values[own]).argmax()]
            if sources[at].kind == "category" and values[at] > 0:
                value = model.layout.features[fitted.features[at]].removeprefix(f"{name}=")
                cells.append(Cell(percent(values[at]), value, max(shade[at], 0)))
            elif by_presence and np.isfinite(values[at]):
                cells.append(Cell(percent(values[at]), shade=shade[at]))
            else:
                cells.append(Cell(amount(values[at], overall, spread), shade=shade[at]))
        rows.append((name, cells))
    columns = sum(
        1 if source.kind == "category" else source.width for source in model.layout.inputs
    )
    return ProfileGrid(rows, columns - len(rows))
