"""The settings of `report`, and the file that they name."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from nmfspark.errors import InputError
from nmfspark.options import option
from nmfspark.workflows.settings import StoreSettings

_REMOTE_PATH = re.compile(r"(?!file:)[A-Za-z][\w+.-]+:/")


@dataclass(frozen=True, kw_only=True)
class ReportSettings(StoreSettings):
    run_id: str | None = option(None, "The run or evaluation; by default the latest.", kind=str)
    report: str | None = option(
        None, "The HTML file to write; by default report.html in a folder store.", kind=str
    )

    def __post_init__(self) -> None:
        _ = self.file

    @property
    def file(self) -> Path:
        if self.report:
            if _REMOTE_PATH.match(self.report):
                raise InputError("--report must be a path on this machine, such as report.html.")
            return _local(self.report)
        store = self.store_location
        if not store.is_path or _REMOTE_PATH.match(store.text):
            raise InputError(
                f"The store {store} is in a catalog or on another file system. Say where the page "
                "goes with --report PATH."
            )
        if not _local(store.text).is_dir():
            raise InputError(f"There is no store at {store} on this machine. Check --store.")
        return _local(store.child("report.html").text)


def _local(path: str) -> Path:
    return Path(re.sub("^file:(//(?=/))?", "", path)).expanduser().resolve()
