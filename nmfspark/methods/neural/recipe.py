"""What a recipe is given, and how it reports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.methods.neural.descent import Record
from nmfspark.model.method import StopReason, Training
from nmfspark.numerics.network import Network, Wiring


@dataclass
class Recipe(ABC):
    wiring: Wiring
    widths: Sequence[int]  # of the encoder's layers before the codes
    penalty: float
    max_epochs: int
    tol: float
    data: Blocks
    sample: Sample
    training: Training

    @abstractmethod
    def fit(self) -> Arrays:
        """The weights that `wiring` names."""

    def inherited(self) -> Network | None:
        """The parent run's network, if there is one."""
        if not (parent := self.training.start):
            return None
        names = self.wiring.shapes(self.data.width, self.widths, self.training.k)
        return Network(self.wiring, {name: parent[name].astype(np.float32) for name in names})

    def recorder(self, stage: str, split: str) -> Record:
        return lambda loss, epoch: self.training.record("loss", loss, stage, epoch, split)

    def report_stop(self, settled: bool) -> None:
        self.training.stop_reason = StopReason.LOSS_SETTLED if settled else StopReason.MAX_EPOCHS
