"""The settings of `evaluate`. Like the other jobs', they are checked before Spark starts."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from nmfspark.errors import InputError
from nmfspark.evaluation.names import CLASSIFIERS, CLUSTERERS
from nmfspark.limits import MAX_FACTORS, MAX_SCORED_ROWS
from nmfspark.methods.registry import DEFAULT_METHOD, METHODS
from nmfspark.model.auto_k import AUTO
from nmfspark.model.method import Method
from nmfspark.options import option
from nmfspark.workflows.settings import FeatureSettings, check_run_id

_USUAL_KS = (2, 5, 10)
_SCORERS = (*CLASSIFIERS, *CLUSTERERS)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(FeatureSettings):
    usual_sample: ClassVar[int] = 2_000

    label: str | None = option(None, "The classes to classify and cluster by.", kind=str)
    methods: tuple[str, ...] = option(
        (DEFAULT_METHOD, "nmf", "pca"), "The methods.", kind=str, many=True, choices=METHODS
    )
    k: tuple[int | str, ...] | None = option(
        None, "Numbers of factors, or auto; if unset, those of 2, 5 and 10 that the table allows.",
        kind=int, many=True, low=1, high=MAX_FACTORS, words=(AUTO,),
    )  # fmt: skip
    fractions: tuple[float, ...] | None = option(
        None, "Instead of --k: shares of the number of features.",
        kind=float, many=True, low=0, high=1,
    )  # fmt: skip
    group: str | None = option(
        None, "A column, such as a subject, whose rows stay together.", kind=str
    )
    protocol: str = option(
        "held-out", "held-out: score rows that no fit has seen. thesis: do as the thesis does.",
        choices=("held-out", "thesis"),
    )  # fmt: skip
    sample: int | None = option(
        None, f"Rows to score; if unset, {usual_sample:,}, or fewer of a very wide table.",
        kind=int, low=20, high=MAX_SCORED_ROWS,
    )  # fmt: skip
    scorers: tuple[str, ...] | None = option(
        None, "Only these classifiers and clusterers.", kind=str, many=True, choices=_SCORERS
    )
    run_id: str | None = option(
        None, "Names the evaluation. Given again, it does nothing if finished.", kind=str
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_run_id(self.run_id)
        if self.as_thesis and self.scale == "auto":
            object.__setattr__(self, "scale", "standard")
        if self.k and self.fractions:
            raise InputError("--fractions stands in for --k. Give one of them.")
        if not self.methods:
            raise InputError("--methods is empty. Name at least one.")
        for method in self.chosen_methods():
            method.label_to_read(self.label, "--label")

    @property
    def as_thesis(self) -> bool:
        return self.protocol == "thesis"

    @property
    def chosen_scorers(self) -> list[str]:
        return [name for name in _SCORERS if name in (self.scorers or _SCORERS)]

    def chosen_methods(self) -> list[Method]:
        return self.methods_named(self.methods, **({"recipe": "paper"} if self.as_thesis else {}))

    def ks_for(self, width: int) -> list[int | str]:
        if self.fractions:  # 0.29 × 100 is a hair under 29
            ks: list[int | str] = [max(math.floor(f * width + 1e-9), 1) for f in self.fractions]
        else:
            ks = list(self.k or [k for k in _USUAL_KS if k < width] or [1])
        numbers = sorted({k for k in ks if isinstance(k, int)})
        if numbers and numbers[-1] > (most := min(width, MAX_FACTORS)):
            raise InputError(f"k is {numbers[-1]}, but this table allows at most {most}. Lower k.")
        return [*numbers, *({AUTO} & set(ks))]

    def without_group(self) -> EvaluateSettings:
        """The settings that choose the features: a group's number is never one."""
        if not self.group or self.long:
            return self
        return replace(self, exclude=(*(self.exclude or ()), self.group))
