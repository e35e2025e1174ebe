"""Spark reads the lines, and pyarrow parses them twice: to find the types, and to convert."""

import codecs
import logging
import math

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from nmfspark.errors import InputError
from nmfspark.locations import quote
from nmfspark.spark.sources.cells import merged, values_of
from nmfspark.spark.sources.csv.layout import SAMPLE_LINES, find_layout
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.csv.parser import FileStats, NeedsWholeFiles, Parser, table_schema
from nmfspark.spark.sources.csv.rows import LineRange, decoded
from nmfspark.spark.sources.files import FileSet, on_executors

log = logging.getLogger(__name__)
_FILE, _START, _LINE, _ORDER = (f"nmfspark/{name}" for name in ("file", "start", "line", "order"))


def read_csv(files: FileSet, options: CsvOptions) -> DataFrame:
    """The largest file decides the layout."""
    encoding, reader = codecs.lookup(options.encoding or "utf-8").name, {}
    if encoding.startswith(("utf-16", "utf-32")):  # a line break is more than one byte
        encoding = encoding[:6] + (encoding[7:] or "le")  # Windows writes little-endian
        reader = {"encoding": encoding, "lineSep": "\n"}
    lines = files.load("text", **reader).select(
        F.col("_metadata.file_path").alias(_FILE),
        F.col("_metadata.file_block_start").alias(_START),
        F.col("value").cast("binary").alias(_LINE),
        *(quote(column.name) for column in files.partitions),
    )
    largest = LineRange(files.found[0].uri)
    head = lines.where((F.col(_FILE) == largest.file) & (F.col(_START) == 0))
    sample = (row[_LINE] for row in head.take(SAMPLE_LINES + (options.header_row or 0)))
    layout = find_layout(list(decoded(sample, encoding, largest)), options, largest)
    in_files = {name.lower() for name in layout.names}
    lines = lines.drop(*(c.name for c in files.partitions if c.name.lower() in in_files))
    parser, verbatim = Parser(layout, encoding), list(map(files.verbatim, layout.names))
    try:
        parts = on_executors(lines, lambda batches: parser.stats_of(batches, verbatim))
    except NeedsWholeFiles:
        lines = lines.withColumn(_ORDER, F.monotonically_increasing_id()).repartition(_FILE)
        lines = lines.sortWithinPartitions(_FILE, _START, _ORDER).drop(_ORDER)
        lines, parser = lines.withColumn(_START, F.lit(0)), parser._replace(whole_files=True)
        parts = on_executors(lines, lambda batches: parser.stats_of(batches, verbatim))
    totals = [total for part in parts for total in part.totals]
    stats = FileStats(merged(part.columns for part in parts), totals)
    if not any(column.counts for column in stats.columns):
        raise InputError(f"{largest.name} has a header but no rows.")

    schema, decimal = table_schema(stats, layout, options.decimal, files.is_text)
    header = f"header on line {layout.header_row}" if layout.header_row else "columns c1, c2 ..."
    log.info("Text file: separator %r, decimal mark %r, %s", layout.dialect[0], decimal, header)
    output = StructType(from_arrow_schema(schema).fields + lines.schema.fields[3:])
    frame = lines.mapInArrow(lambda batches: parser.convert(batches, schema, decimal), output)
    if totals:
        _refuse_totals(frame, decimal, *totals[0])
    return frame


def _refuse_totals(frame: DataFrame, decimal: str, place: str, row: dict[str, str]) -> None:
    """Refuse a last row labelled Total that does add up the others: it would swamp the fit."""
    numeric = [name for name, kind in frame.dtypes if name in row and kind in ("bigint", "double")]
    values = values_of(pa.array([row[n] for n in numeric], pa.string()), pa.float64(), decimal)
    if stated := [(name, value) for name, value in zip(numeric, values.to_pylist()) if value][:20]:
        sums = frame.selectExpr(*(f"sum(double({quote(n)}))" for n, _ in stated)).collect()[0]
        agree = [math.isclose(s, 2 * value, rel_tol=1e-3) for s, (_, value) in zip(sums, stated)]
        if 2 * sum(agree) >= len(agree):
            raise InputError(f"The row on {place} is the total of the others. Remove it.")
