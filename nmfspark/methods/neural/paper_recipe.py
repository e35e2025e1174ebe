"""The thesis's own training, with its misprints mended. Numbers in brackets are its equations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, dense
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.neural.recipe import Recipe
from nmfspark.numerics.activations import FLOOR
from nmfspark.numerics.cost import Cost, Objective
from nmfspark.numerics.network import Layer, Network, Wiring
from nmfspark.numerics.optimisers import Adam, Momentum, stepped

Epoch: TypeAlias = Callable[[Network], tuple[Network, float]]  # the next network, and the loss

_RATE, _MOMENTUM = 0.1, 0.9
_ADAM_RATE, _BATCH_ROWS = 0.001, 32
_PRETRAINED = Wiring((Layer("V", "sigmoid"),), (Layer("W", "sigmoid", non_negative=True),))


@dataclass
class PaperRecipe(Recipe):
    def fit(self) -> Arrays:
        output = self.wiring.decoder[-1].function
        if output == "floored":  # chapter 3
            start = self.inherited() or self._he_start()
            return self._multiplicative(start, self._rows, 0.0, "epochs").weights
        if output == "sigmoid":  # chapters 4 and 5
            return self._stacked(self.inherited() or self._pretrained()).weights
        return self._by_adam(self.inherited() or self._xavier_start()).weights

    def _run(self, network: Network, epoch: Epoch, stage: str, split: str = "all") -> Network:
        record, previous = self.recorder(stage, split), np.inf
        for number in range(1, self.max_epochs + 1):
            network, loss = epoch(network)
            record(loss, number)
            settled, previous = abs(previous - loss) < self.tol * loss, loss
            self.report_stop(settled)
            if settled:
                break
        return network

    def _multiplicative(self, start: Network, rows: Blocks, momentum: float, stage: str) -> Network:
        """V by its gradient (3.3.19, 4.3.10), and W at the rates of (3.3.21) or (4.3.12)."""
        optimiser = Momentum(momentum)

        def epoch(network: Network) -> tuple[Network, float]:
            sums = rows.sum(partial(_sums_and_divisor, network))
            cost, W = self._cost(network, sums), network.weights["W"]
            divisor = sums["divisor"] / (sums["rows"] * rows.width)
            rates = np.divide(W, divisor, out=np.zeros_like(divisor), where=divisor > 0)
            steps = optimiser.steps({"V": cost.gradients["V"]}, _RATE)
            steps = steps | {"W": (-rates * cost.gradients["W"]).astype(W.dtype)}
            return _stepped(network, steps, FLOOR), cost.total

        return self._run(start, epoch, stage)

    def _pretrained(self) -> Network:
        """One shallow network per encoder layer, each on the codes of the one before."""
        rows, k, weights = self._rows, self.training.k, {}
        mirrored = len(self.wiring.decoder) > 1
        for number, (layer, units) in enumerate(zip(self.wiring.encoder, (*self.widths, k)), 1):
            shallow = self._shallow(rows, units, f"pretraining {number}")
            weights[layer.weight] = shallow.weights["V"]
            if mirrored:
                weights[self.wiring.decoder[-number].weight] = shallow.weights["W"]
            rows = rows.map(partial(_encoded, shallow), units)
        if not mirrored:  # §5.3.1: one more, from X straight to k units, gives W
            stage = f"pretraining {len(self.wiring.encoder) + 1}"
            weights["W"] = self._shallow(self._rows, k, stage).weights["W"]
        return Network(self.wiring, weights)

    def _shallow(self, rows: Blocks, units: int, stage: str) -> Network:
        V, W = self._xavier(rows.width, units), self._xavier(units, rows.width)
        start = Network(_PRETRAINED, {"V": V, "W": np.where(W < 0, np.float32(FLOOR), W)})
        return self._multiplicative(start, rows, _MOMENTUM, stage)

    def _stacked(self, start: Network) -> Network:
        """(4.3.30) to (4.3.33) and (5.3.14) to (5.3.17)."""
        optimiser = Momentum(_MOMENTUM)

        def epoch(network: Network) -> tuple[Network, float]:
            cost = self._cost(network, self._rows.sum(network.sums))
            return _stepped(network, optimiser.steps(cost.gradients, _RATE), FLOOR), cost.total

        return self._run(start, epoch, "stacking")

    def _by_adam(self, start: Network) -> Network:
        """Mini-batches of the sample. If that is not all, Adam goes on with one step per pass."""
        adam, sample = Adam(), self.sample.block

        def step(network: Network, sums: Arrays) -> tuple[Network, float]:
            cost = self._cost(network, sums)
            return _stepped(network, adam.steps(cost.gradients, _ADAM_RATE), 0), cost.total

        def mini_batches(network: Network) -> tuple[Network, float]:
            total = 0.0
            for batch in sample[self._random.permutation(len(sample))].tiles(_BATCH_ROWS):
                network, loss = step(network, network.sums(batch))
                total += loss * len(batch)
            return network, total / len(sample)

        if self.sample.whole:
            return self._run(start, mini_batches, "mini-batches")
        network = self._run(start, mini_batches, "mini-batches", "sample")
        return self._run(network, lambda net: step(net, self.data.sum(net.sums)), "epochs")

    def _he_start(self) -> Network:
        """He's start for V, and for W the modified one of §3.2."""
        n, k = self.data.width, self.training.k
        V, W = self._normal((n, k), 2 / n), self._normal((k, n), 2 / k)
        return Network(self.wiring, {"V": V, "W": (W - W.min()) * abs(W.min())})

    def _xavier_start(self) -> Network:
        wiring = self.wiring
        shapes = wiring.shapes(self.data.width, self.widths, self.training.k)
        weights = {
            name: self._xavier(*shape) if len(shape) > 1 else np.zeros(shape, np.float32)
            for name, shape in shapes.items()
        }
        return Network(wiring, weights | {n: np.maximum(weights[n], 0) for n in wiring.bounded})

    def _xavier(self, rows: int, columns: int) -> Array:
        return self._normal((rows, columns), 2 / (rows + columns))

    def _normal(self, shape: tuple[int, int], variance: float) -> Array:
        return self._random.normal(0, variance**0.5, shape).astype(np.float32)

    def _cost(self, network: Network, sums: Arrays) -> Cost:
        return Objective(self.penalty).cost(network, sums)

    @cached_property
    def _rows(self) -> Blocks:
        return Blocks.of(self.sample.block) if self.sample.whole else self.data

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.training.seed)


def _stepped(network: Network, steps: Arrays, floor: float) -> Network:
    return Network(network.wiring, stepped(network.weights, steps, network.wiring.bounded, floor))


def _encoded(network: Network, block: Block) -> Block:
    return replace(block, values=network.encode(block.values), missing=None)


def _sums_and_divisor(network: Network, block: Block) -> Arrays:
    """Also what W is divided by: BᵀX̂ (3.3.21), or after a sigmoid Bᵀ(X̂² + X ∘ X̂²) (4.3.12)."""

    def of_tile(tile: Block) -> Arrays:
        codes = network.encode(tile.values)
        terms = network.decode(codes)
        if network.wiring == _PRETRAINED:
            terms = np.square(terms) * (1 + dense(tile.values))
        if tile.missing is not None:
            terms *= ~dense(tile.missing)
        return {"divisor": (codes.T if tile.weights is None else codes.T * tile.weights) @ terms}

    return network.sums(block) | sum_arrays(map(of_tile, block.tiles()))
