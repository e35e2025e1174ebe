"""The settings of `export`."""

from __future__ import annotations

from dataclasses import dataclass

from nmfspark.options import like, option
from nmfspark.sql.dialects import DIALECT
from nmfspark.workflows.settings import InputSettings, StoreSettings


@dataclass(frozen=True, kw_only=True)
class ExportSettings(StoreSettings):
    dialect: str = option(DIALECT.default, DIALECT.help, choices=DIALECT.choices)
    table: str | None = option(
        None,
        "The table that the SQL reads, as the dialect writes it, or dbt's {{ ref('name') }}. By "
        "default the run's input, or a table named like its file.",
        kind=str,
    )
    long: tuple[str, ...] | None = like(InputSettings, "long")
    run_id: str | None = option(
        None, "The run to export; by default the one last promoted, else the latest.", kind=str
    )
