"""How the templates write numbers, times and users' names."""

import re
from typing import Any

import pandas as pd
from markupsafe import Markup, escape

from nmfspark.report.findings import counted, percent

_LETTER = r"[^\s\u0590-\u08ff\u2e80-\U0010ffff]"
_LONG_WORD = re.compile(f"({_LETTER}{{14,}}|{_LETTER}+-{_LETTER}+)")  # browsers break at hyphens
_JOINT = re.compile(r"(?<=[_=/.,:])(?=[^\W\d])")


def breakable(text: object) -> Markup:
    """A long word moves to the next line whole. If it is wider still, it wraps at `_`, `=` or `/`.

    Scripts that run right to left, or that have no spaces, are left to the browser.
    """
    pieces = _LONG_WORD.split(str(text))
    return Markup().join(_word(piece) if i % 2 else piece for i, piece in enumerate(pieces))


def phrases(description: str) -> Markup:
    """Lines break between a description's phrases first, so that "high" stays with its column."""
    parts = map(breakable, re.split(r"(?<=,) ", description))
    return Markup(" ").join(Markup('<span class="phrase">{}</span>').format(p) for p in parts)


def _word(word: str) -> Markup:
    parts = Markup("<wbr>").join(map(escape, _JOINT.split(word)))
    return Markup('<span class="word" title="{}">{}</span>').format(word, parts)


def number(value: float | None, shape: str = ",.0f") -> str:
    return "–" if value is None or pd.isna(value) else format(value, shape).replace("-", "−")


def setting(value: Any) -> str:
    if isinstance(value, dict):
        given = {name: each for name, each in value.items() if each is not None}
        return "; ".join(f"{name}: {setting(each)}" for name, each in given.items()) or "defaults"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def when(time: Any) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


FILTERS = {f.__name__: f for f in (breakable, counted, number, percent, phrases, setting, when)}
