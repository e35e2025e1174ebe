"""A long step of the shallow network from one pass over all rows.

The pass gives the gradient and the sample gives the curvature, so the step costs no further pass.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.neural.starts import RIDGE
from nmfspark.numerics import nmf
from nmfspark.numerics.cost import Cost, Objective
from nmfspark.numerics.curvature import Curvature
from nmfspark.numerics.network import Network
from nmfspark.numerics.quasi_newton import QuasiNewton
from nmfspark.numerics.spectrum import row_shares

_ROWS_PER_COLUMN = 4  # with fewer, a sample says little about the curvature in V
_STEPS = 5
_SWEEPS = 4
_REACH = 0.5  # of a Newton step in V; a whole one overshoots along axes that the sample lacks


def has_rows_enough(sample: Block) -> bool:
    return len(sample) >= _ROWS_PER_COLUMN * sample.width


def look_ahead(
    network: Network, on_all: Cost, sample: Block, objective: Objective, curvature: Curvature
) -> tuple[Arrays, float]:
    """Better weights than those whose cost is `on_all`, and the fall in cost to expect."""
    step = _corrected_steps if has_rows_enough(sample) else _solved_parts
    return step(network, on_all, sample, objective, curvature)


def _corrected_steps(
    network: Network, on_all: Cost, sample: Block, objective: Objective, curvature: Curvature
) -> tuple[Arrays, float]:
    """Descend the sample's cost plus the linear term that gives it the whole table's gradient.

    SVRG (Johnson and Zhang, 2013) corrects its steps in the same way.
    """
    start, rows = network.weights, Blocks.of(sample)
    own = objective.cost(network, rows.sum(network.sums))
    gaps = {name: on_all.gradients[name] - own.gradients[name] for name in start}
    search = QuasiNewton(start, network.wiring.bounded, curvature.solve)
    search.tell(replace(own, gradients=on_all.gradients))
    for _ in range(_STEPS):
        trial = Network(network.wiring, search.trial)
        cost = objective.cost(trial, rows.sum(trial.sums))
        linear = sum(float(np.vdot(gaps[name], search.trial[name] - start[name])) for name in gaps)
        gradients = {name: cost.gradients[name] + gaps[name] for name in gaps}
        search.tell(Cost(cost.error + linear, cost.extra, gradients))
    assert search.cost is not None
    return search.best, own.total - search.cost.total


def _solved_parts(
    network: Network, on_all: Cost, sample: Block, objective: Objective, curvature: Curvature
) -> tuple[Arrays, float]:
    """Solve W, in which the cost is quadratic. V follows W's inverse, and takes a short step."""
    (V, W), width = (network.weights[name] for name in "VW"), sample.width
    codes, slope = network.encode(sample.values), on_all.gradients["W"] * width
    gram = (codes.T * row_shares(sample)) @ codes + objective.penalty / width * (V.T @ V)
    gram += objective.tie * np.eye(len(W))
    parts, cross = W.copy(), gram @ W - slope
    for _ in range(_SWEEPS):
        nmf.sweep(parts, gram, cross)
    gain = -np.vdot(parts - W, slope + gram @ (parts - W) / 2) / width

    step = _REACH * curvature.solve({"V": on_all.gradients["V"]}, {})["V"]
    gain += (1 - _REACH / 2) * np.vdot(step, on_all.gradients["V"])
    V = V - step + nmf.ridge_inverse(parts, RIDGE) - nmf.ridge_inverse(W, RIDGE)
    return {"V": V.astype(parts.dtype, copy=False), "W": parts}, float(gain)
