"""Random projection (Johnson and Lindenstrauss, 1984; sparse: Li, Hastie and Church, 2006).

V is random, with entries of variance 1/k, so squared distances are kept in expectation.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.linear.base import Linear
from nmfspark.model.method import Training
from nmfspark.options import option

_MIN_ENTRIES = 16  # per factor, on average, so that a narrow table gets no empty factor


@dataclass(frozen=True)
class RandomProjection(Linear):
    """Distances kept approximately, by a matrix that does not depend on the rows."""

    name = "random-projection"

    distribution: str = option(
        "gaussian", "gaussian: normal entries. sparse: mostly 0, else ±c.",
        choices=("gaussian", "sparse"),
    )  # fmt: skip

    def fit(self, data: Blocks, training: Training) -> Arrays:
        random, shape = np.random.default_rng(training.seed), (data.width, training.k)
        if self.distribution == "gaussian":
            entries = random.standard_normal(shape)
        else:
            density = min(1, max(data.width**-0.5, _MIN_ENTRIES / data.width))
            signs = random.choice([-1, 1], shape) * (random.random(shape) < density)
            entries = signs / np.sqrt(density)
        V = entries / np.sqrt(training.k)
        return {"V": V, "W": np.linalg.pinv(V)}
