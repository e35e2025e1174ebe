"""The settings of `name`, `promote` and `prune`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nmfspark.errors import InputError
from nmfspark.limits import ABANDONED_AFTER_HOURS
from nmfspark.options import option
from nmfspark.workflows.settings import StoreSettings


@dataclass(frozen=True, kw_only=True)
class NameSettings(StoreSettings):
    required = ("store", "names")

    names: dict[str, str] = option(
        None, 'Such as 3="cash advances". An empty name clears one.', kind=dict
    )
    run_id: str | None = option(
        None, "The run to name; by default the one last promoted, else the latest.", kind=str
    )

    def __post_init__(self) -> None:
        self.by_number()

    def by_number(self) -> dict[int, str]:
        for key in self.names:
            if not re.fullmatch(r"(factor_)?[0-9]+", key):
                raise InputError(f"{key!r} is not a factor's number. Write it as 3=NAME.")
        return {int(key.removeprefix("factor_")): name for key, name in self.names.items()}


@dataclass(frozen=True, kw_only=True)
class PromoteSettings(StoreSettings):
    run_id: str | None = option(None, "The run to score with; by default the latest.", kind=str)


@dataclass(frozen=True, kw_only=True)
class PruneSettings(StoreSettings):
    required = ("store", "keep")

    keep: int = option(None, "How many of the newest runs to keep.", kind=int, low=1)
    abandoned_after_hours: float = option(
        ABANDONED_AFTER_HOURS, "A job on another host that is silent this long has died.", low=0
    )
