"""Read Parquet files with pyarrow so that they give the values that Spark would.

`inspect` checks a file's footer, and raises `DirectReadUnsupported` if the two might differ. `read`
then streams a range of its rows in bounded memory.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from nmfspark.errors import InputError
from nmfspark.spark.runtime.arrow_types import batch_rows, converts, fixed_bytes, holds_time

# An open column holds a dictionary and a page, each of about 1 MB, both packed and unpacked.
_BYTES_PER_OPEN_COLUMN = 4 << 20
_MAX_OPEN_BYTES = 512 << 20
_READ_BUFFER_BYTES = 64 << 10
_LEAF_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}
_OTHER_LEAF_BYTES = 16


class DirectReadUnsupported(Exception):
    """Reading the files directly might not give Spark's rows. The message says why."""


@dataclass(frozen=True)
class Request:
    """What to read from each file."""

    schema: pa.Schema  # of the batches
    sources: list[str]  # for each field, the table's own name for that column
    case_sensitive: bool


@dataclass(frozen=True)
class ParquetFile:
    path: str
    size: int
    modified_ns: int
    partition: Mapping[str, Any]  # values of the requested partition columns


class RowGroup(NamedTuple):
    rows: int
    bytes: int  # of the requested columns, once decoded


class RowGroupSlice(NamedTuple):
    """Rows `start:stop` of row group number `group`."""

    group: int
    start: int
    stop: int
    row_bytes: float


def inspect(file: ParquetFile, request: Request) -> list[RowGroup]:
    """Measure the row groups of a file, having checked that pyarrow reads it as Spark does."""
    with open(file.path, "rb") as handle:
        handle.seek(-4, os.SEEK_END)
        if handle.read() != b"PAR1":
            raise DirectReadUnsupported("a file is encrypted or is not Parquet")
    with _open(file.path) as parquet:
        footer, stored = parquet.metadata, parquet.schema_arrow
        names = _stored_names(stored, file, request)
        pairs = [(n, kind) for n, kind in zip(names, request.schema.types, strict=True) if n]
        _check_types(stored, pairs, footer.metadata or {})
        varying = {name for name, kind in pairs if fixed_bytes(kind) is None}
        leaves = [i for i, path in enumerate(parquet.reader.column_paths) if path[0] in varying]
    row_bytes = sum(fixed_bytes(kind) or 4 for kind in request.schema.types)
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    return [
        RowGroup(g.num_rows, g.num_rows * row_bytes + sum(_bytes(g.column(i)) for i in leaves))
        for g in groups
    ]


def _check_types(
    stored: pa.Schema, wanted: Sequence[tuple[str, pa.DataType]], metadata: Mapping[bytes, bytes]
) -> None:
    types = dict(zip(stored.names, stored.types, strict=True))
    for (old, new), name in {(types[name], kind): name for name, kind in wanted}.items():
        if not converts(old, new):
            raise DirectReadUnsupported(f"a file stores {name!r} as {old}")
        if holds_time(new) and _uses_julian_calendar(metadata):
            raise DirectReadUnsupported("a file uses the legacy calendar")


