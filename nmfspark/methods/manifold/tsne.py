"""t-distributed stochastic neighbour embedding (van der Maaten and Hinton, 2008).

Minimises KL(P ‖ Q): P holds Gaussian affinities of the rows, Q Cauchy affinities of their places.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import signature

import numpy as np
from threadpoolctl import threadpool_limits

from nmfspark.blocks.matrix import Array
from nmfspark.methods.manifold.base import NeighbourEmbedding, solver_seed
from nmfspark.model.method import StopReason, Training
from nmfspark.numerics.neighbours import Landmarks
from nmfspark.options import option

_MAX_FACTORS = 3  # of the Barnes-Hut tree
_EXACT_UP_TO = 90  # landmarks; among so few, every pair are neighbours and a tree only slows
_START_SPREAD = 1e-4


@dataclass(frozen=True)
class TSNE(NeighbourEmbedding):
    """Keeps neighbours together, for plots in up to three dimensions."""

    name = "tsne"

    perplexity: float = option(
        30.0, "Effective number of neighbours; at most a third of the landmarks is used.", low=0.5
    )
    max_epochs: int = option(1_500, "Most steps; the first 250 exaggerate P.", low=300)

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        return min(len(features), _MAX_FACTORS)

    def arrange(self, landmarks: Landmarks, start: Array, training: Training) -> Array:
        from sklearn import manifold

        # The keyword was renamed in scikit-learn 1.5.
        steps = "max_iter" if "max_iter" in signature(manifold.TSNE).parameters else "n_iter"
        solver = manifold.TSNE(
            training.k,
            perplexity=min(self.perplexity, len(landmarks) / 3),
            metric="precomputed",
            init=(start * _START_SPREAD).astype(np.float32),
            method="exact" if len(landmarks) <= _EXACT_UP_TO else "barnes_hut",
            random_state=solver_seed(training),
            **{steps: self.max_epochs},
        )
        with threadpool_limits(1):  # sums, and so the result, would vary with the threads
            places = solver.fit_transform(np.sqrt(landmarks.pairwise()))
        training.record("loss", solver.kl_divergence_, "landmarks", solver.n_iter_ + 1, "sample")
        training.stop_reason = StopReason.FINISHED_ON_LANDMARKS
        return np.asarray(places)
