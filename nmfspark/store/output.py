"""`--output`: the table that other people read, one row per id and never a mix of runs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nmfspark.errors import InputError
from nmfspark.locations import Location, quote
from nmfspark.model.fitted import factor_names
from nmfspark.spark.runtime.frames import to_table
from nmfspark.store.delta import DeltaTable, files_under
from nmfspark.store.schemas import TABLES, ScoringRow
from nmfspark.store.tables import Tables


def require_replaceable(output: DeltaTable, ids: Sequence[str], store: Location) -> None:
    """Refuse a place that holds anything but an earlier output with the same ids."""
    location = output.location
    if location in (store, *map(store.child, TABLES)) or store.text.startswith(f"{location.text}/"):
        raise InputError(f"--output {location} is, or holds, part of the store. Choose another.")
    # A job killed in its first write leaves a log folder and files, but no table.
    if location.is_path and files_under(output.spark, location.child("_delta_log")) is None:
        foreign = bool(files_under(output.spark, location))
    elif schema := output.schema():
        keys = [name for name in schema.names if not re.fullmatch(r"factor_\d+", name)]
        expected = [name.casefold() for name in (*ids, "error", "run_id")]
        foreign = "factor_1" not in schema.names or [key.casefold() for key in keys] != expected
    else:
        foreign = False
    if foreign:
        raise InputError(
            f"{location} holds something other than an nmfspark output with these ids. Nothing was "
            "written: give --output a new place, or remove what is there yourself."
        )


def output_rows(scored: DataFrame, ids: Sequence[str], k: int, run_id: str) -> DataFrame:
    """From rows with `error`, and with `embedding` or else a column per factor."""
    factors = [
        f"embedding[{index}] AS {name}" if "embedding" in scored.columns else name
        for index, name in enumerate(factor_names(k))
    ]
    return scored.selectExpr(*map(quote, ids), *factors, "error").withColumn(
        "run_id", F.lit(run_id)
    )


def record_scoring(tables: Tables, scoring: ScoringRow, output: DeltaTable) -> ScoringRow:
    """Record a scoring, with the output's commit, by which the next one sees other writers."""
    if scoring.status == "published":
        commit = to_table(output.history(1).select("version", "timestamp")).to_pylist()[0]
        scoring = replace(
            scoring, output_version=commit["version"], output_committed_at=commit["timestamp"]
        )
    tables["scorings"].append(tables.frame(ScoringRow, [scoring]))
    return scoring
