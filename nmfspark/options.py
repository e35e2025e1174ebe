"""Options are declared once, as dataclass fields. Checks, help and docs derive from them."""

from __future__ import annotations

import datetime
import numbers
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from nmfspark.errors import InputError, quoted_list, unknown_name

_KIND_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    dict: "a dict",
}


@dataclass(frozen=True)
class Option:
    default: Any
    help: str
    kind: type
    low: float | None = None
    high: float | None = None
    choices: Collection[str] = ()
    many: bool = False  # a list of such values
    words: Collection[str] = ()  # accepted in place of a number

    @property
    def allowed(self) -> str:
        if self.choices:
            return f"one of {quoted_list(self.choices, 40)}"
        words = _KIND_NAMES[self.kind]
        if self.low is not None and self.high is not None:
            words += f" from {self.low:,} to {self.high:,}"
        elif self.low is not None:
            words += f" of at least {self.low:,}"
        words = ", or ".join([words, *self.words])
        return f"a list, each {words}" if self.many else words

    @property
    def described(self) -> str:
        choices = f" One of: {', '.join(self.choices)}." if self.choices else ""
        shown = ",".join(map(str, self.default)) if self.many and self.default else self.default
        default = "" if shown is None or shown is False else f" Default: {shown}."
        return self.help + choices + default

    def checked(self, value: Any, name: str) -> Any:
        """`value` as a plain Python value. Text, as flags give it, is read as the right kind."""
        if value is None and self.default is None:
            return None
        if not self.many:
            return self._checked_item(value, name)
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",")]
        items = value if isinstance(value, list | tuple | np.ndarray) else [value]
        return tuple(self._checked_item(item, name) for item in items)

    def _checked_item(self, given: Any, name: str) -> Any:
        value = given.item() if isinstance(given, np.generic) else given
        if isinstance(value, str) and value in self.words:
            return value
        if self.kind is not str and isinstance(value, str):
            value = _from_text(value)
        elif self.kind is str and type(value) in (int, datetime.date):
            value = str(value)  # YAML reads a name such as 2024 as a number
        if self.kind in (int, float):
            fits = (
                isinstance(value, numbers.Real)
                and not isinstance(value, bool)
                and (float(value).is_integer() if self.kind is int else np.isfinite(float(value)))
                and (self.low is None or float(value) >= self.low)
                and (self.high is None or float(value) <= self.high)
            )
        else:
            fits = isinstance(value, self.kind) and (not self.choices or value in self.choices)
        if fits:
            return self.kind(value)
        if self.choices and isinstance(value, str):
            raise unknown_name(name, value, self.choices)
        raise InputError(f"{name} must be {self.allowed}, not {given!r}.")


def option(default: Any, help: str, *, kind: type | None = None, **limits: Any) -> Any:
    """A dataclass field that is an option. `kind` is needed only when the default is None."""
    declared = Option(default, help, kind or type(default), **limits)
    return field(default=default, metadata={"option": declared})


def like(owner: Any, name: str) -> Any:
    """A field that is the same option as another dataclass's."""
    declared = options_of(owner)[name]
    return field(default=declared.default, metadata={"option": declared})


def options_of(owner: Any) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(owner) if each.metadata}


def _from_text(text: str) -> Any:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return {"true": True, "false": False}.get(text.lower(), text)
