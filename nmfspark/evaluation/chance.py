"""How high a score can go by luck, when the rows say nothing about the label."""

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.evaluation.splits import are_numbers

# For scores whose level is not stored. Those of neighbours are about 0.5 for any number of rows.
USUAL_LEVELS = {"trustworthiness": 0.55, "continuity": 0.55, "ari": 0.02}
_ERRORS = 3.5  # standard errors: the best of a hundred scores seldom goes further


def chance_levels(labels: Array, weights: Array | None = None) -> dict[str, float]:
    """The level of each score that uses the label, from the labels of the rows that are tested."""
    weights = np.ones(len(labels)) if weights is None else weights
    rows = weights.sum() ** 2 / np.square(weights).sum()  # as many equal rows are as informative
    if are_numbers(labels):
        return {"r2": _ERRORS**2 / rows}
    _, classes = np.unique(labels, return_inverse=True)
    totals, squares = np.bincount(classes, weights), np.bincount(classes, np.square(weights))
    if (count := len(totals)) < 2:
        return {}
    # Mann and Whitney's variance, for each class against the rest. Two classes share one AUC.
    variances = (
        squares / totals**2 + (squares.sum() - squares) / (totals.sum() - totals) ** 2
    ) / 12
    commonest = totals.max() / totals.sum()
    return {
        "auc": 0.5 + _ERRORS * np.sqrt(variances.sum() / (count * (count - 1))),
        "accuracy": commonest + _ERRORS * np.sqrt(commonest * (1 - commonest) / rows),
        "ari": max(USUAL_LEVELS["ari"], len(labels) ** -0.5),
    }
