"""Principal component analysis (Pearson, 1901; Hotelling, 1933).

Minimises ‖X - XWᵀW‖² over orthonormal W, for the centred table X.
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.linear.base import Linear
from nmfspark.model.method import Training
from nmfspark.numerics.moments import principal_axes


@dataclass(frozen=True)
class PCA(Linear):
    """The uncorrelated directions of most variance."""

    name = "pca"
    centres = True
    needs_only_moments = True

    def fit(self, data: Blocks, training: Training) -> Arrays:
        axes = principal_axes(data, training.k, training.seed, self.centres)
        shares = axes.variances / (axes.diagonal.sum() or 1)
        training.record("explained_share", shares.sum())
        return {"W": axes.vectors, "explained_share": shares}
