"""How far a row lies from the training rows, as a share of those that lie further.

The reconstruction error alone misses a group of anomalies that earned a factor of its own. So two
distances are added, and both cost only small products of a row's few codes:

- to the rows nearby: a harmonic mean over cluster centres, weighted by size, plus the error
- to the bulk of the rows: the codes' Mahalanobis distance, fitted without the furthest quarter
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmfspark.blocks.matrix import Array, reciprocal, row_energy

_CENTRES = 32
_ROWS_PER_CENTRE = 8
_ROUNDS = 4  # of k-means and of trimming; neither needs to converge
_BULK = 0.75
_RIDGE = 0.01  # of a code's variance, since a factor may be 0 throughout the bulk
# Of the largest code's. Along an exact relation, such as a category's indicators adding up to 1,
# codes vary only by rounding, which must not be scaled up into a distance.
_LEAST_DEVIATION = 1e-4
_TAILS = np.linspace(1, 0, 400) ** 3  # where the percentiles are recorded: closest at the top
_TILE_ROWS = 2048  # their distances to every centre stay in the cache
_TINY = 1e-12


class Position(NamedTuple):
    """Where rows lie."""

    codes: Array  # rows × k
    errors: Array  # the sum of squares that the codes leave out
    excess: Array  # a distance to add, for a wild cell that clipping has hidden from the codes


@dataclass(frozen=True, eq=False)
class AnomalyScale:
    mean: Array  # k: the bulk's mean code
    whitening: Array  # k × k
    unit: Array  # one number, which divides codes so that they compare with errors
    centres: Array  # clusters × k, about `mean` and in that unit
    sizes: Array  # each cluster's share of the rows
    radius: Array  # one number: the usual squared distance to the nearest centre
    spreads: Array  # 2: what each distance is divided by
    distances: Array  # the sum of the two in training rows, ascending
    tails: Array  # the share of training rows beyond each of those

    @staticmethod
    def fit(position: Position, weights: Array, variance: float | None) -> AnomalyScale:
        """From a sample in random order. Give the rows' `variance` if codes have other units."""
        weights, (embedding, errors, excess) = weights / weights.sum(), position
        mean, whitening = _bulk(embedding, weights)
        of_codes = float(weights @ row_energy(embedding - weights @ embedding)) or 1.0
        variance = variance or of_codes
        unit = np.sqrt(of_codes / variance)
        centres, sizes, radius = _clusters((embedding - mean) / unit, weights)
        radius = max(radius, 1e-4 * variance, _TINY)
        unset = [np.zeros(0)] * 3
        scale = AnomalyScale(
            mean, whitening, np.array(unit), centres, sizes, np.array(radius), *unset
        )
        both = scale._both_distances(embedding, errors)
        spreads = np.array([_spread(distances, weights) for distances in both])
        distances, tails = _percentiles((1 / spreads) @ both + excess, weights)
        return replace(scale, spreads=spreads, distances=distances, tails=tails)

    def tail(self, position: Position) -> Array:
        """The share of training rows that lie further out. Past them all, it goes on falling."""
        codes, errors, excess = position
        tiles = [
            slice(start, start + _TILE_ROWS) for start in range(0, len(codes) or 1, _TILE_ROWS)
        ]
        both = np.hstack([self._both_distances(codes[tile], errors[tile]) for tile in tiles])
        distances = (1 / self.spreads) @ both + excess
        beyond = np.maximum(distances / self.distances[-1], 1)
        return np.asarray(np.fmax(np.interp(distances, self.distances, self.tails) / beyond, 0))

    def _both_distances(self, embedding: Array, errors: Array) -> Array:
        codes = embedding - self.mean
        to_bulk = row_energy(codes @ self.whitening)
        codes /= self.unit
        squares = (-2 * self.centres) @ codes.T  # clusters × rows
        squares += row_energy(codes)
        squares += (row_energy(self.centres) + self.radius)[:, None]
        to_nearby = 1 / (self.sizes @ np.reciprocal(squares, out=squares))
        return np.sqrt([to_nearby + errors, to_bulk])


def quantile(values: Array, weights: Array, share: float) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, share * below[-1])]])


def _bulk(embedding: Array, weights: Array) -> tuple[Array, Array]:
    """The mean of the most ordinary rows, and the matrix that whitens their codes."""
    deviation = np.sqrt(weights @ np.square(embedding - weights @ embedding))
    gain = reciprocal(np.maximum(deviation, _LEAST_DEVIATION * deviation.max()))
    kept = weights
    for _ in range(_ROUNDS):
        mean = kept @ embedding / kept.sum()
        codes = (embedding - mean) * gain
        covariance = (codes.T * kept) @ codes / kept.sum() + _RIDGE * np.eye(len(gain))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        distances = row_energy(codes @ whitening)
        kept = weights * (distances <= quantile(distances, weights, _BULK))
    return mean, gain[:, None] * whitening


def _clusters(codes: Array, weights: Array) -> tuple[Array, Array, float]:
    """A few steps of k-means: the centres, their shares, and the median squared distance."""
    centres = codes[: min(_CENTRES, max(len(codes) // _ROWS_PER_CENTRE, 1))]
    for _ in range(_ROUNDS):
        squares = row_energy(centres) - 2 * codes @ centres.T
        members = (squares.argmin(axis=1) == np.arange(len(centres))[:, None]) * weights
        members = members[members.any(axis=1)]
        sizes = members.sum(axis=1)
        centres = members @ codes / sizes[:, None]
    return centres, sizes, quantile(squares.min(axis=1) + row_energy(codes), weights, 0.5)


def _spread(distances: Array, weights: Array) -> float:
    """From the median to the 90th percentile, with a floor for tables of mostly equal rows."""
    usual, far = (quantile(distances, weights, share) for share in (0.5, 0.9))
    return max(far - usual, 0.05 * float(weights @ distances), _TINY)


def _percentiles(distances: Array, weights: Array) -> tuple[Array, Array]:
    """Ascending distances, and the share of rows beyond each. Half of a tie counts as beyond."""
    distinct, place = np.unique(distances.astype(np.float32), return_inverse=True)
    shares = np.bincount(place, weights)
    tails = np.cumsum(shares[::-1])[::-1] - shares / 2
    kept = np.unique(np.searchsorted(-tails, -_TAILS).clip(max=len(tails) - 1))
    return np.append(0.0, distinct[kept]), np.append(1.0, tails[kept])
