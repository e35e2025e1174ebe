"""Non-negative matrix factorisation (Paatero and Tapper, 1994; Lee and Seung, 1999 and 2001).

With B ≥ 0 and W ≥ 0 for m rows and n columns, it minimises

    D(X, BW) / mn + l1 (‖B‖₁/m + ‖W‖₁/n) + l2/2 (‖B‖²/m + ‖W‖²/n),

where D is half the squared error, or the Kullback-Leibler divergence, over the observed cells.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, row_energy
from nmfspark.blocks.partitions import MemoryPartitions, sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.methods.completing import ObservedFit
from nmfspark.methods.factorisation.base import Factorisation
from nmfspark.model.method import Training
from nmfspark.numerics import divergence, nmf
from nmfspark.numerics.coding import Coding
from nmfspark.numerics.divergence import Divergence
from nmfspark.numerics.spectrum import spectrum
from nmfspark.options import option

_SWEEPS = 10
_DECODER_RIDGE = 1e-3  # towards W; small tables get more
_PRIOR = 0.3  # about the share of a table's variance that its factors leave out
_OPENING_ITERATIONS = 30  # of plain NMF, when they only open another kind of fit
_LOSS_EVERY = 10  # multiplicative steps; the logarithms cost as much as a step


@dataclass(frozen=True)
class NMF(Factorisation):
    """Each row as a sum of non-negative parts, with its code solved to convergence."""

    name = "nmf"
    folds = True

    loss: str = option(
        "frobenius", "frobenius: squared error. kl: Kullback-Leibler divergence, for counts.",
        choices=("frobenius", "kl"),
    )  # fmt: skip
    l1: float = option(0.0, "Penalty on the sizes of codes and parts; it gives zeros.", low=0)
    l2: float = option(0.0, "Penalty on the squares of codes and parts.", low=0)

    @property
    def is_plain(self) -> bool:
        return self.loss == "frobenius" and not (self.l1 or self.l2)

    @property
    def ignores_row_size(self) -> bool:
        return not self.l1

    def for_observed_cells(self) -> ObservedFit | None:
        return ObservedNMF(**vars(self)) if self.is_plain else None

    def coding(self, width: int) -> Coding | Divergence:
        return (Divergence if self.loss == "kl" else Coding)(self.l1 * width, self.l2 * width)

    def allowed(self, W: Array) -> Array:
        return np.asarray(np.maximum(W, 0))

    def fit(self, data: Blocks, training: Training) -> Arrays:
        last = self.last_step(data, training)
        W, folded = last["W"], data.width == 2 * len(training.features)
        if data.complete or not folded or self.loss == "kl":
            return {"W": W}
        # W ≥ 0 pulls a folded table's rebuilt values towards the mean, by a fifth on signed data.
        # Imputation needs no such constraint, so it regresses the rows on their codes.
        gram, share = last["gram"], _DECODER_RIDGE + training.k / data.rows
        ridged = gram + np.diag(share * np.diag(gram) + np.finfo(float).tiny)
        return {"W": W, "decoder": W + np.linalg.solve(ridged, last["cross"] - gram @ W)}

    def encode_with_prior(self, arrays: Arrays, block: Block, features: int) -> Array:
        """Least squares on a few cells can give any code, so the column means count a little."""
        coding, W = self.coding(block.width), arrays["W"]
        if isinstance(coding, Coding):
            coding = replace(coding, prior=_PRIOR * len(W) / features)
        return coding.codes(block, W)

    def decode(self, arrays: Arrays, codes: Array) -> Array:
        return np.asarray(codes @ arrays.get("decoder", arrays["W"]))

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"W": 1, "decoder": 1}

    def warm_start(self, sample: Sample, training: Training) -> Array:
        block, k = sample.block, training.k
        if training.start:
            W = training.start["W"]
        else:
            W = nmf.starting_parts(block, k, spectrum(block, k, training.seed), training.seed)
        if self.is_plain:
            tol = self.sample_tol if sample.whole else self.tol / 20
            return nmf.factorise(block, W, self.max_iterations, tol)[1]
        if not training.start:
            codes, W = nmf.factorise(block, W, min(self.max_iterations, _OPENING_ITERATIONS))
            sizes, squares = (np.average(b, 0, block.weights) for b in (codes, codes**2))
            W = W * self._balance(sizes, squares, W)[:, None]
        if self.loss == "kl":
            # A multiplicative step cannot move a zero. A parent's zeros are more likely right.
            lift = W.mean(axis=1, keepdims=True) / (1000 if training.start else 10)
            return self._multiply(W + lift, block)
        return self.alternate(W, block, self.sample_tol)

    def updated(self, means: Arrays, W: Array) -> tuple[Array, float, float]:
        coding = self.coding(W.shape[1])
        if isinstance(coding, Divergence):
            return self._multiplied(means, W)
        gram, parts = means["gram"] + self.l2 * np.eye(len(W)), W.copy()
        cross = np.subtract(means["cross"], self.l1, order="C")
        for _ in range(_SWEEPS):
            nmf.sweep(parts, gram, cross)
        before, after = (coding.loss(means, each) + self._penalty(each) for each in (W, parts))
        parts *= self._balance(means["sizes"], np.diag(means["gram"]), parts)[:, None]
        return parts, before, after

    def _penalty(self, W: Array) -> float:
        return float(self.l1 * W.sum() + self.l2 / 2 * np.vdot(W, W))

    def _balance(self, sizes: Array, squares: Array, W: Array) -> Array:
        """How much to lengthen each part, shortening its codes, for the least penalty.

        Alternation alone drifts there very slowly, since the error does not change on the way.
        """
        gain = np.ones(len(W))
        if self.l1 or self.l2:
            totals, energy = W.sum(axis=1), row_energy(W)
            for _ in range(_SWEEPS):
                codes = W.shape[1] * (self.l1 * sizes / gain + self.l2 * squares / gain**2)
                parts = self.l1 * totals * gain + self.l2 * energy * gain**2
                used = (codes > 0) & (parts > 0)
                gain[used] *= (codes[used] / parts[used]) ** (1 / 3)
        return gain

    def _multiplied(self, means: Arrays, W: Array) -> tuple[Array, float, float]:
        """The multiplicative update. The objective after it is the bound that it minimises."""
        pull = W * means["cross"]
        cover = np.maximum(means["sizes"][:, None] - means.get("uncovered", 0), 0)
        parts = divergence.minimiser(pull, cover + self.l1, self.l2)
        parts = np.maximum(parts, 1e-9 * parts.max(axis=1, keepdims=True))  # a zero would stay so
        on_codes = self.l1 * means["sizes"].sum() + self.l2 / 2 * means["squares"].sum()
        before = float(means.get("loss", 0)) + W.shape[1] * on_codes + self._penalty(W)
        growth = np.log(np.divide(parts, W, out=np.ones_like(parts), where=pull > 0))
        change = np.sum(cover * (parts - W) - pull * growth)
        after = before + change + self._penalty(parts) - self._penalty(W)
        return (
            parts * self._balance(means["sizes"], means["squares"], parts)[:, None],
            before,
            after,
        )

    def _multiply(self, W: Array, block: Block) -> Array:
        """Multiplicative steps on a sample, whose codes are kept from one to the next."""
        coding = self.coding(block.width)
        assert isinstance(coding, Divergence)
        tiles = list(divergence.tiles(block, len(W), hessians=False))
        codes = [coding.first_codes(tile, np.asfortranarray(W, np.float32)) for tile in tiles]

        def sums(index: int) -> Arrays:
            codes[index] = coding.multiplied(tiles[index], codes[index], compact)
            codes[index] = np.maximum(codes[index], 1e-9 * codes[index].max(axis=1, keepdims=True))
            return divergence.tile_sums(tiles[index], codes[index], compact, measured)

        # Each tile's sums are as large as W, so they are added up as they are made.
        shares, loss = MemoryPartitions(range(len(tiles))), np.inf
        for iteration in range(self.max_iterations):
            compact, measured = np.asfortranarray(W, np.float32), iteration % _LOSS_EVERY == 0
            totals = shares.run(lambda indices: sum_arrays(map(sums, indices)), sum_arrays)
            W, before, _ = self._multiplied({n: t / totals["rows"] for n, t in totals.items()}, W)
            if measured:
                if loss - before <= _LOSS_EVERY * self.sample_tol * before:
                    break
                loss = before
        return W


@dataclass(frozen=True)
class ObservedNMF(ObservedFit, NMF):
    pass
