"""Dictionary learning (Olshausen and Field, 1997; Mairal, Bach, Ponce and Sapiro, 2010).

Minimises ½‖X - BW‖² + l1 ‖B‖₁ with rows of W no longer than 1.
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.factorisation.base import FreeAtoms
from nmfspark.model.method import Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.coding import Coding
from nmfspark.options import option


@dataclass(frozen=True)
class DictionaryLearning(FreeAtoms):
    """Signed atoms, of which each row uses only a few."""

    name = "dictionary-learning"

    l1: float = option(1.0, "Penalty on the codes' sizes; more gives more zeros.", low=0)

    def coding(self, width: int) -> Coding:
        return Coding(self.l1, signed=True)

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        parts = super().output_map(arrays, data, training)
        signs = OutputMap.for_axes(arrays["W"]).scale
        return OutputMap(parts.order, parts.scale * signs[parts.order])
