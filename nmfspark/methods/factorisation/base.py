"""X ≈ BW by alternation: a pass solves each row's code and sums what the update of W needs."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.model.iterative import Iterative, Update
from nmfspark.model.method import Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics import nnls
from nmfspark.numerics.coding import Coding
from nmfspark.numerics.divergence import Divergence
from nmfspark.numerics.spectrum import spectrum

_SAMPLE_ROWS = 16_384
_ROWS_PER_FACTOR = 800  # the first pass over all rows then gains less than the default tol
_CELLS_PER_WEIGHT = 2
_MOMENTUM = 0.7
_ATOM_SWEEPS = 3
_EXACT_BELOW = 1e-5  # a loss below this share of the energy is mostly float32 rounding


@dataclass(frozen=True)
class Factorisation(Iterative):
    @abstractmethod
    def coding(self, width: int) -> Coding | Divergence:
        """What each row's code minimises."""

    @abstractmethod
    def warm_start(self, sample: Sample, training: Training) -> Array:
        """W, fitted to the sample."""

    @abstractmethod
    def updated(self, means: Arrays, W: Array) -> tuple[Array, float, float]:
        """From a pass's means: a better W, and a row's mean objective before and after."""

    @abstractmethod
    def allowed(self, W: Array) -> Array:
        """The nearest W that meets the constraints."""

    def fit(self, data: Blocks, training: Training) -> Arrays:
        return {"W": self.last_step(data, training)["W"]}

    def last_step(self, data: Blocks, training: Training) -> Arrays:
        """The fitted W, beside the means from which it was solved."""
        sample = self.sample(data, training)
        W = self.warm_start(sample, training)
        return self.refine(self.step, {"W": W}, data, sample, training)

    def encode(self, arrays: Arrays, block: Block) -> Array:
        return self.coding(block.width).codes(block, arrays["W"])

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        block, W = self.sample(data, training).block, arrays["W"]
        codes = self.coding(data.width).codes(block, W, nnls.ROUGH)
        return OutputMap.for_parts(np.sqrt(row_energy(W)), codes, block.weights)

    def sample(self, data: Blocks, training: Training) -> Sample:
        # A sparse row touches few columns, so each weight needs more rows to be seen at all.
        per_factor = _CELLS_PER_WEIGHT * len(training.features) / max(data.cells_per_row, 1)
        rows = training.k * max(_ROWS_PER_FACTOR, int(per_factor))
        return self.draw(data, training, max(_SAMPLE_ROWS, rows))

    def step(self, data: Blocks, arrays: Arrays) -> Update:
        # In column-major order, W needs no copy before each sparse product.
        compact = np.asfortranarray(arrays["W"], np.float32)
        totals = data.sum(partial(self.coding(data.width).sums, W=compact))
        means = {name: total / totals["rows"] for name, total in totals.items()}
        W, before, after = self.updated(means, arrays["W"].astype(np.float64))
        gain = (before - after) / max(before, _EXACT_BELOW * data.energy, 1e-30)
        return Update(means | {"W": W}, before / data.width, gain)

    def alternate(self, W: Array, block: Block, tol: float) -> Array:
        """Steps on a sample, each taken from beyond the last, which saves most of them."""
        rows, ahead, loss, run = Blocks.of(block), W, np.inf, 0
        for _ in range(self.max_iterations):
            update = self.step(rows, {"W": ahead})
            if run > 1 and update.loss > loss:  # too far: go on from the last W
                ahead, run = W, 0
                continue
            before, W, run = W, update.arrays["W"], run + 1
            if update.gain <= tol and (run == 1 or loss - update.loss <= 4 * tol * loss):
                break
            ahead, loss = self.allowed(W + _MOMENTUM * (run > 1) * (W - before)), update.loss
        return W


@dataclass(frozen=True)
class FreeAtoms(Factorisation):
    """W is signed, with rows no longer than 1, so that a penalty on the codes has effect."""

    def warm_start(self, sample: Sample, training: Training) -> Array:
        start = training.start["W"] if training.start else leading_atoms(sample.block, training)
        return self.alternate(start, sample.block, self.sample_tol)

    def updated(self, means: Arrays, W: Array) -> tuple[Array, float, float]:
        """One atom at a time (Mairal, Bach, Ponce and Sapiro, 2010)."""
        coding, gram, atoms = self.coding(W.shape[1]), means["gram"], W.copy()
        assert isinstance(coding, Coding)
        for j in np.tile(np.flatnonzero(np.diag(gram) > 0), _ATOM_SWEEPS):
            atom = atoms[j] + (means["cross"][j] - gram[j] @ atoms) / gram[j, j]
            atoms[j] = atom / max(np.sqrt(atom @ atom), 1)
        return atoms, coding.loss(means, W), coding.loss(means, atoms)

    def allowed(self, W: Array) -> Array:
        return np.asarray(W / np.maximum(np.sqrt(row_energy(W)), 1)[:, None])


def leading_atoms(block: Block, training: Training) -> Array:
    """k × n: the leading axes, each pointing to the side on which the rows have more energy."""
    axes = spectrum(block, training.k, training.seed).axes[: training.k]
    axes = axes * OutputMap.for_axes(axes).scale[:, None]  # settles a symmetric table's ties
    scores = block.values @ axes.T
    balance = np.average(scores * (np.abs(scores) + 1e-3 * scores), axis=0, weights=block.weights)
    atoms = np.zeros((training.k, block.width))
    atoms[: len(axes)] = np.where(balance[:, None] < 0, -axes, axes)
    return atoms
