"""What every cell of a table spells, counted by column, and the column types that follow."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.errors import InputError
from nmfspark.spark.sources.csv.cells import BLANKS, NUMBERS, Kind, kinds_of, matches
from nmfspark.spark.sources.csv.layout import CsvLayout
from nmfspark.spark.sources.csv.records import LineRange

_WITH_MARK = {
    ".": [Kind.POINT, Kind.POINT_OR_THOUSANDS],
    ",": [Kind.COMMA, Kind.COMMA_OR_THOUSANDS],
}
_WITH_THOUSANDS = {
    ".": [Kind.GROUPED_POINT, Kind.COMMA_OR_THOUSANDS],
    ",": [Kind.GROUPED_COMMA, Kind.POINT_OR_THOUSANDS],
}
# Spellings that a number would not give back: 007, +1, 1e5, more digits than a double has.
_NOT_RESTORED = r"\+.*|-?0\d.*|-0|.*\d[eE]\d.*|-?[0.,]*[1-9](?:[.,]?\d){18,}"
_PADDED = r".*[.,]\d+0"  # 1.50
_NO_DIGITS = np.iinfo(np.int32).max


@dataclass
class Survey:
    """Counts that merge across chunks and tasks. `kept` marks the columns that keep their text."""

    kept: np.ndarray
    examples: dict[tuple[int, int], tuple[str, str]] = field(default_factory=dict)
    totals_row: tuple[str, list[str]] | None = None  # a last row labelled as a total: place, cells

    def __post_init__(self) -> None:
        width = len(self.kept)
        self.counts = np.zeros((width, len(Kind)), np.int64)
        # For kept columns only
        self.not_restored = np.zeros(width, bool)
        self.padded = np.zeros(width, bool)
        self.fewest_decimals = np.full(width, _NO_DIGITS)
        self.most_decimals = np.zeros(width, int)

    def add(self, cells: pa.Array, lines: list[int], piece: LineRange) -> None:
        """Count rows, given as their cells end to end."""
        width = len(self.kept)
        kinds = kinds_of(cells).reshape(-1, width)
        for kind in Kind:
            found = kinds == kind
            counts = found.sum(0)
            for column in _columns((counts > 0) & (self.counts[:, kind] == 0)):
                row = int(found[:, column].argmax())
                text = cells[row * width + column].as_py()[:60]
                self.examples[column, int(kind)] = text, piece.place(lines[row])
            self.counts[:, kind] += counts
        numbers = np.flatnonzero(np.isin(kinds, NUMBERS) & self.kept)
        self._add_spellings(cells.take(numbers), numbers % width)

    def _add_spellings(self, numbers: pa.Array, columns: np.ndarray) -> None:
        self.not_restored[columns[matches(numbers, _NOT_RESTORED)]] = True
        self.padded[columns[matches(numbers, _PADDED)]] = True
        fraction = pc.ascii_ltrim(pc.ascii_ltrim(numbers, "-0123456789"), ".,")
        decimals = pc.binary_length(fraction).to_numpy()
        np.minimum.at(self.fewest_decimals, columns, decimals)
        np.maximum.at(self.most_decimals, columns, decimals)

    def merge(self, other: "Survey") -> "Survey":
        self.counts += other.counts
        self.examples = other.examples | self.examples
        self.totals_row = self.totals_row or other.totals_row
        self.not_restored |= other.not_restored
        self.padded |= other.padded
        self.fewest_decimals = np.minimum(self.fewest_decimals, other.fewest_decimals)
        self.most_decimals = np.maximum(self.most_decimals, other.most_decimals)
        return self

    def count(self, kinds: list[Kind]) -> np.ndarray:
        return self.counts[:, kinds].sum(1)

    @property
    def mostly_numbers(self) -> np.ndarray:
        return self.count(NUMBERS) >= np.maximum(self.count([Kind.WORD, Kind.BOOLEAN]), 1)

    def example(self, column: int, kinds: list[Kind]) -> str:
        text, place = next(self.examples[column, k] for k in kinds if self.counts[column, k])
        return f"{text!r} on {place}"


def stray_word(name: str, holds: str, count: int, example: str, hint: str = "") -> InputError:
    cells = "1 cell is not" if count == 1 else f"{count:,} cells are not"
    remedy = "Correct or empty such cells, or name the column in --exclude or --categorical."
    return InputError(
        f"Column {name!r} holds {holds}, but {cells}: {example}. {remedy} {hint}".strip()
    )


def table_schema(survey: Survey, layout: CsvLayout, decimal: str | None) -> tuple[pa.Schema, str]:
    """The columns' types and the decimal mark. Columns with no name and no cells are dropped."""
    decimal = decimal or _decimal_mark(survey, layout.names, layout.dialect.separator)
    _refuse_strays(survey, layout.names, decimal)
    has_cells = survey.count(_other_than([Kind.EMPTY])) > 0
    return pa.schema(
        (name, to)
        for name, to, used in zip(layout.names, _column_types(survey, decimal), has_cells)
        if used or name not in layout.unnamed
    ), decimal


