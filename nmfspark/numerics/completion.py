"""Factors from a table's observed cells alone, by variational Bayes (Lim and Teh, 2007).

A cell is `offset + code · part + noise`, with codes ≥ 0 and parts ≥ 0. Codes share one Gaussian
prior and columns share another. Both priors and the noise are learnt from the table, so nothing
needs tuning, and a row or column with few cells stays close to the typical one.

Rows and columns are solved in turn. Each takes its most probable non-negative value, with the
covariance that it would have without that bound. A step costs k² for each observed cell.
Their equations are k × k × rows and k × rows, so that numpy's inner loops run along the long axis.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array, Arrays, with_data
from nmfspark.blocks.partitions import map_in_threads
from nmfspark.numerics import nnls

_MIN_NOISE = 1e-5  # share of the cells' mean square; less is float32 rounding
_MIN_SPREAD = 1e-4  # share of a prior's mean variance that each direction keeps
_SWEEPS, _MAX_ROUNDS = 3, 100  # a round of sweeps, after which settled columns drop out
_SETTLED = 1e-3  # posterior deviations


@dataclass(frozen=True, eq=False)
class Completion:
    """The fields are the model's stored arrays."""

    W: Array  # k × n
    offset: Array  # n
    uncertainty: Array  # n × pairs: the covariance of each column's [part, offset], packed
    code_prior: Array  # (1 + k) × k: the mean, then the covariance
    column_prior: Array  # (2 + k) × (k + 1), likewise
    noise: Array  # one number: the variance of a cell about its rebuilt value

    def to_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def codes(self, cells: sparse.csr_array) -> Array:
        """rows × k, for rows whose stored cells are the observed ones."""
        solved = [np.empty((0, len(self.W)))]
        for grams, targets in self._row_equations(cells):
            free = np.linalg.solve(grams.T, targets.T[..., None])[..., 0].T
            solved.append(_non_negative(grams, targets, free).T)
        return np.concatenate(solved)

    def sums(self, cells: sparse.csr_array, weights: Array | None) -> Arrays:
        """Solve each row's code, and sum what `updated` needs."""
        k, parts = len(self.W), []
        for grams, targets in self._row_equations(cells):
            covariances = _inverses(grams)
            codes = _non_negative(grams, targets, _times(covariances, targets))
            codes = np.vstack([codes, np.ones(codes.shape[1])])  # the 1 multiplies the offset
            squares = codes[:, None] * codes
            squares[:k, :k] += covariances
            parts.append(_packed(squares))
        weights = np.ones(cells.shape[0]) if weights is None else weights
        squares = (np.concatenate(parts) * weights[:, None]).astype(cells.dtype, order="C")
        codes = np.ascontiguousarray(squares[:, _places(k + 1)[k]])
        return {
            "grams": _pattern(cells).T @ squares,
            "cross": cells.T @ codes,
            "squares": squares.sum(axis=0, dtype=np.float64),
            "energy": weights @ with_data(cells, np.square(cells.data, dtype=float)).sum(axis=1),
        }

    def updated(self, sums: Arrays) -> Completion:
        """Solve each column for the codes behind `sums`, then fit the priors and the noise."""
        k, counts = len(self.W), sums["grams"][:, -1]
        solved = map_in_threads(partial(self._columns, sums), _tiles(len(counts), k + 1))
        columns, uncertainty, changes = map(np.concatenate, zip(*solved))
        error = float(sums["energy"] + changes.sum())
        seen = counts > 0
        squares = columns[seen].T @ columns[seen] / seen.sum()
        squares += uncertainty[seen].mean(axis=0, dtype=np.float64)[_places(k + 1)]
        code_squares = sums["squares"][_places(k + 1)] / sums["squares"][-1]
        return Completion(
            np.ascontiguousarray(columns[:, :k].T),
            columns[:, k].copy(),
            uncertainty,
            _prior(code_squares[k, :k], code_squares[:k, :k]),
            _prior(columns[seen].mean(axis=0), squares),
            np.array([max(error, _MIN_NOISE * sums["energy"]) / counts.sum()]),
        )

    def _columns(self, sums: Arrays, tile: slice) -> tuple[Array, Array, Array]:
        """Each column's [part, offset], its covariance, and their effect on the squared error."""
        k, noise = len(self.W), self.noise[0]
        precision, pull = _natural(self.column_prior)
        grams, cross = _unpacked(sums["grams"][tile], k + 1), sums["cross"][tile].T.copy()
        posterior, targets = grams / noise, cross / noise + pull
        posterior += precision
        covariances = _inverses(posterior)
        solved = _with_bounded_parts(_times(covariances, targets), covariances)
        change = np.vdot(solved, _times(grams, solved) - 2 * cross) + np.vdot(grams, covariances)
        return solved.T, _packed(covariances).astype(np.float32, order="C"), np.array([change])

    @cached_property
    def _column_squares(self) -> Array:
        """n × pairs: the expected products among each column's [part, offset]."""
        columns = np.column_stack([self.W.T, self.offset])
        first, second = np.triu_indices(columns.shape[1])
        return np.ascontiguousarray(columns[:, first] * columns[:, second] + self.uncertainty)

    def _row_equations(self, cells: sparse.csr_array) -> Iterator[tuple[Array, Array]]:
        """For a tile of rows at a time, G and t such that a code minimises ½ bGbᵀ - b·t."""
        k, noise = len(self.W), self.noise[0]
        precision, pull = _natural(self.code_prior)
        squares = self._column_squares.astype(cells.dtype, copy=False)
        parts = np.ascontiguousarray(self.W.T, cells.dtype)
        for tile in _tiles(cells.shape[0], k):
            rows = cells if tile.stop - tile.start == cells.shape[0] else cells[tile, :]
            grams = _unpacked(_pattern(rows) @ squares, k + 1)
            targets = np.subtract((rows @ parts).T, grams[:k, k], order="C")
            yield grams[:k, :k] / noise + precision, targets / noise + pull


