"""The ordinary path: Spark reads the rows, through the DataFrame API alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from nmfspark.spark.runtime.arrow_types import BATCH_BYTES, Batches, batch_rows, fixed_bytes

# Spark pays for every Arrow column in every batch, so wide tables travel as arrays. Up to this
# width it compiles the whole stage into one method instead, which arrays make too long to be quick.
_MAX_LOOSE_COLUMNS = 100
_COLUMNS_PER_ARRAY = 100
# Past this width, each task would spend longer on generating code than on its rows.
_MAX_COMPILED_COLUMNS = 1_000
_ROWS_OF_UNKNOWN_SIZE = 2_048
_NO_BYTE_LIMIT = 2**31 - 1
_TOLERATED_EXCESS = 1.25


@dataclass(frozen=True)
class Bundles:
    """How Spark sends some columns to Python."""

    schema: pa.Schema
    bundles: list[list[int]]  # for each column that Spark sends, the fields that it carries

    @staticmethod
    def of(schema: pa.Schema) -> Bundles:
        return Bundles(schema, _bundles(schema))

    def expressions(self, columns: Sequence[str]) -> list[str]:
        """What Spark should send, given the SQL for each field of the schema."""
        listed = ((", ".join(columns[i] for i in bundle), len(bundle)) for bundle in self.bundles)
        return [f"array({names})" if count > 1 else names for names, count in listed]

    def unpack(self, sent: Sequence[pa.Array]) -> list[pa.Array]:
        arrays: dict[int, pa.Array] = {}
        for array, bundle in zip(sent, self.bundles, strict=True):
            arrays.update(
                zip(bundle, _unbundle(array, len(bundle)) if len(bundle) > 1 else [array])
            )
        return [arrays[field] for field in range(len(arrays))]

    def __call__(self, batches: Batches) -> Batches:
        for batch in resized(batches):
            yield pa.RecordBatch.from_arrays(self.unpack(batch.columns), schema=self.schema)


def selected(df: DataFrame, expressions: Sequence[str]) -> DataFrame:
    return df.selectExpr(*(f"{sql} AS sent{number}" for number, sql in enumerate(expressions)))


def numbered(df: DataFrame) -> DataFrame:
    """Rename the columns c0, c1 ..., since `mapInArrow` fails on dots and on repeated names."""
    return df.toDF(*(f"c{i}" for i in range(len(df.columns))))


def ordinary_settings(schema: pa.Schema, spark_version: str) -> dict[str, str | int | bool]:
    """Spark settings that make the scan quicker or smaller. None changes its rows."""
    # maxPartitionBytes is left alone, though fewer tasks would be quicker: sample() and rand()
    # draw by partition, and would give other rows than the caller sees.
    sizes = [fixed_bytes(kind) for kind in schema.types]
    rows = batch_rows(sum(size or 0 for size in sizes))
    # Under a byte limit, Spark measures every column after every row. That is worth it only for
    # arrays and vectors, and Spark 3.5 cannot do it.
    by_bytes = any(map(pa.types.is_nested, schema.types)) and not spark_version.startswith("3.")
    if not by_bytes and None in sizes:
        rows = min(rows, _ROWS_OF_UNKNOWN_SIZE)
    settings: dict[str, str | int | bool] = {
        "spark.sql.execution.arrow.maxRecordsPerBatch": rows,
        "spark.sql.execution.arrow.maxBytesPerBatch": BATCH_BYTES if by_bytes else _NO_BYTE_LIMIT,
        "spark.sql.parquet.columnarReaderBatchSize": 512,  # rows that stay in the CPU's cache
        "spark.sql.codegen.hugeMethodLimit": 8000,  # the JVM compiles no longer method
    }
    if len(schema) > _MAX_COMPILED_COLUMNS:
        settings["spark.sql.parquet.columnarReaderBatchSize"] = 128
        settings["spark.sql.codegen.factoryMode"] = "NO_CODEGEN"
        settings["spark.sql.subexpressionElimination.enabled"] = False
    return settings


def _bundles(schema: pa.Schema) -> list[list[int]]:
    if len(schema) <= _MAX_LOOSE_COLUMNS:
        return [[field] for field in range(len(schema))]
    bundles, by_type = [], defaultdict(list)
    for field, kind in enumerate(schema.types):
        if fixed_bytes(kind):
            by_type[kind].append(field)
        else:
            bundles.append([field])
    for fields in by_type.values():
        starts = range(0, len(fields), _COLUMNS_PER_ARRAY)
        bundles += [fields[start : start + _COLUMNS_PER_ARRAY] for start in starts]
    return bundles


def _unbundle(lists: pa.ListArray, width: int) -> list[pa.Array]:
    rows = len(lists)
    by_column = lists.flatten().take(np.arange(rows * width).reshape(rows, width).T.ravel())
    return [by_column.slice(column * rows, rows) for column in range(width)]


def resized(batches: Batches, splits: bool = True) -> Batches:
    """Split large batches and merge small ones: a platform may refuse the settings for size."""
    held: list[pa.RecordBatch] = []
    fill = 0.0  # as a share of a full batch
    for batch in filter(len, batches):
        full = batch_rows(batch.nbytes / len(batch))
        step = full if splits and len(batch) > full * _TOLERATED_EXCESS else len(batch)
        for start in range(0, len(batch), step):
            part = batch if step == len(batch) else batch.slice(start, step)
            if held and fill + len(part) / full > 1:
                yield from _merged(held)
                held, fill = [], 0.0
            held.append(part)
            fill += len(part) / full
    if held:
        yield from _merged(held)


def _merged(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    if len(batches) == 1:
        return batches
    return pa.Table.from_batches(batches).combine_chunks().to_batches()
