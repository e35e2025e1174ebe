"""What makes two jobs the same run, and one run another's parent."""

from __future__ import annotations

import hashlib
import json
import secrets
from dataclasses import asdict

from nmfspark.errors import InputError
from nmfspark.locations import Location
from nmfspark.store.schemas import now
from nmfspark.workflows.settings import TrainSettings

_NO_EFFECT = ("store", "run_id", "checkpoint_seconds", "mlflow")


def new_id(prefix: str = "") -> str:
    return f"{prefix}{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def settings_text(settings: TrainSettings) -> str:
    """The settings that shape a run, as JSON, with no credentials."""
    chosen = {name: value for name, value in asdict(settings).items() if name not in _NO_EFFECT}
    chosen["options"] = vars(settings.fit_settings().method)
    for name in ("input", "output"):
        chosen[name] = chosen[name] and str(Location.parse(chosen[name], bare_is_table=True))
    return json.dumps(chosen, sort_keys=True)


def require_same_settings(run_id: str, before: str, now: str) -> None:
    old, new = json.loads(before), json.loads(now)
    if changed := [name for name in new if old.get(name) != new[name]]:
        raise InputError(
            f"Run {run_id} was started with other settings ({', '.join(changed)}). Repeat those, "
            "or give a new --run-id."
        )


def require_same_data(run_id: str, before: str | None, now: str) -> None:
    if before != now:
        raise InputError(
            f"The input has changed since run {run_id} was started. Give a new --run-id: in a "
            "schedule, one that holds the date."
        )
