"""Canonical correlation analysis (Hotelling, 1936).

Maximises the correlation between a combination of one group of columns and one of another.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from nmfspark.blocks.gram import covariance_of, moment_sums
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError, quoted_list, unknown_name
from nmfspark.methods.linear.base import Linear, narrowed, widened, working_axes
from nmfspark.model.method import Training
from nmfspark.numerics.moments import MAX_EXACT_FEATURES, axes_of, whitening_of
from nmfspark.options import option


@dataclass(frozen=True)
class CCA(Linear):
    """The combinations of the other columns, of variance 1, most correlated with `against`."""

    name = "cca"
    centres = True
    keeps_units = False

    against: tuple[str, ...] | None = option(
        None, "Features in the second group, with wildcards; the last half if unset.",
        kind=str, many=True,
    )  # fmt: skip

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        second = int(self._second_group(features).sum())
        if not 0 < second < len(features):
            raise InputError(
                f"cca needs two groups of columns, but {second} of the {len(features)} feature(s) "
                "are in the second. Name some, but not all, in the option against."
            )
        return min(second, len(features) - second)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        second = self._second_group(training.features)
        if self.against is None:
            names = quoted_list(np.array(training.features, object)[second])
            training.notes.append(f"The option against was not set, so it is {names}.")
        if data.width <= MAX_EXACT_FEATURES:
            return _variates(data, second, training.k)
        # Each group is narrowed to its own part of the leading axes, so the groups do not mix.
        axes = working_axes(data, training).vectors
        parts = [axes * ~second, axes * second]
        basis = np.vstack([axes_of(part @ part.T).whitening.T @ part for part in parts])
        narrow = narrowed(data, basis)
        return widened(_variates(narrow, np.arange(len(basis)) >= len(axes), training.k), basis)

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"V": 0, "W": 1, "V_against": 0}

    def _second_group(self, features: Sequence[str]) -> Array:
        if self.against is None:
            return np.arange(len(features)) >= (len(features) + 1) // 2
        second = np.zeros(len(features), bool)
        for name in self.against:
            named = [each == name or each.startswith(f"{name}=") for each in features]
            matched = named if any(named) else [fnmatchcase(each, name) for each in features]
            if not any(matched):
                raise unknown_name("feature in cca option against", name, features)
            second |= matched
        return second


def _variates(data: Blocks, second: Array, k: int) -> Arrays:
    covariance = covariance_of(data.sum(moment_sums))
    own, other = (whitening_of(covariance * np.outer(side, side)) for side in (~second, second))
    own, other = own * ~second[:, None], other * second[:, None]  # exact zeros, not rounding
    cross = own.T @ covariance @ other
    axes = axes_of(cross @ cross.T, k)
    V = own @ axes.vectors.T
    return {
        "V": V,
        "W": V.T @ covariance,
        "V_against": other @ cross.T @ axes.whitening,
        "correlations": np.sqrt(axes.variances),
    }
