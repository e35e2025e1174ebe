"""Deep Semi-NMF (Trigeorgis, Bousmalis, Zafeiriou and Schuller, 2014).

Minimises ‖X - B Z_s … Z_1‖² with B ≥ 0. Each layer starts as a Semi-NMF of the codes before it.
The layers are linear, so the first can take up any change to their product W: fine-tuning is
Semi-NMF's own update of W, and depth changes which minimum is found, not the model's form.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError
from nmfspark.limits import MAX_FACTORS, MAX_WEIGHTS
from nmfspark.methods.factorisation.base import leading_atoms
from nmfspark.methods.factorisation.semi_nmf import SemiNMF
from nmfspark.model.method import Training
from nmfspark.numerics import nnls
from nmfspark.options import option

_PRETRAINING_ITERATIONS = 15


@dataclass(frozen=True)
class DeepSemiNMF(SemiNMF):
    """Semi-NMF whose parts are combinations of the parts of wider layers."""

    name = "deep-semi-nmf"

    widths: tuple[int, ...] | None = option(
        None, "Widths of the layers before the last, widest first; one of 2k if unset.",
        kind=int, many=True, low=1, high=MAX_FACTORS,
    )  # fmt: skip

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        widths = [len(features), *(self.widths or ())]
        if widths != sorted(widths, reverse=True):
            raise InputError(
                f"deep-semi-nmf option widths must fall from the table's {widths[0]} feature(s), "
                f"not {widths[1:]}."
            )
        if self.widths and widths[0] * widths[1] > MAX_WEIGHTS:
            raise InputError(f"The first layer is past {MAX_WEIGHTS:,} weights. Lower widths.")
        return widths[-1]

    def fit(self, data: Blocks, training: Training) -> Arrays:
        widths = [*(self.widths or [min(2 * training.k, data.width)]), training.k]
        names = [f"layer_{number}" for number in range(1, len(widths) + 1)]
        sample = self.sample(data, training)
        if training.start:
            layers = [training.start[name] for name in names]
        else:
            layers = self._pretrained(sample.block, widths, training)
        upper = reduce(lambda product, layer: layer @ product, layers[1:])
        W = self.alternate(self.allowed(upper @ layers[0]), sample.block, self.sample_tol)
        W = self.refine(self.step, {"W": W}, data, sample, training)["W"]
        layers[0] = layers[0] + np.linalg.pinv(upper) @ (W - upper @ layers[0])
        return {"W": W} | dict(zip(names, layers))

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"W": 1, "layer_1": 1}

    def _pretrained(self, block: Block, widths: list[int], training: Training) -> list[Array]:
        brief = replace(self, max_iterations=min(self.max_iterations, _PRETRAINING_ITERATIONS))
        layers = []
        for width in widths:
            start = leading_atoms(block, replace(training, k=width))
            layers.append(brief.alternate(start, block, self.tol))
            codes = self.coding(block.width).codes(block, layers[-1], nnls.ROUGH)
            block = Block(codes, weights=block.weights)
        return layers
