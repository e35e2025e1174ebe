"""Methods that converge on a sample, and then repeat the same step over all rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample
from nmfspark.model.method import Method, StopReason, Training
from nmfspark.options import option


class Update(NamedTuple):
    arrays: Arrays  # after the step
    loss: float  # before it
    gain: float  # what the step was worth, as a share of the loss


Step: TypeAlias = Callable[[Blocks, Arrays], Update]  # takes one pass


@dataclass(frozen=True)
class Iterative(Method):
    warm_starts = True

    max_iterations: int = option(300, "Most iterations on the sample; none is a pass.", low=1)
    max_epochs: int = option(20, "Most passes over all rows after the sample's fit.", low=0)
    tol: float = option(1e-3, "Stop when a pass gains less than this share of the loss.", low=0)

    @property
    def sample_tol(self) -> float:
        """Iterations on the sample are cheap, so they go on for smaller gains."""
        return self.tol / 100

    def settle(self, step: Step, arrays: Arrays, rows: Blocks) -> Arrays:
        """Repeat `step` on the sample's `rows`."""
        for _ in range(self.max_iterations):
            arrays, _, gain = step(rows, arrays)
            if gain <= self.sample_tol:
                break
        return arrays

    def refine(
        self, step: Step, arrays: Arrays, data: Blocks, sample: Sample, training: Training
    ) -> Arrays:
        """Repeat `step` over all rows, unless the sample held them all."""
        if sample.whole or not self.max_epochs:
            arrays, loss, gain = step(Blocks.of(sample.block), arrays)
            limit = StopReason.MAX_ITERATIONS if sample.whole else StopReason.MAX_EPOCHS
            converged = sample.whole and gain <= self.tol
            training.stop_reason = StopReason.CONVERGED if converged else limit
            training.record("loss", loss, "warm start", 0, "all" if sample.whole else "sample")
            return arrays
        training.stop_reason = StopReason.MAX_EPOCHS
        for epoch in range(1, self.max_epochs + 1):
            arrays, loss, gain = step(data, arrays)
            training.record("loss", loss, "epochs", epoch, "all")
            if gain <= self.tol:
                training.stop_reason = StopReason.CONVERGED
                break
        return arrays
