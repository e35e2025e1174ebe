"""A file's separator, header row and column names, from its first lines."""

import csv
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nmfspark.errors import InputError, quoted_list
from nmfspark.limits import MAX_COLUMNS
from nmfspark.spark.sources.csv.cells import BLANKS, Kind, kinds_of, trimmed
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.csv.records import Dialect, LineRange

SAMPLE_LINES = 100
_SNIFFED_CHARACTERS = 200_000  # DuckDB's time grows with the cells it is shown
# pandas and R leave their row labels unnamed. A name that ends in _id is not a feature by default.
_INDEX_NAME = "index_id"


@dataclass(frozen=True)
class CsvLayout:
    dialect: Dialect
    header_row: int  # from 1; 0 if there is none
    names: tuple[str, ...]
    unnamed: frozenset[str] = frozenset()  # names made up for gaps in the header


@dataclass(frozen=True)
class _Sample:
    """The rows that are not blank, and the kinds of their cells, cut or padded to one width."""

    lines: list[int]
    rows: list[list[str]]
    kinds: np.ndarray  # rows × the commonest width

    @classmethod
    def of(cls, text: list[str], dialect: Dialect, skip: int = 0) -> "_Sample":
        lines, rows, line = [], [], skip + 1
        reader = dialect.reader(text[skip:], strict=False)
        with suppress(csv.Error):  # the full read reports it
            for fields in reader:
                if any(map(str.strip, fields)):
                    lines.append(line)
                    rows.append([field.strip() for field in fields])
                line = skip + reader.line_num + 1
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        if width > MAX_COLUMNS:
            raise InputError(
                f"The file has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Save it as "
                "Parquet with the features in one array column, or in long form."
            )
        cells = [cell for row in rows for cell in (row + [""] * width)[:width]]
        return cls(lines, rows, kinds_of(trimmed(cells)).reshape(len(rows), width))

    @property
    def width(self) -> int:
        return self.kinds.shape[1]

    @cached_property
    def words(self) -> np.ndarray:
        return self.kinds == Kind.WORD

    @cached_property
    def values(self) -> np.ndarray:
        return ~np.isin(self.kinds, [*BLANKS, Kind.WORD])


def find_layout(text: list[str], options: CsvOptions, piece: LineRange) -> CsvLayout:
    skip = max((options.header_row or 0) - 1, 0)
    if not "".join(text).strip():
        raise InputError(f"{piece.name} is empty. Check the export that wrote it.")
    if options.header_row and not "".join(text[skip : skip + 1]).strip():
        raise InputError(f"--header-row is {options.header_row}, but {piece.name} has none there.")
    dialect = _find_dialect(text[skip:], options.separator, piece)
    sample = _Sample.of(text, dialect, skip)
    if not sample.rows:
        raise InputError(f"{piece.name} has no readable rows. Check the export that wrote it.")
    header_row = _find_header(sample, piece) if options.header_row is None else options.header_row
    if header_row == 0:
        return CsvLayout(dialect, 0, tuple(f"c{i + 1}" for i in range(sample.width)))
    header = sample.rows[0 if options.header_row else sample.lines.index(header_row)]
    below = sample.kinds[np.array(sample.lines) > header_row]
    if (below[:, len(header) :] == Kind.EMPTY).all() and not any(header[sample.width :]):
        header = (header + [""] * sample.width)[: sample.width]  # a separator ends only some rows
    names = column_names(header, piece)
    made_up = frozenset(name for name, given in zip(names, header) if not given)
    return CsvLayout(dialect, header_row, names, made_up)


def column_names(header: list[str], piece: LineRange) -> tuple[str, ...]:
    names = [name.strip() or (f"c{i + 1}" if i else _INDEX_NAME) for i, name in enumerate(header)]
    counts = Counter(name.lower() for name in names)  # Spark ignores case
    if repeated := dict.fromkeys(name for name in names if counts[name.lower()] > 1):
        raise InputError(
            f"The header of {piece.name} repeats {quoted_list(repeated)}. Rename those columns, or "
            "give --header-row if another line is the header."
        )
    return tuple(names)


