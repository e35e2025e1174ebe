"""The settings of `train` as text that a user can paste into a shell, or into Python."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

import yaml

from nmfspark.credentials import recorded
from nmfspark.locations import Location
from nmfspark.options import flag
from nmfspark.workflows.evaluate_settings import as_flag_value

_FIRST = ("input", "store", "method", "k", "scale", "options")
# With a credential blanked, a filter would choose other rows. So the shell asks for the whole.
_ASK_FOR_FILTER = ' --where "${WHERE:?set it to the filter, which holds a credential}"'


def train_command(settings: Mapping[str, Any]) -> str:
    """A shell command, or a Python call if the input is a DataFrame. It holds no credentials."""
    shown = {name: settings[name] for name in (*_FIRST, *settings) if name in settings}
    for name in shown.keys() & {"input", "store"}:
        shown[name] = str(Location.parse(shown[name], bare_is_table=name == "input"))
    shown["options"] = {n: value for n, value in shown["options"].items() if value is not None}
    if hides_filter := recorded(shown.get("where", "")) != shown.get("where", ""):
        del shown["where"]
    if "input" not in shown:
        keywords = [f"{name}={value!r}" for name, value in shown.items() if value != {}]
        return f"nmfspark.train(df, {', '.join(keywords + ['where=WHERE'] * hides_filter)})"

    words = ["nmfspark", "train"]
    config: dict[str, Any] = {}
    for name, value in shown.items():
        if not _fits_a_flag(value):
            config[name] = value
        elif name == "options":
            for key, each in value.items():
                words += ["--option", f"{key}={as_flag_value(each)}"]
        elif (text := as_flag_value(value)).startswith(("-", "=")):  # like a flag, or zsh's =name
            words.append(f"{flag(name)}={text}")
        else:
            words += [flag(name), text]
    command = shlex.join(words) + _ASK_FOR_FILTER * hides_filter
    if not config:
        return command
    lines = yaml.safe_dump(config, default_style='"', allow_unicode=True)
    return f"{command} --config /dev/stdin <<'END'\n{lines}END"


def _fits_a_flag(value: Any) -> bool:
    """A flag's list is split at commas and trimmed, and a terminal acts on a pasted tab."""
    if isinstance(value, dict):
        return all(map(_fits_a_flag, value.values()))
    items = map(str, value) if isinstance(value, tuple) else ()
    is_plain = all("," not in item and item == item.strip() for item in items)
    return is_plain and as_flag_value(value).isprintable()
