"""IG-MDSR-NMF, chapter 6 of the thesis: every encoder layer also receives X, and W ≥ 0.

It minimises ‖X - X̂‖² / 2mn.
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.methods.neural.base import PENALTY_HELP
from nmfspark.methods.neural.deep import Deep
from nmfspark.numerics.network import Layer, Wiring
from nmfspark.options import option


@dataclass(frozen=True)
class IGMDSRNMF(Deep):
    """NMF with a deep, input-guided encoder."""

    name = "ig-mdsr-nmf"
    usual_depth = 3
    guided = True

    penalty: float = option(0.0, PENALTY_HELP, low=0)

    @property
    def wiring(self) -> Wiring:
        # B and W are non-negative, so the thesis's ReLU(BW) is BW.
        return Wiring(self.encoder, (Layer("W", "linear", non_negative=True),))
