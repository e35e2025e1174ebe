"""Functions and tables between the driver and Spark, within Connect's 128 MiB a message."""

import hashlib
import pickle
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nmfspark.blocks.codec import as_cell, table_from_bytes, table_to_bytes
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema, batch_rows
from nmfspark.spark.runtime.session import is_connect

_MAX_FUNCTION_BYTES = 48 << 20  # one plan may hold two models
_CHUNK_BYTES = 16 << 20


def map_in_arrow(
    frame: DataFrame, function: Callable[[Batches], Batches], schema: StructType | str
) -> DataFrame:
    """`mapInArrow`, for a function that may hold a large model."""

    def task(batches: Iterable[pa.RecordBatch]) -> Batches:
        return function(iter(batches))

    spark = frame.sparkSession
    if is_connect(spark) and len(data := cloudpickle.dumps(task)) > _MAX_FUNCTION_BYTES:
        # Connect sends a function inside the plan, as one message, but uploads a file in chunks.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"nmfspark-{hashlib.sha256(data).hexdigest()}.pickle")
            path.write_bytes(data)
            spark.addArtifacts(str(path), file=True)
        return frame.mapInArrow(partial(_run_uploaded, path.name), schema)
    return frame.mapInArrow(task, schema)


def _run_uploaded(name: str, batches: Iterable[pa.RecordBatch]) -> Batches:
    from pyspark import SparkFiles  # workers have it, and thin Connect clients do not

    with open(SparkFiles.get(name), "rb") as file:
        function = pickle.load(file)
    yield from function(batches)


def collect_binary(frame: DataFrame) -> list[tuple[Any, ...]]:
    """The rows of a frame whose last column is binary, however large its cells are."""
    if not is_connect(frame.sparkSession):
        return list(frame.collect())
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


def to_frame(spark: SparkSession, table: pa.Table) -> DataFrame:
    data = table_to_bytes(table).to_pybytes()
    rows = batch_rows(len(data) / max(len(table), 1))

    def unpack(batches: Batches) -> Batches:
        for _ in batches:
            yield from table_from_bytes(data).to_batches(rows)

    return map_in_arrow(spark.range(0, 1, 1, 1), unpack, from_arrow_schema(table.schema))


def to_table(frame: DataFrame) -> pa.Table:
    def pack(batches: Batches) -> Batches:
        return (pa.record_batch([as_cell(table_to_bytes(batch))], ["data"]) for batch in batches)

    cells = collect_binary(map_in_arrow(frame, pack, "data binary"))
    parts = [table_from_bytes(data) for (data,) in cells]
    return pa.concat_tables(parts) if parts else arrow_schema(frame.schema.fields).empty_table()
