"""Projected L-BFGS in numpy, with a preconditioner and one evaluation of the cost per step."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.numerics.cost import Cost

_MAX_PAIRS = 10
_HISTORY_CELLS = 1 << 24  # what the pairs may hold, on wide tables
_FIRST_SCALE = 0.5  # encoder and decoder each take a whole Newton step towards the same end


class QuasiNewton:
    """Evaluate the cost at `trial`, `tell` it, and repeat. `best` holds the best weights seen."""

    def __init__(
        self,
        weights: Arrays,
        bounded: Sequence[str],
        precondition: Callable[[Arrays, Arrays], Arrays],
    ) -> None:
        self.trial = self.best = weights
        self.cost: Cost | None = None  # at `best`
        self.promise = np.inf  # the fall in cost that a whole step from `best` should give
        self._precondition, self._bounded = precondition, bounded
        self._shapes = {name: array.shape for name, array in weights.items()}
        self._is_bounded = self._flat(
            {name: np.full(shape, name in bounded) for name, shape in self._shapes.items()}
        )
        self._point = self._trial = self._flat(weights)
        self._gradient = np.zeros(len(self._point), self._point.dtype)
        pairs = np.clip(_HISTORY_CELLS // (2 * len(self._point)), 1, _MAX_PAIRS)
        self._pairs: deque[tuple[Array, Array]] = deque(maxlen=int(pairs))
        self._reach = 1.0  # the share of the whole step to try

    def tell(self, cost: Cost) -> float:
        """Take the cost at `trial`, choose the next trial, and return that cost's total."""
        gradient = self._flat(cost.gradients)
        cost = replace(cost, gradients={})  # on a wide table, every copy of them counts
        if self.cost is not None and np.isfinite(cost.total):
            if len(self._pairs) == self._pairs.maxlen:
                self._pairs.popleft()  # before the new pair takes its memory
            self._pairs.append((self._trial - self._point, gradient - self._gradient))
        if self.cost is None or cost.total < self.cost.total:
            self.best, self.cost = self.trial, cost
            self._point, self._gradient = self._trial, gradient
            self._reach = min(1.0, 2 * self._reach)
        else:
            self._reach *= 0.3
        # Let go of a rejected trial before the next one is made.
        self.trial, self._trial, gradient = self.best, self._point, self._gradient
        direction = self._direction()
        self.promise = -float(self._gradient @ direction) / 2
        direction *= self._reach
        self._trial = np.add(direction, self._point, out=direction)
        self._trial *= ~self._is_bounded | (self._trial > 0)
        self.trial = self._named(self._trial)
        return cost.total

    def propose(self, weights: Arrays) -> None:
        """Make these the next trial."""
        self.trial, self._trial = weights, self._flat(weights)

    def _direction(self) -> Array:
        """The two-loop recursion, among the entries that are not held at their bound."""
        free = ~self._is_bounded | (self._point > 0) | (self._gradient < 0)
        free_by_name = {name: self._named(free)[name] for name in self._bounded}

        def precondition(vector: Array) -> Array:
            solved = self._flat(self._precondition(self._named(vector), free_by_name))
            return np.asarray(np.multiply(solved, free, out=solved))

        direction, used = -self._gradient * free, []
        for step, change in reversed(self._pairs):
            # On a wide table only one pair is kept, for one step, so it needs no copy.
            change = np.multiply(change, free, out=change if self._pairs.maxlen == 1 else None)
            if (curvature := float(step @ change)) > 0:
                share = float(step @ direction) / curvature
                direction -= share * change
                used.append((step, change, curvature, share))
        scale = _FIRST_SCALE
        if used:
            _, change, curvature, _ = used[0]
            scale = curvature / max(float(change @ precondition(change)), curvature / 10)
        direction = precondition(direction)
        direction *= scale
        for step, change, curvature, share in reversed(used):
            direction += (share - float(change @ direction) / curvature) * step
        return np.asarray(np.multiply(direction, free, out=direction))

    def _flat(self, arrays: Arrays) -> Array:
        return np.concatenate([arrays[name].ravel() for name in self._shapes])

    def _named(self, vector: Array) -> Arrays:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes.values()])
        pieces = zip(self._shapes.items(), np.split(vector, ends[:-1].tolist()), strict=True)
        return {name: piece.reshape(shape) for (name, shape), piece in pieces}
