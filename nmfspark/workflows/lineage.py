"""Lineages: the runs whose factors mean the same, so that one can follow another in an output."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from nmfspark.data.layout import FeatureLayout
from nmfspark.model.auto_k import AUTO
from nmfspark.model.fitted import Model
from nmfspark.store.schemas import RunRow
from nmfspark.workflows.identity import changed_settings, settings_text
from nmfspark.workflows.settings import TrainSettings

_FIT = {"method", "options", "seed", "scale", "absent", "weight"}
_DEFAULT_SCALES = ("auto", "standard")  # now, and in version 0.1.0
# The settings that decide which columns are features.
SELECTION = {"features", "exclude", "categorical", "long", "id", "label", "weight"}


class Parent(NamedTuple):
    """The run that a new one follows, if there is one."""

    settings: TrainSettings  # the new run's, with the scale and k that it inherits
    run_id: str | None = None
    model: Model | None = None


def with_scale_of(stored: str, settings: TrainSettings) -> TrainSettings:
    """For a job that names no scale: the same settings with an earlier run's."""
    return replace(settings, scale=json.loads(stored)["scale"])


def find_parent(
    runs: Sequence[RunRow],
    settings: TrainSettings,
    layout: FeatureLayout,
    load: Callable[[str], Model],
    scale_is_given: bool,
    published: str | None = None,
) -> Parent:
    """The newest run with the same settings and columns, if possible in the lineage of `published`.

    That is the run which the job's output holds. Where the same flags choose the columns, the
    table may have gained or lost some of them.
    """
    inputs = {(source.column, source.kind) for source in layout.inputs}
    newest = {run.lineage: run for run in runs}
    in_output = next((run.lineage for run in runs if run.run_id == published), None)

    def preference(run: RunRow) -> tuple[bool, bool, datetime]:
        """A trial, with --fresh or another scale, must not take over a schedule."""
        has_default_scale = json.loads(run.settings)["scale"] in _DEFAULT_SCALES
        return run.lineage == in_output, has_default_scale, run.finished_at

    for run in sorted(newest.values(), key=preference, reverse=True):
        changed = set(changed_settings(run.settings, settings_text(settings)))
        if changed & (_FIT if scale_is_given else _FIT - {"scale"}):
            continue
        own = with_scale_of(run.settings, settings)
        k = json.loads(run.settings)["k"]
        # The default k follows the table's width, and a new column must not change it.
        is_default = k is None and own.k is None and run.k <= own.fit_settings().max_factors(layout)
        if is_default and run.k <= layout.width:
            own = replace(own, k=run.k)
        if layout.label and "label" in changed:
            continue
        if own.fit_settings().factors_for(layout) != (k if k == AUTO else run.k):
            continue
        model = load(run.run_id)
        before = {(source.column, source.kind) for source in model.layout.inputs}
        mostly_shared = 2 * len(before & inputs) >= len(before | inputs)
        if before == inputs or (mostly_shared and not changed & SELECTION):
            return Parent(own, run.run_id, model)
    return Parent(settings)
