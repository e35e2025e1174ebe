"""Truncated singular value decomposition (Eckart and Young, 1936).

Minimises ‖X - XWᵀW‖² over orthonormal W, without centring X.
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.methods.linear.pca import PCA


@dataclass(frozen=True)
class SVD(PCA):
    """The best approximation of rank k. It differs from PCA only under `scale="none"`."""

    name = "svd"
    centres = False

    @property
    def ignores_row_size(self) -> bool:
        return True
