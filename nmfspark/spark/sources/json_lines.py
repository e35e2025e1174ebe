"""JSON Lines, in which numbers and booleans may be quoted, as warehouses export them."""

import re
from collections import Counter

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nmfspark.errors import InputError
from nmfspark.locations import quote
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.spark.scan.appending import with_computed
from nmfspark.spark.scan.ordinary import numbered
from nmfspark.spark.sources.cells import ColumnStats, decimal_mark, merged, values_of
from nmfspark.spark.sources.csv.rows import LineRange
from nmfspark.spark.sources.files import FileSet, on_executors


def read_json(files: FileSet, decimal: str | None) -> DataFrame:
    try:
        frame = files.load("json", mode="FAILFAST")
    except SPARK_ERRORS as error:
        if re.search("MALFORMED_RECORD|Malformed records|INVALID_JSON_RECORD", str(error)):
            _refuse_malformed_line(files)
        raise
    names = [name for name, kind in frame.dtypes if kind == "string" and not files.verbatim(name)]
    if not names:
        return frame

    def stats_of(batches: Batches) -> list[ColumnStats]:
        columns = [ColumnStats(name, verbatim=False) for name in names]
        for batch in batches:
            for column, cells in zip(columns, batch.columns):
                column.add(cells.cast(pa.string()), lambda row: "one line")
        return columns

    columns = merged(on_executors(numbered(frame.select(*map(quote, names))), stats_of))
    mark = decimal or decimal_mark(columns, ",")
    types = {c.name: to for c in columns if (to := c.type(mark)) != pa.string()}
    if not types:
        return frame

    def convert(batch: pa.RecordBatch) -> list[pa.Array]:
        return [values_of(batch[name].cast(pa.string()), to, mark) for name, to in types.items()]

    added = from_arrow_schema(pa.schema({f"nmfspark/{name}": to for name, to in types.items()}))
    chosen = (f"{quote(f'nmfspark/{n}' if n in types else n)} AS {quote(n)}" for n in frame.columns)
    return with_computed(frame, list(types), convert, added).selectExpr(*chosen)


def _refuse_malformed_line(files: FileSet) -> None:
    """Spark's error names no line, so its parser is given each line again to find the first."""
    lines = files.load("text").selectExpr(
        "_metadata.file_path AS file",
        "_metadata.file_block_start AS start",
        "monotonically_increasing_id() AS number",  # consecutive within one range of a file
        # An array's schema takes one object too, and gives null for anything else.
        "value RLIKE '[^ \t]' AND from_json(value, 'array<struct<any: string>>') IS NULL AS is_bad",
    )
    first_bad = F.min(F.when(F.col("is_bad"), F.col("number"))) - F.min("number")
    ranges = sorted(lines.groupBy("file", "start").agg(F.count("*"), first_bad).collect())
    lines_before: Counter[str] = Counter()
    for file, _, count, bad in ranges:
        if bad is not None:
            place = LineRange(file).place(lines_before[file] + bad + 1)
            raise InputError(
                f"Cannot read {place}, in {files.location}. JSON input needs one whole object on "
                "each line."
            ) from None
        lines_before[file] += count
