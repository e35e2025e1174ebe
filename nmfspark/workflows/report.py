"""The job that writes a run's or an evaluation's report, as one HTML file."""

from __future__ import annotations

import logging
import secrets
from pathlib import Path
from typing import Any

from nmfspark.errors import InputError
from nmfspark.report.page import PAGE_START, page
from nmfspark.report.reading import read
from nmfspark.store.store import Store
from nmfspark.workflows.inputs import job_session
from nmfspark.workflows.report_settings import ReportSettings

log = logging.getLogger(__name__)


@ReportSettings.as_keywords
def write_report(**settings: Any) -> Path:
    """Write the page, as `nmfspark report` does, and return its path."""
    chosen = ReportSettings.of(settings)
    path = writable_file(chosen)
    with job_session(chosen) as spark:
        write_page(Store(chosen.store, spark), chosen.run_id, path)
    return path


report = write_report  # the command's name; in `nmfspark` itself, that is the package's


def writable_file(settings: ReportSettings) -> Path:
    """Where the page goes. Call it first, so that a bad path is refused before any work."""
    _require_replaceable(path := settings.file)
    return path


def write_page(store: Store, run_id: str | None, path: Path) -> None:
    data = read(store, run_id)
    _write(path, page(data))
    log.info("Wrote the report on %s to %s.", data.row.run_id, path)


def _require_replaceable(path: Path) -> None:
    try:
        if not path.exists():
            return
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(PAGE_START)) == PAGE_START.encode():
                    return
    except OSError as error:
        raise _unwritable(path, error) from None
    raise InputError(
        f"{path} is not one of nmfspark's reports, so it was left as it is. Give --report another "
        "path."
    )


def _write(path: Path, text: str) -> None:
    """Write a temporary file and rename it, so that a reader never sees half a page."""
    draft = path.with_name(f".{secrets.token_hex(8)}.html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            _require_replaceable(path)
            if path.exists():
                draft.chmod(path.stat().st_mode)  # a private report stays private
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}. Give --report another path.")
