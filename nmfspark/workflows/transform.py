"""The nightly job: score a table with a stored run, in full or only where it has changed."""

from __future__ import annotations

import logging
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from nmfspark.data.inference import resolve
from nmfspark.errors import InputError
from nmfspark.locations import Location
from nmfspark.model.column_drift import Drift, TableDrift
from nmfspark.model.fitted import NEEDS_REFIT, Model
from nmfspark.spark.engine.ids import require_unique
from nmfspark.spark.engine.scoring import Scores, key_fields, score_frame
from nmfspark.spark.runtime.frames import ArrowRows
from nmfspark.spark.sources.source import Source
from nmfspark.store import changes
from nmfspark.store.changes import NeedsFullScoring, OutputChanged
from nmfspark.store.delta import DeltaTable
from nmfspark.store.folded import staging_in_store
from nmfspark.store.output import (
    Output,
    next_run_id,
    output_rows,
    with_id_types,
)
from nmfspark.store.runs import require_unreserved_names
from nmfspark.store.schemas import Mode, RunRow, ScoringRow, Status
from nmfspark.store.tables import Tables, run_concurrently
from nmfspark.workflows.gate import objections
from nmfspark.workflows.identity import new_id
from nmfspark.workflows.incremental import changed_versions, require_quicker
from nmfspark.workflows.inputs import (
    Data,
    filtered,
    job_session,
    open_as_trained,
    select_rows,
    settings_for,
)
from nmfspark.workflows.publishing import Refused, open_output, refusal, selection, training_profile
from nmfspark.workflows.scoring_record import log_changes, record
from nmfspark.workflows.settings import TransformSettings

log = logging.getLogger(__name__)


@TransformSettings.as_keywords
def transform(data: Data = None, **settings: Any) -> ScoringRow:
    """Score `data`, a DataFrame, table name or path, as `nmfspark transform` does.

    It returns the row added to `scorings`.
    """
    chosen, frame = settings_for(TransformSettings, data, settings)
    with job_session(chosen, frame) as spark:
        try:
            scoring = _plan(spark, chosen, frame).run()
        except OutputChanged as reason:  # perhaps by a refit, so the run is chosen again
            log.info("Scoring in full, because %s.", reason)
            scoring = _plan(spark, replace(chosen, incremental=False), frame).run()
        kind = "changed rows" if scoring.mode == Mode.INCREMENTAL else "rows"
        count = f"{scoring.rows_scored:,} {kind}"
        log.info("Scored %s with run %s into %s.", count, scoring.run_id, scoring.output)
        if scoring.rms_error is not None and scoring.training_rms_error is not None:
            figures = scoring.rms_error, scoring.training_rms_error, scoring.drift
            log.info("Error %.4g, against %.4g in training: drift %.3g.", *figures)
        return scoring


def _plan(spark: SparkSession, settings: TransformSettings, frame: DataFrame | None) -> _Job:
    tables = Tables(spark, settings.store_location)
    runs, promoted, publications, output = run_concurrently(
        tables.runs, tables.promoted, tables.publications, lambda: open_output(tables, settings)
    )
    last = publications.get(str(output))
    run = tables.run(settings.model or promoted or next_run_id(runs, output.run_id, last), runs)
    if run != runs[-1] and not (settings.model or promoted):
        log.info("Run %s is newer, but of another lineage. Promote it to use it.", runs[-1].run_id)
    model = tables.model(run.run_id)
    if model.explanations is None:
        log.info("%s", NEEDS_REFIT)
    settings = _with_shape_of(run, settings)
    source = open_as_trained(tables, settings, frame, model.layout)
    ids = list(dict.fromkeys(resolve(settings.ids, source.frame.columns, "id column")))
    require_unreserved_names(ids)
    output.require_ids(ids)
    return _Job(tables, settings, run, model, source, ids, output, last)


def _with_shape_of(run: RunRow, settings: TransformSettings) -> TransformSettings:
    """The ids, and long form, default to the run's."""
    if settings.long:
        return settings
    if not (ids := settings.ids or tuple(run.id_columns)):
        raise InputError(f"Run {run.run_id} had no id. Give --id, so that rows can be joined back.")
    long = run.setting("long")
    return replace(settings, id=ids, long=long and (*ids, *long[-2:]))


