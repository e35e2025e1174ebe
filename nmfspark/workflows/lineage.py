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
from nmfspark.store.output import Output
from nmfspark.store.schemas import RunRow
from nmfspark.store.tables import Tables, run_concurrently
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


def lineages_in_use(
    tables: Tables, runs: Sequence[RunRow], output: Output | None
) -> list[set[str | None]]:
    """The promoted run's lineage, then that of the job's own `output`, then those of any output."""
    lineages = {run.run_id: run.lineage for run in runs}
    if len(set(lineages.values())) < 2:
        return []  # there is no choice to make, so spare the reads
    promoted, published = run_concurrently(tables.promoted, tables.publications)
    return [
        {lineages.get(promoted)},
        {lineages.get(output.run_id or "") if output else None},
        {lineages.get(last.run_id, last.lineage) for last in published.values()},
    ]


def find_parent(
    runs: Sequence[RunRow],
    settings: TrainSettings,
    layout: FeatureLayout,
    load: Callable[[str], Model],
    scale_is_given: bool,
    in_use: Sequence[set[str | None]] = (),
) -> Parent:
    """The newest run with the same settings and columns, if possible of a lineage `in_use`.

    Where the same flags choose the columns, the table may have gained or lost some of them.
    """
    inputs = {(source.column, source.kind) for source in layout.inputs}
    newest = {run.lineage: run for run in runs}
    wanted = settings_text(settings)

    def preference(run: RunRow) -> tuple[list[bool], bool, bool, datetime]:
        """A trial, with --fresh, another scale or its own output, must not take over a schedule."""
        used = [run.lineage in lineages for lineages in in_use]
        has_default_scale = run.setting("scale") in _DEFAULT_SCALES
        has_same_output = any(used) and "output" not in changed_settings(run.settings, wanted)
        return used, has_same_output, has_default_scale, run.finished_at

    for run in sorted(newest.values(), key=preference, reverse=True):
        changed = set(changed_settings(run.settings, wanted))
        if changed & (_FIT if scale_is_given else _FIT - {"scale"}):
            continue
        own = with_scale_of(run.settings, settings)
        k = run.setting("k")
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
