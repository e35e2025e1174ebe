"""Whether a source's changes are enough to bring an output up to date, and the quicker way."""

from __future__ import annotations

import logging
from collections.abc import Callable

from pyspark.sql import DataFrame

from nmfspark.spark.runtime.session import core_count, on_databricks
from nmfspark.store import changes
from nmfspark.store.changes import NeedsFullScoring
from nmfspark.store.output import Output
from nmfspark.store.schemas import RunRow, ScoringRow
from nmfspark.workflows.settings import TransformSettings

log = logging.getLogger(__name__)

# One core's seconds for a cell, rounded from the `nightly` benchmark.
_DIRECT_SECONDS, _THROUGH_SPARK_SECONDS, _REWRITE_SECONDS = 0.03e-6, 0.12e-6, 0.3e-6
_MERGE_SECONDS = 2.5  # its extra jobs, however few the rows
_FEW_ROWS = 10_000  # both ways take seconds, and a merge leaves the other rows as they are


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


def require_quicker(feed: Callable[[], DataFrame], output: Output, features: int, k: int) -> None:
    """Raise `NeedsFullScoring` if scoring every row should take less time than merging `feed`."""
    spark = output.table.spark
    if output.rows < _FEW_ROWS:
        return
    cores = core_count(spark)
    cell = _THROUGH_SPARK_SECONDS if on_databricks(spark) else _DIRECT_SECONDS
    properties = output.table.properties()
    if "true" in map(properties.get, ("delta.enableChangeDataFeed", "delta.appendOnly")):
        log.info("Merging the changes, because the output has a change feed or is append-only.")
        return
    full, merge = output.rows * (features + k) * cell / cores, _MERGE_SECONDS
    if merge < full:
        arrived, departed = changes.counts(feed())
        full += max(arrived - departed, 0) * (features + k) * cell / cores
        # Without deletion vectors, Delta rewrites every file that holds a changed row.
        keeps_files = not departed or properties.get("delta.enableDeletionVectors") == "true"
        written = (arrived + (0 if keeps_files else output.rows)) * k * _REWRITE_SECONDS
        merge += (arrived * features * _THROUGH_SPARK_SECONDS + written) / cores
    if full <= merge:
        raise NeedsFullScoring("that is quicker than merging the changes")
    log.info("Merging the changes, because that is quicker than scoring in full.")
