"""Whether a source's changes are enough to bring an output up to date."""

from __future__ import annotations

from nmfspark.store.changes import NeedsFullScoring
from nmfspark.store.schemas import RunRow, ScoringRow
from nmfspark.workflows.settings import TransformSettings


def changed_versions(
    settings: TransformSettings, run: RunRow, last: ScoringRow | None, scoring: ScoringRow
) -> tuple[ScoringRow, int, int]:
    """The output's `last` scoring, and the source's versions then and for this `scoring`."""
    if (until := scoring.source_version) is None:
        raise NeedsFullScoring("the source is not a Delta table")
    if settings.long:
        raise NeedsFullScoring("in long form a changed line is only part of a row")
    if settings.has_unstable_filter:
        raise NeedsFullScoring("--where depends on the time, on chance or on another table")
    if last is None:
        raise NeedsFullScoring("this output has no earlier scoring")
    if last.run_id != run.run_id or last.scored_at < run.finished_at:
        raise NeedsFullScoring(f"the model has changed: the output came from run {last.run_id}")
    since = last.source_version
    if last.source_table_id != scoring.source_table_id or since is None or since > until:
        raise NeedsFullScoring("the output came from another source")
    if last.selection != scoring.selection:
        raise NeedsFullScoring("--id, --where or --reasons has changed")
    return last, since, until
