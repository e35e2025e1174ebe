"""DN3MF, chapter 4 of the thesis: a deep encoder, and a deep decoder with every W ≥ 0.

It minimises ‖X - X̂‖² / 2mn + λ‖V₁⋯VₛWₛ⋯W₁ - I‖² / 2n².
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.methods.neural.deep import Deep
from nmfspark.numerics.network import Layer, Wiring


@dataclass(frozen=True)
class DN3MF(Deep):
    """NMF with a deep encoder and a deep, non-negative decoder."""

    name = "dn3mf"
    usual_depth = 2

    @property
    def wiring(self) -> Wiring:
        numbers = range(self.layer_count, 1, -1)
        if self.paper:
            decoder = [Layer(f"W{n}", "sigmoid", non_negative=True) for n in (*numbers, 1)]
        else:
            decoder = [Layer(f"W{n}", "relu", bias=f"c{n}", non_negative=True) for n in numbers]
            decoder.append(Layer("W1", "linear", non_negative=True))
        return Wiring(self.encoder, tuple(decoder))

    def components(self, arrays: Arrays) -> Array:
        """Wₛ⋯W₁: each code's paths to the output, as if every hidden unit were linear."""
        return reduce(np.matmul, (arrays[layer.weight] for layer in self.wiring.decoder))
