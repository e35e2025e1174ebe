"""Non-metric scaling by majorisation (Kruskal, 1964; de Leeuw, 1977).

scikit-learn's sorts every pair at every step. Ranking them once allows far more landmarks.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nmfspark.blocks.matrix import Array, reciprocal

_RANKS_PER_E = 4096  # squared distances within 0.02% of each other are ties
_SHORTEST = 1e-12


def falling_stress(squared: Array, places: Array) -> Iterator[tuple[Array, float]]:
    """Ever better places for points at the `squared` distances, each with Kruskal's stress-1."""
    from scipy.optimize import isotonic_regression
    from scipy.spatial.distance import pdist, squareform

    levels = np.rint(np.log(squareform(squared, checks=False) + _SHORTEST) * _RANKS_PER_E)
    _, ranks, ties = np.unique(levels, return_inverse=True, return_counts=True)
    while True:
        distances = pdist(places)
        targets = isotonic_regression(np.bincount(ranks, distances) / ties, weights=ties).x
        # The targets are a projection of the distances, so Pythagoras gives the misfit.
        kept = (ties @ targets**2) / (distances @ distances)
        yield places, float(np.sqrt(max(1 - kept, 0)))
        # Dividing by `kept` stops the places from shrinking, which would lower the misfit too.
        ratios = squareform((targets / kept)[ranks] * reciprocal(distances))
        places = (ratios.sum(axis=1)[:, None] * places - ratios @ places) / len(places)
