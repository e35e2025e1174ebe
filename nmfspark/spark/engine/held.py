"""Blocks held on Spark, and passes over them. This is the engine's Spark side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from nmfspark.blocks.codec import (
    arrays_from_bytes,
    arrays_to_bytes,
    as_cell,
    table_from_bytes,
    table_to_bytes,
)
from nmfspark.blocks.layout import CHECKSUM_MODULUS
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import Merge, add_up
from nmfspark.errors import InputError
from nmfspark.spark.engine.merging import (
    SUMMARY_SCHEMA,
    collect_merged,
    peeked,
    summary_row,
)
from nmfspark.spark.engine.shelves import ROW_SCHEMA, Frame, Mapper, Shelf, Staging, shelved
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.settings import overridden
from nmfspark.spark.runtime.worker import own_cores, partition_number

_CHECK = "check"  # the name under which [rows, checksum] travels beside a summary
# A row here is a block of megabytes, where Spark's defaults expect 10,000 small rows.
BLOCK_SETTINGS = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": 4,
    "spark.sql.parquet.columnarReaderBatchSize": 4,
}


@dataclass(frozen=True, eq=False)
class Piece:
    """One block as it is held: its arrays, and the ids and labels of its rows."""

    rows: int
    checksum: int
    arrays: Arrays
    carried: pa.Table | None = None
    first_row: int = 0  # its place in the table, once the scan has counted every partition


Producer: TypeAlias = Callable[[Batches], Iterator[tuple[Piece, Arrays]]]  # with their summaries


@contextmanager
def hold(
    spark: SparkSession,
    mapper: Mapper,
    produce: Producer,
    merge: Merge,
    summary_bytes: int,
    staging: Staging | None,
) -> Iterator[Held]:
    """Run `produce` on every partition, once, and hold its pieces until the exit."""
    checked_merge = _with_check(merge)

    def task(batches: Batches) -> Batches:
        position, summary = 0, None
        with own_cores():
            for piece, part in produce(batches):
                yield to_row(replace(piece, first_row=position), partition_number())
                position += piece.rows
                part = part | {_CHECK: np.array([piece.rows, piece.checksum])}
                summary = part if summary is None else checked_merge([summary, part])
        if summary is not None:
            yield _row(partition_number(), position, 0, 0, None, None, arrays_to_bytes(summary))

    with shelved(spark, mapper, task, staging) as shelf:
        summary = shelf.summary(checked_merge, summary_bytes) if shelf.row_counts else {}
        rows, checksum = summary.pop(_CHECK, np.zeros(2, int)).tolist()
        yield Held(spark, shelf, summary, rows, checksum, summary_bytes)


@dataclass
class Held:
    spark: SparkSession
    shelf: Shelf
    summary: Arrays
    rows: int
    checksum: int  # of the rows' values, whatever their order
    summary_bytes: int  # the largest so far, as a guess at the next

    def map(
        self,
        function: Callable[[Iterator[Piece]], Batches],
        schema: StructType | str,
        carried: bool = True,
    ) -> DataFrame:
        return self.mapper(carried)(lambda rows: function(pieces_of(rows)), schema)

    def mapper(self, carried: bool = True) -> Mapper:
        """Runs tasks over batches of held rows, whose `first_row` counts over the whole table."""
        counts = self.shelf.row_counts
        starts = dict(zip(counts, accumulate(counts.values(), initial=0)))
        columns = ROW_SCHEMA.names[: 6 if carried else 5]

        def placed(batch: pa.RecordBatch) -> pa.RecordBatch:
            offsets = [starts.get(partition, 0) for partition in batch.column(0).to_pylist()]
            arrays = batch.select(columns).columns
            arrays[1] = pa.array(np.asarray(arrays[1]) + offsets)
            return pa.record_batch(arrays, columns)

        def run(task: Callable[[Batches], Batches], schema: StructType | str) -> DataFrame:
            return self.shelf.map(lambda batches: task(map(placed, batches)), schema, columns)

        return run

    def run(self, summarise: Callable[[Iterator[Arrays]], Arrays], merge: Merge) -> Arrays:
        """One pass over the pieces' arrays, which fails if they are no longer the rows scanned."""

        def summarise_partition(pieces: Iterator[Piece]) -> Batches:
            check = np.zeros(2, np.int64)

            def counted(pieces: Iterator[Piece]) -> Iterator[Arrays]:
                for piece in pieces:
                    check[:] = (check + np.array([piece.rows, piece.checksum])) % CHECKSUM_MODULUS
                    yield piece.arrays

            if some := peeked(pieces):
                with own_cores():
                    summary = summarise(counted(some))
                yield summary_row(summary | {_CHECK: check})

        with overridden(self.spark, self.settings):
            summaries = self.map(summarise_partition, SUMMARY_SCHEMA, carried=False)
            total = collect_merged(
                summaries, _with_check(merge), self.shelf.tasks, self.summary_bytes
            )
        self.require_same(*total.pop(_CHECK, np.zeros(2, int)).tolist())
        self.summary_bytes = max(self.summary_bytes, sum(a.nbytes for a in total.values()))
        return total

    @property
    def settings(self) -> dict[str, int]:
        """Spark settings for actions on these blocks."""
        return BLOCK_SETTINGS if isinstance(self.shelf, Frame) else {}

    def verify(self) -> None:
        """Fail if blocks were lost and recomputed differently. Local files never are."""
        if isinstance(self.shelf, Frame):
            self.run(lambda arrays: {"blocks": np.array(sum(1 for _ in arrays))}, add_up)

    def require_same(self, rows: int, checksum: int) -> None:
        if (rows, checksum) != (self.rows, self.checksum):
            raise InputError(
                f"The input changed during the fit: it had {self.rows:,} rows, and Spark has "
                f"since recomputed it as {rows:,} rows that differ. Read it at a fixed version "
                "(versionAsOf), or write it to a table first."
            )


def to_row(piece: Piece, partition: int) -> pa.RecordBatch:
    carried = None if piece.carried is None else table_to_bytes(piece.carried)
    block, checksum = arrays_to_bytes(piece.arrays), piece.checksum
    return _row(partition, piece.first_row, piece.rows, checksum, block, carried, None)


def pieces_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
    for batch in batches:
        for index in range(batch.num_rows):
            cells = dict(zip(batch.schema.names, (column[index] for column in batch.columns)))
            carried = cells["carried"].as_buffer() if "carried" in cells else None
            yield Piece(
                cells["rows"].as_py(),
                cells["checksum"].as_py(),
                arrays_from_bytes(cells["block"].as_buffer()),
                None if carried is None else table_from_bytes(carried),
                cells["first_row"].as_py(),
            )


def _row(*cells: int | pa.Buffer | None) -> pa.RecordBatch:
    columns = [
        as_cell(cell) if field.type == pa.binary() else pa.array([cell], field.type)
        for cell, field in zip(cells, ROW_SCHEMA, strict=True)
    ]
    return pa.record_batch(columns, schema=ROW_SCHEMA)


def _with_check(merge: Merge) -> Merge:
    def merge_and_check(parts: Iterable[Arrays]) -> Arrays:
        check = np.zeros(2, np.int64)

        def bare() -> Iterator[Arrays]:
            for part in parts:
                check[:] = (check + part[_CHECK]) % CHECKSUM_MODULUS
                yield {name: array for name, array in part.items() if name != _CHECK}

        some = peeked(bare())
        return (merge(some) if some else {}) | {_CHECK: check}

    return merge_and_check
