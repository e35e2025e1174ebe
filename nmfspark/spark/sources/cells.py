"""Types and values for cells that arrive as text: in CSV, in JSON strings and in folder names."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from enum import Enum
from functools import reduce
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.errors import InputError

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n")
MISSING = ["".join(word) for m in _MISSING for word in product(*({c, c.upper()} for c in m))]
_LEAD, _POWER, _GAPS = r"[+-]?[1-9]\d{0,2}", r"([eE][+-]?\d+)?", " \xa0\u202f'’"
_AMOUNT = r"\d+([\pZ,.'’]\d{3})*([.,]\d+)?"
# A number would not give back 007, +1, 1e5, 1,234.5, or more digits than a double has.
_LOSSY = r"^\+|^-?0\d|^-0$|\d[eE]\d|\d\D\d+[.,]|[1-9]([.,]?\d){18}"


def _needing(mark: str, other: str) -> str:
    """The pattern of numbers that can be read only with this decimal mark."""
    plain = rf"[+-]?(\d+[{mark}]\d*|[{mark}]\d+){_POWER}"
    return rf"{plain}|{_LEAD}([{other}{_GAPS}]\d{{3}})+[{mark}]\d+|{_LEAD}([{other}]\d{{3}}){{2,}}"


class Kind(Enum):
    """A cell is of the first kind whose pattern it matches."""

    INTEGER = r"[+-]?\d{1,18}"
    POINT_OR_THOUSANDS = _LEAD + r"\.\d{3}"  # 1.234
    POINT = _needing(".", ",")  # 1.5, 1,234.5, 1,234,567
    COMMA_OR_THOUSANDS = _LEAD + r",\d{3}"  # 1,234
    COMMA = _needing(",", ".")  # 1,5, 1 234,5, 1.234.567
    UNMARKED = rf"[+-]?(\d+{_POWER}|(?i:inf|infinity))|{_LEAD}([{_GAPS}]\d{{3}})+"  # 1e5, 1 234
    WITH_UNIT = rf"[(−+-]?(\p{{Sc}}\pZ?-?)?{_AMOUNT}(\pZ?[%\p{{Sc}}]|\pZ\pL{{1,3}})?[)-]?"  # $5
    BOOLEAN = "(?i:true|false)"
    LETTER = "[tTfF]"
    WORD = "(?s:.*)"


NUMBERS = set(Kind) - {Kind.BOOLEAN, Kind.LETTER, Kind.WORD}
_CERTAIN = {".": Kind.POINT, ",": Kind.COMMA}
_AMBIGUOUS = {".": Kind.POINT_OR_THOUSANDS, ",": Kind.COMMA_OR_THOUSANDS}


def kinds_of(cells: pa.Array) -> Iterator[tuple[Kind, np.ndarray]]:
    """Each kind that occurs among trimmed cells, with its positions. Missing values have none."""
    left = np.flatnonzero(pc.invert(pc.is_in(cells, pa.array(MISSING, pa.string()))))
    for kind in Kind:
        if len(left):
            found = np.asarray(pc.match_substring_regex(cells.take(left), f"^({kind.value})$"))
            if found.any():
                yield kind, left[found]
            left = left[~found]


def values_of(cells: pa.Array, to: pa.DataType, decimal: str) -> pa.Array:
    """Convert text that is known to suit the type. In a text column, NA is a word."""
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, pa.array([""] if to == pa.string() else MISSING, pa.string()))
    cells = pc.if_else(missing, pa.scalar(None, pa.string()), cells)
    if to == pa.bool_():
        return pc.starts_with(cells, "t", ignore_case=True)
    if to != pa.string():
        cells = pc.replace_substring_regex(cells, f"[+{_GAPS}{',.'.replace(decimal, '')}]", "")
        cells = pc.replace_substring(cells, ",", ".")
    return cells.cast(to)


class ColumnStats:
    """What one column's cells spell. A `verbatim` column is not a numeric feature."""

    def __init__(self, name: str, verbatim: bool) -> None:
        self.name, self.verbatim = name, verbatim
        self.counts: Counter[Kind] = Counter()
        self.examples: dict[Kind, str] = {}
        self.scales: set[int] = set()  # how many decimals a verbatim column's numbers have
        self.lossy = self.padded = False

    def add(self, cells: pa.Array, place: Callable[[int], str]) -> None:
        usual = Kind.POINT if self.counts[Kind.POINT] else Kind.INTEGER
        if self.counts[usual] and not self.verbatim:
            with suppress(pa.ArrowInvalid):  # a cast is a quick check for more of the same
                cells.cast(pa.float64() if usual == Kind.POINT else pa.int64())
                self.counts[usual] += len(cells) - cells.null_count
                return
        cells = pc.utf8_trim_whitespace(cells.fill_null(""))
        for kind, rows in kinds_of(cells):
            self.counts[kind] += len(rows)
            self.examples.setdefault(kind, f"{cells[rows[0]].as_py()[:60]!r} on {place(rows[0])}")
            if self.verbatim and kind in NUMBERS:
                numbers = cells.take(rows)
                self.lossy |= pc.any(pc.match_substring_regex(numbers, _LOSSY)).as_py()
                self.padded |= pc.any(pc.match_substring_regex(numbers, r"[.,]\d+0$")).as_py()
                decimals = pc.ascii_ltrim(pc.ascii_ltrim(numbers, "-0123456789"), ".,")
                self.scales.update(pc.binary_length(decimals).unique().to_pylist())

    def merge(self, other: "ColumnStats") -> "ColumnStats":
        self.counts += other.counts
        self.examples = other.examples | self.examples
        self.scales |= other.scales
        self.lossy, self.padded = self.lossy or other.lossy, self.padded or other.padded
        return self

    def count(self, kinds: Set[Kind]) -> int:
        return sum(self.counts[kind] for kind in kinds)

    def type(self, decimal: str) -> pa.DataType:
        return self._verbatim_type(decimal) if self.verbatim else self._feature_type(decimal)

    def _feature_type(self, decimal: str) -> pa.DataType:
        if 2 * self.count(NUMBERS) >= self.counts.total():
            unreadable = {Kind.WITH_UNIT, Kind.COMMA if decimal == "." else Kind.POINT}
            self._require(NUMBERS - unreadable, f"numbers such as 1{decimal}5")
            return pa.int64() if set(self.counts) == {Kind.INTEGER} else pa.float64()
        if 2 * self.counts[Kind.BOOLEAN] > self.counts.total():
            self._require({Kind.BOOLEAN, Kind.LETTER}, "true or false")
        # Beside any other word, such as M, the letter F does not mean false.
        return pa.bool_() if set(self.counts) <= {Kind.BOOLEAN, Kind.LETTER} else pa.string()

    def _verbatim_type(self, decimal: str) -> pa.DataType:
        """A type whose values give the text back."""
        kinds = set(self.counts)
        if kinds == {Kind.BOOLEAN}:
            return pa.bool_()
        if (
            not kinds
            or self.lossy
            or kinds - {Kind.INTEGER, _CERTAIN[decimal], _AMBIGUOUS[decimal]}
        ):
            return pa.string()
        if not self.padded:
            return pa.int64() if kinds == {Kind.INTEGER} else pa.float64()
        scale, *others = self.scales  # 1.50 stays 1.50
        return pa.string() if others or scale > 17 else pa.decimal128(38, scale)

    def _require(self, kinds: Set[Kind], holds: str) -> None:
        if strays := [kind for kind in Kind if kind in self.counts and kind not in kinds]:
            raise InputError(
                f"Column {self.name!r} holds {holds}, but not in {self.count(set(strays)):,} "
                f"cell(s): {self.examples[strays[-1]]}. Correct or empty them, name the column in "
                "--exclude or --categorical, or check --decimal and --header-row."
            )


