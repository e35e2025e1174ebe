"""Functions and tables between the driver and Spark, within Connect's 128 MiB a message."""

from __future__ import annotations

import hashlib
import pickle
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nmfspark.blocks.codec import as_cell, table_from_bytes, table_to_bytes
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema, batch_rows
from nmfspark.spark.runtime.session import is_connect
from nmfspark.spark.runtime.worker import prepare_worker

T = TypeVar("T")
Task: TypeAlias = Callable[[Batches], Batches]

_MAX_FUNCTION_BYTES = 48 << 20  # one plan may hold two models
_CHUNK_BYTES = 16 << 20


@dataclass(frozen=True)
class BatchSource:
    """Arrow batches on the executors: a frame, and what makes them from the frame's batches."""

    frame: DataFrame
    reader: Task
    # Whether the frame only says where the rows are, so that a task's input is cheap to keep.
    is_pointer: bool = False

    def then(self, task: Task) -> BatchSource:
        reader = self.reader
        return replace(self, reader=lambda batches: task(reader(batches)))

    def map(self, task: Task, schema: StructType | str) -> DataFrame:
        """Lazily apply `task` once in each partition, to its batches. There may be none."""
        return map_in_arrow(self.frame, self.then(task).reader, schema)


@dataclass(frozen=True)
class ArrowRows:
    """Rows that are still in Python, so that a writer can do without the JVM."""

    source: BatchSource
    schema: StructType
    count: int

    def frame(self) -> DataFrame:
        if not self.count:
            return self.source.frame.sparkSession.createDataFrame([], self.schema)
        return self.source.map(iter, self.schema)


Rows: TypeAlias = "DataFrame | ArrowRows | pa.Table"


def map_in_arrow(frame: DataFrame, function: Task, schema: StructType | str) -> DataFrame:
    """`mapInArrow`, for a function that may hold a large model."""

    def task(batches: Iterable[pa.RecordBatch]) -> Batches:
        prepare_worker()
        return function(iter(batches))

    return frame.mapInArrow(shippable(frame.sparkSession, task), schema)


def shippable(spark: SparkSession, function: Callable[..., T]) -> Callable[..., T]:
    """Over Connect, `function` as it is now.

    Connect pickles a plan's functions for every action, and finds a cache only by the same bytes.
    """
    if not is_connect(spark):
        return function
    data, name = cloudpickle.dumps(function), None
    if len(data) > _MAX_FUNCTION_BYTES:  # a plan is one message, but a file is uploaded in chunks
        name = f"nmfspark-{hashlib.sha256(data).hexdigest()}.pickle"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(data)
            spark.addArtifacts(str(Path(folder, name)), file=True)
        data = b""
    loaded: list[Callable[..., T]] = []

    def shipped(*arguments: Any) -> T:
        from pyspark import SparkFiles  # workers have it, and thin Connect clients do not

        if not loaded:
            loaded.append(pickle.loads(Path(SparkFiles.get(name)).read_bytes() if name else data))
        return loaded[0](*arguments)

    return shipped


def collect(frame: DataFrame) -> list[tuple[Any, ...]]:
    """Every row, as plain values, or an error.

    Where the JVM runs out of heap while it pickles them, `DataFrame.collect` returns only the rows
    sent so far. Arrow raises an error, and needs less heap. Connect uses it already.
    """
    if is_connect(frame.sparkSession):
        return list(frame.collect())
    by_column = ([column.to_pylist() for column in batch.columns] for batch in _batches(frame))
    return [row for columns in by_column for row in zip(*columns)]


def _batches(frame: Any) -> list[pa.RecordBatch]:
    return list(frame._collect_as_arrow())  # Spark 4 calls this toArrow


def collect_binary(frame: DataFrame) -> list[tuple[Any, ...]]:
    """The rows of a frame whose last column is binary, however large its cells are."""
    if not is_connect(frame.sparkSession):
        return collect(frame)
    # Before Spark 4.1, Connect cannot return a row that is larger than a message.
    *others, last = frame.columns
    starts = f"sequence(1, length({last}), {_CHUNK_BYTES})"
    chunks = f"posexplode(transform({starts}, i -> substring({last}, i, {_CHUNK_BYTES})))"
    rows: list[tuple[list[Any], list[bytes]]] = []
    for *keys, position, chunk in frame.selectExpr(*others, chunks).collect():
        if position == 0:
            rows.append((keys, []))
        rows[-1][1].append(chunk)
    return [(*keys, b"".join(parts)) for keys, parts in rows]


def to_frame(spark: SparkSession, rows: Rows) -> DataFrame:
    if not isinstance(rows, pa.Table):
        return rows.frame() if isinstance(rows, ArrowRows) else rows
    data = table_to_bytes(rows).to_pybytes()
    step = batch_rows(len(data) / max(len(rows), 1))

    def unpack(batches: Batches) -> Batches:
        for _ in batches:
            yield from table_from_bytes(data).to_batches(step)

    return map_in_arrow(spark.range(0, 1, 1, 1), unpack, from_arrow_schema(rows.schema))


def to_table(frame: DataFrame) -> pa.Table:
    def pack(batches: Batches) -> Batches:
        return (pa.record_batch([as_cell(table_to_bytes(batch))], ["data"]) for batch in batches)

    if is_connect(frame.sparkSession):
        cells = collect_binary(map_in_arrow(frame, pack, "data binary"))
        parts = [table_from_bytes(data) for (data,) in cells]
    else:
        parts = [pa.table(batch) for batch in _batches(frame)]
    return pa.concat_tables(parts) if parts else arrow_schema(frame.schema.fields).empty_table()
