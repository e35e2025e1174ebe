"""What a scoring leaves besides its output: lines in the log, and rows in the store."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

from nmfspark.model.column_drift import Drift
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.method import Metric
from nmfspark.store.output import Output, record_scoring
from nmfspark.store.runs import metric_rows
from nmfspark.store.schemas import DriftRow, ScoringRow, as_table
from nmfspark.store.tables import Tables, run_concurrently
from nmfspark.workflows.gate import listed

log = logging.getLogger(__name__)

_QUALITY_MESSAGES = {
    "unseen_categories": "value(s) that training never saw were left out of their rows.",
    "unseen_signs": "negative value(s), in features never negative in training, were read as 0.",
}


def log_changes(figures: Mapping[str, float], drifts: Sequence[Drift], model: Model) -> None:
    for name, meaning in _QUALITY_MESSAGES.items():
        if figures.get(name):
            log.info("%s %s", f"{figures[name]:,.0f}", meaning)
    if columns := [each for each in drifts if each.alarm and each.kind == "column"]:
        log.warning("Columns that have drifted, worst first:\n  %s", listed(columns, "\n  "))
    if segments := [each for each in drifts if each.alarm and each.kind == "segment"]:
        names = dict(zip(factor_names(model.k), model.names))
        changes = [f"{names.get(each.name) or each.name} {each.change}" for each in segments]
        log.warning("Segments that have changed in size:\n  %s", listed(changes, "\n  "))


def record(
    tables: Tables,
    scoring: ScoringRow,
    output: Output,
    model: Model,
    figures: Mapping[str, float],
    drifts: Sequence[Drift],
) -> ScoringRow:
    """Add the scoring to `scorings`, `metrics` and `drift`."""
    metrics = [Metric(name, value, "scoring") for name, value in figures.items()]
    rows = [
        DriftRow(
            **vars(each),
            scoring_id=scoring.scoring_id,
            run_id=scoring.run_id,
            scored_at=scoring.scored_at,
        )
        for each in drifts
    ]
    recorded: ScoringRow = run_concurrently(
        lambda: record_scoring(tables, scoring, output),
        lambda: tables["metrics"].append(metric_rows(model, metrics), scoring.scoring_id),
        lambda: tables["drift"].append(as_table(DriftRow, rows)) if rows else None,
    )[0]
    return recorded
