"""Locality preserving projections (He and Niyogi, 2003).

Minimises Σ S_ij ‖(x_i - x_j)V‖² subject to VᵀXᵀDXV = I, where S holds heat-kernel weights on the
landmarks' neighbour graph and D its degrees.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.linear.base import Linear
from nmfspark.methods.manifold.base import MAX_NEIGHBOURS, OnLandmarks
from nmfspark.model.method import Training
from nmfspark.numerics.coordinates import centred_axes, mean_row
from nmfspark.numerics.neighbours import Landmarks, Neighbours
from nmfspark.options import option

_LANDMARKS = 5_000
_MIN_AXES = 100


@dataclass(frozen=True)
class LPP(OnLandmarks, Linear):
    """The linear map that keeps neighbours closest."""

    name = "lpp"
    keeps_units = False

    neighbours: int = option(10, "Edges from each landmark.", low=1, high=MAX_NEIGHBOURS)
    ridge: float = option(
        0.01, "Penalty on the map, as a share of an average axis's cost; it breaks ties.", low=0
    )

    def similarity(self, block: Block, training: Training) -> sparse.csr_array:
        """landmarks × landmarks: the weight of the edge to each neighbour."""
        near = Landmarks(block.values).neighbours(self.neighbours)
        return near.graph(heat(near))

    def fit(self, data: Blocks, training: Training) -> Arrays:
        block, k = self.landmarks(data, training, _LANDMARKS), training.k
        edges = self.similarity(block, training)
        edges = edges.maximum(edges.T)
        degrees = edges.sum(axis=1) + np.finfo(np.float32).tiny
        weighted = Block(block.values, weights=degrees / degrees.mean())
        # With as many axes as landmarks, any places could be reached, and none would generalise.
        count = min(max(2 * k, _MIN_AXES), block.width)
        centred, axes = centred_axes(weighted, count, training.seed)
        real = axes.variances > 0
        scores = centred @ axes.whitening[:, real]  # so the constraint is that V is orthonormal
        cost = scores.T @ (degrees[:, None] * scores - edges @ scores) / degrees.sum()
        variances = axes.variances[real]
        cost += np.diag(self.ridge * (cost.diagonal() @ variances) / (len(variances) * variances))
        rotation = np.zeros((real.sum(), k))
        rotation[:, : real.sum()] = np.linalg.eigh(cost)[1][:, :k]
        codes = scores @ rotation
        return {
            "V": axes.whitening[:, real] @ rotation,
            "W": (codes.T * degrees / degrees.sum()) @ centred,  # least squares, as codes are white
            "mean": mean_row(weighted),
        }

    def encode(self, arrays: Arrays, block: Block) -> Array:
        return np.asarray(super().encode(arrays, block) - arrays["mean"] @ arrays["V"])

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        return np.asarray(super().decode(arrays, codes) + arrays["mean"])


def heat(near: Neighbours) -> Array:
    """exp(-d² / t), where t is the mean of d² over the edges."""
    return np.exp(-near.squared * near.squared.size / (near.squared.sum() or 1))
