"""Remove old runs and abandoned writes, beside jobs that may be running."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from nmfspark.errors import InputError
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.spark.runtime.session import core_count
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store.checkpoints import maybe_running
from nmfspark.store.delta import is_in, is_within
from nmfspark.store.folded import drop_folded
from nmfspark.store.output import next_run_id
from nmfspark.store.schemas import TABLES
from nmfspark.store.tables import Tables, run_concurrently

# In the order of deletion: after a killed prune, the others show whose metrics are left.
_BY_RUN = ("metrics", "factors", "embeddings", "profiles", "checkpoints", "staging")
_SHRINKING = (*_BY_RUN, "runs", "folded")  # the other tables are only ever appended to
_RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"
# By default VACUUM lists each table in 10,000 tasks, which takes a small cluster many minutes.
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"
# From Delta 4.1, VACUUM ignores any retention but 0 unless this is false.
_RETENTION_IGNORED = "spark.databricks.delta.vacuum.retentionWindowIgnore.enabled"


@dataclass(frozen=True)
class Pruned:
    kept: list[str]
    removed: list[str]
    abandoned: list[str]
    running: list[str]
    folded_inputs: int
    not_freed: list[str]  # tables whose removed rows may still take space

    def __str__(self) -> str:
        text = (
            f"Kept {len(self.kept)} run(s). Removed {len(self.removed)} run(s), "
            f"{len(self.abandoned)} abandoned attempt(s) and {self.folded_inputs} folded input(s)."
        )
        if self.not_freed:
            text += (
                f" This platform would not free the files of {', '.join(self.not_freed)} now. They "
                "go when those tables are vacuumed after their own retention."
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
    # Rows that no other process is still writing belong to runs, so `runs` should be there.
    elsewhere = {run_id for run_id, attempt in running.items() if attempt.pid != os.getpid()}
    if not runs and (written["factors"] | written["embeddings"]) - elsewhere:
        raise InputError(
            f"The store {tables.location} has models, but its table `runs` is missing or empty, so "
            "nothing was pruned. Restore that table, or finish a first run."
        )
    needed = {*list(runs)[-keep:], tables.promoted(), *(a.parent_run_id for a in running.values())}
    needed |= {next_run_id([*runs.values()], None, last) for last in tables.publications().values()}
    kept = [run_id for run_id in runs if run_id in needed]
    removed = [run_id for run_id in runs if run_id not in needed]

    if headers := written["checkpoints"] & finished:  # or a removed run would look unfinished
        tables["checkpoints"].delete(is_in("run_id", headers))
        written["checkpoints"] -= headers
    if removed:  # before its other rows, so that no reader is given a part of a run
        tables["runs"].delete(is_in("run_id", removed))
    spared = {table: {*kept, *running} for table in _BY_RUN}
    spared["checkpoints"] = set(running)
    # A job stages its blocks, as RUN_ID/NUMBER, before it writes a header.
    staged = tables["staging"].values("run_id", is_within("staged_at", silence))
    spared["staging"] = {*running, *(key.partition("/")[0] for key in staged)}
    # Scorings and evaluations have no `runs` row, and their metrics are their record.
    trained = {*removed, *written["checkpoints"], *written["factors"]}
    spared["metrics"] |= evaluated | (written["metrics"] - trained)
    for table, keys in written.items():
        if doomed := [key for key in keys if key.partition("/")[0] not in spared[table]]:
            tables[table].delete(is_in("run_id", doomed))
    inputs -= {runs[run_id].input_id for run_id in kept} | {a.input_id for a in running.values()}
    drop_folded(tables, inputs)

    not_freed = _free_files(tables, busy=TABLES if running else ["staging"])
    abandoned = sorted(written["checkpoints"] - set(running))
    return Pruned(kept, removed, abandoned, sorted(running), len(inputs), not_freed)


def _free_files(tables: Tables, busy: Collection[str]) -> list[str]:
    """Vacuum, and return the tables whose removed files must wait for their own retention.

    A job may have files in the `busy` tables that it has yet to commit.
    """

    def vacuum(name: str, at_once: bool) -> bool:
        table = tables[name]
        if table.schema() is None:
            return True
        command = f"VACUUM {table.location.sql}"
        try:
            # This finds files that a killed job never committed. A job starting now has newer ones.
            table.execute(f"{command} RETAIN 1 HOURS" if at_once and name not in busy else command)
            if at_once:
                table.execute(f"{command} LITE RETAIN 0 HOURS")  # files that a commit has removed
        except SPARK_ERRORS:
            return False  # LITE needs Delta 3.3, and a catalog that manages a table may refuse
        return at_once

    settings = {_RETENTION_CHECK: False, _RETENTION_IGNORED: False}
    with temporary_conf(
        tables.spark, {**settings, _LISTING_TASKS: core_count(tables.spark)}
    ) as applied:
        # A platform that refuses the setting insists on each table's own retention.
        at_once = _RETENTION_CHECK in applied
        freed = run_concurrently(*(partial(vacuum, name, at_once) for name in _SHRINKING))
    return [name for name, is_freed in zip(_SHRINKING, freed) if not is_freed]
