"""Where Spark keeps blocks between passes: local files, its cache, or a staging table."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nmfspark.blocks.codec import arrays_from_bytes
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import Merge
from nmfspark.errors import InputError
from nmfspark.locations import Location
from nmfspark.spark.engine.block_rows import ROW_SCHEMA, read_row, write_rows
from nmfspark.spark.engine.checksum import Tally
from nmfspark.spark.engine.executor_files import ExecutorFiles
from nmfspark.spark.engine.merging import SUMMARY_SCHEMA, collect_merged
from nmfspark.spark.engine.scratch import scratch_folder
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import BatchSource, collect, map_in_arrow
from nmfspark.spark.runtime.session import is_connect, is_local_master

log = logging.getLogger(__name__)

Staging: TypeAlias = Callable[[DataFrame], AbstractContextManager[DataFrame]]
BLOCKS_PER_FILE = 4  # Parquet holds a row group on the heap, and its writer counts rows, not bytes


class BlockStorage(Protocol):
    row_counts: dict[int, int]  # by partition of the scan

    def summary(self, merge: Merge, summary_bytes: int) -> Arrays:
        """That of the scan."""

    def merged(self, summaries: BatchSource, merge: Merge, summary_bytes: int) -> Arrays:
        """Run a pass, whose tasks give rows of SUMMARY_SCHEMA."""

    def source(self, columns: list[str]) -> BatchSource:
        """The rows that hold blocks. Their batches have at least `columns`."""


@contextmanager
def open_storage(rows: BatchSource, staging: Staging | None) -> Iterator[BlockStorage]:
    """Compute `rows`, of ROW_SCHEMA, once, and keep them until the exit."""
    spark, files, task = rows.frame.sparkSession, None, rows.reader
    with ExitStack() as cleanup:
        if _uses_local_files(spark):
            from pyspark import SparkFiles  # thin Connect clients lack it

            path = cleanup.enter_context(scratch_folder(Path(SparkFiles.getRootDirectory())))
            yield LocalFileStorage.write(rows, path)
            return
        if rows.is_pointer and _allows_plain_files(spark):
            files = cleanup.enter_context(ExecutorFiles.open(spark, task))
            task = files.write
        frame = _without_lineage(map_in_arrow(rows.frame, task, from_arrow_schema(ROW_SCHEMA)))
        try:
            cleanup.callback(frame.persist().unpersist)
        except PySparkException as refusal:
            if _can_cache(spark):  # so the error is in this frame's plan
                raise
            if staging is None:
                raise InputError(
                    "This platform refuses to cache. Set stagingPath to a folder that it can "
                    "write to, such as one in a Unity Catalog volume."
                ) from refusal
            log.info("The platform refuses to cache, so blocks are staged in files.")
            frame = cleanup.enter_context(staging(frame))
        yield DataFrameStorage.of(frame, files)


def staging_in(path: str) -> Staging:
    @contextmanager
    def staged(blocks: DataFrame) -> Iterator[DataFrame]:
        folder = Location.parse(path).child(f"nmfspark-{uuid.uuid4().hex}").text
        try:
            blocks.write.option("maxRecordsPerFile", BLOCKS_PER_FILE).parquet(folder)
            yield blocks.sparkSession.read.schema(blocks.schema).parquet(folder)
        finally:  # the DataFrame API can delete files only by overwriting them
            blocks.sparkSession.range(0).write.mode("overwrite").parquet(folder)

    return staged


@dataclass
class LocalFileStorage:
    """On one machine, tasks memory-map each block from a file, so that none enters the JVM."""

    spark: SparkSession
    folder: str
    files: list[tuple[str, int]]  # path and number of blocks, in partition order
    row_counts: dict[int, int]

    @staticmethod
    def write(rows: BatchSource, folder: str) -> LocalFileStorage:
        def write_file(batches: Batches) -> Batches:
            if written := write_rows(batches, folder):
                path, blocks, last = written
                columns = [last.column("partition"), last.column("first_row"), [path], [blocks]]
                yield pa.record_batch(columns, ["partition", "rows", "path", "blocks"])

        schema = "partition int, rows long, path string, blocks long"
        found = sorted(collect(rows.map(write_file, schema)))
        files = [(path, blocks) for _, _, path, blocks in found]
        counts = {partition: rows for partition, rows, _, _ in found}
        return LocalFileStorage(rows.frame.sparkSession, folder, files, counts)

    def summary(self, merge: Merge, summary_bytes: int) -> Arrays:
        last_rows = (read_row(path, blocks) for path, blocks in self.files)
        return merge(arrays_from_bytes(row.column("summary")[0].as_py()) for row in last_rows)

    def merged(self, summaries: BatchSource, merge: Merge, summary_bytes: int) -> Arrays:
        """Through files too: a wide table's gradients would not fit Spark's default heap."""
        folder = self.folder

        def saved(rows: Batches) -> Batches:
            for row in rows:
                path = Path(folder, uuid.uuid4().hex)
                path.write_bytes(row["summary"][0].as_buffer())
                yield pa.record_batch([row["partition"], [str(path)]], ["partition", "path"])

        def taken(path: Path) -> Arrays:
            summary = arrays_from_bytes(path.read_bytes())
            path.unlink()
            return summary

        found = sorted(collect(summaries.map(saved, "partition int, path string")))
        return merge(taken(Path(path)) for _, path in found)

    def source(self, columns: list[str]) -> BatchSource:
        files = self.files
        ends = np.cumsum([blocks for _, blocks in files])

        def rows(batches: Batches) -> Batches:
            for number in (number for batch in batches for number in batch.column(0).to_pylist()):
                file = int(np.searchsorted(ends, number, side="right"))
                path, blocks = files[file]
                yield read_row(path, number - int(ends[file]) + blocks)

        # The range is split evenly over the cores, however the source was partitioned.
        return BatchSource(self.spark.range(sum(blocks for _, blocks in files)), rows)


@dataclass
class DataFrameStorage:
    """A DataFrame that is cached or staged, with the blocks, or with handles to `files`."""

    frame: DataFrame
    row_counts: dict[int, int]
    files: ExecutorFiles | None

    @staticmethod
    def of(frame: DataFrame, files: ExecutorFiles | None) -> DataFrameStorage:
        last_rows = collect(frame.where(F.col("rows") == 0).select("partition", "first_row"))
        return DataFrameStorage(frame, dict(sorted(last_rows)), files)

    def summary(self, merge: Merge, summary_bytes: int) -> Arrays:
        summaries = self.frame.where(F.col("rows") == 0).select("partition", "summary")
        return collect_merged(summaries, merge, len(self.row_counts), summary_bytes)

    def merged(self, summaries: BatchSource, merge: Merge, summary_bytes: int) -> Arrays:
        frame = summaries.map(iter, SUMMARY_SCHEMA)
        return collect_merged(frame, merge, len(self.row_counts), summary_bytes)

    def source(self, columns: list[str]) -> BatchSource:
        rows = self.frame.where(F.col("rows") > 0)
        if self.files:
            return BatchSource(rows.drop("summary"), self.files.read, is_pointer=True)
        return BatchSource(rows.select(*columns), iter)

    def tally(self) -> Tally:
        """Of the rows as they are now. No block is read."""
        return Tally.of(collect(self.frame.select("rows", "checksum")))


def _without_lineage(frame: DataFrame) -> DataFrame:
    """The same rows, with their files fixed now and a plan that no longer names their table.

    A write to a table makes Spark recompute, from the new rows, every cache whose plan names it.
    This needs private API. Without it, as over Connect, each pass's checksum stops such a fit.
    """
    try:
        spark, rows = frame.sparkSession, frame._jdf
        tasks = rows.queryExecution().toRdd()
        fixed = spark._jsparkSession.internalCreateDataFrame(tasks, rows.schema(), False)
    except (AttributeError, Py4JError):
        return frame
    return DataFrame(fixed, spark)


def _can_cache(spark: SparkSession) -> bool:
    try:
        spark.range(0).persist().unpersist()
    except PySparkException:
        return False
    return True


def _uses_local_files(spark: SparkSession) -> bool:
    """Whether every task runs on this machine, and may keep its files there."""
    return (
        os.name == "posix"
        and not is_connect(spark)
        and is_local_master(spark.conf.get("spark.master"))
        and _allows_plain_files(spark)
    )


def _allows_plain_files(spark: SparkSession) -> bool:
    return str(spark.conf.get("spark.io.encryption.enabled", None)).lower() != "true"
