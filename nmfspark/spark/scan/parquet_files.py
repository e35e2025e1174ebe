"""Read a Parquet file with pyarrow, in bounded memory, so that it gives the values Spark would."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nmfspark.errors import InputError
from nmfspark.locations import redact
from nmfspark.spark.runtime.arrow_types import Batches, batch_rows, converts, fixed_bytes
from nmfspark.spark.scan.file_systems import FileSystem
from nmfspark.spark.scan.file_table import DirectReadUnsupported

# An open column holds a dictionary and a page, each of about 1 MB, both packed and unpacked.
_BYTES_PER_OPEN_COLUMN = 4 << 20
_MAX_OPEN_BYTES = 512 << 20
_MAX_PREFETCHED_BYTES = 320 << 20
_WIDE_BATCH_BYTES = 96 << 20
_LEAF_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}
_OTHER_LEAF_BYTES = 16


@dataclass(frozen=True)
class Request:
    """What to read from each file."""

    schema: pa.Schema  # of the batches
    sources: list[str]  # for each field, its name in the files
    case_sensitive: bool
    file_system: FileSystem = FileSystem()


class RowGroup(NamedTuple):
    rows: int
    bytes: int  # of the requested columns, once decoded


class Stamp(NamedTuple):
    size: int | None
    modified_ns: int | None


class ParquetReader:
    """It raises `DirectReadUnsupported` if it cannot read the file, or Spark might differ."""

    def __init__(self, uri: str, request: Request, expected: Stamp | None = None) -> None:
        self.uri, self.request = uri, request
        with _leaving_failures_to_spark():
            self._files, self._path = request.file_system.locate(uri)
            self.stamp = self._stamp()
            if expected and expected != self.stamp:
                raise self._changed()
            self._file = self._files.open_input_file(self._path)
            self._parquet = self._open()
            self._names = _stored_names(self._parquet.schema_arrow, request)
            self._columns = list(dict.fromkeys(filter(None, self._names)))
            self.groups = self._measure()
            if not request.file_system.is_local:
                self._parquet = self._open_remote()
        self.edges = np.cumsum([0, *(group.rows for group in self.groups)])

    def read(self, group: int, start: int, stop: int) -> Batches:
        """Rows `start:stop` of one row group."""
        most, columns = _MAX_OPEN_BYTES // _BYTES_PER_OPEN_COLUMN, self._columns
        with _leaving_failures_to_spark():
            if len(columns) <= most or 3 * self.groups[group].bytes <= _MAX_OPEN_BYTES:
                batches = self._stream(group, start, stop, columns)
            else:
                slices = [columns[i : i + most] for i in range(0, len(columns), most)]
                batches = _side_by_side([self._stream(group, start, stop, s) for s in slices])
            yield from map(self._conform, batches)

    def require_unchanged(self) -> None:
        if self._stamp() != self.stamp:
            raise self._changed()

    def _stamp(self) -> Stamp:
        info = self._files.get_file_info(self._path)
        return Stamp(info.size, info.mtime_ns)

    def _changed(self) -> InputError:
        return InputError(
            f"{redact(self.uri)} was changed or removed while the table was being read. "
            "Run again once nothing is rewriting it."
        )

    def _open(self) -> pq.ParquetFile:
        # Buffered and not read ahead, so that pages are held rather than whole row groups.
        return pq.ParquetFile(self._file, buffer_size=64 << 10, pre_buffer=False)

    def _open_remote(self) -> pq.ParquetFile:
        """Each request is slow, so fetch a row group's columns at once, if they fit."""
        footer = self._parquet.metadata
        fits = all(group.bytes <= _MAX_PREFETCHED_BYTES for group in self.groups)
        buffer = 0 if fits else 2 << 20
        return pq.ParquetFile(self._file, metadata=footer, pre_buffer=fits, buffer_size=buffer)

    def _measure(self) -> list[RowGroup]:
        footer, kinds = self._parquet.metadata, self.request.schema.types
        sizes = {kind: fixed_bytes(kind) for kind in set(kinds)}
        row_bytes = sum(sizes[kind] or 4 for kind in kinds)
        varying = {name for name, kind in zip(self._names, kinds) if sizes[kind] is None}
        paths = self._parquet.reader.column_paths if varying else []
        leaves = [i for i, path in enumerate(paths) if path[0] in varying]
        return [
            RowGroup(g.num_rows, g.num_rows * row_bytes + sum(_bytes(g.column(i)) for i in leaves))
            for g in map(footer.row_group, range(footer.num_row_groups))
        ]

    def _stream(self, group: int, start: int, stop: int, columns: list[str]) -> Batches:
        row_bytes, end = self.groups[group].bytes / self.groups[group].rows, 0
        # Each column of each batch takes microseconds, so a wide table's batches are larger.
        rows = max(
            batch_rows(row_bytes), int(min(len(self._columns), _WIDE_BATCH_BYTES // row_bytes))
        )
        # pyarrow cannot seek within a row group, so earlier rows are decoded and dropped.
        for batch in self._parquet.iter_batches(rows, [group], columns, use_threads=False):
            begin, end = end, end + batch.num_rows
            if end > start:
                first = max(begin, start)
                # A name with a dot also selects the struct field that it spells.
                wanted = batch if batch.schema.names == columns else batch.select(columns)
                yield wanted.slice(first - begin, min(end, stop) - first)
            if end >= stop:
                return

    def _conform(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema = self.request.schema
        if batch.schema.equals(schema) and self._names == schema.names:
            return batch.replace_schema_metadata()
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays = [
            stored[name] if name else pa.nulls(len(batch), kind)
            for name, kind in zip(self._names, schema.types, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)  # casts where types differ


@contextmanager
def _leaving_failures_to_spark() -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError, pa.ArrowException) as error:  # its text may quote a credential
        raise DirectReadUnsupported(f"pyarrow raised {type(error).__name__} on a file") from None


def _stored_names(stored: pa.Schema, request: Request) -> list[str | None]:
    """Each field's column in this file, or None for one that was added since."""
    key = str if request.case_sensitive else str.lower
    spellings = {key(name): name for name in stored.names}
    if len(spellings) < len(stored):
        raise DirectReadUnsupported("a file has two columns of one name")
    names = [spellings.get(key(name)) for name in request.sources]
    types = dict(zip(stored.names, stored.types, strict=True))
    pairs = {(types[name], kind): name for name, kind in zip(names, request.schema.types) if name}
    for (old, new), name in pairs.items():
        if not converts(old, new):
            raise DirectReadUnsupported(f"a file stores {name!r} as {old}")
    return names


def _bytes(chunk: pq.ColumnChunkMetaData) -> int:
    if chunk.physical_type in _LEAF_BYTES:
        return chunk.num_values * _LEAF_BYTES[chunk.physical_type]
    # Dictionary encoding hides the size of long repeated text, so also use the min and max values.
    known = chunk.statistics
    text = chunk.physical_type == "BYTE_ARRAY" and known is not None and known.has_min_max
    longest = max(len(known.min_raw), len(known.max_raw)) if text else 0
    return max(chunk.num_values * max(longest, _OTHER_LEAF_BYTES), chunk.total_uncompressed_size)


def _side_by_side(streams: Sequence[Batches]) -> Batches:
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
