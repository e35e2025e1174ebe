"""Delimited files as a typed DataFrame, after one pass that checks every cell."""

import logging
import math
import pickle
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nmfspark.errors import InputError
from nmfspark.locations import quote
from nmfspark.spark.sources.csv.cells import values_of
from nmfspark.spark.sources.csv.inference import Survey, table_schema
from nmfspark.spark.sources.csv.layout import SAMPLE_LINES, CsvLayout, find_layout
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.csv.records import LineRange, QuoteError, decoded
from nmfspark.spark.sources.csv.tasks import Batches, Parser

log = logging.getLogger(__name__)
T = TypeVar("T")

# Named so that no partition column can clash.
_FILE, _START, _LINE = "nmfspark/file", "nmfspark/start", "nmfspark/line"


def read_csv(
    spark: SparkSession,
    path: str,
    files: list[str],
    options: CsvOptions,
    verbatim: Callable[[str], bool],
) -> DataFrame:
    """Read `path`, whose `files` are listed largest first. The largest decides the layout."""
    # Only the first line has a byte-order mark. Windows, which writes UTF-16, is little-endian.
    encoding = {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(
        options.encoding, options.encoding
    )
    lines = _lines(spark, path, encoding)
    parser = _parser(lines, files, options, encoding)
    names = parser.layout.names
    kept = np.array([verbatim(name) for name in names], bool)
    try:
        survey = _survey(lines, parser, kept)
    except QuoteError:  # Spark cuts large files at any line break, even a quoted one
        lines = _whole_files(lines)
        survey = _survey(lines, parser, kept)
    if not survey.counts.any():
        raise InputError(f"{LineRange(files[0]).name} has a header but no rows.")

    schema, decimal = table_schema(survey, parser.layout, options.decimal)
    _log_layout(parser.layout, decimal)
    frame = _converted(lines, parser, schema, decimal)
    if survey.totals_row is not None:
        place, cells = survey.totals_row
        _refuse_totals(frame, schema, dict(zip(names, cells)), decimal, place)
    return frame


def _log_layout(layout: CsvLayout, decimal: str) -> None:
    header = f"header on line {layout.header_row}"
    log.info(
        "Text file: separator %r, decimal mark %r, %s",
        layout.dialect.separator,
        decimal,
        header if layout.header_row else "no header, so the columns are c1, c2 ...",
    )


def _lines(spark: SparkSession, path: str, encoding: str) -> DataFrame:
    reader = spark.read
    if encoding.startswith(("utf-16", "utf-32")):  # a line break is more than one byte
        java_name = encoding.replace("-le", "le").replace("-be", "be")
        reader = reader.options(encoding=java_name, lineSep="\n")
    text = reader.format("text").load(path)
    return text.select(
        F.col("_metadata.file_path").alias(_FILE),
        F.col("_metadata.file_block_start").alias(_START),
        F.col("value").cast("binary").alias(_LINE),
        *map(quote, text.columns[1:]),
    )


def _whole_files(lines: DataFrame) -> DataFrame:
    """The same lines, with each file as one piece."""
    order = "nmfspark/order"
    return (
        lines.withColumn(order, F.monotonically_increasing_id())
        .repartition(_FILE)
        .sortWithinPartitions(_FILE, _START, order)
        .withColumn(_START, F.lit(0))
        .drop(order)
    )


def _parser(lines: DataFrame, files: list[str], options: CsvOptions, encoding: str) -> Parser:
    heads = lines.where(F.col(_START) == 0)
    largest = heads.where(F.col(_FILE) == files[0]).select(_LINE)
    sample = [row[0] for row in largest.take(SAMPLE_LINES + (options.header_row or 0))]
    piece = LineRange(files[0])
    parser = Parser(find_layout(list(decoded(sample, encoding, piece)), options, piece), encoding)
    if len(files) == 1 or parser.layout.header_row == 0:
        return parser
    found = _on_executors(heads, parser.header_orders)
    return replace(parser, orders={file: order for part in found for file, order in part.items()})


def _survey(lines: DataFrame, parser: Parser, kept: np.ndarray) -> Survey:
    parts = _on_executors(lines, lambda batches: parser.survey(batches, kept))
    return reduce(Survey.merge, parts, Survey(kept))


def _on_executors(lines: DataFrame, task: Callable[[Batches], T]) -> list[T]:
    """Each partition's result. Bad input travels back as a value, to be raised without a trace."""

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        result: T | InputError
        try:
            result = task(batches)
        except InputError as error:
            result = error
            deque(batches, maxlen=0)  # input left unread ends the worker, which prints a trace
        yield pa.RecordBatch.from_pydict({"result": [pickle.dumps(result)]})

    results = [pickle.loads(row[0]) for row in lines.mapInArrow(run, "result binary").collect()]
    errors = [result for result in results if isinstance(result, InputError)]
    if errors:  # a cut inside quotes makes the next piece's other faults unreal
        raise next((error for error in errors if isinstance(error, QuoteError)), errors[0])
    return results


def _converted(lines: DataFrame, parser: Parser, schema: pa.Schema, decimal: str) -> DataFrame:
    in_files = {name.lower() for name in schema.names}
    partitions = [c for c in lines.schema.fields[3:] if c.name.lower() not in in_files]
    output = StructType(from_arrow_schema(schema).fields + partitions)
    wanted = pa.schema([*schema, *(pa.field(column.name, pa.null()) for column in partitions)])
    return lines.mapInArrow(lambda batches: parser.convert(batches, wanted, decimal), output)


def _refuse_totals(
    frame: DataFrame, schema: pa.Schema, row: dict[str, str], decimal: str, place: str
) -> None:
    """Refuse a last row labelled Total that does add up the others: it would swamp the fit."""
    numeric = [column.name for column in schema if column.type in (pa.int64(), pa.float64())]
    values = values_of(pa.array([row[n] for n in numeric], pa.string()), pa.float64(), decimal)
    stated = [(name, value) for name, value in zip(numeric, values.to_pylist()) if value][:20]
    if not stated:
        return
    sums = frame.selectExpr(*(f"sum(double({quote(name)}))" for name, _ in stated)).collect()[0]
    adding_up = sum(math.isclose(s, 2 * value, rel_tol=1e-3) for s, (_, value) in zip(sums, stated))
    if 2 * adding_up >= len(stated):
        raise InputError(f"The row on {place} is the total of the others. Remove it.")
