"""Where supervised training starts: with linear predictors of the label among the factors.

Steps from an unsupervised start seldom find a label that lies along a weak axis. And ReLU codes
only come near a linear model: on a small table, steps that closed the gap would also fit noise.
"""

from __future__ import annotations

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays, Matrix, row_energy
from nmfspark.methods.neural.labelled_rows import RIDGE, LabelledRows, damping_for
from nmfspark.numerics.spectrum import Spectrum

_STEPS = 25
_FEW_ROWS = 1_000  # over the rows, it adds to the ridge; the head undoes the shrinking
_ENOUGH, _SLIGHT = 0.6, 0.02  # codes suffice if they explain that share of what the columns do
_ALIKE = 0.5  # a correlation
_CLIPPED = 0.02  # share of the rows in which a predictor's ReLU code is 0
_TINY = 1e-12


def with_label_factors(
    shallow: Arrays, relu: bool, rows: LabelledRows, values: Matrix, axes: Spectrum
) -> Arrays:
    """V and W, with predictors in place of the factors that are most like them, or the weakest.

    ReLU codes always get the one predictor of a number or of two classes. Otherwise predictors
    are added only while the codes miss much of the label.
    """
    V, W, shares = shallow["V"].copy(), shallow["W"].copy(), rows.shares
    model = rows.linear_model(values, axes, _STEPS, RIDGE + _FEW_ROWS / len(values))
    explainable, scores = 1 - rows.left(model, values), values @ model[:-1]
    free = np.ones(len(W), bool)
    for _ in range(max(min(rows.head.classes, len(W)) - 1, 1)):
        codes = np.maximum(values @ V, 0) if relu else values @ V
        if not relu or rows.head.classes > 2:
            explained = 1 - rows.left(rows.head_for(codes), codes)
            if explained > min(_ENOUGH * explainable, explainable - _SLIGHT):
                break
        slope = model[:-1] @ _least_explained(scores, codes, shares)
        score = values @ slope
        if (deviation := rows.deviations(score)) < _TINY:
            break
        deviations = rows.deviations(codes) + _TINY
        likeness = free * ((shares * (score - shares @ score)) @ codes) / (deviations * deviation)
        factor = np.abs(likeness).argmax()
        if not (relu and abs(likeness[factor]) > _ALIKE):
            factor = np.where(free, deviations**2 * row_energy(W), np.inf).argmin()
        free[factor] = False
        slope *= np.copysign(
            max(deviations[factor], 0.1 * deviations.max()) / deviation, likeness[factor]
        )
        if relu:
            V[:, factor] = _like(codes[:, factor], slope, values, shares, axes)
        else:
            V[:, factor], W[factor] = slope, 0
    return {"V": V, "W": W}


def _least_explained(scores: Array, codes: Array, shares: Array) -> Array:
    """The mix of the scores of which a regression on the codes leaves most."""
    scores, codes = ((each - shares @ each) * np.sqrt(shares)[:, None] for each in (scores, codes))
    left = scores - codes @ np.linalg.lstsq(codes, scores, rcond=1e-4)[0]
    return np.asarray(np.linalg.eigh(left.T @ left)[1][:, -1])


def _like(old: Array, slope: Array, values: Matrix, shares: Array, axes: Spectrum) -> Array:
    """`slope`, shifted so that ReLU clips few rows, and sized to suit the `old` code's part."""
    # The encoder has no bias, so the shift comes from the mix of columns that is nearest to 1.
    one = axes.solve((shares @ values)[:, None], damping_for(axes) / 10)[:, 0]
    slope = slope - np.quantile(values @ slope, _CLIPPED) * one
    code = np.maximum(values @ slope, 0)
    return np.asarray(slope * max((shares * code) @ old / (shares @ code**2 + _TINY), 0.1))
