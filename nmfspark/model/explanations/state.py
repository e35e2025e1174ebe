"""What a model keeps in order to explain rows, and its form as named arrays."""

from __future__ import annotations

from dataclasses import dataclass, is_dataclass

from nmfspark.blocks.matrix import Array, Arrays, prefixed
from nmfspark.model.explanations.anomalies import AnomalyScale
from nmfspark.model.explanations.distributions import Distributions
from nmfspark.model.explanations.expectations import Expectations
from nmfspark.model.explanations.novelty import Novelty
from nmfspark.model.explanations.projection import Projection
from nmfspark.model.explanations.segments import Segments


@dataclass(frozen=True, eq=False)
class Explanations:
    segments: Segments
    anomalies: AnomalyScale
    novelty: Novelty
    # These two are None if the table is too wide, or too seldom observed, for a covariance matrix.
    projection: Projection | None
    expectations: Expectations | None
    labels: tuple[str, ...] = ()  # such as "Churn=Yes", or a numeric label's own name
    label_means: Array | None = None  # (k + 1) × labels: each segment's, then the whole table's
    distributions: Distributions | None = None  # for drift, which only jobs measure

    def to_arrays(self) -> Arrays:
        arrays = {} if self.label_means is None else {"label_means": self.label_means}
        for name, part in vars(self).items():
            if is_dataclass(part):
                arrays |= prefixed(name, vars(part))
        return arrays

    @staticmethod
    def from_arrays(arrays: Arrays, labels: tuple[str, ...]) -> Explanations:
        parts: dict[str, Arrays] = {}
        for key, array in arrays.items():
            name, _, member = key.partition(".")
            parts.setdefault(name, {})[member] = array
        return Explanations(
            Segments(**parts["segments"]),
            AnomalyScale(**parts["anomalies"]),
            Novelty(**parts["novelty"]),
            Projection(**parts["projection"]) if "projection" in parts else None,
            Expectations(**parts["expectations"]) if "expectations" in parts else None,
            labels,
            arrays.get("label_means"),
            Distributions(**parts["distributions"]) if "distributions" in parts else None,
        )
