"""On a cluster, keep blocks on each executor's own disk, so that none passes through the JVM.

Spark caches only a small handle for each partition: where its file is, and what its task was
given. Spark then sends later tasks to that executor, and runs the task again if the executor is
lost. A task that lands on another host makes the blocks again from the handle.
"""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import SparkSession

from nmfspark.spark.engine.block_rows import block_row, read_row, write_rows
from nmfspark.spark.engine.checksum import Tally
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import Task, map_in_arrow

_MORE_THAN_ANY_CLUSTERS_CORES = 20_000


@dataclass(frozen=True)
class ExecutorFiles:
    """A handle is a row of ROW_SCHEMA. Its `block` is the task's input, and `carried` its file."""

    task: Task  # from a partition's input to its rows of ROW_SCHEMA
    name: str  # of the folder on each executor

    @staticmethod
    @contextmanager
    def open(spark: SparkSession, task: Task) -> Iterator[ExecutorFiles]:
        name = f"nmfspark-{uuid.uuid4().hex}"

        def remove(batches: Batches) -> Batches:
            shutil.rmtree(_folder(name), ignore_errors=True)
            return (batch[:0] for batch in batches)

        try:
            yield ExecutorFiles(task, name)
        finally:
            # A task for each core. What it misses, Spark deletes when that executor ends.
            with suppress(Exception):
                map_in_arrow(
                    spark.range(_MORE_THAN_ANY_CLUSTERS_CORES), remove, "id long"
                ).collect()

    def write(self, batches: Batches) -> Batches:
        """Write a partition's blocks. Give its handle, and then its summary's row."""
        given, tallies = pa.BufferOutputStream(), []

        def noted(rows: Batches) -> Batches:
            for row in rows:
                tallies.append(_tally(row))
                yield row

        os.makedirs(_folder(self.name), mode=0o700, exist_ok=True)
        if written := write_rows(noted(self.task(_copied(batches, given))), _folder(self.name)):
            path, blocks, summary = written
            partition = summary["partition"][0].as_py()
            file = pa.py_buffer(json.dumps([path, blocks]).encode())
            yield block_row(partition, 0, *Tally.of(tallies), given.getvalue(), file, None)
            yield summary

    def read(self, handles: Batches) -> Batches:
        """The rows that hold blocks."""
        for handle in (batch[i : i + 1] for batch in handles for i in range(len(batch))):
            path, blocks = json.loads(handle["carried"][0].as_py())
            if os.path.exists(path):
                yield from (read_row(path, index) for index in range(blocks))
            else:
                yield from self._made_again(handle)

    def _made_again(self, handle: pa.RecordBatch) -> Batches:
        tallies = []
        for row in self.task(iter(pa.ipc.open_stream(handle["block"][0].as_buffer()))):
            tallies.append(_tally(row))
            if tallies[-1].rows:
                yield pa.record_batch([handle["partition"], *row.columns[1:]], row.schema.names)
        _tally(handle).require_same(Tally.of(tallies))


def _tally(row: pa.RecordBatch) -> Tally:
    return Tally(row["rows"][0].as_py(), row["checksum"][0].as_py())


def _copied(batches: Batches, sink: pa.BufferOutputStream) -> Batches:
    """The same batches. A file's name repeats for each of its rows, so the copy is small."""
    options, writer = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False), None
    for batch in batches:
        writer = writer or pa.ipc.new_stream(sink, batch.schema, options=options)
        writer.write_batch(batch)
        yield batch


def _folder(name: str) -> str:
    """Spark tells each Python worker its executor's scratch folders."""
    scratch = os.environ.get("SPARK_LOCAL_DIRS") or tempfile.gettempdir()
    return os.path.join(scratch.split(",")[0], name)
