"""What a model's factors stand for, in a few words: for logs, notebooks and the report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.model.fitted import Model, factor_names

_TOP_FEATURES = 4
_MAX_FACTORS = 30
_NEGLIGIBLE = 0.01  # of a factor's largest loading


def largest_loadings(
    loadings: Array, features: Sequence[str], most: int
) -> list[tuple[str, float]]:
    """One factor's largest loadings, of either sign, largest first. A dead factor has none."""
    sizes = np.abs(loadings)
    top = np.argsort(-sizes, kind="stable")[:most]
    floor = _NEGLIGIBLE * sizes.max()
    return [(features[i], float(loadings[i])) for i in top if sizes[i] > floor]


def factor_lines(model: Model) -> dict[str, str]:
    if not model.has_components:
        return {}
    features, lines = model.layout.features, {}
    for name, loadings in zip(factor_names(_MAX_FACTORS), model.signed_components):
        top = largest_loadings(loadings, features, _TOP_FEATURES)
        parts = [f"{feature} {loading:+.2f}" for feature, loading in top if round(loading, 2)]
        lines[name] = ", ".join(parts) or ("all loadings small" if top else "dead")
    if model.k > _MAX_FACTORS:
        lines["..."] = f"{model.k - _MAX_FACTORS} more, in the model's loadings"
    return lines


def as_html(facts: Mapping[str, object], notes: Sequence[str] = ()) -> str:
    """A plain table, which takes the notebook's own style. Facts without a value are left out."""
    left = 'style="text-align:left"'
    rows = (
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(str(value))}</td></tr>"
        for name, value in facts.items()
        if value
    )
    return f"<table>{''.join(rows)}</table>" + "".join(f"<p>{escape(note)}</p>" for note in notes)
