"""JSON Lines, in which numbers and booleans may be quoted, as warehouses export them."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from nmfspark.locations import quote
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.scan.ordinary import numbered
from nmfspark.spark.scan.plan import map_rows
from nmfspark.spark.sources.cells import ColumnStats, decimal_mark, merged, values_of
from nmfspark.spark.sources.files import FileSet, on_executors


def read_json(files: FileSet, decimal: str | None) -> DataFrame:
    frame = files.load("json", mode="FAILFAST")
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
    return map_rows(frame, convert, added).selectExpr(*chosen)
