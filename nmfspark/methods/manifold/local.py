"""Base classes for methods that find the smoothest functions on the neighbour graph."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.limits import MAX_FACTORS
from nmfspark.methods.manifold.base import MAX_NEIGHBOURS, Manifold
from nmfspark.model.method import Training
from nmfspark.numerics.coordinates import (
    classical_scaling,
    piece_by_piece,
    principal_coordinates,
    smoothest,
)
from nmfspark.numerics.neighbours import Landmarks, Neighbours
from nmfspark.options import option

_SPARE_NEIGHBOURS = 10
_TIED = 1 + 1e-4
_SMOOTHING = 1e-7  # on flat data all coordinates cost 0; this ranks them, as rounding would not


@dataclass(frozen=True)
class Local(Manifold):
    """On a graph in several pieces these methods would shrink each piece to a point.

    So pieces are solved one by one, and laid out as their principal components lie.
    """

    neighbours: int | None = option(
        None, f"Neighbours of each landmark; if unset, {_SPARE_NEIGHBOURS} more than k needs.",
        kind=int, low=2, high=MAX_NEIGHBOURS,
    )  # fmt: skip

    def fewest_neighbours(self, k: int) -> int:
        return k + 1

    @abstractmethod
    def solve(self, landmarks: Landmarks, near: Neighbours, k: int) -> Array:
        """landmarks × k, for a connected graph."""

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        available = self.neighbours or MAX_NEIGHBOURS - _SPARE_NEIGHBOURS
        sizes = range(1, min(len(features), MAX_FACTORS) + 1)
        return sum(self.fewest_neighbours(k) <= available for k in sizes)

    def fewest_landmarks(self, k: int) -> int:
        return max(self.fewest_neighbours(k) + 1, k + 2)

    def embed(self, landmarks: Landmarks, training: Training) -> Array:
        from scipy.sparse.csgraph import connected_components

        k = training.k
        near = landmarks.neighbours(
            self.neighbours or self.fewest_neighbours(k) + _SPARE_NEIGHBOURS
        )
        edges = near.graph(np.ones(near.indices.shape))
        count, pieces = connected_components(edges, directed=False)

        def solve_piece(members: Array) -> Array | None:
            if len(members) < self.fewest_landmarks(k):
                return None
            own = Neighbours(np.searchsorted(members, near.indices[members]), near.squared[members])
            return self.solve(Landmarks(landmarks.values[members]), own, k)

        if count == 1:
            places = self.solve(landmarks, near, k)
        else:
            guide = principal_coordinates(landmarks.values, k, training.seed)
            places = piece_by_piece(pieces, guide, solve_piece)
            training.notes.append(
                f"The neighbour graph has {count} pieces. Each was embedded alone, and they lie "
                "as their principal components do."
            )
        return np.asarray(places / np.sqrt(places.var(axis=0).mean()))


@dataclass(frozen=True)
class Tangent(Local):
    """Sums a cost over patches, each a landmark and its neighbours, from their tangent spaces.

    scikit-learn leaves the landmark out of its own patch. A row that is nobody's neighbour then
    costs nothing to move, and takes a whole factor for itself.
    """

    @abstractmethod
    def patch_cost(self, tangents: Array) -> Array:
        """members × members, from orthonormal centred coordinates: members × up to k."""

    def solve(self, landmarks: Landmarks, near: Neighbours, k: int) -> Array:
        squared, cost = landmarks.pairwise(), np.zeros((len(landmarks), len(landmarks)))
        smoothing = _SMOOTHING * centring(near.indices.shape[1] + 1)
        for members in np.column_stack([np.arange(len(landmarks)), near.indices]):
            patch = np.ix_(members, members)
            spreads, tangents = classical_scaling(squared[patch], k + 1)
            distinct = spreads > _TIED * spreads[k]  # rounding would choose among equal directions
            cost[patch] += self.patch_cost(tangents[:, distinct]) + smoothing
        return smoothest(cost, np.ones(len(landmarks)), k)


def centring(size: int) -> Array:
    """The matrix that subtracts the mean."""
    return np.eye(size) - 1 / size