def _decimal_mark(survey: Survey, names: tuple[str, ...], separator: str) -> str:
    """The mark that the features use, when their cells leave no doubt."""
    features = survey.mostly_numbers & ~survey.kept
    for evidence in (features, survey.mostly_numbers):
        points = survey.count([Kind.POINT, Kind.GROUPED_POINT])[evidence].sum()
        commas = survey.count([Kind.COMMA, Kind.GROUPED_COMMA])[evidence].sum()
        if points or commas:
            break
    mark = "," if commas > points else "."
    doubtful = list(_WITH_THOUSANDS[mark])
    if not (points or commas) and separator != ",":
        doubtful.append(Kind.POINT_OR_THOUSANDS)
    for column in _columns(features & (survey.count(doubtful) > 0)):
        raise InputError(
            f"Column {names[column]!r} may have thousands separators: "
            f"{survey.example(column, doubtful)}. Give --decimal '.' or --decimal ',' to "
            "name the decimal mark; the other is then read as separating thousands."
        )
    return mark


def _refuse_strays(survey: Survey, names: tuple[str, ...], decimal: str) -> None:
    """Refuse features that a few cells would turn into text."""
    strays = _other_than(_readable(decimal))
    for column in _columns(survey.mostly_numbers & ~survey.kept & (survey.count(strays) > 0)):
        if survey.counts[column, Kind.WORD]:
            hint = "If that line is the header, give --header-row."
        else:
            hint = f"Numbers take no units or spaces, and their --decimal mark is {decimal!r}."
        example = survey.example(column, strays)
        raise stray_word(names[column], "numbers", survey.count(strays)[column], example, hint)
    strays = _other_than([*BLANKS, Kind.BOOLEAN])
    others = survey.count(strays)
    for column in _columns(~survey.kept & (others > 0) & (others < survey.count([Kind.BOOLEAN]))):
        example = survey.example(column, strays)
        raise stray_word(names[column], "true or false", others[column], example)


def _column_types(survey: Survey, decimal: str) -> list[pa.DataType]:
    def only(kinds: list[Kind]) -> np.ndarray:
        return survey.count(_other_than(kinds)) == 0

    free, restored = ~survey.kept, ~survey.not_restored
    plain = only([*BLANKS, Kind.INTEGER, *_WITH_MARK[decimal]]) & restored
    rules = [
        (only(BLANKS) & survey.kept, pa.string()),
        (only(BLANKS), pa.float64()),
        (only([*BLANKS, Kind.BOOLEAN]), pa.bool_()),
        (only([*BLANKS, Kind.INTEGER]) & restored, pa.int64()),
        (only(_readable(decimal)) & free, pa.float64()),
        (plain & ~survey.padded, pa.float64()),
    ]
    scales = survey.most_decimals.tolist()
    fixed_point = plain & (survey.fewest_decimals == scales) & (survey.most_decimals < 18)
    return [
        next(
            (to for applies, to in rules if applies[i]),
            pa.decimal128(38, scale) if fixed_point[i] else pa.string(),  # 1.50 stays 1.50
        )
        for i, scale in enumerate(scales)
    ]


def _columns(chosen: np.ndarray) -> list[int]:
    return np.flatnonzero(chosen).tolist()


def _readable(decimal: str) -> list[Kind]:
    return [*BLANKS, Kind.INTEGER, Kind.UNMARKED, *_WITH_MARK[decimal], *_WITH_THOUSANDS[decimal]]


def _other_than(kinds: list[Kind]) -> list[Kind]:
    """Least like a number first, since that makes the clearest example."""
    return [kind for kind in reversed(Kind) if kind not in kinds]
