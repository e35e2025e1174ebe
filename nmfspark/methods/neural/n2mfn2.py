"""n²MFn², chapter 3 of the thesis: B = ReLU(XV) and X̂ = BW, with W ≥ 0.

It minimises ‖X - X̂‖² / 2mn + λ‖VW - I‖² / 2n².
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.methods.completing import ObservedFit
from nmfspark.methods.neural.base import Neural
from nmfspark.methods.neural.starts import SHALLOW
from nmfspark.numerics.network import Layer, Wiring

_AS_PUBLISHED = Wiring((Layer("V", "floored"),), (Layer("W", "floored", non_negative=True),))


@dataclass(frozen=True)
class N2MFN2(Neural):
    """NMF as a shallow network, so that one product encodes a row."""

    name = "n2mfn2"

    @property
    def wiring(self) -> Wiring:
        return _AS_PUBLISHED if self.paper else SHALLOW

    @property
    def ignores_row_size(self) -> bool:
        return not self.paper

    def encoding_matrix(self, arrays: Arrays) -> Array | None:
        return None if self.paper else arrays["V"]

    def for_observed_cells(self) -> ObservedFit | None:
        return None if self.paper or self.supervision else ObservedN2MFN2(**vars(self))


@dataclass(frozen=True)
class ObservedN2MFN2(ObservedFit, N2MFN2):
    pass
