"""What makes two jobs the same run."""

from __future__ import annotations

import hashlib
import json
import secrets
from dataclasses import asdict

from nmfspark.credentials import recorded_settings
from nmfspark.errors import InputError
from nmfspark.locations import Location
from nmfspark.methods.registry import make_method
from nmfspark.options import options_of
from nmfspark.store.schemas import now
from nmfspark.workflows.evaluate_settings import EvaluateSettings
from nmfspark.workflows.settings import TrainSettings

_NO_EFFECT = ("store", "run_id", "checkpoint_seconds", "mlflow", "report", "force", "reasons")


def new_id(prefix: str = "") -> str:
    return f"{prefix}{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def settings_text(settings: TrainSettings | EvaluateSettings) -> str:
    """The settings that shape a run or an evaluation, as JSON, with no credentials."""
    chosen = {name: value for name, value in asdict(settings).items() if name not in _NO_EFFECT}
    if isinstance(settings, TrainSettings):
        chosen["options"] = vars(settings.fit_settings().method)
    else:
        chosen["options"] = {n: vars(settings.fit_settings(n).method) for n in settings.variants}
    for name in chosen.keys() & {"input", "output"}:
        chosen[name] = chosen[name] and str(Location.parse(chosen[name], bare_is_table=True))
    return json.dumps(recorded_settings(chosen), sort_keys=True)


def changed_settings(before: str, now: str) -> list[str]:
    """What differs. A setting or option that an earlier release lacked had its default there."""
    old, new = recorded_settings(json.loads(before)), json.loads(now)
    defaults = {name: declared.default for name, declared in options_of(TrainSettings).items()}
    if "method" in new and old.get("method") == new["method"]:
        options = json.loads(json.dumps(vars(make_method(new["method"], {})))) | old["options"]
        old["options"] = {name: options[name] for name in new["options"]}
    return [name for name in new if old.get(name, defaults.get(name)) != new[name]]


def require_same_settings(run_id: str, before: str, now: str) -> None:
    if changed := changed_settings(before, now):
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
