"""The main job: fit a model to a table, and write the run into a store."""

from __future__ import annotations

import json
import logging
import time
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from nmfspark.credentials import recorded
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.table import ScannedTable, new_packer
from nmfspark.errors import InputError
from nmfspark.model.drift import Profile
from nmfspark.model.explanations.fitting import explained, with_distributions
from nmfspark.model.fitting import fit_model
from nmfspark.model.method import Metric, Training
from nmfspark.model.metric_row import MetricRow
from nmfspark.model.unweighted import with_unweighted_baseline
from nmfspark.progress import epoch_listener, is_epoch
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.engine.ids import require_unique
from nmfspark.spark.engine.packing import packed_table
from nmfspark.spark.engine.scoring import ROW_ID, Scores, key_fields, score_blocks
from nmfspark.spark.sources.source import Source
from nmfspark.store import checkpoints
from nmfspark.store.checkpoints import Attempt, CheckpointedPartitions
from nmfspark.store.delta import is_in
from nmfspark.store.folded import staging_in_store
from nmfspark.store.runs import clean_up_after, require_storable, write_run
from nmfspark.store.schemas import RunRow, now
from nmfspark.store.store import Store
from nmfspark.store.tables import Tables, run_concurrently
from nmfspark.workflows.features import (
    Columns,
    choose_columns,
    holds_numbers,
    layout_for,
    notes_on_unused_text,
)
from nmfspark.workflows.identity import (
    digest,
    new_id,
    require_same_data,
    require_same_settings,
    settings_text,
)
from nmfspark.workflows.inputs import Data, job_session, open_source, select_rows, settings_for
from nmfspark.workflows.lineage import Parent, find_parent, lineages_in_use, with_scale_of
from nmfspark.workflows.publishing import Refused, open_output
from nmfspark.workflows.report_settings import ReportSettings
from nmfspark.workflows.settings import TrainSettings
from nmfspark.workflows.summary import Run, notes_on, notes_on_weights
from nmfspark.workflows.tracking import Experiment
from nmfspark.workflows.train_output import TrainOutput

log = logging.getLogger(__name__)


@TrainSettings.as_keywords
def train(data: Data = None, **settings: Any) -> Run:
    """Reduce `data`, a DataFrame, table name or path, into a store, as `nmfspark train` does."""
    chosen, frame = settings_for(TrainSettings, data, settings)
    experiment = Experiment.named(chosen.mlflow) if chosen.mlflow else None
    if chosen.report:
        from nmfspark.workflows import report  # it loads matplotlib, which is slow

        page_file = report.writable_file(ReportSettings(store=chosen.store, report=chosen.report))
    with job_session(chosen, frame) as spark:
        source = open_source(spark, chosen, frame, partial(holds_numbers, chosen, chosen.weight))
        absent = chosen.fit_settings().absent
        rows = select_rows(source.frame, chosen, chosen.label, chosen.weight, absent=absent)
        columns = choose_columns(rows, _with_own_row_id(chosen, rows), chosen.weight)
        tables, has_scale = Tables(spark, chosen.store_location), settings.get("scale") is not None
        run = _Job(tables, chosen, source, rows, columns, has_scale).run()
        log.info("\n%s", run)
        if experiment:
            own = is_in("run_id", [run.run_id])  # from the store, since a retry has trained nothing
            experiment.log(run, tables.records("metrics", MetricRow, own))
        if chosen.report:
            report.write_page(Store(chosen.store, spark), run.run_id, page_file)
        return run


def _with_own_row_id(settings: TrainSettings, rows: DataFrame) -> TrainSettings:
    """Use the table's own `row_id` as the id: new numbers under that name would join wrongly."""
    excluded = map(str.casefold, settings.exclude or ())
    has_own = ROW_ID.name in set(map(str.casefold, rows.columns)).difference(excluded)
    return replace(settings, id=(ROW_ID.name,)) if has_own and not settings.ids else settings


