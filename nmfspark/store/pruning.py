"""Remove old runs and abandoned writes, beside jobs that may be running."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from nmfspark.errors import InputError
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store.checkpoints import maybe_running
from nmfspark.store.delta import is_in
from nmfspark.store.folded import drop_folded, recently_staged
from nmfspark.store.schemas import TABLES
from nmfspark.store.tables import Tables, run_concurrently

# In the order of deletion: after a killed prune, the others show whose metrics are left.
_BY_RUN = ("metrics", "factors", "embeddings", "checkpoints", "staging")
_SHRINKING = (*_BY_RUN, "runs", "folded")  # the other tables are only ever appended to
_RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"


@dataclass(frozen=True)
class Pruned:
    kept: list[str]
    removed: list[str]
    abandoned: list[str]
    running: list[str]
    folded_inputs: int

    def __str__(self) -> str:
        text = (
            f"Kept {len(self.kept)} run(s). Removed {len(self.removed)} run(s), "
            f"{len(self.abandoned)} abandoned attempt(s) and {self.folded_inputs} folded input(s)."
        )
        return text + (f" Still running: {', '.join(self.running)}." if self.running else "")


def prune(tables: Tables, keep: int, abandoned_after_hours: float) -> Pruned:
    if keep < 1:
        raise InputError(f"keep must be at least 1, not {keep}.")
    tables.require_store()
    # A job writes its header, then its data, then its `runs` row. Reading data, headers and runs
    # in this order, whatever a live job has written is seen to have an owner.
    written = dict(
        zip(_BY_RUN, run_concurrently(*(partial(tables[t].values, "run_id") for t in _BY_RUN)))
    )
    inputs = tables["folded"].values("input_id")
    silence = timedelta(hours=abandoned_after_hours)
    live = maybe_running(tables, silence)
    runs = {run.run_id: run for run in tables.runs()}
    if not (runs or any(written.values())):
        raise InputError(f"There is no store at {tables.location}. Check --store.")
    evaluated = tables["evaluations"].values("run_id")
    finished = {*runs, *evaluated}
    running = {run_id: attempt for run_id, attempt in live.items() if run_id not in finished}
    needed = {*list(runs)[-keep:], tables.promoted(), *(a.parent_run_id for a in running.values())}
    kept = [run_id for run_id in runs if run_id in needed]
    removed = [run_id for run_id in runs if run_id not in needed]

    if headers := written["checkpoints"] & finished:  # without its row, a run would seem to be live
        tables["checkpoints"].delete(is_in("run_id", headers))
        written["checkpoints"] -= headers
    if removed:  # before its other rows, so that no reader is given a part of a run
        tables["runs"].delete(is_in("run_id", removed))
    spared = {table: {*kept, *running} for table in _BY_RUN}
    spared["checkpoints"] = set(running)
    spared["staging"] = {*running, *recently_staged(tables, silence)}
    # Scorings and evaluations have no `runs` row, and their metrics are their record.
    trained = {*removed, *written["checkpoints"], *written["factors"]}
    spared["metrics"] |= evaluated | (written["metrics"] - trained)
    for table, keys in written.items():
        if doomed := [key for key in keys if key.partition("/")[0] not in spared[table]]:
            tables[table].delete(is_in("run_id", doomed))
    inputs -= {runs[run_id].input_id for run_id in kept} | {a.input_id for a in running.values()}
    drop_folded(tables, inputs)

    _free_files(tables, busy=TABLES if running else ["staging"])
    abandoned = sorted(written["checkpoints"] - set(running))
    return Pruned(kept, removed, abandoned, sorted(running), len(inputs))


def _free_files(tables: Tables, busy: Collection[str]) -> None:
    """A job may have files in the `busy` tables that it has yet to commit."""

    def vacuum(name: str, at_once: bool) -> None:
        table = tables[name]
        if table.schema() is None:
            return
        command = f"VACUUM {table.location.sql}"
        # This also finds files that a killed job never committed; a job starting now has newer ones
        table.execute(f"{command} RETAIN 1 HOURS" if at_once and name not in busy else command)
        if at_once:
            table.execute(f"{command} LITE RETAIN 0 HOURS")  # only files that a commit has removed

    with temporary_conf(tables.spark, {_RETENTION_CHECK: False}) as applied:
        # A platform that refuses the setting insists on each table's own retention.
        run_concurrently(
            *(partial(vacuum, name, _RETENTION_CHECK in applied) for name in _SHRINKING)
        )
