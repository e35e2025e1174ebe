"""Options are declared once, as dataclass fields. Checks, help and docs derive from them."""

from __future__ import annotations

import datetime
import inspect
import numbers
import textwrap
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from nmfspark.errors import InputError, quoted_list, unknown_name

Function = TypeVar("Function", bound=Callable[..., Any])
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
    typed: str | None = None  # the annotation, where `kind` does not say all that is accepted

    @property
    def annotation(self) -> str:
        item = "dict[str, Any]" if self.kind is dict else self.kind.__name__
        item = " | ".join([item, *(f"Literal[{word!r}]" for word in self.words)])
        given = self.typed or (f"Sequence[{item}] | {item}" if self.many else item)
        return f"{given} | None" if self.default is None else given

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


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def options_of(owner: Any) -> dict[str, Option]:
    return {each.name: each.metadata["option"] for each in fields(owner) if each.metadata}


def with_parameters(doc: str | None, options: Mapping[str, Option]) -> str:
    """The docstring, followed by a section on the options in numpydoc's style."""
    lines = [inspect.cleandoc(doc or ""), "", "Parameters", "----------"]
    for name, declared in options.items():
        lines += [name, textwrap.indent(textwrap.fill(declared.described, 88), "    ")]
    return "\n".join(lines)


def takes_keywords(
    options: Mapping[str, Option], required: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Show `options` in place of a function's `**kwargs`, to `help()` and in the stubs."""

    def decorate(function: Function) -> Function:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        parameters = list(signature.parameters.values())[:-1]
        for name, declared in options.items():
            default, annotation = declared.default, declared.annotation
            if name in required:
                default, annotation = signature.empty, annotation.removesuffix(" | None")
            parameters += [inspect.Parameter(name, keyword, default=default, annotation=annotation)]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = with_parameters(function.__doc__, options)
        return function

    return decorate


def _from_text(text: str) -> Any:
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return {"true": True, "false": False}.get(text.lower(), text)