def _find_dialect(text: list[str], separator: str | None, piece: LineRange) -> Dialect:
    dialect = _sniff(text, separator, piece)
    rivals = [
        replace(dialect, separator=mark)
        for mark in ",;\t|"
        if separator is None and mark != dialect.separator and any(mark in line for line in text)
    ]

    # DuckDB favours many columns, and would cut 1,5;2,5 at its commas.
    def even_and_numeric(candidate: Dialect) -> tuple[float, float]:
        sample = _Sample.of(text, candidate)
        if sample.width < 2:
            return 0, 0
        even = sum(len(row) == sample.width for row in sample.rows)
        return even / len(sample.rows), 1 - sample.words.mean()

    return max([dialect, *rivals], key=even_and_numeric) if rivals else dialect


def _sniff(text: list[str], separator: str | None, piece: LineRange) -> Dialect:
    import duckdb  # slow to import, and executors never need it

    count = max(5, int(np.searchsorted(np.cumsum(list(map(len, text))), _SNIFFED_CHARACTERS)))
    query = (
        "SELECT Delimiter, Quote, Escape FROM sniff_csv(?, all_varchar = true, comment = '', "
        f"null_padding = true, ignore_errors = true{', delim = ?' if separator else ''})"
    )
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        path = Path(folder, "sample.csv")
        path.write_bytes("".join(text[:count]).encode())
        try:
            found = connection.execute(query, [str(path), *(separator or "")]).fetchall()[0]
        except duckdb.Error:
            if separator is not None:
                return Dialect(separator)
            raise InputError(
                f"Cannot tell what separates the fields of {piece.name}. Give --separator."
            ) from None
    # Apostrophes on different lines are no pair of quotes.
    single = found[1] == "'" and all(line.count("'") % 2 == 0 for line in text)
    return Dialect(found[0], "'" if single else '"', "\\" if found[2] == "\\" else None)


def _find_header(sample: _Sample, piece: LineRange) -> int:
    """The line above the numbers that names the most columns, or 0 if there is none."""
    words, values = sample.words, sample.values
    body = slice(len(words) // 2, None)
    numeric = values[body].sum(0) > words[body].sum(0)
    is_data = 2 * values[:, numeric].sum(1) > numeric.sum()
    if not is_data.any():
        is_data = values[:, numeric].any(1) & ~words[:, numeric].any(1)
    first = int(is_data.argmax()) if is_data.any() else len(words)
    above = [i for i in range(first) if 2 * words[i, numeric].sum() >= numeric.sum()]
    if not numeric.any():  # nothing but its width tells a header from the text below it
        return next(n for n, row in zip(sample.lines, sample.rows) if len(row) == sample.width)
    if above:
        return sample.lines[max(above, key=lambda i: len(set(sample.rows[i]) - {""}))]
    if first == len(words) or not _names_are_numbers(sample, first):
        return 0
    if words[first, numeric].any():  # id,2023,2024,2025
        return sample.lines[first]
    raise InputError(
        f"Cannot tell whether {piece.place(sample.lines[first])} holds column names or data: "
        f"{quoted_list(sample.rows[first], 5)}. Give --header-row {sample.lines[first]} for "
        "names, or "
        "--header-row 0 for data."
    )


def _names_are_numbers(sample: _Sample, row: int) -> bool:
    """Whether a row reads like years, positions or wavelengths, and most others do not."""

    def is_series(i: int) -> bool:
        cells = [cell for cell, is_value in zip(sample.rows[i], sample.values[i]) if is_value]
        try:
            steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
        except ValueError:
            return False
        if len(steps) == 0 or not ((steps > 0).all() or (steps < 0).all()):
            return False
        return len(steps) >= 5 or (abs(steps) == 1).all() or (len(steps) > 1 and np.ptp(steps) == 0)

    others = range(row + 1, min(row + 11, len(sample.rows)))
    return is_series(row) and 2 * sum(map(is_series, others)) < len(others)