def pair_count(k: int) -> int:
    """How many numbers a column's packed covariance has."""
    return (k + 1) * (k + 2) // 2


def _with_bounded_parts(free: Array, covariances: Array) -> Array:
    """The most probable [part, offset] with part ≥ 0, by coordinate ascent on the dual (Hildreth).

    Few of a column's bounds bind, so pushing on those settles in far fewer sweeps than the primal.
    """
    k, solved, places = len(free) - 1, free.copy(), np.arange(free.shape[1])
    values, pushes, unsettled = free, np.zeros_like(free), (free[:k] < 0).any(axis=0)
    for _ in range(_MAX_ROUNDS):
        if not unsettled.any():
            break
        kept = (a.compress(unsettled, -1) for a in (places, values, pushes, covariances))
        places, values, pushes, covariances = kept
        for j in [*range(k)] * _SWEEPS:
            push = np.maximum(-values[j] / covariances[j, j], -pushes[j])
            pushes[j] += push
            values += covariances[j] * push
        solved[:, places] = values * (pushes == 0)
        gaps = np.where(pushes > 0, values, np.minimum(values, 0))[:k]
        unsettled = (gaps**2 > _SETTLED**2 * np.einsum("jjn->jn", covariances)[:k]).any(axis=0)
    solved[:k] = np.maximum(solved[:k], 0)
    return solved


def _inverses(grams: Array) -> Array:
    """Of positive definite matrices, by bordering. LAPACK is slow on so many small ones."""
    inverses = np.empty_like(grams)
    for j in range(len(grams)):
        solved = _times(inverses[:j, :j], grams[j, :j])
        inverses[j, j] = 1 / (grams[j, j] - (solved * grams[j, :j]).sum(axis=0))
        inverses[j, :j] = inverses[:j, j] = -solved * inverses[j, j]
        inverses[:j, :j] -= solved[:, None] * inverses[j, :j]
    return inverses


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("ijn,jn->in", matrices, vectors))


def _prior(mean: Array, squares: Array) -> Array:
    covariance = squares - np.outer(mean, mean)
    return np.vstack(
        [mean, covariance + _MIN_SPREAD * np.eye(len(mean)) * squares.diagonal().mean()]
    )


def _natural(prior: Array) -> tuple[Array, Array]:
    """A Gaussian's precision, and its product with the mean."""
    precision = np.linalg.inv(prior[1:])
    return precision[..., None], (precision @ prior[0])[:, None]


def _pattern(cells: sparse.csr_array) -> sparse.csr_array:
    return with_data(cells, np.ones_like(cells.data))


def _packed(symmetric: Array) -> Array:
    """The upper triangle of each matrix, as a row."""
    return np.asarray(symmetric[np.triu_indices(len(symmetric))].T)


def _unpacked(packed: Array, size: int) -> Array:
    return np.asarray(packed.T.astype(np.float64, order="C")[_places(size)])


def _places(size: int) -> Array:
    """size × size: where each entry of a symmetric matrix lies in its packed row."""
    places = np.zeros((size, size), np.intp)
    places[np.triu_indices(size)] = np.arange(size * (size + 1) // 2)
    return np.asarray(np.maximum(places, places.T))


def _non_negative(grams: Array, targets: Array, free: Array) -> Array:
    """The minima at or above 0, given the `free` ones, of which most are there already."""
    solved = np.maximum(free, 0)
    if len(bound := np.flatnonzero((free < 0).any(axis=0))):
        solved[:, bound] = nnls.solve(
            grams.take(bound, 2), targets.T[bound], start=solved.T[bound]
        ).T
    return solved


def _tiles(count: int, size: int) -> list[slice]:
    step = max(nnls.rows_at_once(size) // 2, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
