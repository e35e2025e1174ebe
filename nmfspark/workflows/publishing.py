"""What training and scoring share when they write `--output`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from nmfspark.credentials import recorded_settings
from nmfspark.errors import InputError
from nmfspark.locations import Location, redact
from nmfspark.model.drift import Profile
from nmfspark.model.fitted import Model
from nmfspark.store.output import Output
from nmfspark.store.schemas import RunRow, ScoringRow, Status
from nmfspark.store.tables import Tables
from nmfspark.workflows.settings import TrainSettings, TransformSettings


class Refused(InputError):
    """The gate has kept the output as it was."""

    @staticmethod
    def raise_for(objections: Sequence[str], can_force: bool) -> None:
        if objections:
            remedy = " Check the source. If it is right, give --force." if can_force else ""
            raise Refused(f"Nothing was published. {' '.join(objections)}{remedy}")


def open_output(tables: Tables, settings: TrainSettings | TransformSettings) -> Output | None:
    if not settings.output:
        return None
    location = Location.parse(settings.output, bare_is_table=True)
    if settings.input and location == Location.parse(settings.input, bare_is_table=True):
        raise InputError("--output is the same table as --input. Give it a place of its own.")
    return Output.open(tables, location)


def selection(settings: TrainSettings | TransformSettings, ids: Sequence[str]) -> str:
    """Which rows of the source an output holds, under which ids, and with how many reasons."""
    chosen = recorded_settings({"id": list(ids), "where": settings.where, "long": settings.long})
    return json.dumps(chosen | ({"reasons": settings.reasons} if settings.reasons else {}))


def training_profile(run: RunRow, load_model: Callable[[], Model]) -> Profile:
    if run.profile:
        return Profile.from_json(run.profile)
    if run.setting("long") and (run.setting("features") or run.setting("exclude")):
        return Profile(run.rows, {})  # an unknown share of its terms was left out on purpose
    return Profile.from_scaling(load_model(), run.rows)


def refusal(scoring: ScoringRow, error: Exception) -> ScoringRow:
    return replace(scoring, status=Status.REFUSED, reason=redact(str(error)))
