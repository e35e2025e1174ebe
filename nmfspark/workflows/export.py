"""The command that prints a run's model as one SELECT."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any

from sqlglot import exp

from nmfspark.locations import Location
from nmfspark.sql.export import to_sql
from nmfspark.store.schemas import RunRow
from nmfspark.store.store import Store
from nmfspark.workflows.export_settings import ExportSettings
from nmfspark.workflows.inputs import job_session


def export(**settings: Any) -> None:
    chosen = ExportSettings.of(settings)
    with job_session(chosen) as spark:
        tables = Store(chosen.store, spark).tables
        run = tables.run(chosen.run_id or tables.promoted())
        model = tables.model(run.run_id)
    table = chosen.table or training_table(run, chosen.dialect)
    statement = to_sql(model, table, chosen.dialect, chosen.long or run.setting("long"))
    print(f"-- nmfspark run {run.run_id}: {run.method}, k = {run.k}\n{statement}")


def training_table(run: RunRow, dialect: str) -> str:
    """The run's input if the dialect can name it, or else a table called like its file."""
    if not run.setting("input"):
        return "input_table"  # it was a DataFrame
    if not re.search(r"[/:]", run.source):
        parts = Location(run.source, is_path=False).parts
    elif run.source_version is not None and dialect in ("spark", "databricks"):
        parts = ["delta", run.source]
    else:
        names = (part.partition(".")[0] for part in reversed(PurePosixPath(run.source).parts))
        parts = [next(name for name in names if name and not re.search(r"[*?]", name))]
    return ".".join(exp.to_identifier(part).sql(dialect) for part in parts)
