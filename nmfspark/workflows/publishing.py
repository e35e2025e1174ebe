"""What training and scoring share when they write `--output`."""

from __future__ import annotations

import json
from collections.abc import Sequence

from nmfspark.errors import InputError
from nmfspark.locations import Location, quote
from nmfspark.store.delta import DeltaTable, is_in
from nmfspark.store.output import output_rows, record_scoring, require_replaceable
from nmfspark.store.schemas import RunRow, ScoringRow
from nmfspark.store.tables import Tables
from nmfspark.workflows.identity import new_id
from nmfspark.workflows.settings import InputSettings, TrainSettings, TransformSettings


def output_table(
    tables: Tables, settings: TrainSettings | TransformSettings, ids: Sequence[str]
) -> DeltaTable | None:
    """The output, once it is known to be safe to replace."""
    if not settings.output:
        return None
    location = Location.parse(settings.output, bare_is_table=True)
    if settings.input and location == Location.parse(settings.input, bare_is_table=True):
        raise InputError("--output is the same table as --input. Give it a place of its own.")
    output = DeltaTable(tables.spark, location)
    require_replaceable(output, ids, tables.location)
    return output


def selection(settings: InputSettings, ids: Sequence[str]) -> str:
    """Which rows of the source an output holds, and under which ids."""
    return json.dumps({"id": list(ids), "where": settings.where, "long": settings.long})


def scorings_of(tables: Tables, output: DeltaTable) -> list[ScoringRow]:
    """What has been published to `output`, oldest first."""
    where = f"{is_in('output', [str(output.location)])} AND status = 'published'"
    return sorted(tables.records("scorings", ScoringRow, where), key=lambda row: row.scored_at)


def publish_run(
    tables: Tables,
    run: RunRow,
    output: DeltaTable,
    settings: TrainSettings,
    unless_done: bool = False,
) -> None:
    """Publish a finished run's own embeddings. A retry must not undo a later scoring."""
    if unless_done and any(row.scored_at > run.finished_at for row in scorings_of(tables, output)):
        return
    embeddings = tables["embeddings"].read().where(is_in("run_id", [run.run_id]))
    rows = embeddings.select(*map(quote, run.id_columns), "embedding", "error")
    output.replace(output_rows(rows, run.id_columns, run.k, run.run_id))
    scoring = ScoringRow(
        scoring_id=new_id("score-"),
        run_id=run.run_id,
        mode="training",
        source=run.source,
        source_version=run.source_version,
        source_table_id=run.source_table_id,
        selection=selection(settings, run.id_columns),
        output=str(output.location),
        rows_scored=run.rows,
        rms_error=run.rms_error,
        training_rms_error=run.rms_error,
        drift=None,
    )
    record_scoring(tables, scoring, output)
