"""Checkpoints. The driver is deterministic, so replaying saved passes resumes any method."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from operator import itemgetter
from pathlib import Path
from typing import Any

import psutil
from pyspark import cloudpickle

from nmfspark.blocks.codec import arrays_from_bytes, arrays_to_bytes
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import Merge, Partitions
from nmfspark.errors import InputError
from nmfspark.store.delta import is_in, is_within
from nmfspark.store.schemas import CheckpointRow, as_table
from nmfspark.store.tables import Tables, run_concurrently

log = logging.getLogger(__name__)

_HEADER_STEP = -1
_MAX_PENDING_BYTES = 64 << 20


def _host() -> str:
    """What a process id is valid in. Containers and machines may share a host name."""
    with suppress(OSError):  # Linux alone has these
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


@dataclass(frozen=True)
class Attempt:
    """The header that a job writes before anything else: what it fits, and where it runs."""

    settings: str
    data_id: str
    input_id: str
    parent_run_id: str | None
    host: str = field(default_factory=_host)
    pid: int = field(default_factory=os.getpid)

    def is_dead(self) -> bool:
        """Known only on the same host."""
        if self.host != _host():
            return False
        try:
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True


def begin(tables: Tables, run_id: str, attempt: Attempt) -> CheckpointRow:
    header = CheckpointRow(run_id, _HEADER_STEP, json.dumps(asdict(attempt)))
    tables["checkpoints"].append(as_table(CheckpointRow, [header]), run_id)
    return header


def attempts(tables: Tables) -> dict[str, Attempt]:
    """The attempt that owns each run id."""
    return {run_id: Attempt(**json.loads(row.key)) for run_id, row in _owners(tables).items()}


def require_owner(tables: Tables, header: CheckpointRow) -> None:
    """Refuse to go on if another job has finished this run, or has taken it over."""
    owners, finished = run_concurrently(
        lambda: _owners(tables), lambda: tables["runs"].values("run_id")
    )
    if header.run_id in finished or owners.get(header.run_id) != header:
        raise InputError(
            f"Another job has started or finished run {header.run_id} meanwhile, so this one "
            "stopped. Give jobs that overlap a --run-id each."
        )


def _owners(tables: Tables) -> dict[str, CheckpointRow]:
    """The first header fixes a run's settings and data, and the last to share them owns the run.

    A retry takes over, because it cannot tell whether a job on another host has died.
    """

    def work(header: CheckpointRow) -> tuple[str, str]:
        return itemgetter("settings", "data_id")(json.loads(header.key))

    owners: dict[str, CheckpointRow] = {}
    headers = tables.records("checkpoints", CheckpointRow, f"step = {_HEADER_STEP}")
    for header in sorted(headers, key=lambda row: row.written_at):
        if work(owners.get(header.run_id, header)) == work(header):
            owners[header.run_id] = header
    return owners


def has_results(tables: Tables, run_id: str) -> bool:
    return bool(tables["checkpoints"].values("run_id", _results_of(run_id)))


def _results_of(run_id: str) -> str:
    return f"{is_in('run_id', [run_id])} AND step > {_HEADER_STEP}"


def maybe_running(tables: Tables, silence: timedelta) -> dict[str, Attempt]:
    """Attempts that have written within `silence`, and are not known to have died."""
    live = {run: attempt for run, attempt in attempts(tables).items() if not attempt.is_dead()}
    if not live:
        return {}
    recent = tables["checkpoints"].values("run_id", is_within("written_at", silence))
    return {run_id: live[run_id] for run_id in recent & live.keys()}


@dataclass
class CheckpointedPartitions:
    """Partitions whose passes are saved every `seconds`, and replayed when `resuming`."""

    partitions: Partitions
    tables: Tables
    run_id: str
    seconds: float
    resuming: bool
    has_results: bool = False
    _step: int = 0
    _pending: list[CheckpointRow] = field(default_factory=list)
    _saved_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        where = _results_of(self.run_id)
        rows = self.tables.records("checkpoints", CheckpointRow, where) if self.resuming else []
        self._results = {(row.step, row.key): row.result for row in rows}
        self.has_results = bool(rows)
        if rows:
            log.info("Resuming run %s after %d saved passes.", self.run_id, len(self._results))

    def run(self, summarise: Callable[[Iterator[Any]], Arrays], merge: Merge) -> Arrays:
        self._step += 1
        key = _digest_of_arrays(summarise)
        if saved := self._results.pop((self._step, key), None):
            return {name: array.copy() for name, array in arrays_from_bytes(saved).items()}
        result = self.partitions.run(summarise, merge)
        data = arrays_to_bytes(result).to_pybytes()
        self._pending.append(CheckpointRow(self.run_id, self._step, key, data))
        waiting = sum(len(row.result or b"") for row in self._pending)
        if time.monotonic() - self._saved_at >= self.seconds or waiting > _MAX_PENDING_BYTES:
            self.tables["checkpoints"].append(as_table(CheckpointRow, self._pending), self.run_id)
            self._pending, self._saved_at, self.has_results = [], time.monotonic(), True
        return result


def _digest_of_arrays(function: Callable[..., Any]) -> str:
    """A digest of the arrays that `function` closes over: the weights that a pass is asked about.

    On other hardware the driver may reach other weights, for which old gradients are wrong.
    """
    digest = hashlib.blake2b(digest_size=16)
    cloudpickle.dumps(function, protocol=5, buffer_callback=lambda data: digest.update(data.raw()))
    return digest.hexdigest()
