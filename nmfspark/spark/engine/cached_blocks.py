"""Blocks cached on Spark, and passes over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from nmfspark.blocks.codec import arrays_to_bytes, table_to_bytes
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import Merge, non_empty
from nmfspark.spark.engine.block_rows import ROW_SCHEMA, StoredBlock, block_row, stored_blocks_of
from nmfspark.spark.engine.checksum import Tally
from nmfspark.spark.engine.merging import summary_row
from nmfspark.spark.engine.storage import BlockStorage, DataFrameStorage, Staging, open_storage
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.failures import plain_errors
from nmfspark.spark.runtime.frames import BatchSource, collect
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.spark.runtime.worker import partition_number, task_thread_limit

_CHECK = "check"  # a summary's entry for [rows, checksum]
# A row here is a block of megabytes, where Spark's defaults expect 10,000 small rows.
BLOCK_SETTINGS = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": 4,
    "spark.sql.parquet.columnarReaderBatchSize": 4,
}


Produced: TypeAlias = Iterator[tuple[StoredBlock, Arrays]]  # blocks, each with its summary


@contextmanager
def cache_blocks(
    source: BatchSource,
    produce: Callable[[Batches], Produced],
    merge: Merge,
    summary_bytes: int,
    staging: Staging | None,
) -> Iterator[CachedBlocks]:
    """Run `produce` on every partition, once, and cache its blocks until the exit."""
    checked_merge = _with_check(merge)

    def task(batches: Batches) -> Batches:
        partition, position, summary = partition_number(), 0, None
        with task_thread_limit():
            for stored, part in produce(batches):
                keys = None if stored.key_columns is None else table_to_bytes(stored.key_columns)
                block = arrays_to_bytes(stored.arrays)
                yield block_row(
                    partition, position, stored.rows, stored.checksum, block, keys, None
                )
                position += stored.rows
                part = part | {_CHECK: np.array([stored.rows, stored.checksum])}
                summary = part if summary is None else checked_merge([summary, part])
        if summary is not None:
            yield block_row(partition, position, 0, 0, None, None, arrays_to_bytes(summary))

    with plain_errors(), open_storage(source.then(task), staging) as storage:
        summary = storage.summary(checked_merge, summary_bytes) if storage.row_counts else {}
        tally = Tally.of([summary.pop(_CHECK, Tally())])
        yield CachedBlocks(source.frame.sparkSession, storage, summary, tally, summary_bytes)


@dataclass
class CachedBlocks:
    spark: SparkSession
    storage: BlockStorage
    summary: Arrays
    tally: Tally  # of the rows and their keys, whatever their order
    summary_bytes: int  # the largest so far, as a guess at the next

    @property
    def rows(self) -> int:
        return self.tally.rows

    def map(
        self,
        function: Callable[[Iterator[StoredBlock]], Batches],
        schema: StructType | str,
    ) -> DataFrame:
        return self.source().map(lambda rows: function(stored_blocks_of(rows)), schema)

    def collect(
        self, function: Callable[[Iterator[StoredBlock]], Batches], schema: str
    ) -> list[tuple[Any, ...]]:
        with self.tuned():
            return collect(self.map(function, schema))

    @contextmanager
    def cache_mapped(
        self,
        produce: Callable[[Iterator[StoredBlock]], Produced],
        merge: Merge,
        staging: Staging | None,
    ) -> Iterator[CachedBlocks]:
        """Cache the blocks that `produce` makes from these."""

        def task(batches: Batches) -> Produced:
            return produce(stored_blocks_of(batches))

        size = self.summary_bytes
        with self.tuned(), cache_blocks(self.source(), task, merge, size, staging) as cached:
            yield cached

    def source(self, key_columns: bool = True) -> BatchSource:
        """Batches of ROW_SCHEMA, whose `first_row` is table-wide."""
        counts = self.storage.row_counts
        starts = dict(zip(counts, accumulate(counts.values(), initial=0)))
        columns = ROW_SCHEMA.names[: 6 if key_columns else 5]

        def renumbered(batch: pa.RecordBatch) -> pa.RecordBatch:
            offsets = [starts.get(partition, 0) for partition in batch.column(0).to_pylist()]
            arrays = batch.select(columns).columns
            arrays[1] = pa.array(np.asarray(arrays[1]) + offsets)
            return pa.record_batch(arrays, columns)

        return self.storage.source(columns).then(lambda batches: map(renumbered, batches))

    def run(self, summarise: Callable[[Iterator[Arrays]], Arrays], merge: Merge) -> Arrays:
        """One pass over the blocks' arrays. It fails if their rows have changed since the scan."""

        def summarise_partition(stored_blocks: Iterator[StoredBlock]) -> Batches:
            tallies = []

            def counted(stored_blocks: Iterator[StoredBlock]) -> Iterator[Arrays]:
                for stored in stored_blocks:
                    tallies.append((stored.rows, stored.checksum))
                    yield stored.arrays

            if some := non_empty(stored_blocks):
                with task_thread_limit():
                    summary = summarise(counted(some))
                yield summary_row(summary | {_CHECK: np.array(Tally.of(tallies))})

        summaries = self.source(key_columns=False).then(
            lambda rows: summarise_partition(stored_blocks_of(rows))
        )
        with self.tuned():
            total = self.storage.merged(summaries, _with_check(merge), self.summary_bytes)
        self.tally.require_same(Tally.of([total.pop(_CHECK, Tally())]))
        self.summary_bytes = max(self.summary_bytes, sum(a.nbytes for a in total.values()))
        return total

    def tuned(self) -> AbstractContextManager[object]:
        """The Spark settings under which to run an action on these blocks."""
        in_spark = isinstance(self.storage, DataFrameStorage)
        return temporary_conf(self.spark, BLOCK_SETTINGS if in_spark else {})

    def verify(self) -> None:
        """Fail if blocks were lost and recomputed differently. Local files never are."""
        if isinstance(self.storage, DataFrameStorage):
            self.tally.require_same(self.storage.tally())


def _with_check(merge: Merge) -> Merge:
    def merge_and_check(parts: Iterable[Arrays]) -> Arrays:
        tallies = []

        def without_check() -> Iterator[Arrays]:
            for part in parts:
                tallies.append(part[_CHECK].tolist())
                yield {name: array for name, array in part.items() if name != _CHECK}

        some = non_empty(without_check())
        return (merge(some) if some else {}) | {_CHECK: np.array(Tally.of(tallies))}

    return merge_and_check
