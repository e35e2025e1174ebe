"""The default recipe: a warm start on a sample, then quasi-Newton epochs on all rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.neural import starts
from nmfspark.methods.neural.descent import anneal, descend, usual_pace
from nmfspark.methods.neural.look_ahead import has_rows_enough
from nmfspark.methods.neural.recipe import Recipe
from nmfspark.numerics.cost import Objective
from nmfspark.numerics.curvature import Curvature
from nmfspark.numerics.filling import filled
from nmfspark.numerics.network import Network
from nmfspark.numerics.spectrum import Spectrum, row_shares, spectrum

IMPUTER = "decoder"  # after training on missing cells, the last layer that `decode` uses
OFFSETS = "offsets"
REFILLS = 3  # times that a row's missing cells are rebuilt from the rest before it is encoded
_SAMPLE_STEPS = 12
_CLOSE_FIT_STEPS = 60  # where the sample is the table, or has rows enough to be much like it
_SWAPS = 4
_SAMPLE_TOL = 1e-4
_TIE = 6.0
_OFFSET_MARGIN = 1.5
_IMPUTER_RIDGE = 1e-3  # towards W
_TINY = 1e-12


@dataclass
class DefaultRecipe(Recipe):
    def fit(self) -> Arrays:
        return self._arrays(self._train())

    def _arrays(self, network: Network) -> Arrays:
        if not self.wiring.bounded:
            return network.weights | {OFFSETS: self._offsets(network)}
        if self.data.complete or self.data.width == len(self.training.features):
            return network.weights
        return network.weights | {IMPUTER: self._imputer(network)}

    def _imputer(self, network: Network) -> Array:
        """The last layer without its constraint, which shrinks unfolded cells towards the mean."""
        sample, W = self._filled(network), network.weights[self.wiring.decoder[-1].weight]
        hidden = network.outputs(sample.values)[-1]
        weighted = hidden * row_shares(sample)
        gram = weighted @ hidden.T
        ridge = (_IMPUTER_RIDGE + len(W) / len(sample)) * gram.diagonal() + _TINY
        inverse, imputer = np.linalg.inv(gram + np.diag(ridge)), W
        for _ in range(REFILLS):
            imputer = W + inverse @ (weighted @ filled(sample, hidden.T, imputer) - gram @ W)
        return imputer

    def _offsets(self, network: Network) -> Array:
        """What lifts a relaxed model's signed codes above 0, with room for unseen rows."""
        codes = network.encode(self._filled(network).values)
        offsets = np.sqrt(row_energy(codes).mean()) - _OFFSET_MARGIN * codes.min(axis=0, initial=0)
        return np.asarray(offsets * network.weights["W"].any(axis=1))

    def _warm_start(self) -> tuple[Network, Network]:
        """The network as the sample leaves it, and the start that it is held near."""
        if parent := self.inherited():
            return parent, parent
        if self.wiring == starts.SHALLOW:
            return (start := self._shallow_start()), start
        return self._fit_deep(start := self._deep_start()), start

    def _train(self) -> Network:
        network, start = self._warm_start()
        sample = self._filled(network)
        if self.sample.whole:
            rows = Blocks.of(sample)
        elif self.data.complete:
            rows = self.data
        else:  # The network that fills stays as it is, so that every epoch has the same cost.
            rows = self.data.map(partial(network.refilled, rounds=REFILLS))
        objective = self._objective(start, self.sample.distinct_rows)
        network, settled = descend(
            network,
            rows,
            objective,
            self._curvature(network, sample, objective),
            self.max_epochs,
            self.tol,
            self.recorder("epochs", "all"),
            self._look_ahead_rows(network, sample),
        )
        self.report_stop(settled)
        return network

    def _look_ahead_rows(self, network: Network, sample: Block) -> Block | None:
        return sample if self.wiring == starts.SHALLOW and not self.sample.whole else None

    def _shallow_start(self) -> Network:
        sample, k = self.sample.block, self.training.k
        objective = self._shallow_objective(len(sample))
        seed, swaps = self.training.seed, 0 if self.sample.whole else _SWAPS
        network, sample = starts.from_nmf(sample, self._axes, k, seed, objective.tie, swaps)
        network = self._fit_sample(network, sample, objective, "warm start")
        if revived := starts.revived(network, sample, self._axes):
            return self._fit_sample(revived, sample, objective, "revival")
        return network

    def _relaxed_start(self) -> Arrays:
        folding, k, seed = self.training.folding, self.training.k, self.training.seed
        assert folding is not None
        return starts.from_principal_axes(self.sample.block, folding, k, seed)

    def _deep_start(self) -> Network:
        shallow = self._shallow_start().weights if self.wiring.bounded else self._relaxed_start()
        return starts.deepened(shallow, self.wiring, self.widths, self.training.seed)

    def _fit_deep(self, start: Network) -> Network:
        sample = self._filled(start)
        objective = self._objective(start, len(sample))
        if self.wiring.decodes_linearly:  # the shallow start is already close to the best
            return self._fit_sample(start, sample, objective, "deep warm start")
        record = self.recorder("deep warm start", "sample")
        network = self._with_spare_parts(start)
        pace = usual_pace(network, sample)
        annealed = anneal(network, sample, objective, pace, self.training.seed, record)
        rows = Blocks.of(sample)
        return min(start, annealed, key=lambda net: objective.cost(net, rows.sum(net.sums)).total)

    def _with_spare_parts(self, start: Network) -> Network:
        if len(self.wiring.decoder) == 1:
            return start
        k, seed = self.training.k, self.training.seed
        return starts.with_spare_parts(start, self._filled(start), self._axes, k, seed)

    def _fit_sample(
        self, network: Network, sample: Block, objective: Objective, stage: str
    ) -> Network:
        is_tall = network.wiring == starts.SHALLOW and has_rows_enough(sample)
        return descend(
            network,
            Blocks.of(sample),
            objective,
            self._curvature(network, sample, objective),
            _CLOSE_FIT_STEPS if self.sample.whole or is_tall else _SAMPLE_STEPS,
            _SAMPLE_TOL,
            self.recorder(stage, "sample"),
        )[0]

    def _objective(self, start: Network, rows: float) -> Objective:
        """A deep network is held near its start, by a pull that fades as the rows grow."""
        if start.wiring == starts.SHALLOW:
            return self._shallow_objective(rows)
        return Objective(self.penalty, anchor=self.data.energy / rows, start=start.weights)

    def _shallow_objective(self, rows: float) -> Objective:
        """V is tied to Wᵀ, which matters only where k is a good share of the rows."""
        crowding = (self.training.k / rows) ** 2 / max(rows, self.data.width)
        return Objective(self.penalty, tie=_TIE * self.data.energy * crowding)

    def _curvature(self, network: Network, sample: Block, objective: Objective) -> Curvature:
        return Curvature(network, sample, self._axes, objective)

    def _filled(self, network: Network, rows: Block | None = None) -> Block:
        return network.refilled(self.sample.block if rows is None else rows, REFILLS)

    @cached_property
    def _axes(self) -> Spectrum:
        return spectrum(self.sample.block, self.training.k, self.training.seed)
