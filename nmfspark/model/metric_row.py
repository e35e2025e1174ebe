"""A figure about a fit or an evaluation, in the form that a store keeps."""

from __future__ import annotations  # the store reads these types as text

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricRow:
    """With `run_id` in front, a row of `metrics`."""

    method: str
    k: int | None  # null where a row spans several
    name: str
    value: float | None
    stage: str | None = None
    epoch: int | None = None
    split: str | None = None
    seed: int | None = None
    scorer: str | None = None
    status: str | None = None
