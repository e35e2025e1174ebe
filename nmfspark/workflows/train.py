"""The main job: fit a model to a table, and write the run into a store."""

from __future__ import annotations

import json
import logging
import time
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from pyspark.sql import DataFrame

from nmfspark.data.layout import FeatureLayout
from nmfspark.data.table import ScannedTable
from nmfspark.errors import InputError
from nmfspark.model.fitted import Model
from nmfspark.model.fitting import fit_model
from nmfspark.model.method import Metric, Training
from nmfspark.progress import epoch_listener, is_epoch
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.engine.ids import require_unique
from nmfspark.spark.engine.packing import packed_table
from nmfspark.spark.engine.scoring import ROW_ID, Scores, key_fields, score_blocks
from nmfspark.spark.sources.source import Source
from nmfspark.store.checkpoints import Attempt, CheckpointedPartitions, attempts, begin
from nmfspark.store.delta import is_in
from nmfspark.store.folded import staging_in_store
from nmfspark.store.runs import clean_up_after, require_storable, write_run
from nmfspark.store.schemas import MetricRow, RunRow, now
from nmfspark.store.tables import Tables, run_concurrently
from nmfspark.workflows.features import Columns, choose_columns, is_feature_name, layout_for
from nmfspark.workflows.identity import (
    digest,
    new_id,
    require_same_data,
    require_same_settings,
    settings_text,
)
from nmfspark.workflows.inputs import Data, job_session, open_source, select_rows, settings_for
from nmfspark.workflows.publishing import output_table, publish_run
from nmfspark.workflows.settings import TrainSettings
from nmfspark.workflows.summary import Run, notes_on
from nmfspark.workflows.tracking import Experiment

log = logging.getLogger(__name__)


def train(data: Data = None, **settings: Any) -> Run:
    """Reduce `data`, a DataFrame, table name or path, into a store, as `nmfspark train` does.

    The keyword arguments are that command's flags: `store`, `id`, `k`, `output` and so on.
    """
    chosen, frame = settings_for(TrainSettings, data, settings)
    experiment = Experiment.named(chosen.mlflow) if chosen.mlflow else None
    with job_session(chosen, frame) as spark:
        source = open_source(spark, chosen, frame, lambda name: is_feature_name(chosen, name))
        rows = select_rows(source.frame, chosen, chosen.label)
        columns = choose_columns(rows, _with_own_row_id(chosen, rows))
        job = _Job(Tables(spark, chosen.store_location), chosen, source, rows, columns)
        run = job.run()
        log.info("\n%s", run)
        if experiment:
            own = is_in("run_id", [run.run_id])  # from the store, since a retry has trained nothing
            experiment.log(run, job.tables.records("metrics", MetricRow, own))
        return run


