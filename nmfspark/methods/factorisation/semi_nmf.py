"""Semi-NMF (Ding, Li and Jordan, 2010).

Minimises ‖X - BW‖² + l2 ‖B‖² with B ≥ 0 and signed rows of W no longer than 1. The paper has
no penalty; on centred rows its codes then grow without bound as the parts come to cancel.
"""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.methods.factorisation.base import FreeAtoms
from nmfspark.numerics.coding import Coding
from nmfspark.options import option


@dataclass(frozen=True)
class SemiNMF(FreeAtoms):
    """Non-negative codes for signed parts, so the table needs no folding."""

    name = "semi-nmf"

    l2: float = option(1e-3, "Penalty on the squared codes; it keeps the parts apart.", low=0)

    def coding(self, width: int) -> Coding:
        return Coding(l2=self.l2)
