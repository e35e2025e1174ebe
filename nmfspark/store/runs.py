"""Write a run. Delta commits one table at a time, so a run exists only once its `runs` row does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pyarrow as pa
from pyspark.sql.types import StructField

from nmfspark.errors import InputError, quoted_list
from nmfspark.limits import ABANDONED_AFTER_HOURS
from nmfspark.model.explanations.tables import stored_profiles
from nmfspark.model.fitted import Model
from nmfspark.model.method import Metric
from nmfspark.model.metric_row import MetricRow
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.engine.scoring import Scores
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store.checkpoints import has_results, maybe_running, require_owner
from nmfspark.store.delta import BULK_WRITES, is_in
from nmfspark.store.folded import drop_folded, write_folded
from nmfspark.store.schemas import CheckpointRow, RunRow, as_table, now
from nmfspark.store.tables import Tables, run_concurrently
from nmfspark.stored_model import to_records

_OWN_COLUMNS = re.compile(r"run_id|embedding|error|factor_\d+", re.IGNORECASE)


def require_unreserved_names(keys: Iterable[str]) -> None:
    names = Counter(key.casefold() for key in keys)
    if clashes := [name for name in names if _OWN_COLUMNS.fullmatch(name) or names[name] > 1]:
        raise InputError(
            f"The store has a column of its own named {quoted_list(clashes)}, so that cannot "
            "be the id or the label. Rename it, in a view if need be."
        )


def require_storable(tables: Tables, keys: Sequence[StructField]) -> None:
    """Refuse id and label columns that `embeddings` or the output could not hold."""
    require_unreserved_names(key.name for key in keys)
    stored = {field.name.casefold(): field for field in tables["embeddings"].schema() or ()}
    for key in keys:
        before, after = (
            f.dataType.simpleString() for f in (stored.get(key.name.casefold(), key), key)
        )
        if before != after:
            raise InputError(
                f"Column {key.name!r} is {after}, but {before} in this store's earlier runs. Cast "
                "it, or train into a new store."
            )


def metric_rows(model: Model, metrics: Iterable[Metric]) -> pa.Table:
    name, seed = model.method.name, model.seed
    rows = [
        MetricRow(name, m.k or model.k, m.name, m.value, m.stage, m.epoch, m.split, seed)
        for m in metrics
    ]
    return as_table(MetricRow, rows)


def write_run(
    tables: Tables,
    run: RunRow,
    metrics: Sequence[Metric],
    packed: CachedBlocks,
    scores: Scores,
    has_checkpoints: bool,
    header: CheckpointRow | None,
) -> RunRow:
    """Every write replaces this run's rows, so a retry leaves one copy of everything.

    With the job's `header`, this stops if another job has taken the run over.
    """
    run_id, model = run.run_id, scores.model
    guard = partial(require_owner, tables, header) if header else lambda: None
    inputs, _ = run_concurrently(lambda: tables["folded"].values("input_id"), guard)
    is_kept = run.input_id in inputs and bool(run.id_columns)  # a retry may renumber rows
    with temporary_conf(tables.spark, BULK_WRITES):
        run_concurrently(
            lambda: None if is_kept else write_folded(tables, run.input_id, packed),
            lambda: tables["embeddings"].put(scores.rows(), "run_id", run_id),
            lambda: tables["factors"].put(to_records(model), "run_id", run_id),
            lambda: _write_profiles(tables, model, run_id),
            lambda: tables["metrics"].put(metric_rows(model, metrics), "run_id", run_id),
        )
    run_concurrently(packed.verify, scores.cached.verify, guard)
    run = replace(run, finished_at=now())
    tables["runs"].put(as_table(RunRow, [run]), "run_id", run_id)
    _clean_up(tables, run, inputs, has_checkpoints)
    return run


def _write_profiles(tables: Tables, model: Model, run_id: str) -> None:
    if model.explanations:
        tables["profiles"].put(stored_profiles(model), "run_id", run_id)


def clean_up_after(tables: Tables, run: RunRow) -> None:
    """Remove what a finished run no longer needs, in case its job died before it could."""
    _clean_up(tables, run, tables["folded"].values("input_id"), has_results(tables, run.run_id))


def _clean_up(tables: Tables, run: RunRow, inputs: set[str], has_checkpoints: bool) -> None:
    if has_checkpoints:
        tables["checkpoints"].delete(is_in("run_id", [run.run_id]))
    if older := inputs - {run.input_id}:
        live = maybe_running(tables, timedelta(hours=ABANDONED_AFTER_HOURS))
        finished = tables.runs()
        busy = live.keys() - {other.run_id for other in finished}
        drop_folded(tables, older - {finished[-1].input_id, *(live[key].input_id for key in busy)})
