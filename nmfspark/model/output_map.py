"""The order, sign and scale in which a model's factors are published."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.matrix import Array, reciprocal

_DEAD_BELOW = 1e-7  # share of the strongest factor's energy


@dataclass(frozen=True, eq=False)
class OutputMap:
    """embedding = codes[:, order] × scale. A scale of 0 marks a dead factor."""

    order: Array
    scale: Array

    @staticmethod
    def identity(k: int) -> OutputMap:
        return OutputMap(np.arange(k), np.ones(k))

    @staticmethod
    def for_parts(lengths: Array, codes: Array, weights: Array | None) -> OutputMap:
        """Non-negative factors: components of `lengths` become unit, the strongest first.

        `codes` and `weights` are a sample's.
        """
        energy = np.average(np.square(codes, dtype=np.float64), axis=0, weights=weights)
        energy *= np.square(lengths, dtype=np.float64)
        order = np.argsort(-energy, kind="stable")
        alive = energy > _DEAD_BELOW * energy.max()
        return OutputMap(order, np.where(alive, lengths, 0).astype(np.float64)[order])

    @staticmethod
    def for_axes(components: Array) -> OutputMap:
        """Signed factors: order and scale are kept, and each one's largest loading is positive."""
        # Rounding makes the first of several equal loadings win, whatever their last digits.
        sizes = np.abs(components)
        sizes = np.round(sizes / np.maximum(sizes.max(axis=1, keepdims=True), 1e-300), 4)
        largest = components[np.arange(len(components)), sizes.argmax(axis=1)]
        return OutputMap(np.arange(len(components)), np.sign(largest).astype(np.float64))

    @property
    def dead(self) -> Array:
        return np.flatnonzero(self.scale == 0)

    def apply(self, codes: Array) -> Array:
        return np.asarray(codes[:, self.order] * self.scale)

    def undo(self, embedding: Array) -> Array:
        return np.asarray((embedding * reciprocal(self.scale))[:, np.argsort(self.order)])

    def components(self, components: Array) -> Array:
        """Components such that embedding × these = codes × the given ones."""
        return np.asarray(components[self.order] * reciprocal(self.scale)[:, None])