def _uses_julian_calendar(metadata: Mapping[bytes, bytes]) -> bool:
    # Since 3.1, Spark marks the files that use it. Any older file may use it.
    marks = (b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96")
    return metadata.get(b"org.apache.spark.version", b"3.1") < b"3.1" or any(
        m in metadata for m in marks
    )


def _bytes(chunk: pq.ColumnChunkMetaData) -> int:
    if chunk.physical_type in _LEAF_BYTES:
        return chunk.num_values * _LEAF_BYTES[chunk.physical_type]
    # Dictionary encoding hides the size of long repeated text, so also use the min and max values.
    known = chunk.statistics
    text = chunk.physical_type == "BYTE_ARRAY" and known is not None and known.has_min_max
    longest = max(len(known.min_raw), len(known.max_raw)) if text else 0
    return max(chunk.num_values * max(longest, _OTHER_LEAF_BYTES), chunk.total_uncompressed_size)


def _stored_names(stored: pa.Schema, file: ParquetFile, request: Request) -> list[str | None]:
    """Each field's column in this file; None for a partition column, or one added since."""
    key = str if request.case_sensitive else str.lower
    names = {key(name): name for name in stored.names}
    if len(names) < len(stored):
        raise DirectReadUnsupported("a file has two columns of one name")
    return [None if name in file.partition else names.get(key(name)) for name in request.sources]


def read(
    file: ParquetFile, pieces: Sequence[RowGroupSlice], request: Request
) -> Iterator[pa.RecordBatch]:
    """The rows of `pieces`, in order. Fails if the file is not the one that was planned for."""
    _check_unchanged(file)
    with _open(file.path) as parquet:
        names = _stored_names(parquet.schema_arrow, file, request)
        columns = list(dict.fromkeys(name for name in names if name))
        for piece in pieces:
            for batch in _read_piece(parquet, piece, columns):
                _check_unchanged(file)
                yield _conform(batch, names, file, request)
    _check_unchanged(file)


def _open(path: str) -> pq.ParquetFile:
    # Buffered and not read ahead, so that pages are held rather than whole row groups.
    return pq.ParquetFile(
        path,
        buffer_size=_READ_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )


def _check_unchanged(file: ParquetFile) -> None:
    try:
        now = os.stat(file.path)
        unchanged = (now.st_size, now.st_mtime_ns) == (file.size, file.modified_ns)
    except FileNotFoundError:
        unchanged = False
    if not unchanged:
        raise InputError(
            f"{file.path} was changed or removed while the table was being read. "
            "Run again once nothing is rewriting it."
        )


def _read_piece(
    parquet: pq.ParquetFile, piece: RowGroupSlice, columns: list[str]
) -> Iterator[pa.RecordBatch]:
    most = _MAX_OPEN_BYTES // _BYTES_PER_OPEN_COLUMN
    group_bytes = parquet.metadata.row_group(piece.group).num_rows * piece.row_bytes
    if len(columns) <= most or 3 * group_bytes <= _MAX_OPEN_BYTES:
        return _stream(parquet, piece, columns)
    slices = [columns[i : i + most] for i in range(0, len(columns), most)]
    return _side_by_side([_stream(parquet, piece, some) for some in slices])


def _stream(
    parquet: pq.ParquetFile, piece: RowGroupSlice, columns: list[str]
) -> Iterator[pa.RecordBatch]:
    # pyarrow cannot seek within a row group, so earlier rows are decoded and dropped.
    rows, end = batch_rows(piece.row_bytes), 0
    for batch in parquet.iter_batches(rows, [piece.group], columns, use_threads=False):
        begin, end = end, end + batch.num_rows
        if end > piece.start:
            first = max(begin, piece.start)
            # A name with a dot also selects the struct field that it spells.
            wanted = batch if batch.schema.names == columns else batch.select(columns)
            yield wanted.slice(first - begin, min(end, piece.stop) - first)
        if end >= piece.stop:
            return


def _side_by_side(streams: Sequence[Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Join streams of the same rows column-wise, spilling each to disk to save memory."""
    with ExitStack() as files:
        readers = []
        for stream in streams:
            spill = files.enter_context(tempfile.TemporaryFile())
            first = next(stream)
            with pa.ipc.new_stream(spill, first.schema) as writer:
                for batch in chain([first], stream):
                    writer.write_batch(batch)
            spill.seek(0)
            readers.append(pa.ipc.open_stream(spill))
        schema = pa.schema([field for reader in readers for field in reader.schema])
        for parts in zip(*readers, strict=True):
            arrays = [array for part in parts for array in part.columns]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _conform(
    batch: pa.RecordBatch, names: Sequence[str | None], file: ParquetFile, request: Request
) -> pa.RecordBatch:
    if batch.schema.equals(request.schema) and names == request.schema.names:
        return batch.replace_schema_metadata()
    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
    arrays = [
        stored[name] if name else pa.repeat(pa.scalar(file.partition.get(source), kind), len(batch))
        for name, source, kind in zip(names, request.sources, request.schema.types, strict=True)
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=request.schema)  # casts where types differ
