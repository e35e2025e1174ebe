"""The default recipe with a head, so that the codes also predict the label.

The cost gains `supervision` × the reconstruction error × the share of the label's loss that the
head leaves. That has no units, so one value suits every table.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError
from nmfspark.methods.neural import starts
from nmfspark.methods.neural.default_recipe import DefaultRecipe
from nmfspark.methods.neural.descent import anneal, descend
from nmfspark.model.method import LABEL_EFFECTS
from nmfspark.numerics.cost import Objective
from nmfspark.numerics.head import HEAD, Head, is_labelled, with_ones
from nmfspark.numerics.network import Network
from nmfspark.numerics.spectrum import row_shares

_WEIGHT = 2.0
_PRIOR = 10.0
_SHALLOW_STEPS = 30
_TOL = 1e-4
_DEEP_EPOCHS = 20
_HEAD_STEPS = 3
_TINY = 1e-12


@dataclass
class SupervisedRecipe(DefaultRecipe):
    supervision: float

    def _warm_start(self) -> tuple[Network, Network]:
        parent = self.inherited()
        if parent:
            start = parent
        elif self.wiring == starts.SHALLOW:
            start = self._shallow_start()
        else:
            start = self._deep_start()
        network = start if parent else self._with_spare_parts(start)
        network, sample = self._with_head(network), self._filled(start)
        objective = self._objective(start, len(sample))
        record = self.recorder("supervised warm start", "sample")
        if parent or self.wiring == starts.SHALLOW:
            curvature = self._curvature(network, sample, objective)
            rows = Blocks.of(sample)
            return descend(network, rows, objective, curvature, _SHALLOW_STEPS, _TOL, record)[
                0
            ], start
        return anneal(network, sample, objective, self.training.seed, record, _DEEP_EPOCHS), start

    def _objective(self, start: Network, rows: float) -> Objective:
        return replace(super()._objective(start, rows), start=start.weights)

    def _arrays(self, network: Network) -> Arrays:
        """With what one deviation more of each code does to the label, the others held still."""
        head, weights = self._head, network.weights[HEAD]
        codes, shares = self._labelled_codes(network), row_shares(self._labelled)
        deviations = np.sqrt(np.square(codes - (codes @ shares)[:, None]) @ shares)
        effects = weights[:-1] * deviations[:, None] * head.deviation
        if head.classes:  # each class against the mean of the others
            effects = (effects - effects.mean(axis=1, keepdims=True)) / (1 - 1 / head.classes)
        self.training.record("label_loss", self._loss(head, weights, codes) / self._loss_by_chance)
        return super()._arrays(network) | {LABEL_EFFECTS: effects}

    def _with_head(self, network: Network) -> Network:
        """The network with a head that a few Newton steps have fitted to its codes."""
        head, rows = self._head, self._labelled
        assert rows.labels is not None
        codes, shares = self._labelled_codes(network), row_shares(rows)
        inputs = with_ones(codes)
        moment = (inputs * shares) @ inputs.T
        moment += np.diag(1e-3 * moment.diagonal() + 1 / len(rows))
        best = self._chance_weights(len(codes))
        loss, reach = self._loss_by_chance, 1.0
        for _ in range(_HEAD_STEPS):
            gradient = (inputs * shares) @ head.losses(best, codes, rows.labels)[1].T
            curvature = replace(head, weight=1).curvature(best, codes, shares)
            step = np.linalg.solve(moment, gradient) @ np.linalg.inv(curvature)
            trial = (best - reach * step).astype(best.dtype)
            if (found := self._loss(head, trial, codes)) < loss:
                best, loss = trial, found
            else:
                reach *= 0.3
        sums = Blocks.of(self._filled(network)).sum(network.sums)
        error = max(float(sums["loss"] / sums["rows"]), 1e-4 * self.data.energy)
        wiring = replace(self.wiring, head=head.at_error(error))
        return Network(wiring, network.weights | {HEAD: best})

    @cached_property
    def _labelled(self) -> Block:
        block = self.sample.block
        assert block.labels is not None
        known = np.flatnonzero(is_labelled(block.labels))
        if len(np.unique(block.labels[known])) < 2:
            raise InputError(
                "Supervision needs a label with at least 2 values, and the fitted rows have "
                "1 class or none. Label more rows, or set supervision to 0."
            )
        return block if len(known) == len(block) else block[known]

    def _labelled_codes(self, network: Network) -> Array:
        return network.encode(self._filled(network, self._labelled).values).T

    @cached_property
    def _unweighted_head(self) -> Head:
        label, rows = self.training.label, self._labelled
        assert label is not None and rows.labels is not None
        if label.kind == "category":
            return Head(label.width)
        mean = np.average(rows.labels, weights=rows.weights)
        size = np.abs(rows.labels - mean).max()  # so that no square overflows
        variance = np.average(np.square((rows.labels - mean) / size), weights=rows.weights)
        return Head(0, float(mean), float(size * np.sqrt(variance)))

    @cached_property
    def _head(self) -> Head:
        whole, labelled = self.sample.block, self._labelled
        assert whole.weights is not None and labelled.weights is not None
        share = float(labelled.weights.sum() / whole.weights.sum())
        weight = _WEIGHT * self.supervision / self._loss_by_chance
        count = max(share * self.sample.distinct_rows, len(labelled))
        return replace(
            self._unweighted_head, weight=weight / share, restraint=weight * _PRIOR / count
        )

    def _chance_weights(self, k: int) -> Array:
        """Of a head that ignores the codes."""
        head, rows = self._unweighted_head, self._labelled
        assert rows.labels is not None
        weights = np.zeros((k + 1, max(head.classes, 1)), np.float32)
        if head.classes:
            weights[-1] = np.log(np.bincount(rows.labels, row_shares(rows), head.classes) + _TINY)
        return weights

    @cached_property
    def _loss_by_chance(self) -> float:
        no_codes = np.zeros((0, len(self._labelled)), np.float32)
        return max(self._loss(self._unweighted_head, self._chance_weights(0), no_codes), _TINY)

    def _loss(self, head: Head, weights: Array, codes: Array) -> float:
        rows = self._labelled
        assert rows.labels is not None
        return float(head.losses(weights, codes, rows.labels)[0] @ row_shares(rows))
