"""Parquet files, which pyarrow reads if Spark cannot read or merge their types."""

import logging
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkTypeError
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField, StructType

from nmfspark.errors import InputError
from nmfspark.locations import quote
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema, batch_rows
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.spark.sources.files import FileSet, on_executors

log = logging.getLogger(__name__)
# Spark 3.5 answers a half float with a NullPointerException.
_TYPE_ERRORS = re.compile("PARQUET_TYPE_|TIME_TYPE|Illegal Parquet|CANNOT_MERGE|NullPointer")
_NEAREST_IN_SPARK = {
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.large_string(): pa.string(),
}


def read_parquet(files: FileSet) -> DataFrame:
    try:
        return files.load("parquet", mergeSchema=True)  # or one file's columns would stand for all
    except SPARK_ERRORS as error:
        if not _TYPE_ERRORS.search(str(error)):
            raise
    log.info("Spark cannot read or merge these files' types, so pyarrow reads them.")
    is_local = files.found[0].uri.startswith("file:")
    file = F.col("_metadata.file_path") if is_local else F.col("content")
    listed = files.load("binaryFile").where("length > 0")
    listed = listed.select(file.alias("nmfspark/file"), *(quote(c.name) for c in files.partitions))
    parts = on_executors(listed, lambda batches: [f.schema_arrow for f, _ in _opened(batches)])
    columns = _common_columns([schema for part in parts for schema in part])
    output = StructType(list((columns | {c.name: c for c in files.partitions}).values()))
    schema = arrow_schema(output)

    def read(batches: Batches) -> Batches:
        for parquet, folders in _opened(batches):
            for batch in parquet.iter_batches(batch_rows(8 * len(schema)), use_threads=False):
                arrays = [_column(batch, field, folders) for field in schema]
                yield pa.RecordBatch.from_arrays(arrays, schema.names)

    return listed.mapInArrow(read, output)


def _opened(batches: Batches) -> Iterator[tuple[pq.ParquetFile, dict[str, Any]]]:
    """Each file, which comes as a local URI or as its bytes, with its folders' values."""
    for row in (row for batch in batches for row in batch.to_pylist()):
        file = row.pop("nmfspark/file")
        source = unquote(urlsplit(file).path) if isinstance(file, str) else pa.BufferReader(file)
        with pq.ParquetFile(source, coerce_int96_timestamp_unit="us") as parquet:
            yield parquet, row


def _common_columns(schemas: list[pa.Schema]) -> dict[str, StructField]:
    """Each column of any file, with a Spark type that holds its values in all of them."""
    found: dict[str, set[pa.DataType]] = {}
    for field in (field for schema in schemas for field in schema):
        found.setdefault(field.name, set()).add(_nearest_type(field.type))
    columns = {}
    for name, types in found.items():
        try:
            alone = [pa.schema({name: kind}) for kind in types]
            common = pa.unify_schemas(alone, promote_options="permissive").types[0]
            common = pa.float64() if common == pa.null() else common
            columns[name] = StructField(name, from_arrow_type(common, prefer_timestamp_ntz=True))
        except (pa.ArrowException, PySparkTypeError):
            raise InputError(
                f"Column {name!r} is stored as {' and '.join(sorted(map(str, types)))}. Give it "
                "one type that Spark can read, in all the files."
            ) from None
    return columns


def _nearest_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _nearest_type(kind.value_type)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(_nearest_type(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    return pa.string() if pa.types.is_time(kind) else _NEAREST_IN_SPARK.get(kind, kind)


def _column(batch: pa.RecordBatch, field: pa.Field, folders: dict[str, Any]) -> pa.Array:
    if field.name in folders or field.name not in batch.schema.names:
        return pa.repeat(pa.scalar(folders.get(field.name), field.type), len(batch))
    cells = batch[field.name]
    if cells.type == pa.float16():  # pyarrow 15 cannot cast these
        cells = pa.array(cells.to_numpy(zero_copy_only=False).astype("float32"), from_pandas=True)
    return cells.cast(field.type, safe=False)  # nanoseconds are cut to microseconds
