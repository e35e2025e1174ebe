"""Lazily append columns that Python computes, as MLlib's transformers append theirs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from nmfspark.locations import quote
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema
from nmfspark.spark.runtime.frames import shippable
from nmfspark.spark.runtime.worker import prepare_worker
from nmfspark.spark.scan.direct import DirectRead, doubting_failures
from nmfspark.spark.scan.file_table import METADATA, DirectReadUnsupported
from nmfspark.spark.scan.ordinary import Bundles, resized
from nmfspark.spark.scan.plan import plan_positions, schema_of

Compute: TypeAlias = Callable[[pa.RecordBatch], list[pa.Array]]
_RESULT, _UNUSED = "nmfspark/result", "nmfspark/unused"


def with_computed(
    df: DataFrame, columns: Sequence[str], compute: Compute, added: StructType
) -> DataFrame:
    """Append the columns `added`, which `compute` gives for each batch of `columns`."""
    names = df.columns
    version = tuple(map(int, df.sparkSession.version.split(".")[:2]))
    has_udfs = hasattr(F, "arrow_udf") and version >= (4, 1)
    if has_udfs and len(set(map(str.casefold, names))) == len(names):
        position = {name: i for i, name in enumerate(names)}
        return _by_udf(df, [position[name] for name in dict.fromkeys(columns)], compute, added)
    return _by_map(df, compute, added)


def _by_udf(df: DataFrame, positions: list[int], compute: Compute, added: StructType) -> DataFrame:
    """Spark pushes later filters and choices of columns past a UDF, down to the scan."""
    schema = schema_of(df, positions)
    columns = [quote(name) for name in schema.names]
    try:
        with doubting_failures():
            direct = DirectRead.plan(df, positions, schema, for_later=True)
            rows, picked = direct.table.with_positions(), direct.reader
        arguments, hidden = picked.expressions(columns), [METADATA]

        def batches(sent: Sequence[pa.Array]) -> Batches:
            yield from resized(picked.rows(sent), splits=False)
            picked.require_unchanged()

    except DirectReadUnsupported:
        # Spark 4.2 fails on ML vectors if a UDF sits right on a columnar scan or cache. A column
        # that is computed, and used twice, keeps a projection between the two.
        unused = (
            f"size({columns[0]})" if pa.types.is_map(schema.types[0]) else f"hash({columns[0]})"
        )
        rows, bundles = df.withColumn(_UNUSED, F.expr(unused)), Bundles.of(schema)
        arguments, hidden = [*bundles.expressions(columns), *[quote(_UNUSED)] * 2], [_UNUSED]

        def batches(sent: Sequence[pa.Array]) -> Batches:
            return bundles(
                iter([pa.record_batch(list(sent[:-2]), list(map(str, range(len(sent) - 2))))])
            )

    result = StructType([StructField(f"c{i}", field.dataType) for i, field in enumerate(added)])
    fields = arrow_schema(result)
    none = pa.array([], pa.struct(fields))

    def computed(*sent: pa.Array) -> pa.Array:
        prepare_worker()
        parts = [pa.record_batch(compute(batch), schema=fields) for batch in batches(sent)]
        return pa.concat_arrays([none, *(part.to_struct_array() for part in parts)])

    with warnings.catch_warnings():  # it prefers type hints, which `shippable` may hide
        warnings.simplefilter("ignore", UserWarning)
        udf = F.arrow_udf(shippable(df.sparkSession, computed), result, F.ArrowUDFType.SCALAR)
    outputs = [
        F.col(quote(_RESULT))[own].alias(field.name, metadata=field.metadata)
        for own, field in zip(result.names, added)
    ]
    rows = rows.select("*", udf(*map(F.expr, arguments)).alias(_RESULT))
    return rows.select("*", *outputs).drop(_RESULT, *hidden)


def _by_map(df: DataFrame, compute: Compute, added: StructType) -> DataFrame:
    """Every column and every row passes through Python."""
    names, fields = df.columns, [*df.schema.fields, *added.fields]
    out = StructType(
        [StructField(f"c{i}", f.dataType, f.nullable, f.metadata) for i, f in enumerate(fields)]
    )
    out_names = out.names

    def run(batches: Batches) -> Batches:
        for batch in batches:
            yield pa.RecordBatch.from_arrays([*batch.columns, *compute(batch)], out_names)

    scan = plan_positions(df, range(len(names)), for_later=True)
    return scan.map(run, out).toDF(*names, *added.names)
