"""The cost that networks minimise: ‖X - X̂‖² / 2mn + λ‖A - I‖² / 2n²."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.numerics.head import HEAD
from nmfspark.numerics.network import Network


@dataclass(frozen=True, eq=False)
class Cost:
    error: float  # the first term
    extra: float  # the others
    gradients: Arrays  # of the total
    label_loss: float = 0  # the head's part of `extra`

    @property
    def total(self) -> float:
        return self.error + self.extra


@dataclass(frozen=True, eq=False)
class Objective:
    """What is added to the error. The last three restrain a network that has few rows."""

    penalty: float = 0  # λ
    tie: float = 0  # weight of ‖V - Wᵀ‖² / 2n, in a shallow network
    anchor: float = 0  # weight of ‖weights - start‖² / 2n
    start: Arrays = field(default_factory=dict)
    prior: float = 0  # weight of (‖encoder - start‖² + ‖head‖²) / 2n, as a share of `Head.error`

    def cost(self, network: Network, sums: Arrays) -> Cost:
        """From the totals of `Network.sums`. The extra terms are added once, after dividing."""
        weights = network.weights
        width = len(weights[network.wiring.encoder[0].weight])
        per_cell = 1 / (float(sums["rows"]) * width)
        gradients = {
            name: (sums[name] * per_cell).astype(array.dtype, copy=False)
            for name, array in weights.items()
        }
        extra = label_loss = float(sums.get("label_loss", 0)) * per_cell
        head = network.wiring.head
        for strength, term in (
            (self.penalty / width**2, _distance_from_identity),
            (self.tie / width, _distance_from_transpose),
            (self.anchor / width, self._distance_from_start),
            (self.prior * head.error / width if head else 0, self._supervised_distance),
        ):
            if strength:
                distance, pulls = term(network)
                extra += strength * distance
                for name, pull in pulls.items():
                    gradients[name] += strength * pull
        return Cost(float(sums["loss"]) * per_cell, extra, gradients, label_loss)

    def _distance_from_start(self, network: Network) -> tuple[float, Arrays]:
        moved = {name: network.weights[name] - start for name, start in self.start.items()}
        return _half_squares(moved), moved

    def _supervised_distance(self, network: Network) -> tuple[float, Arrays]:
        """Of the encoder from its start, and of the head from 0. Biases are free."""
        encoder = network.wiring.encoder
        names = [name for layer in encoder for name in (layer.weight, layer.guide) if name]
        moved = {name: network.weights[name] - self.start[name] for name in names}
        moved[HEAD] = network.weights[HEAD].copy()
        moved[HEAD][-1] = 0
        return _half_squares(moved), moved


def _half_squares(arrays: Arrays) -> float:
    return sum(float(np.vdot(array, array)) for array in arrays.values()) / 2


def _distance_from_transpose(network: Network) -> tuple[float, Arrays]:
    V, W = (layer.weight for layer in network.wiring.layers)
    gap = network.weights[V] - network.weights[W].T
    return float(np.vdot(gap, gap)) / 2, {V: gap, W: -gap.T}


def _distance_from_identity(network: Network) -> tuple[float, Arrays]:
    """½‖A - I‖² and its gradients, where A = VW is the product of all layers and never formed."""
    encoder = {layer.weight: network.weights[layer.weight] for layer in network.wiring.encoder}
    decoder = {layer.weight: network.weights[layer.weight].T for layer in network.wiring.decoder}
    decoder = dict(reversed(decoder.items()))
    V, Wt = _product(list(encoder.values())), _product(list(decoder.values()))  # both n × k
    VtV, WWt = V.T @ V, Wt.T @ Wt
    distance = (float(np.vdot(VtV, WWt)) - 2 * float(np.einsum("ij,ij->", V, Wt)) + len(V)) / 2
    transposed = _through_product(decoder, Wt @ VtV - V)
    pulls = _through_product(encoder, V @ WWt - Wt)
    return distance, pulls | {name: pull.T for name, pull in transposed.items()}


def _product(matrices: list[Array]) -> Array:
    """Multiplied from the right, where the matrices are narrowest."""
    return reduce(lambda right, left: left @ right, reversed(matrices))


def _through_product(factors: Arrays, gradient: Array) -> Arrays:
    """Each factor's gradient, from the gradient of their product."""
    matrices, gradients = list(factors.values()), {}
    for index, name in enumerate(factors):
        if later := matrices[index + 1 :]:
            gradients[name] = gradient @ _product(later).T
            gradient = matrices[index].T @ gradient
        else:
            gradients[name] = gradient
    return gradients