def verbatim_type(values: Iterable[str]) -> pa.DataType:
    """The type that a column of keys with these values would be read as."""
    stats = ColumnStats("", verbatim=True)
    stats.add(pa.array(values, pa.string()), str)
    return stats.type(".")


def merged(parts: Iterable[list[ColumnStats]]) -> list[ColumnStats]:
    """Each column's statistics over all the tasks."""
    return [reduce(ColumnStats.merge, column) for column in zip(*parts)]


def decimal_mark(columns: list[ColumnStats], separator: str) -> str:
    """The mark that the features use, or else the other columns of numbers."""
    numeric = [c for c in columns if 2 * c.count(NUMBERS) >= c.counts.total()]
    features = [column for column in numeric if not column.verbatim]
    if mark := _commonest_mark(features):
        return mark
    mark = _commonest_mark(numeric) or ("." if separator == "," else "")
    for column, (other, kind) in product(features, _AMBIGUOUS.items()):
        if other != mark and kind in column.counts:
            raise InputError(
                f"Column {column.name!r} may have thousands separators: {column.examples[kind]}. "
                "Give --decimal '.' or --decimal ','; the other mark then separates thousands."
            )
    return mark or "."


def _commonest_mark(columns: list[ColumnStats]) -> str | None:
    points, commas = (sum(c.counts[kind] for c in columns) for kind in _CERTAIN.values())
    return "," if commas > points else "." if points else None
