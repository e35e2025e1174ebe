"""The settings of `train` and `transform`, and those that the other commands share with them.

Each is declared once: flags, config keys and keyword arguments derive from it.
Nothing here imports pyspark, so bad settings are refused before Spark starts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from nmfspark.errors import InputError, unknown_name
from nmfspark.locations import Location
from nmfspark.methods.registry import DEFAULT_METHOD, METHODS, make_method, method_class
from nmfspark.model.drift import MAX_DRIFT
from nmfspark.model.settings import FitSettings
from nmfspark.options import Function, flag, like, option, options_of, takes_keywords
from nmfspark.spark.sources.csv.options import CsvOptions

Settings = TypeVar("Settings", bound="StoreSettings")
_FORCE = "Write --output in spite of the checks, unless a score is not finite."
_RUN_ID = re.compile(r"[\w.:+=@-]{1,128}", re.ASCII)
_UNSTABLE_FILTER = re.compile(
    r"\b(current_(date|time|timestamp|user)|curdate|localtimestamp|select)\b"
    r"|\b(current_\w+|now|getdate|randn?|random|uuid)\s*\(|unix_timestamp\s*\(\s*\)"
    r"|'(today|yesterday|tomorrow|now)'",
    re.IGNORECASE,
)


def check_run_id(run_id: str | None) -> None:
    if run_id is not None and not _RUN_ID.fullmatch(run_id):
        raise InputError(
            f"--run-id {run_id!r} must be 1 to 128 letters, digits or any of _ . : + = @ -"
        )


@dataclass(frozen=True, kw_only=True)
class StoreSettings:
    required: ClassVar[tuple[str, ...]] = ("store",)

    store: str = option(None, "The store: a folder, or catalog.schema.", kind=str)

    @classmethod
    def of(cls: type[Settings], given: Mapping[str, Any]) -> Settings:
        declared = options_of(cls)
        checked = {}
        for name, value in given.items():
            if name not in declared:
                raise unknown_name("setting", name, declared)
            value = os.path.abspath(value) if isinstance(value, os.PathLike) else value
            if value is not None:
                checked[name] = declared[name].checked(value, flag(name))
        for name in cls.required:
            if not checked.get(name):
                raise InputError(f"{flag(name)} is required. {declared[name].help}")
        return cls(**checked)

    @classmethod
    def as_keywords(cls, job: Function) -> Function:
        """A decorator that shows these settings as the keyword arguments of `job`."""
        declared = options_of(cls)
        for name in declared.keys() & {"store", "input", "output", "report"}:
            declared[name] = replace(declared[name], typed="str | PathLike[str]")
        return takes_keywords(declared, cls.required)(job)

    @property
    def store_location(self) -> Location:
        return Location.parse(self.store)

    def locations(self) -> list[Location]:
        tables = (getattr(self, name, None) for name in ("input", "output"))
        named = [Location.parse(text, bare_is_table=True) for text in tables if text]
        return [self.store_location, *named]


@dataclass(frozen=True, kw_only=True)
class InputSettings(StoreSettings):
    input: str | None = option(None, "A table name, or a file, folder or glob.", kind=str)
    where: str | None = option(None, "A SQL condition that rows must meet.", kind=str)
    id: tuple[str, ...] | None = option(None, "Columns that name a row.", kind=str, many=True)
    long: tuple[str, ...] | None = option(
        None, "ROW,FEATURE,VALUE: the table has one line per cell.", kind=str, many=True
    )
    format: str | None = like(CsvOptions, "format")
    separator: str | None = like(CsvOptions, "separator")
    decimal: str | None = like(CsvOptions, "decimal")
    header_row: int | None = like(CsvOptions, "header_row")
    encoding: str | None = like(CsvOptions, "encoding")

    def __post_init__(self) -> None:
        if self.long and len(self.long) < 3:
            raise InputError("--long takes three columns: ROW,FEATURE,VALUE.")
        if self.long and self.id and self.id != self.long[:-2]:
            raise InputError("With --long, the id is its ROW column. Leave out --id.")
        self.locations()
        self.csv_options()

    @property
    def ids(self) -> tuple[str, ...]:
        return self.long[:-2] if self.long else self.id or ()

    @property
    def has_unstable_filter(self) -> bool:
        """Whether `where` can take in or drop a row that has not changed."""
        return bool(_UNSTABLE_FILTER.search(self.where or ""))

    def csv_options(self) -> CsvOptions:
        return CsvOptions(**{name: getattr(self, name) for name in options_of(CsvOptions)})


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(InputSettings):
    label: str | None = option(None, "A column to keep, but not as a feature.", kind=str)
    features: tuple[str, ...] | None = option(
        None,
        "Columns to reduce, with * and ? as wildcards. By default, the numeric and boolean ones "
        "other than the id, the label and any named id or *_id.",
        kind=str,
        many=True,
    )
    exclude: tuple[str, ...] | None = option(
        None, "Columns to leave out, with wildcards.", kind=str, many=True
    )
    categorical: tuple[str, ...] | None = option(
        None,
        "Columns to one-hot encode, with wildcards. auto takes every text column with few values.",
        kind=str,
        many=True,
    )
    scale: str = like(FitSettings, "scale")
    seed: int = like(FitSettings, "seed")
    options: dict[str, Any] | None = option(None, "A method's own parameters.", kind=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.long and self.categorical:
            raise InputError("--categorical does not apply to --long, whose cells are numbers.")

    def options_by_method(self, names: Sequence[str], **defaults: Any) -> dict[str, dict[str, Any]]:
        """An option goes to each of these methods that has it, unless it is written METHOD.NAME."""
        own: dict[str, dict[str, Any]] = {name: {} for name in names}
        for key, value in (self.options or {}).items():
            owner, _, key = str(key).rpartition(".")
            if owner:
                own.setdefault(owner, {})[key] = value
                continue
            if not any(key in options_of(method_class(name)) for name in names):
                make_method(names[0], {key: value})  # raises, suggesting the nearest
            defaults[key] = value
        for other, options in own.items():  # a config may serve several methods, but without typos
            for key in options.keys() - options_of(method_class(other)):
                make_method(other, {key: options[key]})

        def routed(name: str) -> dict[str, Any]:
            declared = options_of(method_class(name))
            return {key: value for key, value in defaults.items() if key in declared} | own[name]

        return {name: routed(name) for name in names}


@dataclass(frozen=True, kw_only=True)
class TrainSettings(FeatureSettings):
    method: str = option(DEFAULT_METHOD, "The method.", choices=METHODS)
    k: int | str | None = like(FitSettings, "k")
    absent: str = like(FitSettings, "absent")
    weight: str | None = option(
        None,
        "A column of row weights: 3 counts as three copies, and 0 leaves a row out of the fit.",
        kind=str,
    )
    output: str | None = option(None, "A table to replace with one row per id.", kind=str)
    run_id: str | None = option(
        None, "Names the run. Given again, it resumes, or does nothing if finished.", kind=str
    )
    fresh: bool = option(False, "Ignore earlier runs: keep neither their scale nor factors.")
    checkpoint_seconds: float = option(10.0, "Time between checkpoints; 0 for every pass.", low=0)
    reasons: int = option(0, "How many reasons --output gives for each row's anomaly score.", low=0)
    force: bool = option(False, _FORCE)
    mlflow: str | None = option(None, "An MLflow experiment to log the run to.", kind=str)
    report: str | None = option(None, "An HTML file to write the run's report to.", kind=str)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and not self.ids:
            raise InputError("--output needs --id, so that its rows can be joined to the source.")
        if self.reasons and not self.output:
            raise InputError("--reasons needs --output, where they are written.")
        if self.weight and self.weight.casefold() in map(str.casefold, (self.long or ())[-2:]):
            raise InputError("--weight weighs a whole ROW, so it cannot be the FEATURE or VALUE.")
        check_run_id(self.run_id)
        fit = self.fit_settings()
        fit.method.label_to_read(self.label, "--label")
        object.__setattr__(self, "scale", fit.scale)  # the paper recipe turns auto into standard

    def fit_settings(self) -> FitSettings:
        method = make_method(self.method, self.options_by_method([self.method])[self.method])
        return FitSettings(method, self.k, self.scale, self.seed, self.absent, stability=True)


@dataclass(frozen=True, kw_only=True)
class TransformSettings(InputSettings):
    required = ("store", "output")

    output: str = option(None, "The table to write, with one row per id.", kind=str)
    model: str | None = option(
        None,
        "The run to use. By default the one last promoted, else the output's latest refit.",
        kind=str,
    )
    incremental: bool = option(False, "Score only the rows of a Delta source that have changed.")
    max_drift: float = option(
        MAX_DRIFT,
        "Publish nothing if the rows' error is more than this many times the training error.",
        low=0,
    )
    reasons: int = like(TrainSettings, "reasons")
    force: bool = option(False, _FORCE)
