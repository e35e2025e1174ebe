"""A DataFrame known to be rows of Parquet files, which pyarrow may read instead of Spark."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame

METADATA = "_metadata"  # Spark's hidden column, with each row's file_path and row_index
# With these, a file still holds a row's values as they are. Spark applies the rest.
_KNOWN_DELTA_FEATURES = {
    *("deletionVectors", "columnMapping", "timestampNtz", "typeWidening", "typeWidening-preview"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
    # Only writers heed the rest, but DESCRIBE DETAIL lists them too.
    *("appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns"),
    *("identityColumns", "domainMetadata", "clustering", "rowTracking", "inCommitTimestamp"),
}


class DirectReadUnsupported(Exception):
    """Reading the files directly might not give Spark's rows. The message says why."""


@dataclass(frozen=True)
class FileTable:
    root: str  # a URI or a path, for its file system
    stored: list[str | None]  # each column's name in the files; None if Spark works it out
    with_positions: Callable[[], DataFrame]  # the same rows and columns, and then METADATA
    files: Callable[[], list[str]] | None = None  # the URIs of all that it may read, if known
    is_whole: bool = False  # whether it is every row of those files
    is_random: bool = False  # rand() draws by partition, so other tasks would give other rows


def require_known_features(features: Iterable[str]) -> None:
    if unknown := set(features) - _KNOWN_DELTA_FEATURES:
        raise DirectReadUnsupported(f"the table uses the Delta feature {min(unknown)}")
