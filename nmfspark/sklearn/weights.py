"""`sample_weight`, checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.data.weights import all_weights_zero, are_invalid, invalid_weights
from nmfspark.errors import InputError
from nmfspark.sklearn.inputs import unmasked

_NAME = "sample_weight"


def checked_weights(sample_weight: Any, X: Any) -> Array | None:
    """One float for each row of X. As in scikit-learn, a single number is every row's weight."""
    if sample_weight is None:
        return None
    rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
    try:
        weights = np.asarray(unmasked(sample_weight), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{_NAME} must be a number for every row, with no nulls: {error}"
        ) from None
    if not weights.ndim:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(f"{_NAME} has the shape {weights.shape}, but X has {rows:,} rows.")
    if count := int(are_invalid(weights).sum()):
        raise invalid_weights(_NAME, count)
    if rows and not weights.any():
        raise all_weights_zero(_NAME)
    return weights
