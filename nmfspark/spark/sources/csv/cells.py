"""What a cell's text spells, and its value. Each call takes many cells, whatever their columns."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n")


class Kind(IntEnum):
    EMPTY = 0
    INTEGER = 1  # -12
    POINT_OR_THOUSANDS = 2  # 1.234
    POINT = 3  # 1.5
    COMMA_OR_THOUSANDS = 4  # 1,234
    COMMA = 5  # 1,5
    MISSING = 6  # NA
    BOOLEAN = 7
    UNMARKED = 8  # 1e5, inf, or too long for 64 bits
    GROUPED_POINT = 9  # 1,234.5
    GROUPED_COMMA = 10  # 1.234,5
    DRESSED = 11  # $5, 12 kg, (20): meant as a number, but not safe to read as one
    WORD = 12


_EXPONENT = r"(?:[eE][+-]?\d+)?"
_MISSING = "|".join(rf"\Q{word}\E" for word in MISSING_WORDS)
_AMOUNT = r"\d+(?:[\pZ,.'’]\d{3})*(?:[.,]\d+)?"
# The first match decides. Common kinds come first, since each pattern sees only what is left.
_PATTERNS = {
    Kind.EMPTY: "",
    Kind.INTEGER: r"[+-]?\d{1,18}",
    Kind.POINT_OR_THOUSANDS: r"[+-]?[1-9]\d{0,2}\.\d{3}",
    Kind.POINT: rf"[+-]?(?:\d+\.\d*|\.\d+){_EXPONENT}",
    Kind.COMMA_OR_THOUSANDS: r"[+-]?[1-9]\d{0,2},\d{3}",
    Kind.COMMA: rf"[+-]?\d*,\d+{_EXPONENT}",
    Kind.MISSING: f"(?i:{_MISSING})",
    Kind.BOOLEAN: "(?i:true|false)",
    Kind.UNMARKED: rf"[+-]?(?:\d+{_EXPONENT}|(?i:inf|infinity))",
    Kind.GROUPED_POINT: r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?",
    Kind.GROUPED_COMMA: r"[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?",
    Kind.DRESSED: rf"[(−+-]?(?:\p{{Sc}}\pZ?-?)?{_AMOUNT}(?:\pZ?[%\p{{Sc}}]|\pZ\pL{{1,3}})?[)-]?",
}
BLANKS = [Kind.EMPTY, Kind.MISSING]
NUMBERS = [kind for kind in Kind if kind not in (*BLANKS, Kind.BOOLEAN, Kind.WORD)]


def trimmed(cells: list[str]) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(cells, pa.string()))


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def kinds_of(cells: pa.Array) -> np.ndarray:
    kinds = np.full(len(cells), Kind.WORD, np.int8)
    left = np.arange(len(cells))
    for kind, pattern in _PATTERNS.items():
        found = matches(cells, pattern)
        if found.any():
            kinds[left[found]] = kind
            left, cells = left[~found], cells.filter(pa.array(~found))
    return kinds


def values_of(cells: pa.Array, to: pa.DataType, decimal: str) -> pa.Array:
    """Convert cells that are known to suit the type. In text, NA is a word like any other."""
    null = pa.scalar(None, pa.string())
    if to == pa.string():
        return pc.if_else(pc.equal(cells, ""), null, cells)
    cells = pc.ascii_lower(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(["", *MISSING_WORDS])), null, cells)
    cells = pc.replace_substring(pc.ascii_ltrim(cells, "+"), "," if decimal == "." else ".", "")
    return (cells if decimal == "." else pc.replace_substring(cells, ",", ".")).cast(to)
