"""Multidimensional scaling: classical (Torgerson, 1952) and non-metric (Kruskal, 1964).

Classical scaling matches the landmarks' inner products, which for Euclidean distances is a
projection on their principal axes. Non-metric scaling starts there and minimises stress: the
misfit of the places' distances to the best rising function of the rows' distances. Its
inverse is the linear map that best rebuilds the landmarks from their places.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, Matrix
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.linear.base import Linear
from nmfspark.methods.manifold.base import OnLandmarks
from nmfspark.model.method import StopReason, Training
from nmfspark.numerics.coordinates import centred_axes
from nmfspark.numerics.neighbours import Landmarks, landmarks_to_arrays
from nmfspark.numerics.placement import interpolated
from nmfspark.numerics.stress import falling_stress
from nmfspark.options import option

_LANDMARKS = {"classical": 5_000, "non-metric": 2_000}  # a non-metric step visits all the pairs


@dataclass(frozen=True)
class MDS(OnLandmarks, Linear):
    """Keeps the distances between rows, or only their order."""

    name = "mds"

    variant: str = option(
        "classical", "classical keeps distances; non-metric their order.", choices=tuple(_LANDMARKS)
    )
    max_epochs: int = option(300, "Most steps of non-metric scaling.", low=1)
    tol: float = option(1e-6, "Non-metric scaling stops when stress falls by less.", low=0)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        block = self.landmarks(data, training, _LANDMARKS[self.variant])
        centred, axes = centred_axes(block, training.k, training.seed)
        if self.variant == "classical" or len(block) < 3:
            return {"W": axes.vectors}
        places = self._least_stress(centred, centred @ axes.vectors.T, training)
        decoder = np.linalg.pinv(places) @ centred * (axes.variances > 0)[:, None]
        return landmarks_to_arrays(block.values) | {"places": places, "W": decoder}

    def encode(self, arrays: Arrays, block: Block) -> Array:
        if "places" not in arrays:
            return super().encode(arrays, block)
        return interpolated(Landmarks.from_arrays(arrays), arrays["places"], block.values)

    def _least_stress(self, values: Matrix, start: Array, training: Training) -> Array:
        previous, training.stop_reason = np.inf, StopReason.MAX_EPOCHS
        steps = falling_stress(Landmarks(values).pairwise(), start)
        for epoch in range(self.max_epochs + 1):
            places, stress = next(steps)
            training.record("loss", stress, "landmarks", epoch, "sample")
            if previous - stress <= self.tol:
                training.stop_reason = StopReason.CONVERGED
                break
            previous = stress
        return places
