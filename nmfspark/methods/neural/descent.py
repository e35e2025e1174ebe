"""The two training loops of the default recipe."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.neural.look_ahead import look_ahead
from nmfspark.numerics.cost import Objective
from nmfspark.numerics.curvature import Curvature
from nmfspark.numerics.network import Network
from nmfspark.numerics.optimisers import Adam, mini_batches, stepped
from nmfspark.numerics.quasi_newton import QuasiNewton

Record: TypeAlias = Callable[[float, int], None]  # takes a loss and its epoch

_EXACT = 1e-4  # when stopping, an error below this share of the energy counts as that much
_LAST_GAIN = 20  # times tol. An epoch leaves the next a tenth to a fifth of its own gain.
_BATCH_ROWS = 256
_RATE = 0.2  # over √n, which is the size of a weight
# Far above Adam's usual ε: small gradients then take small steps, so that rounding errors in the
# data do not grow into another model.
_EPSILON = 0.03
_FOLLOW = 0.02  # share of the way to a batch's error that `Head.error` moves
_WORK = 4e7  # steps × weights
MIN_STEPS, _MAX_STEPS, MAX_EPOCHS = 50, 3000, 200


def descend(
    network: Network,
    data: Blocks,
    objective: Objective,
    curvature: Curvature,
    epochs: int,
    tol: float,
    record: Record,
    sample: Block | None = None,
) -> tuple[Network, bool]:
    """Quasi-Newton steps: the best network in at most `epochs` passes, and whether it settled.

    With a `sample` of the data, each pass gives several steps, until the sample misleads.
    """
    wiring = network.wiring
    search = QuasiNewton(network.weights, wiring.bounded, curvature.solve)
    for epoch in range(1, epochs + 1):
        before, trial = search.cost, Network(wiring, search.trial)
        cost = objective.cost(trial, data.sum(trial.sums))
        record(total := search.tell(cost), epoch)
        loss = (before or cost).error + (before or cost).label_loss
        enough = tol * max(loss, _EXACT * data.energy / data.width, 1e-30)
        # Going by what the next steps promise saves the pass that would confirm them.
        if sample and search.best is trial.weights:
            ahead, gain = look_ahead(trial, cost, sample, objective, curvature)
            if max(gain, search.promise) < _LAST_GAIN * enough:
                return Network(wiring, ahead), True
            if gain > 0:
                search.propose(ahead)
        else:
            sample = None
            if before and search.promise < enough and abs(before.total - total) < 3 * enough:
                return Network(wiring, search.best), True
        del cost, trial  # on a wide table, they take as much memory as the next pass
    return Network(wiring, search.best), False


@dataclass(frozen=True)
class Pace:
    """How to anneal."""

    adam: Adam
    batch_rows: int
    steps: float


def usual_pace(network: Network, sample: Block) -> Pace:
    steps = min(max(_WORK / network.size, MIN_STEPS), _MAX_STEPS)
    return Pace(Adam(_EPSILON / sample.width), _BATCH_ROWS, steps)


def anneal(
    network: Network, sample: Block, objective: Objective, pace: Pace, seed: int, record: Record
) -> Network:
    """Mini-batch Adam, at a rate that rises briefly and then falls to 0."""
    wiring, batches = network.wiring, mini_batches(sample, pace.batch_rows)
    epochs = min(int(np.ceil(pace.steps / len(batches))), MAX_EPOCHS)
    progress = (np.arange(epochs * len(batches)) + 0.5) / (epochs * len(batches))
    rates = _RATE / np.sqrt(sample.width) * np.minimum(20 * progress, 1 - progress)
    adam, random = pace.adam, np.random.default_rng(seed)
    for epoch, epoch_rates in enumerate(rates.reshape(epochs, -1).tolist(), 1):
        total = 0.0
        for index, rate in zip(random.permutation(len(batches)), epoch_rates):
            cost = objective.cost(network, network.sums(batches[index]))
            if head := wiring.head:  # its weight follows the error down
                error = head.error + _FOLLOW * (cost.error * sample.width - head.error)
                wiring = replace(wiring, head=head.at_error(error))
            weights = stepped(network.weights, adam.steps(cost.gradients, rate), wiring.bounded)
            network = Network(wiring, weights)
            total += cost.total
        record(total / len(batches), epoch)
    return network
