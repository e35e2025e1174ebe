"""What a user may say about input files. Whatever is None is worked out from the files."""

import codecs
from dataclasses import dataclass

from nmfspark.errors import InputError, unknown_name

FORMATS = ("delta", "parquet", "orc", "json", "csv", "tsv")
_FORMAT_ALIASES = {"jsonl": "json", "ndjson": "json"}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class CsvOptions:
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None  # the line that names the columns, from 1; 0 if none does
    encoding: str = "utf-8"
    format: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise InputError(
                    f"--separator must be one character, or tab or space, not {self.separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        row = self.header_row
        if row is not None and (not isinstance(row, int) or row < 0):
            raise InputError(f"--header-row must be a line number, or 0 for none, not {row!r}.")
        if self.format is not None:
            name = _FORMAT_ALIASES.get(self.format.lower(), self.format.lower())
            if name not in FORMATS:
                raise unknown_name("--format", self.format, FORMATS)
            object.__setattr__(self, "format", name)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise unknown_name("--encoding", self.encoding, ["utf-8", "utf-16", "cp1252"]) from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
