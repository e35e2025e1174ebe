"""A file's separator, quotes and header, from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import multimode
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nmfspark.errors import InputError, quoted_list
from nmfspark.limits import MAX_COLUMNS
from nmfspark.spark.sources.cells import Kind, kinds_of
from nmfspark.spark.sources.csv.options import SEPARATOR_NAMES, CsvOptions
from nmfspark.spark.sources.csv.rows import FIELD_END, LINE_BREAK, Dialect, LineRange

SAMPLE_LINES = 100


class CsvLayout(NamedTuple):
    dialect: Dialect
    header_row: int  # from 1; 0 if there is none
    names: list[str]
    unnamed: set[str]  # names made up for gaps in the header


def fields_of(row: str) -> list[str]:
    return [field.strip().replace(LINE_BREAK, "\n") for field in row.split(FIELD_END)]


class _Sample:
    def __init__(self, dialect: Dialect, lines: list[str], first: int) -> None:
        self.dialect = dialect
        self.rows = {number: fields_of(row) for number, row in dialect.rows(lines, first)}
        widths = [len(row) for row in self.rows.values()] or [0]
        self.width = width = max(multimode(widths))
        cells = [cell for row in self.rows.values() for cell in (row + [""] * width)[:width]]
        # Each is rows × width. A value is a number or a boolean.
        self.words, self.values = np.zeros((2, len(self.rows), width), bool)
        for kind, found in kinds_of(pa.array(cells, pa.string())):
            (self.words if kind in (Kind.WORD, Kind.LETTER) else self.values).flat[found] = True
        # Even rows decide; then numbers, so that 1,5;2,5 is not cut at its commas; then the
        # shortest cells, which are those with their quotes removed.
        even = widths.count(width) / len(widths)
        self.score = (even, -self.words.mean(), -sum(map(len, cells))) if width > 1 else (0, 0, 0)


def find_layout(lines: list[str], options: CsvOptions, piece: LineRange) -> CsvLayout:
    separators = SEPARATOR_NAMES.get(options.separator or "", options.separator) or ",;\t|"
    text = "\n".join(lines)
    dialects = [Dialect(mark) for mark in separators]
    if '\\"' in text:
        dialects += [Dialect(mark, escapechar="\\") for mark in separators if mark != "\\"]
    if text.count("'") > text.count('"') and not any(line.count("'") % 2 for line in lines):
        dialects += [Dialect(mark, quotechar="'") for mark in separators if mark != "'"]
    samples = (_Sample(dialect, lines, options.header_row or 1) for dialect in dialects)
    sample = max(samples, key=lambda sample: sample.score)
    if not sample.rows or options.header_row not in (None, 0, *sample.rows):
        where = f" on line {options.header_row}, the --header-row" if options.header_row else ""
        raise InputError(f"{piece.name} is empty{where}. Check the export that wrote it.")
    if (width := sample.width) > MAX_COLUMNS:
        raise InputError(
            f"The file has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Save it as "
            "Parquet with the features in one array column, or in long form."
        )
    line = _find_header(sample, piece) if options.header_row is None else options.header_row
    header = sample.rows[line] if line else [f"c{i + 1}" for i in range(width)]
    below = [row for number, row in sample.rows.items() if number > line]
    if not any(any(row[min(len(header), width) :]) for row in [header, *below]):
        header = (header + [""] * width)[:width]  # a separator ends only some rows
    names = column_names(header, piece)
    return CsvLayout(sample.dialect, line, names, set(names) - set(header))


def column_names(header: Sequence[str], piece: LineRange) -> list[str]:
    # pandas and R leave their row labels unnamed. A name that ends in _id is no feature by default.
    names = [name or (f"c{i + 1}" if i else "index_id") for i, name in enumerate(header)]
    counts = Counter(name.lower() for name in names)  # Spark ignores case
    if repeated := dict.fromkeys(name for name in names if counts[name.lower()] > 1):
        raise InputError(
            f"The header of {piece.name} repeats {quoted_list(repeated)}. Rename those columns, or "
            "give --header-row if another line is the header."
        )
    return names


def _find_header(sample: _Sample, piece: LineRange) -> int:
    """The line above the numbers that names the most columns, or 0 if there is none."""
    lines, rows, half = list(sample.rows), list(sample.rows.values()), len(sample.rows) // 2
    numeric = sample.values[half:].sum(0) > sample.words[half:].sum(0)
    if not numeric.any():  # only its width tells a header from the text below it
        return next((n for n, row in zip(lines, rows) if len(row) == sample.width and any(row)), 0)
    words, values = sample.words[:, numeric].mean(1), sample.values[:, numeric].mean(1)
    first = int(np.argmax(values > 0.5 if values.max() > 0.5 else (values > 0) & (words == 0)))
    if above := [i for i in range(first) if words[i] >= 0.5]:
        return lines[max(above, key=lambda i: len(set(rows[i]) - {""}))]
    is_series = [_is_series(row) for row in rows[first : first + 11]]
    if not is_series[0] or 2 * sum(is_series[1:]) >= len(is_series) - 1:
        return 0
    if words[first]:  # id,2023,2024,2025
        return lines[first]
    raise InputError(
        f"Cannot tell whether {piece.place(lines[first])} holds names or data: "
        f"{quoted_list(rows[first], 5)}. Give --header-row {lines[first]} for names, or 0 for data."
    )


def _is_series(row: list[str]) -> bool:
    """Whether a row's numbers read like years, positions or wavelengths."""
    numbers = [cell for cell in row if re.fullmatch(r"-?\d+[.,]?\d*([eE][+-]?\d+)?", cell)]
    steps = np.diff([float(number.replace(",", ".")) for number in numbers])
    is_regular = len(steps) >= 5 or set(abs(steps)) == {1} or len(steps) > len(set(steps)) == 1
    return is_regular and set(np.sign(steps)) in ({1}, {-1})
