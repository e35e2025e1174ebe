"""First-order optimisers. Each turns gradients into steps, and keeps its own state."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from nmfspark.blocks.block import Block, concatenate
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.numerics.spectrum import row_shares

_HEAVY = 8  # times the mean weighted energy of a row


@dataclass
class Momentum:
    momentum: float
    _velocity: Arrays = field(default_factory=dict)

    def steps(self, gradients: Arrays, rate: float) -> Arrays:
        self._velocity = {
            name: self.momentum * self._velocity.get(name, 0) - rate * gradient
            for name, gradient in gradients.items()
        }
        return self._velocity


@dataclass
class Adam:
    """Kingma and Ba (2015)."""

    epsilon: float = 1e-8
    decays: tuple[float, float] = (0.9, 0.999)
    _count: int = 0
    _means: Arrays = field(default_factory=dict)
    _squares: Arrays = field(default_factory=dict)

    def steps(self, gradients: Arrays, rate: float) -> Arrays:
        self._count += 1
        # These shares give the bias-corrected averages directly.
        first, second = ((1 - decay) / (1 - decay**self._count) for decay in self.decays)
        steps = {}
        for name, gradient in gradients.items():
            if self._count == 1:
                self._means[name], self._squares[name] = gradient * 0, gradient * 0
            mean, square = self._means[name], self._squares[name]
            mean += first * (gradient - mean)
            square += second * (gradient * gradient - square)
            steps[name] = -rate * mean / (np.sqrt(square) + self.epsilon)
        return steps


@dataclass
class CentredAdam(Adam):
    """Adam as if X had a mean of 0: a step of weights that read X also steps their bias back.

    Folded columns are all positive, so otherwise a step mostly moves its unit's mean.
    """

    mean: Array = field(kw_only=True)  # of X
    biases: dict[str, str] = field(kw_only=True)  # of the arrays that read X
    speeds: dict[str, float] = field(kw_only=True)  # for arrays with a rate of their own

    def steps(self, gradients: Arrays, rate: float) -> Arrays:
        centred = {
            name: gradients[name] - np.outer(self.mean, gradients[bias])
            for name, bias in self.biases.items()
        }
        steps = super().steps(gradients | centred, rate)
        for name, speed in self.speeds.items():
            steps[name] *= speed
        for name, bias in self.biases.items():
            steps[bias] -= self.mean @ steps[name]
        return steps


def stepped(weights: Arrays, steps: Arrays, bounded: list[str], floor: float = 0) -> Arrays:
    """The weights after a step, with `floor` for the negative entries of the bounded arrays."""
    moved = {name: array + steps[name] for name, array in weights.items()}
    for name in bounded:
        moved[name][moved[name] < 0] = floor
    return moved


def mini_batches(sample: Block, size: int) -> list[Block]:
    """A sample in batches of about `size` rows, whose weights add up to the sample's.

    A row of great energy would jolt the weights once an epoch, so every batch gets a share of it.
    """
    count = max(1, len(sample) // size)
    shares = row_shares(sample) * len(sample)
    energies = shares * row_energy(sample.values)
    heaviest = np.argsort(-energies, kind="stable")[: size // 4]
    heavy = heaviest[energies[heaviest] > _HEAVY * energies.mean()]
    if count == 1 or not len(heavy):
        return _key_ranges(sample, count)
    sample = replace(sample, weights=shares)
    batches = _key_ranges(sample[np.delete(np.arange(len(sample)), heavy)], count)
    shared = replace(sample[heavy], weights=shares[heavy] / len(batches))
    return [concatenate([batch, shared]) for batch in batches]


def _key_ranges(rows: Block, count: int) -> list[Block]:
    """Cut by key, so that one row more or less changes only its own batch."""
    assert rows.keys is not None
    cuts = np.searchsorted(rows.keys / 2.0**64, np.arange(1, count) / count)
    return [rows[start:end] for start, end in pairwise([0, *cuts, len(rows)]) if end > start]
