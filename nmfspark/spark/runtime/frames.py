"""Small tables between the driver and Spark, with calls that every version and Connect have."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from nmfspark.blocks.codec import as_cell, table_from_bytes, table_to_bytes
from nmfspark.spark.runtime.arrow_types import arrow_schema

_CHUNK_ROWS = 50_000


def to_frame(spark: SparkSession, table: pa.Table) -> DataFrame:
    data = table_to_bytes(table).to_pybytes()

    def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for _ in batches:
            yield from table_from_bytes(data).to_batches(_CHUNK_ROWS)

    return spark.range(0, 1, 1, 1).mapInArrow(unpack, from_arrow_schema(table.schema))


def to_table(frame: DataFrame) -> pa.Table:
    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (pa.record_batch([as_cell(table_to_bytes(batch))], ["data"]) for batch in batches)

    parts = [table_from_bytes(row.data) for row in frame.mapInArrow(pack, "data binary").collect()]
    return pa.concat_tables(parts) if parts else arrow_schema(frame.schema.fields).empty_table()