@dataclass
class _Job:
    tables: Tables
    settings: TrainSettings
    source: Source
    frame: DataFrame
    columns: Columns
    scale_is_given: bool
    started_at: datetime = field(default_factory=now)
    timings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.run_id = self.settings.run_id or new_id()
        self.staging = staging_in_store(self.tables, self.run_id)
        self.keys = key_fields(self.frame, self.columns.key_columns)
        if not self.columns.ids:
            self.keys.insert(0, ROW_ID)
        self._lap_started = time.perf_counter()

    def run(self) -> Run:
        tables, settings, run_id = self.tables, self.settings, self.run_id
        tables.require_store()
        self.runs, earlier, evaluations, output, _ = run_concurrently(
            tables.runs,
            lambda: checkpoints.attempts(tables).get(run_id) if settings.run_id else None,
            lambda: tables["evaluations"].values("run_id") if settings.run_id else (),
            lambda: open_output(tables, settings),
            lambda: require_storable(tables, self.keys),
        )
        if run_id in evaluations:
            raise InputError(f"{run_id} names an evaluation in this store. Give a new --run-id.")
        if output:
            output.require_ids(self.columns.ids)
        self.output = TrainOutput(tables, settings, self.source, run_id, self.columns.ids, output)
        with self.output.recording_refusals():
            return self._train(earlier)

    def _train(self, earlier: Attempt | None) -> Run:
        settings, run_id, columns = self.settings, self.run_id, self.columns
        finished = next((run for run in self.runs if run.run_id == run_id), None)
        if previous := finished or earlier:
            if not self.scale_is_given:
                self.settings = with_scale_of(previous.settings, settings)
            require_same_settings(run_id, previous.settings, settings_text(self.settings))
        if finished and self.source.fingerprint and not settings.has_unstable_filter:
            require_same_data(run_id, finished.source_fingerprint, self.source.fingerprint)
            return self._already(finished)

        fit = settings.fit_settings()
        label = fit.method.label_to_read(columns.label, "--label")
        numeric = fit.method.takes_numeric_label
        layout = fit.layout_to_read(layout_for(self.frame, columns, settings, label, numeric))
        last = self._parent(layout, self.scale_is_given or previous is not None)
        self.settings = replace(self.settings, scale=last.settings.scale)
        last.settings.fit_settings().factors_for(layout)  # refuses an impossible k
        packing = packed_table(
            self.frame, layout, columns.key_columns, self.staging, new_packer(), columns.weight
        )
        with packing as (table, packed):
            # The rows' checksum catches what a snapshot does not, such as a random filter.
            data_id = digest(self.source.fingerprint, *packed.tally)
            if previous:
                require_same_data(run_id, previous.data_id, data_id)
            if finished:
                return self._already(finished)
            ids = self.keys[: len(columns.ids)]
            if settings.long and columns.weight:
                remedy = (
                    f"Give all the lines of a ROW one id, one label and one {columns.weight!r}."
                )
                require_unique(packed, ids, remedy)
            elif ids:
                require_unique(packed, ids)
            self._lap("read")
            attempt = self._attempt(layout, data_id, last, earlier)
            return self._fit_and_write(table, packed, attempt, last, earlier is not None)

    def _parent(self, layout: FeatureLayout, has_scale: bool) -> Parent:
        if self.settings.fresh:
            return Parent(self.settings)
        in_use = lineages_in_use(self.tables, self.runs, self.output.output)
        return find_parent(self.runs, self.settings, layout, self.tables.model, has_scale, in_use)

    def _attempt(
        self, layout: FeatureLayout, data_id: str, last: Parent, earlier: Attempt | None
    ) -> Attempt:
        if earlier:
            return Attempt(earlier.settings, data_id, earlier.input_id, earlier.parent_run_id)
        # Only a snapshot proves that two runs read the same rows. Without ids, rows are numbered
        # in the order of this scan, which the next may not repeat.
        snapshot = data_id if self.source.fingerprint and self.columns.ids else self.run_id
        where = self.settings.where and recorded(self.settings.where)
        input_id = digest(snapshot, where, asdict(layout), self.columns.key_columns)
        return Attempt(settings_text(self.settings), data_id, input_id, last.run_id)

    def _fit_and_write(
        self, table: ScannedTable, packed: CachedBlocks, attempt: Attempt, last: Parent, retry: bool
    ) -> Run:
        tables, run_id, fit = self.tables, self.run_id, last.settings.fit_settings()
        log.info(
            "Run %s: %s rows × %s features.", run_id, f"{packed.rows:,}", f"{table.layout.width:,}"
        )
        header = checkpoints.begin(tables, run_id, attempt)
        parent = last.model if attempt.parent_run_id == last.run_id else None
        # A retry keeps its first attempt's parent, unless that has been pruned since.
        if parent is None and any(run.run_id == attempt.parent_run_id for run in self.runs):
            parent = tables.model(str(attempt.parent_run_id))
        seconds = self.settings.checkpoint_seconds
        saved = CheckpointedPartitions(table.partitions, tables, run_id, seconds, retry)
        with epoch_listener(fit.method.epoch_limit) as listener:
            checkpointed = replace(table, partitions=saved)
            model, training = fit_model(checkpointed, fit, listener, parent, self.scale_is_given)
        if not any(metric.name == "parent_similarity" for metric in training.metrics):
            # The factors were not matched: --k auto may have chosen another k.
            attempt = replace(attempt, parent_run_id=None)
        model = explained(model, table, will_be_scored=True)
        if self.columns.weight:  # the next pass counts the rows again, without their weights
            model = with_distributions(model, table)
        self._lap("fit")
        numbered, label, reasons = not self.columns.ids, self.columns.label, self.settings.reasons
        with score_blocks(
            model, packed, self.keys, numbered, self.staging, label, reasons
        ) as scored:
            sums, counts = scored.cached.summary, table.stats.quality_counts
            profile = Profile.from_sums(model, packed.rows, sums, counts)
            if self.columns.weight:
                model, profile = with_unweighted_baseline(scored.model, profile, sums)
            else:  # added after the pass, which has no use for them
                model = with_distributions(scored.model, table)
            scores = replace(scored, model=model)
            self._lap("embed")
            figures = scores.assessment.figures() | {"rows": packed.rows}
            metrics = [*training.metrics, *(Metric(name, value) for name, value in figures.items())]
            metrics += [Metric("seconds", spent, stage) for stage, spent in self.timings.items()]
            row = self._row(training, scores, attempt, profile)
            try:
                # A refused run is not stored, or the next scoring would publish with it.
                self.output.check(row, profile, self.runs)
            except Refused:
                tables["checkpoints"].delete(is_in("run_id", [run_id]))  # its id is free again
                raise
            # Only a run id that the user chose can be another job's too.
            shared = header if self.settings.run_id else None
            row = write_run(tables, row, metrics, packed, scores, saved.has_results, shared)
            self.output.publish(scores)
            notes = notes_on(training, scores) + notes_on_unused_text(self.frame, self.columns)
            notes += notes_on_weights(self.columns.weight, table.stats, packed.rows)
            return Run(row, model, self.settings, notes, metrics, self.output.promoted)

    def _row(
        self, training: Training, scores: Scores, attempt: Attempt, profile: Profile
    ) -> RunRow:
        model, figures = scores.model, scores.assessment.figures()
        lineages = {run.run_id: run.lineage for run in self.runs}
        return RunRow(
            run_id=self.run_id,
            method=model.method.name,
            k=model.k,
            started_at=self.started_at,
            finished_at=now(),
            source=self.source.name,
            source_version=self.source.version,
            source_table_id=self.source.table_id,
            source_fingerprint=self.source.fingerprint,
            rows=scores.cached.rows,
            features=model.layout.width,
            epochs=sum(map(is_epoch, training.metrics)),
            stop_reason=training.stop_reason.value,
            relative_error=figures.get("relative_error"),
            rms_error=figures.get("rms_error"),
            parent_run_id=attempt.parent_run_id,
            ids=json.dumps(self.columns.ids, ensure_ascii=False),
            label=self.columns.label,
            settings=attempt.settings,
            lineage=lineages.get(attempt.parent_run_id or "") or new_id("lineage-"),
            data_id=attempt.data_id,
            input_id=attempt.input_id,
            profile=profile.to_json(),
        )

    def _already(self, row: RunRow) -> Run:
        log.info("Run %s has already finished, so nothing is trained.", row.run_id)
        clean_up_after(self.tables, row)
        model = self.tables.model(row.run_id)
        self.output.publish_if_pending(row, model, self.runs, self.frame)
        return Run(row, model, self.settings, promoted=self.output.promoted)

    def _lap(self, stage: str) -> None:
        started, self._lap_started = self._lap_started, time.perf_counter()
        self.timings[stage] = self._lap_started - started
