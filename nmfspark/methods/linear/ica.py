"""Independent component analysis, with FastICA's contrast (Hyvärinen, 1999).

Rotates the whitened principal scores until each one's mean of log cosh is furthest from a
Gaussian's. The step is the approximate Newton step of Ablin, Cardoso and Gramfort (2018).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.linear.base import Linear, oriented
from nmfspark.model.iterative import Iterative, Update
from nmfspark.model.method import Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.moments import principal_axes, row_weights

_SAMPLE_ROWS = 30_000
_GAUSSIAN_LOG_COSH = 0.374567207491438
_LEAST_CURVATURE = 0.02  # two Gaussian scores have no best rotation
_LARGEST_TURN = 0.5  # radians


@dataclass(frozen=True)
class ICA(Linear, Iterative):
    """Sources of variance 1 that are as independent as a rotation can make them."""

    name = "ica"
    centres = True
    keeps_units = False

    def fit(self, data: Blocks, training: Training) -> Arrays:
        axes = oriented(principal_axes(data, training.k, training.seed))
        count = np.count_nonzero(axes.variances)
        whitening = axes.whitening[:, :count]
        colouring = (np.sqrt(axes.variances)[:, None] * axes.vectors)[:count]
        V, W = np.zeros((data.width, training.k)), np.zeros((training.k, data.width))
        if count:
            mixed = np.random.default_rng(training.seed).standard_normal((count, count))
            if training.start:
                mixed = colouring @ training.start["V"][:, :count]
            state = {"rotation": _nearest_rotation(mixed), "rate": np.ones(()), "turn": 0 * mixed}
            step, sample = partial(_step, whitening), self.draw(data, training, _SAMPLE_ROWS)
            state = self.settle(step, state, Blocks.of(sample.block))
            rotation = self.refine(step, state, data, sample, training)["rotation"]
            V[:, :count], W[:count] = whitening @ rotation, rotation.T @ colouring
        return {"V": V, "W": W}

    @property
    def sample_tol(self) -> float:
        return self.tol / 10_000  # the contrast is flat at a saddle, and a step is very cheap

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        order = np.argsort(-np.linalg.norm(arrays["W"], axis=1), kind="stable")
        return OutputMap(order, OutputMap.for_axes(arrays["W"]).scale[order])


def _step(whitening: Array, data: Blocks, state: Arrays) -> Update:
    V = (whitening @ state["rotation"]).astype(np.float32)
    totals = data.sum(partial(_contrast_sums, V=V))
    moments, slopes, contrast = (totals[n] / totals["rows"] for n in ("moments", "slopes", "logs"))
    curvature = slopes - np.diag(moments)
    signed = np.sign(curvature)[:, None] * moments
    gradient = signed - signed.T
    turn = gradient / np.maximum(np.add.outer(abs(curvature), abs(curvature)), _LEAST_CURVATURE)
    # The curvature is exact only for independent sources, so slow down on turning back.
    rate = np.minimum(state["rate"] * (0.5 if np.vdot(turn, state["turn"]) < 0 else 1.2), 1)
    length = min(float(rate), _LARGEST_TURN / max(float(np.linalg.norm(turn, 2)), 1e-30))
    rotation = state["rotation"] @ _nearest_rotation(np.eye(len(turn)) + length * turn)
    distance = np.abs(contrast - _GAUSSIAN_LOG_COSH).sum()
    gain = length * np.vdot(turn, gradient) / 4 / distance
    return Update({"rotation": rotation, "rate": rate, "turn": turn}, -distance, gain)


def _contrast_sums(block: Block, V: Array) -> Arrays:
    sources, weights = block.values @ V, row_weights(block)
    squashed = np.tanh(sources)
    return {
        "rows": weights.sum(),
        "moments": (squashed.T * weights) @ sources,
        "slopes": weights @ (1 - np.square(squashed)),
        "logs": weights @ (np.abs(sources) - np.log(1 + np.abs(squashed))),  # log cosh
    }


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)
