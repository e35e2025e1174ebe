"""How each factor of a supervised model bears on the label, as its head learnt it."""

from __future__ import annotations

import numpy as np

from nmfspark.model.fitted import Model
from nmfspark.model.method import LABEL_EFFECTS

MEANING = "one standard deviation more of a factor, with the others held still"
_MAX_LOG_ODDS = 50


def effect_texts(model: Model) -> list[str]:
    """Such as "odds of Churn=Yes × 2.5" or "price +1,200". Empty for a model without a head.

    Of two classes it names the later, such as true or Yes; of more, the one that gains most.
    """
    if LABEL_EFFECTS not in model.arrays or (label := model.layout.label) is None:
        return []
    effects = model.arrays[LABEL_EFFECTS][model.output.order]
    if label.kind == "number":
        return [f"{label.column} {_rounded(change, '+')}" for change in effects[:, 0]]
    chosen = effects.argmax(axis=1) if label.width > 2 else np.ones(model.k, int)
    odds = np.exp(effects[np.arange(model.k), chosen].clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS))
    return [
        f"odds of {label.column}={label.names[at]} × {_rounded(times)}"
        for at, times in zip(chosen, odds)
    ]


def _rounded(value: float, sign: str = "") -> str:
    return f"{float(f'{value:.3g}'):{sign},g}"
