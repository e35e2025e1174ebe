"""The job that compares methods and values of k on one table. It stores scores, never models."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from nmfspark.blocks.matrix import Array
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.inference import resolve
from nmfspark.data.labels import MAX_NUMBERED_CLASSES
from nmfspark.data.table import ScannedTable
from nmfspark.errors import InputError
from nmfspark.evaluation import on_spark
from nmfspark.evaluation.comparison import Comparison
from nmfspark.evaluation.names import CLASSIFIERS, CLUSTERERS, OK, REGRESSORS, STRUCTURE, UNREDUCED
from nmfspark.evaluation.significance import PAIRED_TEST, THESIS_TEST
from nmfspark.evaluation.splits import MIN_ROWS
from nmfspark.model.auto_k import AUTO, choose_k
from nmfspark.model.metric_row import MetricRow
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.engine.ids import require_unique
from nmfspark.spark.engine.packing import packed_table
from nmfspark.spark.engine.scoring import key_fields
from nmfspark.spark.runtime.arrow_types import arrow_field
from nmfspark.spark.sources.source import Source
from nmfspark.store.checkpoints import Attempt, attempts, begin
from nmfspark.store.delta import is_in
from nmfspark.store.folded import staging_in_store
from nmfspark.store.schemas import EvaluationRow, as_table, now
from nmfspark.store.tables import Tables
from nmfspark.workflows.evaluate_settings import EvaluateSettings
from nmfspark.workflows.evaluation_summary import Evaluation
from nmfspark.workflows.features import choose_columns, holds_numbers, layout_for
from nmfspark.workflows.identity import (
    digest,
    new_id,
    require_same_data,
    require_same_settings,
    settings_text,
)
from nmfspark.workflows.inputs import Data, job_session, open_source, select_rows, settings_for
from nmfspark.workflows.train_command import train_command

log = logging.getLogger(__name__)


@EvaluateSettings.as_keywords
def evaluate(data: Data = None, **settings: Any) -> Evaluation:
    """Compare methods on `data`, a DataFrame, table name or path, as `nmfspark evaluate` does."""
    chosen, frame = settings_for(EvaluateSettings, data, settings)
    with job_session(chosen, frame) as spark:
        is_number = partial(holds_numbers, chosen.without_group(), chosen.weight)
        source = open_source(spark, chosen, frame, is_number)
        kept = chosen.label, chosen.group, chosen.weight
        rows = select_rows(source.frame, chosen, *kept, absent=chosen.absent)
        run_id = chosen.run_id or new_id("eval-")
        evaluation = _Job(Tables(spark, chosen.store_location), chosen, source, rows, run_id).run()
        log.info("\n%s", evaluation)
        return evaluation


@dataclass
class _Job:
    tables: Tables
    settings: EvaluateSettings
    source: Source
    frame: DataFrame
    run_id: str

    def __post_init__(self) -> None:
        group = self.settings.group
        self.group = resolve([group], self.frame.columns, "group")[0] if group else None
        self.columns = choose_columns(
            self.frame, self.settings.without_group(), self.settings.weight
        )
        # A subject's id, given as both, names a group and not a row.
        self.ids = [] if self.columns.ids == [self.group] else self.columns.ids
        named = [*self.ids, self.columns.label, self.group]
        self.key_columns = key_fields(self.frame, list(dict.fromkeys(filter(None, named))))
        self.staging = staging_in_store(self.tables, self.run_id)
        self._refuse_unusable_keys()

    def run(self) -> Evaluation:
        tables, settings = self.tables, self.settings
        tables.require_store()
        finished = self._finished() if settings.run_id else None
        self.fits = {name: settings.fit_settings(name) for name in settings.variants}
        layout = layout_for(self.frame, self.columns, settings, None)
        layout = next(iter(self.fits.values())).layout_to_read(layout)
        asked = settings.ks_for(layout.width)
        names = [field.name for field in self.key_columns]
        packing = packed_table(self.frame, layout, names, self.staging, weight=self.columns.weight)
        with packing as (table, packed):
            data_id = digest(self.source.fingerprint, *packed.tally)
            if finished:
                require_same_data(self.run_id, finished.data_id, data_id)
                log.info("Evaluation %s has already finished, so nothing is fitted.", self.run_id)
                stored = tables.records("metrics", MetricRow, is_in("run_id", [self.run_id]))
                return Evaluation.of(finished, stored, settings)
            if self.ids:
                require_unique(packed, self.key_columns[: len(self.ids)])
            ks, curve = self._with_auto(asked, table)
            comparison = self._comparison(table, packed, ks)
            # The header marks the location as a store, and stops prune removing this job's rows.
            begin(tables, self.run_id, Attempt(settings_text(settings), data_id, self.run_id, None))
            metrics = comparison.metrics()
            packed.verify()
        _require_a_result(metrics)
        row = self._row(packed.rows, layout.width, ks, len(comparison.sample), data_id)
        evaluation = Evaluation.of(row, metrics + curve, settings)
        row = replace(row, command=train_command(evaluation.train_settings))
        tables["metrics"].put(as_table(MetricRow, metrics + curve), "run_id", self.run_id)
        tables["evaluations"].put(as_table(EvaluationRow, [row]), "run_id", self.run_id)
        return replace(evaluation, row=row)

    def _refuse_unusable_keys(self) -> None:
        label = self.columns.label
        if label in self.columns.features:
            raise InputError(
                f"The label {label!r} is also named as a feature, which would give the scorers "
                "the answer. Take it out of --features and --categorical."
            )
        if label and label == self.group:
            raise InputError("--group is the label, so no class would be seen before its test.")
        for field in self.key_columns:
            if not isinstance(field.dataType, T.AtomicType):
                raise InputError(
                    f"Column {field.name!r} is {field.dataType.simpleString()}, which cannot be an "
                    "id, a label or a group here. Cast it to text."
                )

    def _finished(self) -> EvaluationRow | None:
        """The evaluation with this id. A run or scoring with it would lose its metrics."""
        tables, run_id = self.tables, self.run_id
        if run_id in tables["runs"].values("run_id") | tables["scorings"].values("scoring_id"):
            raise InputError(
                f"{run_id} names a run or a scoring in this store. Give a new --run-id."
            )
        finished = next((row for row in tables.evaluations() if row.run_id == run_id), None)
        if earlier := finished or attempts(tables).get(run_id):
            require_same_settings(run_id, earlier.settings, settings_text(self.settings))
        return finished

    def _with_auto(self, ks: list[Any], table: ScannedTable) -> tuple[list[int], list[MetricRow]]:
        if AUTO not in ks:
            return ks, []
        seed = self.settings.seed
        scaled, _, _ = table.scaled(self.settings.reference_scale, centred=False)
        best, tried = choose_k(scaled, table.layout.width, seed)
        rows = [
            MetricRow(UNREDUCED, m.k, m.name, m.value, m.stage, None, m.split, seed, status=OK)
            for m in tried
        ]
        return sorted({best if k == AUTO else k for k in ks}), rows

    def _label(self, packed: CachedBlocks, column: str) -> tuple[FeatureColumn, Array]:
        held = arrow_field(self.frame.schema[column]).type
        label, counts = on_spark.label_of(packed, column, held)
        usable: tuple[str, ...]
        if label.kind == "number":
            kind, usable = f"a quantity, with over {MAX_NUMBERED_CLASSES} values", REGRESSORS
            for method in (fit.method for fit in self.fits.values()):
                if method.label_to_read(column, "--label") and not method.takes_numeric_label:
                    raise InputError(
                        f"{method.name} learns from classes, and the label {column!r} is {kind}. "
                        "Cast it to text in a view, or choose other methods."
                    )
        else:
            kind, usable = f"{label.width} classes", (*CLASSIFIERS, *CLUSTERERS)
        if unusable := [name for name in self.settings.scorers or () if name not in usable]:
            raise InputError(
                f"The label {column!r} is {kind}, which {unusable[0]} cannot score. Choose "
                f"--scorers from {', '.join(usable)}."
            )
        return label, counts

    def _comparison(self, table: ScannedTable, packed: CachedBlocks, ks: list[int]) -> Comparison:
        settings, layout, column = self.settings, table.layout, self.columns.label
        rows = np.array([table.stats.weighted_rows or packed.rows])
        label, counts = self._label(packed, column) if column else (None, rows)
        if any(fit.method.label_to_read(column, "--label") for fit in self.fits.values()):
            layout = replace(layout, label=label)
        affordable = table.scaled("none", centred=False)[0].max_sample_rows
        size = settings.sample or max(min(settings.usual_sample, affordable), 10 * MIN_ROWS)
        keys = on_spark.KeyColumns(self.ids, label, self.group)
        sample = on_spark.draw_sample(packed, keys, counts, table, size, settings.seed)
        if len(sample) == sample.table_rows:  # all the rows are in memory, so no fit needs Spark
            table_without = partial(sample.table_without, layout)
        else:
            table_without = partial(
                on_spark.table_without, packed, keys, layout, sample, self.staging
            )
        return Comparison(
            {(name, k): replace(fit, k=k) for name, fit in self.fits.items() for k in ks},
            sample,
            table_without,
            partial(on_spark.run_tasks, self.tables.spark),
            settings.chosen_scorers,
            settings.as_thesis,
            scale=settings.reference_scale,
            seed=settings.seed,
            extra_labels=int(counts.sum()) - len(sample),
        )

    def _row(
        self, rows: int, features: int, ks: list[int], sample_rows: int, data_id: str
    ) -> EvaluationRow:
        return EvaluationRow(
            run_id=self.run_id,
            finished_at=now(),
            source=self.source.name,
            rows=rows,
            features=features,
            label=self.columns.label,
            methods=json.dumps(list(self.fits), ensure_ascii=False),
            ks=json.dumps(ks),
            protocol=self.settings.protocol,
            sample_rows=sample_rows,
            test=THESIS_TEST if self.settings.as_thesis else PAIRED_TEST,
            settings=settings_text(self.settings),
            data_id=data_id,
        )


def _require_a_result(metrics: list[MetricRow]) -> None:
    reduced = [row for row in metrics if row.stage == STRUCTURE and row.method != UNREDUCED]
    if not any(row.status == OK for row in reduced):
        raise InputError(f"Nothing could be fitted. {reduced[0].method} {reduced[0].status}")
