"""Gather what a report shows from a store. Spark does the sorting, and few rows leave it."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from nmfspark.errors import InputError, unknown_name
from nmfspark.locations import quote
from nmfspark.model.fitted import Model
from nmfspark.model.metric_row import MetricRow
from nmfspark.report.data import EmbeddingSample, EvaluationData, RunData, WorstRow
from nmfspark.spark.engine.scoring import ROW_ID
from nmfspark.spark.runtime.frames import to_table
from nmfspark.store.delta import is_in
from nmfspark.store.residuals import largest_residuals
from nmfspark.store.schemas import DriftRow, EvaluationRow, RunRow, ScoringRow, as_table
from nmfspark.store.store import Store
from nmfspark.store.tables import Tables, run_concurrently

SAMPLE_ROWS = 3_000
WORST_ROWS = 10
WORST_CHANGES = 10  # columns, and as many segments
_LONGEST_TEXT = 200  # characters of an id or a label


def read_run(source: Any, run_id: str | None = None, rows: int = SAMPLE_ROWS) -> RunData:
    """A run's data, with a sample of `rows`.

    `source` is what `train` returned, or a store, whose latest run is the default.
    """
    if isinstance(source, RunData):
        return source
    if rows < 1:
        raise InputError(f"rows must be at least 1, not {rows}.")
    tables = _tables_of(source)
    run = tables.run(run_id or getattr(source, "run_id", None))
    model = tables.model(run.run_id)
    embeddings = tables.rows_of("embeddings", run.run_id)
    metrics, sample, worst, runs, scorings = run_concurrently(
        lambda: _metrics(tables, run.run_id),
        lambda: _sample(embeddings, run, rows, model.seed),
        lambda: _largest_errors(embeddings, run),
        tables.runs,
        lambda: tables.records("scorings", ScoringRow),
    )
    worst = _with_residuals(tables, run, model, worst)
    loadings = model.loadings if model.has_components else None
    data = RunData(run, loadings, metrics, sample, run.key_columns, worst, runs, scorings, model)
    return replace(data, changes=_changes(tables, last)) if (last := data.last_scoring) else data


def read_evaluation(source: Any, run_id: str | None = None) -> EvaluationData:
    """`source` is what `evaluate` returned, or a store, whose latest evaluation is the default."""
    if isinstance(getattr(source, "row", None), EvaluationRow):
        return EvaluationData(source.row, source.metrics)
    tables = _tables_of(source)
    row = _find_row(tables, "evaluation", tables.evaluations(), run_id)
    return EvaluationData(row, _metrics(tables, row.run_id))


def read(source: Any, run_id: str | None = None) -> RunData | EvaluationData:
    """A store's run or evaluation: by default, whichever finished last."""
    tables = _tables_of(source)
    runs, evaluations = run_concurrently(tables.runs, tables.evaluations)
    row = _find_row(tables, "run or evaluation", [*runs, *evaluations], run_id)
    return (read_run if isinstance(row, RunRow) else read_evaluation)(source, row.run_id)


def _find_row(tables: Tables, kind: str, rows: list[Any], run_id: str | None) -> Any:
    newest_first = {r.run_id: r for r in sorted(rows, key=lambda r: r.finished_at, reverse=True)}
    if not rows:
        raise InputError(f"The store {tables.location} has no finished {kind}. Check --store.")
    if run_id is not None and run_id not in newest_first:
        raise unknown_name(kind, run_id, newest_first)
    return newest_first[run_id or next(iter(newest_first))]


def _tables_of(source: Any) -> Tables:
    store = Store(source) if isinstance(source, str | os.PathLike) else source
    store = getattr(store, "store", store)
    if not isinstance(store, Store):
        raise InputError(
            f"A {type(source).__name__} is not in a store. Give what the job returned, "
            "a Store, or a store's location."
        )
    return store.tables


def _metrics(tables: Tables, run_id: str) -> pd.DataFrame:
    rows = tables.records("metrics", MetricRow, is_in("run_id", [run_id]))
    return as_table(MetricRow, rows).to_pandas()


def _changes(tables: Tables, scoring: ScoringRow) -> list[DriftRow]:
    worst = f"{is_in('scoring_id', [scoring.scoring_id])} AND rank <= {WORST_CHANGES}"
    return sorted(tables.records("drift", DriftRow, worst), key=lambda row: row.rank)


def _ids(run: RunRow) -> list[str]:
    return run.id_columns or [ROW_ID.name]


def _as_text(column: str) -> Column:
    return F.substring(F.col(quote(column)).cast("string"), 1, _LONGEST_TEXT)


def _sample(embeddings: DataFrame, run: RunRow, rows: int, seed: int) -> EmbeddingSample:
    order = F.xxhash64(F.lit(seed), *map(quote, _ids(run)))
    label = _as_text(run.label) if run.label else F.lit(None)
    drawn = embeddings.orderBy(order).limit(rows).select("embedding", "error", label).collect()
    embedding, errors, labels = zip(*drawn)
    types = (embeddings.select(quote(name)).schema[0].dataType for name in [run.label] if name)
    return EmbeddingSample(
        np.array(embedding),
        None if run.rms_error is None else np.array(errors, float),
        pd.Series(labels, name=run.label, dtype=object) if run.label else None,
        isinstance(next(types, None), NumericType),
        seed,
    )


def _largest_errors(embeddings: DataFrame, run: RunRow) -> pa.Table:
    """The `error`, the ids and label as `texts`, and then the ids themselves."""
    ids = [F.col(quote(name)) for name in _ids(run)]
    ranked = embeddings.where("error IS NOT NULL").orderBy(F.desc("error"), *ids).limit(WORST_ROWS)
    texts = F.array(*map(_as_text, run.key_columns)).alias("texts")
    return to_table(ranked.select("error", texts, *(c.alias(f"id_{i}") for i, c in enumerate(ids))))


def _with_residuals(tables: Tables, run: RunRow, model: Model, worst: pa.Table) -> list[WorstRow]:
    ids = worst.drop_columns(["error", "texts"])
    residuals = largest_residuals(tables, run, model, ids) if len(worst) else {}
    rows = enumerate(zip(worst["texts"].to_pylist(), worst["error"].to_pylist()))
    return [WorstRow(keys, error, *residuals.get(place, ())) for place, (keys, error) in rows]
