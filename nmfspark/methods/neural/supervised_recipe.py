"""The default recipe with a head, so that the codes also predict the label.

The cost gains a multiple of the reconstruction error × the share of the label's loss that the head
leaves. That share has no units, so one multiple suits every table.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.neural import starts
from nmfspark.methods.neural.default_recipe import DefaultRecipe
from nmfspark.methods.neural.descent import MAX_EPOCHS, MIN_STEPS, Pace, anneal, descend
from nmfspark.methods.neural.label_start import with_label_factors
from nmfspark.methods.neural.labelled_rows import LabelledRows
from nmfspark.methods.neural.look_ahead import has_rows_enough
from nmfspark.model.method import LABEL_EFFECTS
from nmfspark.numerics import nmf
from nmfspark.numerics.cost import Objective
from nmfspark.numerics.head import HEAD, is_labelled
from nmfspark.numerics.network import Network
from nmfspark.numerics.optimisers import CentredAdam
from nmfspark.numerics.spectrum import row_shares

_WEIGHT = 3.0  # that multiple, at a supervision of 1
_EXACT = 1e-4  # share of the energy; without a floor, the label would count for nothing
# The prior, against the sum of the labelled rows' losses: for a plain label, and for noise.
_LEAST_PRIOR, _NOISE_PRIOR = 3.0, 120.0
_MOST_PRIOR = 0.15  # of that sum by chance; a few rows could never overcome more
_USUAL_EPOCHS = 40  # a deep encoder that sees each label more often needs a firmer one
_ROUNDS, _TOL = (7, 19), 3e-4  # steps; each round measures the curvature anew
_BATCH_ROWS = 512
_EPSILON = 1e-3  # of the error
_HEAD_SPEED = 4.0  # its weights are far larger than the network's
# Rows that mini-batches visit. A linear decoder starts solved, so only the label needs them.
_VISITS, _LINEAR_VISITS, _LINEAR_EPOCHS = 9e5, 3.8e5, 2.9
_WORK = 2e10  # visits × weights


@dataclass
class SupervisedRecipe(DefaultRecipe):
    supervision: float
    large: Block  # the rows from which `sample` was thinned
    _left: float = field(default=1, init=False)  # share of the label's loss, at the start

    def _warm_start(self) -> tuple[Network, Network]:
        is_shallow = self.wiring == starts.SHALLOW
        start = self._shallow_start() if is_shallow else self._centred(self._deep_start())
        network = self._with_head(self._with_spare_parts(start))
        sample, objective = self._filled(start, self.large), self._objective(start, len(self.large))
        record = self.recorder("supervised warm start", "sample")
        if not is_shallow:
            pace = self._pace(network)
            return anneal(network, sample, objective, pace, self.training.seed, record), start
        rows = Blocks.of(sample)
        losses: list[float] = []
        for steps in _ROUNDS if self._labelled.head.classes > 2 else _ROUNDS[:1]:
            curvature = self._curvature(network, sample, objective)
            network, settled = descend(
                network, rows, objective, curvature, steps, _TOL, lambda x, _: losses.append(x)
            )
            if settled:
                break
        for epoch, loss in enumerate(losses, 1):
            record(loss, epoch)
        return network, start

    def _shallow_start(self) -> Network:
        """A parent gives only its W: with its encoder, each refit would overfit a little more."""
        if self.training.start:
            parts = nmf.unit_rows(self.training.start["W"]).astype(np.float32)
            weights = {"V": nmf.ridge_inverse(parts, starts.RIDGE), "W": parts}
            network = Network(starts.SHALLOW, weights)
            objective = self._shallow_objective(len(self.sample.block))
            network = self._fit_sample(network, self._filled(network), objective, "warm start")
        else:
            network = super()._shallow_start()
        return Network(starts.SHALLOW, self._with_label_factors(network.weights))

    def _relaxed_start(self) -> Arrays:
        return self._with_label_factors(super()._relaxed_start())

    def _with_label_factors(self, shallow: Arrays) -> Arrays:
        rows, relu = self._labelled.block, bool(self.wiring.bounded)
        if relu:
            rows = self._filled(Network(starts.SHALLOW, shallow), rows)
        return with_label_factors(shallow, relu, self._labelled, rows.values, self._axes)

    def _look_ahead_rows(self, network: Network, sample: Block) -> Block | None:
        usable = super()._look_ahead_rows(network, sample) and has_rows_enough(self.large)
        return self._filled(network, self.large) if usable else None

    def _centred(self, start: Network) -> Network:
        """With the kinks of the spare units among the rows, where they can tell some apart."""
        coding = self.wiring.encoder[-1]
        spare = slice(0 if coding.guide else self.training.k, None)
        for name, bias in self.wiring.reader_biases.items():
            if bias != coding.bias:
                start.weights[bias][spare] = -self._mean_row @ start.weights[name][:, spare]
        return start

    def _with_head(self, network: Network) -> Network:
        labelled, codes = self._labelled, self._labelled_codes(network)
        weights = labelled.head_for(codes)
        self._left = min(labelled.left(weights, codes), 1)
        sums = Blocks.of(self._filled(network)).sum(network.sums)
        error = max(float(sums["loss"] / sums["rows"]), _EXACT * self.data.energy)
        head = replace(labelled.head, weight=self._weight / labelled.share_of_sample, error=error)
        return Network(replace(self.wiring, head=head), network.weights | {HEAD: weights})

    @property
    def _weight(self) -> float:
        """Of the labelled rows' mean loss. More classes need more, most of all if shallow."""
        growth = 2 / 3 if self.wiring == starts.SHALLOW else 1 / 4
        weight = _WEIGHT * max(self._labelled.head.classes - 1, 1) ** growth
        return float(weight * self.supervision / self._labelled.loss_by_chance)

    def _objective(self, start: Network, rows: float) -> Objective:
        """The encoder is held near its start: more firmly, the fewer and noisier the labels."""
        assert self.large.labels is not None
        labelled = self._labelled
        count = max(labelled.share_of_sample * rows, int(is_labelled(self.large.labels).sum()))
        prior = (_LEAST_PRIOR + _NOISE_PRIOR * self._left**4) / count
        if len(self.wiring.encoder) > 1:
            prior *= max(self._visits / len(self.large) / _USUAL_EPOCHS, 1)
        prior = min(prior, _MOST_PRIOR * labelled.loss_by_chance) * self._weight
        return replace(super()._objective(start, rows), anchor=0, start=start.weights, prior=prior)

    def _pace(self, network: Network) -> Pace:
        assert network.wiring.head is not None
        adam = CentredAdam(
            _EPSILON * network.wiring.head.error / self.data.width,
            (0.9, 0.99),
            mean=self._mean_row,
            biases=self.wiring.reader_biases,
            speeds={HEAD: _HEAD_SPEED},
        )
        steps = max(min(self._visits, _WORK / network.size) / _BATCH_ROWS, MIN_STEPS)
        return Pace(adam, _BATCH_ROWS, steps)

    @property
    def _visits(self) -> float:
        if self.wiring.decodes_linearly:
            return min(_LINEAR_EPOCHS * self.sample.distinct_rows, _LINEAR_VISITS)
        return min(MAX_EPOCHS * len(self.large), _VISITS)

    def _arrays(self, network: Network) -> Arrays:
        """With what one deviation more of each code does to the label, the others held still."""
        labelled, weights = self._labelled, network.weights[HEAD]
        codes, head = self._labelled_codes(network), labelled.head
        effects = weights[:-1] * labelled.deviations(codes)[:, None].astype(float) * head.deviation
        if head.classes:  # each class against the mean of the others
            effects = (effects - effects.mean(axis=1, keepdims=True)) / (1 - 1 / head.classes)
        self.training.record("label_loss", labelled.left(weights, codes))
        return super()._arrays(network) | {LABEL_EFFECTS: effects}

    def _labelled_codes(self, network: Network) -> Array:
        return network.encode(self._filled(network, self._labelled.block).values)

    @cached_property
    def _labelled(self) -> LabelledRows:
        label = self.training.label
        assert label is not None
        classes = label.width if label.kind == "category" else 0
        return LabelledRows(self.sample.block, classes, balanced=self.wiring == starts.SHALLOW)

    @cached_property
    def _mean_row(self) -> Array:
        return np.asarray(row_shares(self.sample.block) @ self.sample.block.values)
