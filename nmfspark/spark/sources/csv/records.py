"""From lines of bytes to rows of fields."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import unquote

from nmfspark.errors import InputError

_LONGEST_FIELD = 1 << 24
_CHUNK_CELLS = 500_000


class QuoteError(InputError):
    """Quotes do not pair up, which may only mean that a file was cut inside a quoted field."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    escape: str | None = None  # None where a quote inside quotes is doubled

    def reader(self, lines: Iterable[str], strict: bool = True) -> "csv._reader":  # type: ignore[name-defined]
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


@dataclass(frozen=True)
class LineRange:
    """The part of a file that one task reads, from byte `start`."""

    file: str
    start: int = 0

    @property
    def name(self) -> str:
        return unquote(self.file.rsplit("/", 1)[-1])

    def place(self, line: int) -> str:
        past = f" after byte {self.start:,}" if self.start else ""
        return f"line {line}{past} of {self.name}"


def decoded(lines: Iterable[bytes], encoding: str, piece: LineRange) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        try:
            yield line.decode(encoding).lstrip("\ufeff").rstrip("\r") + "\n"
        except UnicodeError:
            raise InputError(
                f"The text on {piece.place(number)} is not {encoding}. Name the file's encoding, "
                "for example --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
            ) from None


def records(
    lines: Iterable[str], dialect: Dialect, piece: LineRange, skip: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each row after `skip` lines, blank ones too, with the number of its first line."""
    reader = dialect.reader(islice(lines, skip, None))
    line = skip + 1
    try:
        for fields in reader:
            yield line, fields
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise QuoteError(
            f"Cannot split the row on {piece.place(line)} ({error}). Close each quoted field just "
            "before the separator, and double any quote inside it."
        ) from None


def chunks(
    rows: Iterable[tuple[int, list[str]]], width: int, piece: LineRange
) -> Iterator[tuple[list[int], list[str]]]:
    """Rows that are not blank, some at a time: their line numbers, and their cells end to end."""
    lines: list[int] = []
    cells: list[str] = []
    for line, fields in rows:
        if not any(map(str.strip, fields)):
            continue
        if len(fields) != width:
            raise InputError(
                f"The table has {width:,} columns, but the row on {piece.place(line)}, starting "
                f"{fields[0][:40]!r}, has {len(fields):,}. Correct that row, or give --separator "
                "or --header-row if the file's layout was misjudged."
            )
        lines.append(line)
        cells += fields
        if len(cells) >= _CHUNK_CELLS:
            yield lines, cells
            lines, cells = [], []
    if lines:
        yield lines, cells
