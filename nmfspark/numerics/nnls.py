"""Many small non-negative or lasso least-squares problems at once, one for each row.

Each row's code b minimises ½ bGbᵀ - b·t + l1 ‖b‖₁, with b ≥ 0 unless it is `signed`. G is one
k × k matrix for all rows, or k × k × rows. Inside, arrays are k × rows, so that one factor's
values lie together.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nmfspark.blocks.matrix import Array, Mask

EXACT = 1e-10  # tolerances, relative to the size of a row's code
ROUGH = 3e-3  # enough for training: the loss is off by its square
_RIDGE = 1e-9  # on a unit diagonal; it makes the solution unique when factors coincide
_MAX_REFLECTIONS = 400  # past this, solving each row's equations is cheaper
_SWEEPS = 12
_STRAGGLERS = 0.02  # solving this share of the rows costs about as much as a sweep of them all
_TILE_CELLS = 1 << 15
_GRAM_CELLS = 1 << 19


def solve(
    gram: Array,
    targets: Array,
    l1: float = 0.0,
    signed: bool = False,
    tolerance: float = EXACT,
    start: Array | None = None,
) -> Array:
    """rows × k codes for rows × k `targets`. Pass at most `rows_at_once` per-row grams.

    `start` is a feasible guess that has nearly the right zeros, which saves searching for them.
    """
    k = len(gram)
    diagonal = gram[np.arange(k), np.arange(k)].reshape(k, -1)
    alive = diagonal > np.finfo(gram.dtype).eps ** 2 * diagonal.max(axis=0)
    gain = alive / np.sqrt(np.where(alive, diagonal, 1))
    per_row = gain if gram.ndim == 3 else gain[:, 0]
    unit = gram * per_row
    unit *= per_row[:, None]
    unit[np.arange(k), np.arange(k)] = 1 + _RIDGE
    gain = gain.astype(targets.dtype)
    scaled = np.multiply(targets.T if signed or not l1 else targets.T - l1, gain, order="C")
    problem = _Problem(unit, scaled, l1 * gain if signed else None)
    if start is not None:
        codes = _by_active_sets(problem, start.T * np.sqrt(diagonal), tolerance)
    else:
        codes = (_by_reflection if gram.ndim == 2 else _by_sweeps)(problem, tolerance)
    codes *= gain
    return codes.T


def rows_at_once(k: int) -> int:
    return max(1, _GRAM_CELLS // k**2)


def weighted_grams(W: Array, weights: Mask) -> Array:
    """k × k × rows: W diag(w) Wᵀ for each row w of `weights`, which may be sparse."""
    k = len(W)
    weights = weights.astype(W.dtype)
    if W.size * k <= _GRAM_CELLS and isinstance(weights, np.ndarray):  # one product is quicker
        return np.asarray((W[:, None] * W).reshape(k * k, -1) @ weights.T).reshape(k, k, -1)
    grams = np.empty((k, k, weights.shape[0]), W.dtype)
    for j in range(k):
        grams[j, j:] = grams[j:, j] = (W[j:] * W[j]) @ weights.T
    return grams


@dataclass(frozen=True, eq=False)
class _Problem:
    gram: Array  # with a unit diagonal
    targets: Array
    thresholds: Array | None  # the lasso's; None for non-negative codes

    def __getitem__(self, rows: slice | Array) -> _Problem:
        gram = self.gram if self.gram.ndim == 2 else self.gram[..., rows]
        problem = replace(self, gram=gram, targets=self.targets[:, rows])
        if self.thresholds is None:
            return problem
        thresholds = np.broadcast_to(self.thresholds, self.targets.shape)
        return replace(problem, thresholds=thresholds[:, rows])

    def pull(self, codes: Array, factors: int | slice = slice(None)) -> Array:
        """Minus the gradient of the quadratic."""
        gram = self.gram[factors]
        shared = self.gram.ndim == 2
        return np.asarray(
            self.targets[factors]
            - (gram @ codes if shared else np.einsum("...jr,jr->...r", gram, codes))
        )

    def shrunk(self, values: Array, factors: int | slice = slice(None)) -> Array:
        if self.thresholds is None:
            return np.asarray(np.maximum(values, 0))
        return np.asarray(values - _clipped(values, self.thresholds[factors]))

    def sweep(self, codes: Array) -> None:
        for j in range(len(codes)):
            codes[j] = self.shrunk(codes[j] + self.pull(codes, j), j)


def _clipped(values: Array, bound: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(values, -bound), bound))


def _by_reflection(problem: _Problem, tolerance: float) -> Array:
    """Peaceman-Rachford splitting: one product a step, at a rate that G alone decides."""
    values, vectors = np.linalg.eigh(problem.gram.astype(np.float64))
    values = np.maximum(values, _RIDGE)
    middle = np.sqrt(values[0] * values[-1])
    rate = max((values[-1] - middle) / (values[-1] + middle), EXACT)
    steps = int(np.ceil(np.log(tolerance) / np.log(rate)))
    converges = steps <= _MAX_REFLECTIONS
    if not converges:  # the steps then only guess which codes are zero
        middle, steps = max(middle, 0.05), 4 * _SWEEPS
    dtype, (k, rows) = problem.targets.dtype, problem.targets.shape
    inverse = 2 * (vectors / (values + middle)) @ vectors.T
    inverse, mirror = inverse.astype(dtype), (middle * inverse - np.eye(k)).astype(dtype)
    bound = None if problem.thresholds is None else (problem.thresholds / middle).astype(dtype)
    codes = np.empty_like(problem.targets)
    for tile in _slices(rows, max(_TILE_CELLS // k, 256)):
        offset = inverse @ problem.targets[:, tile]
        point, reflected = offset.copy(), np.empty_like(offset)
        for _ in range(steps):
            if bound is None:
                np.abs(point, out=reflected)
            else:
                np.subtract(point, 2 * _clipped(point, bound), out=reflected)
            np.matmul(mirror, reflected, out=point)
            point += offset
        codes[:, tile] = replace(problem, thresholds=bound).shrunk(point)
    if not converges:
        for tile in _slices(rows, rows_at_once(k)):
            codes[:, tile] = _by_active_sets(problem[tile], codes[:, tile], tolerance)
    return codes


def _by_sweeps(problem: _Problem, tolerance: float) -> Array:
    """Coordinate descent while most rows gain from it, then active sets for the unsolved."""
    codes = np.zeros_like(problem.targets)
    for _ in range(_SWEEPS):
        before = codes.copy()
        problem.sweep(codes)
        moved, size = np.abs(codes - before).max(axis=0), np.abs(codes).max(axis=0)
        if np.mean(moved > max(tolerance, ROUGH) * size) < _STRAGGLERS:
            break
    rows = np.flatnonzero(moved > tolerance * size)
    codes[:, rows] = _by_active_sets(problem[rows], codes[:, rows], tolerance)
    return codes


def _by_active_sets(problem: _Problem, start: Array, tolerance: float) -> Array:
    """Solve on each row's non-zero codes, and let a sweep add more, until none would help."""
    codes, rows = start.astype(np.float64), np.arange(start.shape[1])
    slack = tolerance / 100 * np.abs(problem.targets).max(axis=0)
    for _ in range(4 * len(codes) + _SWEEPS):  # a guard against rounding; a few rounds are usual
        if not len(rows):
            break
        part = problem[rows]
        best = _best_on_support(part, codes[:, rows])
        wanted = np.abs(part.shrunk(part.pull(best))) * (best == 0)
        unsolved = wanted.max(axis=0) > slack[rows]
        codes[:, rows] = best
        rows, best = rows[unsolved], best[:, unsolved]
        part[unsolved].sweep(best)
        codes[:, rows] = best
    return codes


def _best_on_support(problem: _Problem, codes: Array) -> Array:
    """Move towards the minimum for the present signs, dropping each code that reaches zero."""
    k, rows = len(codes), np.arange(codes.shape[1])
    while len(rows):
        part, now = problem[rows], codes[:, rows]
        signs = np.sign(now)
        free = np.ascontiguousarray(signs.T != 0)
        grams = part.gram if part.gram.ndim == 2 else np.moveaxis(part.gram, 2, 0)
        systems = np.where(free[:, :, None] & free[:, None, :], grams, np.float64(0))
        systems = systems.astype(np.float64, copy=False)
        systems[:, np.arange(k), np.arange(k)] = 1 + _RIDGE
        targets = part.targets - (0 if part.thresholds is None else signs * part.thresholds)
        goal = np.linalg.solve(systems, (targets.T * free)[..., None])[..., 0].T
        crosses = goal * signs < 0
        reach = np.divide(now, now - goal, out=np.ones_like(now), where=crosses)
        step = reach.min(axis=0)
        codes[:, rows] = np.where(crosses & (reach == step), 0, now + step * (goal - now))
        rows = rows[crosses.any(axis=0)]
    return codes


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]
