"""The settings of `evaluate`. Like the other jobs', they are checked before Spark starts."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

from nmfspark.data.scaling import SCALES
from nmfspark.errors import InputError
from nmfspark.evaluation.names import SCORERS
from nmfspark.limits import MAX_FACTORS, MAX_SCORED_ROWS
from nmfspark.methods.registry import DEFAULT_METHOD, METHODS, method_class
from nmfspark.model.auto_k import AUTO
from nmfspark.model.settings import FitSettings
from nmfspark.options import Option, like, option, options_of
from nmfspark.workflows.settings import FeatureSettings, TrainSettings, check_run_id

_USUAL_KS = (2, 5, 10)
_USUAL_METHODS = (DEFAULT_METHOD, "nmf", "pca")
_MAX_VARIANTS = 100  # every pair of them is tested


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(FeatureSettings):
    usual_sample: ClassVar[int] = 2_000

    label: str | None = option(None, "The classes, or the number, to predict.", kind=str)
    scale: tuple[str, ...] = option(  # type: ignore[assignment]
        ("auto",), "The scales to compare.", kind=str, many=True, choices=SCALES
    )
    options: dict[str, Any] | None = option(
        None, "A method's own parameters. Several values of one are compared.", kind=dict
    )
    absent: str = like(TrainSettings, "absent")
    weight: str | None = like(TrainSettings, "weight")
    methods: tuple[str, ...] = option(
        _USUAL_METHODS, "The methods.", kind=str, many=True, choices=METHODS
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
        None, "Only these scorers.", kind=str, many=True, choices=SCORERS
    )
    run_id: str | None = option(
        None, "Names the evaluation. Given again, it does nothing if finished.", kind=str
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_run_id(self.run_id)
        if self.as_thesis:
            scales = ("standard" if scale == "auto" else scale for scale in self.scale)
            object.__setattr__(self, "scale", tuple(scales))
        if self.absent == "missing" and self.methods == _USUAL_METHODS:
            object.__setattr__(self, "methods", _USUAL_METHODS[:2])  # pca needs every cell
        if self.absent == "missing" and AUTO in (self.k or ()):
            raise InputError("evaluate has no --k auto with --absent missing. List numbers in --k.")
        if self.k and self.fractions:
            raise InputError("--fractions stands in for --k. Give one of them.")
        if not (self.methods and self.scale):
            raise InputError("--methods or --scale is empty. Name at least one.")
        for name in self.variants:
            self.fit_settings(name)  # refuses what train would

    @property
    def as_thesis(self) -> bool:
        return self.protocol == "thesis"

    @property
    def chosen_scorers(self) -> list[str]:
        return [name for name in SCORERS if name in (self.scorers or SCORERS)]

    @property
    def reference_scale(self) -> str:
        """The unreduced table's. Scales that are compared must be measured against one table."""
        return self.scale[0] if len(set(self.scale)) == 1 else "auto"

    @cached_property
    def variants(self) -> dict[str, dict[str, Any]]:
        """The `method`, `scale` and `options` of each thing compared, by its name in `metrics`."""
        found, scales = {}, list(dict.fromkeys(self.scale))
        recipe = {"recipe": "paper"} if self.as_thesis else {}
        for method, options in self.options_by_method(self.methods, **recipe).items():
            declared = options_of(method_class(method))
            choices = {"scale": scales} | {
                name: _alternatives(declared[name], value, f"{method} option {name}")
                for name, value in options.items()
            }
            for values in product(*choices.values()):
                chosen = dict(zip(choices, values))
                varied = [f"{n}={as_flag_value(chosen[n])}" for n in chosen if choices[n][1:]]
                own = {"method": method, "scale": chosen.pop("scale"), "options": chosen}
                found[" ".join([method, *varied])] = own
                if len(found) > _MAX_VARIANTS:
                    raise InputError(
                        f"--methods, --scale and --option give over {_MAX_VARIANTS} combinations. "
                        "Compare fewer at a time."
                    )
        return found

    def train_settings(self, variant: str, k: int | None = None) -> dict[str, Any]:
        """The keywords of `train` that fit this variant to the same rows and features."""
        usual = options_of(TrainSettings)
        chosen = vars(self.without_group()) | {"absent": self.absent, "weight": self.weight}
        if [name.casefold() for name in self.id or ()] == [(self.group or "").casefold()]:
            chosen["id"] = None  # it names a group, and train needs an id to name a row
        given = {n: value for n, value in chosen.items() if value not in (usual[n].default, ())}
        # The scale is always named, or train would keep that of an earlier run in the store.
        return given | self.variants[variant] | {"k": k}

    def fit_settings(self, variant: str, k: int | None = None) -> FitSettings:
        fit = TrainSettings.of(self.train_settings(variant, k)).fit_settings()
        return replace(fit, stability=False)

    def ks_for(self, width: int) -> list[int | str]:
        if self.fractions:  # 0.29 × 100 is a hair under 29
            ks: list[int | str] = [max(math.floor(f * width + 1e-9), 1) for f in self.fractions]
        else:
            ks = list(self.k or [k for k in _USUAL_KS if k < width] or [1])
        numbers = sorted({k for k in ks if isinstance(k, int)})
        if numbers and numbers[-1] > (most := min(width, MAX_FACTORS)):
            raise InputError(f"k is {numbers[-1]}, but this table allows at most {most}. Lower k.")
        return [*numbers, *({AUTO} & set(ks))]

    def without_group(self) -> FeatureSettings:
        """The settings that choose the features: a group's number is never one."""
        shared = {name: getattr(self, name) for name in options_of(FeatureSettings)}
        if self.group and not self.long:
            shared["exclude"] = (*(self.exclude or ()), self.group)
        return FeatureSettings(**shared)


def as_flag_value(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(as_flag_value, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _alternatives(declared: Option, given: Any, name: str) -> list[Any]:
    """The values to compare. An option that is itself a list needs a list of lists for that."""
    if given is None:
        return [None]
    is_nested = isinstance(given, list | tuple) and all(isinstance(v, list | tuple) for v in given)
    if declared.many:
        values = [declared.checked(each, name) for each in (given if is_nested else [given])]
    else:
        listed = [value for each in given for value in each] if is_nested else given
        values = list(replace(declared, many=True).checked(listed, name))
    if not values:
        raise InputError(f"{name} is an empty list. Give it a value.")
    return list(dict.fromkeys(values))
