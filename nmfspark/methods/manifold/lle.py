"""Locally linear embedding (Roweis and Saul, 2000).

Minimises ‖Y - AY‖² over orthonormal centred Y, where A rebuilds each row from its neighbours.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array, dense
from nmfspark.methods.manifold.local import Local
from nmfspark.numerics.coordinates import smoothest
from nmfspark.numerics.neighbours import Landmarks, Neighbours
from nmfspark.numerics.placement import barycentric
from nmfspark.options import option


@dataclass(frozen=True)
class LLE(Local):
    """Keeps the weights by which each row is a mix of its neighbours."""

    name = "lle"

    ridge: float = option(
        1e-3, "Penalty on the weights, as a share of the squared distances to neighbours.", low=0
    )

    def solve(self, landmarks: Landmarks, near: Neighbours, k: int) -> Array:
        ridge = self.ridge * near.squared.sum(axis=1, keepdims=True)
        residual = sparse.eye_array(len(landmarks)) - near.graph(
            barycentric(landmarks, near, ridge)
        )
        return smoothest(dense(residual.T @ residual), np.ones(len(landmarks)), k)
