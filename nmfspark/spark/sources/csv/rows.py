"""From lines of bytes to rows in one form, without quotes, that pyarrow can parse."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import unquote

from nmfspark.errors import InputError

# ASCII's unit and record separators stand for the end of a field, and a line break inside one.
FIELD_END, LINE_BREAK = "\x1f", "\x1e"
csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))


class LineRange(NamedTuple):
    """The part of a file that one task reads, from byte `start`."""

    file: str
    start: int = 0

    @property
    def name(self) -> str:
        return unquote(self.file.rsplit("/", 1)[-1])

    def place(self, line: int) -> str:
        return f"line {line}{f' after byte {self.start:,}' if self.start else ''} of {self.name}"


def decoded(lines: Iterable[bytes], encoding: str | None, piece: LineRange) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        try:
            yield line.decode(encoding or "utf-8").lstrip("\ufeff").rstrip("\r\x1a")
        except UnicodeError:
            raise InputError(
                f"The text on {piece.place(number)} is not {encoding or 'UTF-8'}. Name the file's "
                "encoding, for example --encoding cp1252 or --encoding utf-16."
            ) from None


class Dialect(NamedTuple):
    delimiter: str
    quotechar: str = '"'
    escapechar: str | None = None  # None where a quote inside quotes is doubled

    def rows(self, lines: Iterable[str], first: int) -> Iterator[tuple[int, str]]:
        """The rows from line `first` on, with their line numbers. Bad quotes give an empty row."""
        numbered = islice(enumerate(lines, 1), max(first - 1, 0), None)
        strict = csv.reader([], strict=True, skipinitialspace=True, **self._asdict()).dialect
        for number, line in numbered:
            row = line.replace(self.delimiter, FIELD_END)
            # pyarrow would let an unclosed quote swallow rows, and does not skip spaces.
            if self.quotechar in line or self.delimiter == " ":
                rest = (text + "\n" for _, text in chain([(number, line.strip(" "))], numbered))
                try:
                    row = FIELD_END.join(next(csv.reader(rest, strict))).replace("\n", LINE_BREAK)
                except csv.Error:
                    yield number, ""
                    continue
            if row.strip():  # FIELD_END counts as a space
                yield number, row
