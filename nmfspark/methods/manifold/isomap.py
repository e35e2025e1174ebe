"""Isomap (Tenenbaum, de Silva and Langford, 2000).

Classical scaling of the shortest paths through the landmarks' neighbour graph.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array
from nmfspark.methods.manifold.base import MAX_NEIGHBOURS, Manifold
from nmfspark.model.method import Training
from nmfspark.numerics.coordinates import classical_scaling
from nmfspark.numerics.neighbours import Landmarks
from nmfspark.options import option

_SHORTEST_EDGE = 1e-12  # a sparse graph has no edge of length 0


@dataclass(frozen=True)
class Isomap(Manifold):
    """Keeps distances measured along the surface that the rows lie on."""

    name = "isomap"
    keeps_units = True

    neighbours: int = option(10, "Edges from each landmark.", low=2, high=MAX_NEIGHBOURS)

    def embed(self, landmarks: Landmarks, training: Training) -> Array:
        from scipy.sparse.csgraph import connected_components, shortest_path

        near = landmarks.neighbours(self.neighbours)
        graph = near.graph(np.sqrt(near.squared) + _SHORTEST_EDGE)
        count, pieces = connected_components(graph, directed=False)
        if count > 1:
            graph = graph + _bridges(landmarks.pairwise(), pieces)
            training.notes.append(
                f"The neighbour graph has {count} pieces, which were joined at their closest rows."
            )
        # SciPy 1.13 searches only graphs with 32-bit indices.
        graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
        paths = shortest_path(graph, "D", directed=False)
        values, vectors = classical_scaling(paths**2, training.k)
        return np.asarray(vectors * np.sqrt(values))


def _bridges(squared: Array, pieces: Array) -> sparse.csr_array:
    """The shortest edge between each two pieces."""
    members = [np.flatnonzero(pieces == piece) for piece in np.unique(pieces)]
    ends = []
    for these, those in combinations(members, 2):
        this, that = divmod(squared[np.ix_(these, those)].argmin(), len(those))
        ends.append((these[this], those[that]))
    starts, stops = np.transpose(ends)
    lengths = np.sqrt(squared[starts, stops]) + _SHORTEST_EDGE
    return sparse.csr_array((lengths, (starts, stops)), shape=squared.shape)
