"""What a user may say about input files. Whatever is None is worked out from the files."""

from dataclasses import dataclass

from nmfspark.errors import InputError, unknown_name
from nmfspark.options import flag, option, options_of

FORMATS = ("delta", "parquet", "orc", "json", "jsonl", "ndjson", "csv", "tsv")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    format: str | None = option(None, "The files' format, if their names hide it.", kind=str)
    separator: str | None = option(None, "CSV: the character between fields.", kind=str)
    decimal: str | None = option(None, "CSV: the decimal mark.", kind=str, choices=(".", ","))
    header_row: int | None = option(None, "CSV: the header's line, or 0.", kind=int, low=0)
    encoding: str | None = option(None, "CSV: the encoding, if not UTF-8.", kind=str)

    def __post_init__(self) -> None:
        for name, declared in options_of(CsvOptions).items():
            declared.checked(getattr(self, name), flag(name))
        if self.format and self.format.lower() not in FORMATS:
            raise unknown_name("--format", self.format, FORMATS)
        mark = SEPARATOR_NAMES.get(self.separator or "", self.separator)
        if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise InputError(f"--separator must be one character, or tab or space, not {mark!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise unknown_name("--encoding", self.encoding, ["utf-8", "utf-16", "cp1252"]) from None
