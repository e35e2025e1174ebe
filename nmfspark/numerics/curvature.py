"""An approximate Newton step for a network, so that even the first pass gains much.

Each array's Gauss-Newton matrix is taken as a Kronecker product of its input's second moment
and the curvature at its output (Martens and Grosse, 2015; Botev, Ritter and Barber, 2017).
"""

from __future__ import annotations

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.numerics.cost import Objective
from nmfspark.numerics.head import HEAD, with_ones
from nmfspark.numerics.network import Network
from nmfspark.numerics.spectrum import Spectrum, row_shares

_DAMPING = 0.03  # of the mean eigenvalue
_HEAD_SHRINKAGE = 0.2  # a label often turns on weak axes, such as rare flags
_TINY = 1e-12


class Curvature:
    """Estimated on a sample, whose `spectrum` stands in for the n × n moment of X."""

    def __init__(
        self, network: Network, sample: Block, spectrum: Spectrum, objective: Objective
    ) -> None:
        restraint = objective.tie + objective.anchor
        self._spectrum, self._width = spectrum, sample.width
        # Few rows say little about the weak axes, so steps along those are kept short.
        shrinkage = max(_DAMPING, min(1, sample.width / len(sample)))
        shrinkage *= _HEAD_SHRINKAGE if network.wiring.head else 1
        self._damping = max(shrinkage * spectrum.energy / sample.width + restraint, _TINY)
        self._readers = network.wiring.readers
        self._moments: Arrays = {}  # of each later layer's input
        self._at_output: Arrays = {}  # inverses; none for the last layer, where it is I

        layers, shares = network.wiring.layers, row_shares(sample)
        outputs = network.outputs(sample.values)
        for layer, inputs in zip(layers[1:], outputs, strict=True):
            self._moments[layer.weight] = _damped((inputs * shares) @ inputs.T, restraint)
        self._at_input = {name: np.linalg.inv(moment) for name, moment in self._moments.items()}
        curvature = None
        for index in reversed(range(len(outputs))):
            layer, onward = layers[index], network.weights[layers[index + 1].weight]
            curvature = (onward if curvature is None else onward @ curvature) @ onward.T
            if network.wiring.head and index == len(network.wiring.encoder) - 1:
                curvature += self._through_head(network, outputs[index], sample, objective.prior)
            if layer.activation.slope:
                slopes = layer.activation.slope(outputs[index]).astype(shares.dtype)
                curvature *= (slopes * shares) @ slopes.T
            # A layer that feeds nothing yet has no curvature, so damping must limit its step.
            inverse = np.linalg.inv(_damped(curvature, _DAMPING + min(restraint, 1) ** 0.5))
            self._at_output |= {
                name: inverse for name in (layer.weight, layer.bias, layer.guide) if name
            }

    def _through_head(self, network: Network, codes: Array, sample: Block, prior: float) -> Array:
        """Keep the head's own two factors, and return what it adds to the codes' curvature."""
        head, weights = network.wiring.head, network.weights[HEAD]
        assert head is not None and sample.labels is not None
        inputs, shares = with_ones(codes), row_shares(sample) * head.row_weights(sample.labels)
        at_scores = head.curvature(weights, codes, shares)
        moment = (inputs * shares) @ inputs.T / shares.sum()
        pull = prior * head.error / at_scores.diagonal().mean()
        self._at_input[HEAD] = np.linalg.inv(_damped(moment, pull))
        self._at_output[HEAD] = np.linalg.inv(at_scores)
        return np.asarray(weights[:-1] @ at_scores @ weights[:-1].T)

    def solve(self, gradients: Arrays, free: Arrays) -> Arrays:
        """Curvature⁻¹ · gradients. `free` marks the entries of bounded arrays that may move."""
        steps = {}
        for name, step in gradients.items():
            if name in self._readers:
                step = self._spectrum.solve(step, self._damping)
            elif name in free and name not in self._at_output:
                step = _solve_free(self._moments[name], step, free[name])
            elif name in self._at_input:
                step = self._at_input[name] @ step
            if name in self._at_output:
                step = step @ self._at_output[name]
            steps[name] = step * self._width
        return steps


def _damped(matrix: Array, extra: float) -> Array:
    damping = max(_DAMPING * float(matrix.diagonal().mean()) + extra, _TINY)
    return np.asarray(matrix + damping * np.eye(len(matrix), dtype=matrix.dtype))


def _solve_free(moment: Array, right: Array, free: Array) -> Array:
    """Each column's system on its own free entries, by a Gauss-Seidel sweep there and back."""
    solution = np.zeros_like(right)
    for row in (*range(len(moment)), *reversed(range(len(moment) - 1))):
        solution[row] += (right[row] - moment[row] @ solution) * free[row] / moment[row, row]
    return solution
