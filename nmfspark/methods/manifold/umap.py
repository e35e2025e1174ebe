"""Uniform manifold approximation and projection (McInnes, Healy and Melville, 2018).

Minimises the cross-entropy between fuzzy neighbour graphs of the rows and of their places.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.errors import InputError
from nmfspark.methods.manifold.base import MAX_NEIGHBOURS, NeighbourEmbedding, solver_seed
from nmfspark.model.method import StopReason, Training
from nmfspark.numerics.neighbours import Landmarks
from nmfspark.options import option

_JITTER = 1e-4  # umap-learn divides each starting column by its range


@dataclass(frozen=True)
class UMAP(NeighbourEmbedding):
    """Keeps neighbours together and clusters apart. Fitting needs the extra `umap`."""

    name = "umap"
    default_landmarks = 5_000

    neighbours: int = option(
        15, "Size of a landmark's neighbourhood, itself included.", low=2, high=MAX_NEIGHBOURS
    )
    min_dist: float = option(0.1, "How closely neighbours may be packed.", low=0, high=1)
    max_epochs: int = option(500, "Epochs over the landmarks' graph.", low=11)

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        if find_spec("umap") is None:
            raise InputError("umap needs umap-learn. Install it: pip install 'nmfspark[umap]'")
        return len(features)

    def arrange(self, landmarks: Landmarks, start: Array, training: Training) -> Array:
        import umap

        near = landmarks.nearest(landmarks.values, min(self.neighbours, len(landmarks) - 1))
        start = start + np.random.default_rng(training.seed).normal(0, _JITTER, start.shape)
        solver = umap.UMAP(
            n_neighbors=near.indices.shape[1],
            n_components=training.k,
            min_dist=self.min_dist,
            n_epochs=self.max_epochs,
            init=start.astype(np.float32),
            precomputed_knn=(near.indices, np.sqrt(near.squared).astype(np.float32)),
            random_state=solver_seed(training),
            n_jobs=1,
        )
        with warnings.catch_warnings():  # about umap-learn's own transform and future defaults
            warnings.filterwarnings("ignore", "precomputed_knn.2|compatibility_layout")
            solver.fit(start)  # given the graph, it needs only the number of rows
        training.stop_reason = StopReason.RAN_ALL_EPOCHS
        return np.asarray(solver.embedding_)
