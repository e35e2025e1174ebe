"""The rows of a store's small tables, each declared once as a dataclass."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, TypeVar

import pyarrow as pa

from nmfspark.model.column_drift import Drift
from nmfspark.stored_model import FORMAT_VERSION

Record = TypeVar("Record")

# table → columns that it always has, by which a table of the same name is known to be ours
TABLES = {
    "runs": ("run_id", "method", "k", "format_version"),
    "folded": ("input_id", "block", "carried"),
    "factors": ("run_id", "name", "position", "values"),
    "embeddings": ("run_id", "embedding"),
    "metrics": ("run_id", "method", "k", "name", "value"),
    "profiles": ("run_id", "factor", "feature", "overall"),
    "checkpoints": ("run_id", "step", "result"),
    "staging": ("run_id", "block", "summary"),
    "promotions": ("run_id", "promoted_at"),
    "scorings": ("scoring_id", "run_id", "output_version"),
    "drift": ("scoring_id", "run_id", "distance", "alarm"),
    "evaluations": ("run_id", "protocol", "sample_rows"),
}
_ARROW_TYPES = {
    "str": pa.string(),
    "Mode": pa.string(),
    "Status": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "bytes": pa.binary(),
    "datetime": pa.timestamp("us", "UTC"),
}


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RunRow:
    run_id: str
    method: str
    k: int
    started_at: datetime
    finished_at: datetime
    source: str
    source_version: int | None
    source_table_id: str | None
    source_fingerprint: str | None  # stands for a Delta version, or for files and their times
    rows: int
    features: int
    epochs: int
    stop_reason: str
    relative_error: float | None
    rms_error: float | None
    parent_run_id: str | None
    ids: str  # a JSON list of columns, empty when rows were given a row_id
    label: str | None
    settings: str  # JSON
    lineage: str  # the same for a run, its parent and its refits, whose factors are matched
    data_id: str  # a digest of the source's fingerprint and of the rows
    input_id: str  # its rows in `folded`
    format_version: int = FORMAT_VERSION
    profile: str | None = None  # JSON: what the gate compares scored rows with

    def setting(self, name: str) -> Any:
        return json.loads(self.settings).get(name)

    @property
    def id_columns(self) -> list[str]:
        return list(json.loads(self.ids))

    @property
    def key_columns(self) -> list[str]:
        """The columns that name its rows in `embeddings`, and then the label."""
        return list(dict.fromkeys(filter(None, [*(self.id_columns or ["row_id"]), self.label])))


@dataclass(frozen=True)
class CheckpointRow:
    run_id: str
    step: int  # the pass's number; the header of an attempt has -1
    key: str  # a digest of what the pass was given, or the header's JSON
    result: bytes | None = None
    written_at: datetime = field(default_factory=now)


@dataclass(frozen=True)
class PromotionRow:
    run_id: str
    promoted_at: datetime = field(default_factory=now)


class Mode(StrEnum):
    TRAINING = "training"
    FULL = "full"
    INCREMENTAL = "incremental"


class Status(StrEnum):
    PUBLISHED = "published"
    REFUSED = "refused"


@dataclass(frozen=True)
class ScoringRow:
    scoring_id: str
    run_id: str
    mode: Mode
    source: str
    source_version: int | None
    source_table_id: str | None
    selection: str  # JSON: the id columns, filter and shape
    output: str
    rows_scored: int = 0
    rms_error: float | None = None
    training_rms_error: float | None = None
    drift: float | None = None
    status: Status = Status.PUBLISHED
    output_version: int | None = None
    output_committed_at: datetime | None = None
    scored_at: datetime = field(default_factory=now)
    lineage: str | None = None  # the run's, which may be pruned before the output moves on
    reason: str | None = None  # why it was refused


@dataclass(frozen=True, kw_only=True)
class DriftRow(Drift):
    scoring_id: str
    run_id: str
    scored_at: datetime


@dataclass(frozen=True)
class EvaluationRow:
    """Written last: an evaluation exists once it has one. Its scores are in `metrics`."""

    run_id: str
    finished_at: datetime
    source: str
    rows: int
    features: int
    label: str | None
    methods: str  # a JSON list of their names in `metrics`
    ks: str  # a JSON list
    protocol: str  # held-out or thesis
    sample_rows: int  # how many rows were scored
    test: str  # the significance test and its correction, in words
    settings: str  # JSON
    data_id: str = ""  # a digest of the rows
    command: str | None = None  # trains the winner; null in evaluations from version 0.1.0


def as_table(kind: type[Record], rows: Iterable[Record]) -> pa.Table:
    declared: Any = kind
    types = {f.name: _ARROW_TYPES[str(f.type).removesuffix(" | None")] for f in fields(declared)}
    return pa.Table.from_pylist([asdict(row) for row in rows], pa.schema(types))  # type: ignore[call-overload]


def from_table(kind: type[Record], table: pa.Table) -> list[Record]:
    declared: Any = kind
    known = [f.name for f in fields(declared) if f.name in table.column_names]
    return [kind(**row) for row in table.select(known).to_pylist()]
