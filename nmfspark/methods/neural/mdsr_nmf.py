"""MDSR-NMF, chapter 5 of the thesis: a deep encoder, and one decoder layer with W ≥ 0.

It minimises ‖X - X̂‖² / 2mn + λ‖V₁⋯VₛW - I‖² / 2n².
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.methods.neural.deep import Deep
from nmfspark.numerics.network import Layer, Wiring


@dataclass(frozen=True)
class MDSRNMF(Deep):
    """NMF with a deep encoder."""

    name = "mdsr-nmf"
    usual_depth = 2

    @property
    def wiring(self) -> Wiring:
        output = Layer("W", "sigmoid" if self.paper else "linear", non_negative=True)
        return Wiring(self.encoder, (output,))