def _with_own_row_id(settings: TrainSettings, rows: DataFrame) -> TrainSettings:
    """Other numbers under the name of the table's own `row_id` would join to the wrong rows."""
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
    started_at: datetime = field(default_factory=now)
    timings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.run_id = self.settings.run_id or new_id()
        self.settings_text = settings_text(self.settings)
        self.fit = self.settings.fit_settings()
        self.staging = staging_in_store(self.tables, self.run_id)
        self.keys = key_fields(self.frame, self.columns.key_columns)
        if not self.columns.ids:
            self.keys.insert(0, ROW_ID)
        self._lap_started = time.perf_counter()

    def run(self) -> Run:
        tables, columns, run_id = self.tables, self.columns, self.run_id
        tables.require_store()
        output = output_table(tables, self.settings, columns.ids)
        runs, earlier, _ = run_concurrently(
            tables.runs,
            lambda: attempts(tables).get(run_id) if self.settings.run_id else None,
            lambda: require_storable(tables, self.keys),
        )
        if self.settings.run_id and run_id in tables["evaluations"].values("run_id"):
            raise InputError(f"{run_id} names an evaluation in this store. Give a new --run-id.")
        finished = next((run for run in runs if run.run_id == run_id), None)
        if previous := finished or earlier:
            require_same_settings(run_id, previous.settings, self.settings_text)
        if finished and self.source.fingerprint and not self.settings.has_unstable_filter:
            require_same_data(run_id, finished.source_fingerprint, self.source.fingerprint)
            return self._already(finished)

        label = self.fit.method.label_to_read(columns.label, "--label")
        layout = layout_for(self.frame, columns, self.settings, label)
        self.fit.factors_for(layout)
        with packed_table(self.frame, layout, columns.key_columns, self.staging) as (table, packed):
            # The rows' checksum catches what a snapshot does not, such as a random filter.
            data_id = digest(self.source.fingerprint, packed.rows, packed.checksum)
            if previous:
                require_same_data(run_id, previous.data_id, data_id)
            if finished:
                return self._already(finished)
            if columns.ids:
                require_unique(packed, self.keys[: len(columns.ids)])
            self._lap("read")
            attempt = self._attempt(layout, data_id, runs, earlier)
            run = self._fit_and_write(table, packed, attempt, resuming=earlier is not None)
        if output:
            publish_run(tables, run.row, output, self.settings)
        return run

    def _attempt(
        self, layout: FeatureLayout, data_id: str, runs: list[RunRow], earlier: Attempt | None
    ) -> Attempt:
        if earlier:
            return Attempt(earlier.settings, data_id, earlier.input_id, earlier.parent_run_id)
        lineage = self._lineage(layout)
        kin = [run.run_id for run in runs if run.lineage == lineage]
        parent = kin[-1] if kin and not self.settings.fresh else None
        # Without a snapshot, equal checksums do not prove that the ids and labels are equal.
        # Without ids, rows are numbered in the order of this scan, which the next may not repeat.
        snapshot = data_id if self.source.fingerprint and self.columns.ids else self.run_id
        input_id = digest(snapshot, self.settings.where, asdict(layout), self.columns.key_columns)
        return Attempt(self.settings_text, data_id, input_id, parent)

    def _lineage(self, layout: FeatureLayout) -> str:
        fit, inputs = self.fit, sorted((source.column, source.kind) for source in layout.inputs)
        method = (fit.method.name, vars(fit.method))
        return digest(method, fit.factors_for(layout), fit.scale, fit.seed, inputs)

    def _fit_and_write(
        self, table: ScannedTable, packed: CachedBlocks, attempt: Attempt, resuming: bool
    ) -> Run:
        tables, run_id = self.tables, self.run_id
        log.info(
            "Run %s: %s rows × %s features.", run_id, f"{packed.rows:,}", f"{table.layout.width:,}"
        )
        begin(tables, run_id, attempt)
        parent = attempt.parent_run_id
        if resuming and parent not in {run.run_id for run in tables.runs()}:
            parent = None  # pruned since the first attempt
        seconds = self.settings.checkpoint_seconds
        checkpoints = CheckpointedPartitions(table.partitions, tables, run_id, seconds, resuming)
        with epoch_listener(self.fit.method.epoch_limit) as listener:
            checkpointed = replace(table, partitions=checkpoints)
            model, training = fit_model(
                checkpointed, self.fit, listener, tables.model(parent) if parent else None
            )
        if not any(metric.name == "parent_similarity" for metric in training.metrics):
            parent = None  # --k auto has chosen another k
        self._lap("fit")
        with score_blocks(model, packed, self.keys, not self.columns.ids, self.staging) as scores:
            self._lap("embed")
            figures = scores.assessment.figures() | {"rows": packed.rows}
            metrics = [*training.metrics, *(Metric(name, value) for name, value in figures.items())]
            metrics += [Metric("seconds", spent, stage) for stage, spent in self.timings.items()]
            row = self._row(model, training, scores, replace(attempt, parent_run_id=parent))
            row = write_run(tables, row, metrics, packed, scores, checkpoints.has_results)
            return Run(row, model, self.settings, notes_on(training, scores), metrics)

    def _row(self, model: Model, training: Training, scores: Scores, attempt: Attempt) -> RunRow:
        figures = scores.assessment.figures()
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
            settings=self.settings_text,
            lineage=self._lineage(model.layout),
            data_id=attempt.data_id,
            input_id=attempt.input_id,
        )

    def _already(self, row: RunRow) -> Run:
        log.info("Run %s has already finished, so nothing is trained.", row.run_id)
        clean_up_after(self.tables, row)
        if output := output_table(self.tables, self.settings, row.id_columns):
            publish_run(self.tables, row, output, self.settings, unless_done=True)
        return Run(row, self.tables.model(row.run_id), self.settings)

    def _lap(self, stage: str) -> None:
        started, self._lap_started = self._lap_started, time.perf_counter()
        self.timings[stage] = self._lap_started - started
