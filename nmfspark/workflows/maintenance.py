"""The commands that look after a store: list, promote and prune its runs, and name factors."""

from __future__ import annotations

import logging
from typing import Any

import pandas as pd

from nmfspark.store.output import next_run_id
from nmfspark.store.store import Store
from nmfspark.workflows.inputs import job_session
from nmfspark.workflows.maintenance_settings import NameSettings, PromoteSettings, PruneSettings
from nmfspark.workflows.settings import StoreSettings

log = logging.getLogger(__name__)


def runs(**settings: Any) -> None:
    chosen = StoreSettings.of(settings)
    with job_session(chosen) as spark:
        tables = Store(chosen.store, spark).tables
        finished, promoted = tables.runs(), tables.promoted()
        serving = tables.run(promoted, finished).run_id
        scores = {serving: ["promoted" if promoted else "latest"]}
        for output, last in ({} if promoted else tables.publications()).items():
            scores.setdefault(next_run_id(finished, None, last) or serving, []).append(output)
        lines = [
            {
                "run": run.run_id,
                "finished (UTC)": f"{run.finished_at:%Y-%m-%d %H:%M}",
                "method": run.method,
                "k": run.k,
                "rows": f"{run.rows:,}",
                "error": "" if run.relative_error is None else f"{run.relative_error:.4f}",
                "parent": run.parent_run_id or "",
                "scores": ", ".join(scores.get(run.run_id, [])),
            }
            for run in reversed(finished)
        ]
        log.info("%s", pd.DataFrame(lines).to_string(index=False))


def name(**settings: Any) -> None:
    chosen = NameSettings.of(settings)
    with job_session(chosen) as spark:
        named = Store(chosen.store, spark).name(chosen.by_number(), chosen.run_id)
        log.info("Updated the names in run(s) %s. Later refits keep them.", ", ".join(named))


def promote(**settings: Any) -> None:
    chosen = PromoteSettings.of(settings)
    with job_session(chosen) as spark:
        log.info("Scoring now uses run %s.", Store(chosen.store, spark).promote(chosen.run_id))


def prune(**settings: Any) -> None:
    chosen = PruneSettings.of(settings)
    with job_session(chosen) as spark:
        log.info("%s", Store(chosen.store, spark).prune(chosen.keep, chosen.abandoned_after_hours))
