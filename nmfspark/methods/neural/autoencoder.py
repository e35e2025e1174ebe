"""The plain autoencoder that the thesis compares with (§2.5): one hidden layer of k units.

It minimises ‖X - ReLU(BW + c)‖² / 2mn, with no constraint on the weights. By default the hidden
units are linear, and stored offsets make them positive.
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.methods.neural.base import PENALTY_HELP, Neural
from nmfspark.numerics.network import Layer, Wiring
from nmfspark.options import option


@dataclass(frozen=True)
class Autoencoder(Neural):
    """Non-negative codes from one layer, with signed components."""

    name = "autoencoder"

    penalty: float = option(0.0, PENALTY_HELP, low=0)

    @property
    def wiring(self) -> Wiring:
        hidden = Layer("V", "sigmoid" if self.paper else "linear", bias="b")
        return Wiring((hidden,), (Layer("W", "relu", bias="c"),))