@dataclass
class _Job:
    tables: Tables
    settings: TransformSettings
    training: RunRow
    model: Model
    source: Source
    ids: list[str]
    output: Output
    last: ScoringRow | None  # the last one that was published to the output

    def __post_init__(self) -> None:
        self.profile = training_profile(self.training, lambda: self.model)
        fields = key_fields(self.source.frame, self.ids)
        self.id_types = self.output.id_types(self.tables, fields, self.settings.force)
        self.explanations = self.output.explanations_for(
            self.model, self.ids, self.settings.reasons
        )
        self.figures: dict[str, float] = {}
        self.drifts: list[Drift] = []
        self.scoring = ScoringRow(
            scoring_id=new_id("score-"),
            run_id=self.training.run_id,
            mode=Mode.INCREMENTAL,
            source=self.source.name,
            source_version=self.source.version,
            source_table_id=self.source.table_id,
            selection=selection(self.settings, self.ids),
            output=str(self.output),
            training_rms_error=self.profile.unweighted_error or self.training.rms_error,
            lineage=self.training.lineage,
        )

    def run(self) -> ScoringRow:
        rows = select_rows(self.source.frame, self.settings, absent=self.model.absent)
        try:
            if not (self.settings.incremental and self._try_changes()):
                self._score_all(rows)
        except InputError as error:
            self._record(refusal(self.scoring, error))
            raise
        self.output.show_names(self.model)
        return self._record(self.scoring)

    def _score_all(self, rows: DataFrame) -> None:
        self.scoring = replace(self.scoring, mode=Mode.FULL)
        with self._scores(rows, self.ids) as scores:
            self._require_publishable(scores, scores.cached.rows)
            if scores.cached.rows:
                require_unique(scores.cached, scores.keys)
            scores.cached.verify()
            self.output.replace(self._rows(scores, self.ids), self.id_types)

    def _try_changes(self) -> bool:
        try:
            self._score_changes()
        except NeedsFullScoring as reason:
            log.info("Scoring in full, because %s.", reason)
            return False
        return True

    def _score_changes(self) -> None:
        table, types = self.output.table, self.id_types
        earlier = self.last if self.output.ids else None
        last, since, until = changed_versions(self.settings, self.training, earlier, self.scoring)
        if len(types) < len(self.ids):
            raise NeedsFullScoring("the id has another type")
        if list(self.explanations.values()) != list(self.output.explanations):
            raise NeedsFullScoring("the output gains or loses a column")
        if since == until:
            changes.require_unchanged(table, last)
            return
        assert self.settings.input is not None
        source = DeltaTable(table.spark, Location.parse(self.settings.input, bare_is_table=True))
        keys, where = [*self.ids, changes.VERSION], self.settings.where
        open_feed = cache(lambda: filtered(changes.between(source, since, until), where))
        with ExitStack() as stack:
            try:
                require_quicker(open_feed, self.output, self.training.features, self.model.k)
                feed = open_feed()
                scores = stack.enter_context(self._scores(changes.new_rows(feed), keys))
                departed = with_id_types(changes.removed_rows(feed, self.ids), types)
                removed, _ = run_concurrently(
                    departed.count, lambda: changes.require_unchanged(table, last)
                )
                rows_after = self.output.rows + scores.cached.rows - removed
                try:
                    self._require_publishable(scores, rows_after)
                except Refused:  # the rows at fault may since have been mended
                    with self._scores(changes.current_rows(feed, self.ids), keys) as current:
                        self._require_publishable(current, rows_after)
                if scores.cached.rows or removed:
                    arrived = with_id_types(self._rows(scores, keys).frame(), types)
                    changes.merge(table, arrived, departed, self.ids, self.training.run_id)
            except Refused:
                raise
            except InputError:  # such as an infinity that a later change has mended
                raise NeedsFullScoring("a changed row could not be scored") from None
            except Exception as error:  # a JVM error's Python class depends on the platform
                changes.raise_if_explained(error)
                raise

    def _scores(self, frame: DataFrame, key_columns: list[str]) -> AbstractContextManager[Scores]:
        staging = staging_in_store(self.tables, new_id("score-"))
        reasons = self.settings.reasons if self.model.explanations else 0
        return score_frame(self.model, frame, key_columns, staging, reasons)

    def _rows(self, scores: Scores, keys: list[str]) -> ArrowRows:
        return output_rows(scores, keys, self.training.run_id, self.explanations)

    def _require_publishable(self, scores: Scores, rows_after: int) -> None:
        """Put the scores to the gate, and keep their figures for the record."""
        rows, sums, counts = scores.cached.rows, scores.cached.summary, scores.quality_counts
        drift = TableDrift.of(self.model, rows, sums, counts, self.profile, self.training.rms_error)
        self.figures, self.drifts = {}, [*drift.columns, *drift.segments]
        if drift.overall is not None:
            self.figures = scores.assessment.figures() | {
                "unseen_categories": sum(n for (what, _), n in counts.items() if what == "unseen"),
                "drift": drift.overall,
            }
        error = self.figures.get("rms_error")
        self.scoring = replace(self.scoring, rows_scored=rows, rms_error=error, drift=drift.overall)
        found = objections(
            drift.profile,
            self.profile,
            rows_before=self.output.rows,
            rows_after=rows_after,
            columns=drift.columns,
            drift=drift.overall,
            max_drift=self.settings.max_drift,
            force=self.settings.force,
        )
        Refused.raise_for(found, can_force=not drift.profile.not_finite)

    def _record(self, scoring: ScoringRow) -> ScoringRow:
        if scoring.status == Status.PUBLISHED:
            log_changes(self.figures, self.drifts, self.model)
        figures = self.figures | {"rows": scoring.rows_scored}
        return record(self.tables, scoring, self.output, self.model, figures, self.drifts)
