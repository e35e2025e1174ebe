"""Write a task's rows as Parquet files, and describe each as Delta's log does."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.scan.file_systems import FileSystem

_ROW_GROUP_BYTES = 24 << 20  # Spark holds one on its heap
_ROW_GROUPS_PER_FILE = 10
_MAX_TEXT_BOUND = 32  # characters; Delta's own writer cuts longer bounds


@dataclass(frozen=True)
class DataFiles:
    root: str  # the table's URI
    file_system: FileSystem
    schema: pa.Schema
    partition: Mapping[str, str]
    compression: str

    def __call__(self, batches: Batches) -> Batches:
        """A row for each file written, with its `add` action."""
        groups = _row_groups(batches, self.schema)
        for first in groups:
            added = self._write(chain([first], islice(groups, _ROW_GROUPS_PER_FILE - 1)))
            yield pa.RecordBatch.from_pydict({"action": [json.dumps({"add": added})]})

    def _write(self, groups: Iterator[pa.Table]) -> dict[str, Any]:
        folder = "".join(f"{name}={quote(text, safe='')}/" for name, text in self.partition.items())
        name = quote(f"{folder}part-{uuid.uuid4()}.parquet", safe="/=")
        files, path = self.file_system.locate(f"{self.root}/{name}")
        if self.file_system.is_local:
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(path))
                os.chmod(os.path.dirname(path), 0o755)
        # Floats and blocks never repeat, and readers skip only by keys.
        keys = [f.name for f in self.schema if pa.types.is_integer(f.type) or f.type == pa.string()]
        options = {"use_dictionary": keys, "write_statistics": keys, "store_schema": False}
        kept = []
        with files.open_output_stream(path, compression=None) as sink:
            with pq.ParquetWriter(
                sink, self.schema, compression=self.compression, **options
            ) as file:
                for group in groups:
                    file.write_table(group, row_group_size=len(group))
                    kept.append(_statistics(group, keys))
            size = sink.tell()
        if self.file_system.is_local:  # as Hadoop does, whatever the process's umask
            os.chmod(path, 0o644)
        return {
            "path": name,
            "partitionValues": dict(self.partition),
            "size": size,
            "modificationTime": int(1000 * time.time()),
            "dataChange": True,
            "stats": json.dumps(_combined(kept, keys)),
        }


def _row_groups(batches: Batches, schema: pa.Schema) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(pa.RecordBatch.from_arrays(batch.columns, schema=schema))
        if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _statistics(group: pa.Table, keys: list[str]) -> tuple[int, dict[str, tuple[Any, Any, int]]]:
    """The rows, and each key's least value, greatest value and nulls."""
    ends = {key: pc.min_max(group[key]).as_py() for key in keys}
    return len(group), {k: (e["min"], e["max"], group[k].null_count) for k, e in ends.items()}


def _combined(parts: list[tuple[int, dict[str, Any]]], keys: list[str]) -> dict[str, Any]:
    least, most, nulls = {}, {}, {}
    for key in keys:
        lows, highs, counts = zip(*(columns[key] for _, columns in parts))
        ends = [end for end in (*lows, *highs) if end is not None]
        nulls[key] = sum(counts)
        if ends and all(len(str(end)) < _MAX_TEXT_BOUND for end in ends):
            least[key], most[key] = min(ends), max(ends)
    rows = sum(count for count, _ in parts)
    return {"numRecords": rows, "minValues": least, "maxValues": most, "nullCount": nulls}
