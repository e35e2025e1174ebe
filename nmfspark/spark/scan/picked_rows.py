"""Spark picks the rows, by their file and their place in it, and pyarrow reads their values.

So filters, deletion vectors and time travel are Spark's own work.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.blocks.matrix import Array
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.scan.file_table import METADATA
from nmfspark.spark.scan.ordinary import Bundles, resized
from nmfspark.spark.scan.parquet_files import ParquetReader, Request

_FEW_COLUMNS = 3


class Cursor:
    """Takes rows from a file. Each row is decoded once, as long as they are taken in order."""

    def __init__(self, reader: ParquetReader) -> None:
        self.reader = reader
        self._start = self._stop = self._group_stop = 0  # rows of the file

    def take(self, rows: Array) -> Batches:
        """`rows` must ascend."""
        while len(rows):
            self._seek(int(rows[0]))
            here, rows = np.split(rows, [np.searchsorted(rows, self._stop)])
            if here[-1] - here[0] == len(here) - 1:
                yield self._batch.slice(int(here[0]) - self._start, len(here))
            else:
                yield self._batch.take(here - self._start)

    def _seek(self, row: int) -> None:
        if not self._start <= row < self._group_stop:
            group = int(np.searchsorted(self.reader.edges, row, "right")) - 1
            first, self._group_stop = self.reader.edges[group : group + 2].tolist()
            self._batches = self.reader.read(group, row - first, self._group_stop - first)
            self._stop = row
        while self._stop <= row:
            self._batch = next(self._batches)
            self._start, self._stop = self._stop, self._stop + len(self._batch)


@dataclass
class PickedRows:
    """One task's reader. Spark also sends the columns that are not plainly in the files."""

    schema: pa.Schema
    request: Request
    from_files: list[int]  # the fields of `schema` that `request` reads
    from_spark: list[int]
    _cursor: Cursor | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._sent = Bundles.of(pa.schema([self.schema.field(i) for i in self.from_spark]))
        self._order = np.argsort([*self.from_files, *self.from_spark])

    @property
    def sends_little(self) -> bool:
        """Whether Spark sends only a few keys, such as a date, and not the features themselves."""
        kinds = self._sent.schema.types
        return len(kinds) <= _FEW_COLUMNS and not any(map(pa.types.is_nested, kinds))

    def expressions(self, columns: Sequence[str]) -> list[str]:
        """What Spark should send, given the SQL for each field of the schema."""
        others = self._sent.expressions([columns[i] for i in self.from_spark])
        return [f"{METADATA}.file_path", f"{METADATA}.row_index", *others]

    def __call__(self, picks: Batches) -> Batches:
        yield from resized((b for each in picks for b in self.rows(each.columns)), splits=False)
        self.require_unchanged()

    def rows(self, sent: Sequence[pa.Array]) -> Batches:
        uris, rows, *bundles = sent
        others, done = self._sent.unpack(bundles), 0
        for uri, ascending in _runs(uris, rows.to_numpy()):
            if self._cursor is None or self._cursor.reader.uri != uri:
                self.require_unchanged()
                self._cursor = Cursor(ParquetReader(uri, self.request))
            for batch in self._cursor.take(ascending):
                yield self._joined(batch, [array.slice(done, len(batch)) for array in others])
                done += len(batch)

    def require_unchanged(self) -> None:
        if self._cursor:
            self._cursor.reader.require_unchanged()

    def _joined(self, batch: pa.RecordBatch, others: list[pa.Array]) -> pa.RecordBatch:
        if not others:
            return batch
        arrays = [*batch.columns, *others]
        return pa.RecordBatch.from_arrays([arrays[i] for i in self._order], schema=self.schema)


def _runs(uris: pa.Array, rows: Array) -> Iterator[tuple[str, Array]]:
    """Each stretch of ascending rows of one file."""
    if len(rows):
        ends = np.asarray(pc.not_equal(uris[1:], uris[:-1])) | (rows[1:] <= rows[:-1])
        for start, stop in pairwise([0, *(np.flatnonzero(ends) + 1).tolist(), len(rows)]):
            yield uris[start].as_py(), rows[start:stop]
