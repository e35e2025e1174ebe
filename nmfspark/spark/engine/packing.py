"""From a DataFrame to a scanned table: find its layout, then pack its rows in one scan."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import Merge
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.inference import (
    check_types,
    infer_layout,
    locate,
    resolve,
)
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import Packer, ScannedTable, TableStats, merge_stats, pack_with_stats
from nmfspark.errors import InputError, quoted_list
from nmfspark.locations import quote
from nmfspark.spark.columns import element_names
from nmfspark.spark.engine.block_rows import StoredBlock
from nmfspark.spark.engine.cached_blocks import CachedBlocks, Produced, cache_blocks
from nmfspark.spark.engine.checksum import checksum
from nmfspark.spark.engine.storage import Staging
from nmfspark.spark.engine.vocabularies import find_vocabularies
from nmfspark.spark.engine.weights import require_usable_weights, with_weights
from nmfspark.spark.runtime.arrow_types import Batches, arrow_schema
from nmfspark.spark.scan.plan import Scan, run_scan

log = logging.getLogger(__name__)


def layout_of(
    frame: DataFrame,
    columns: Sequence[str],
    categorical: Collection[str] = (),
    label: str | None = None,
    if_few: Collection[str] = (),
    numeric_label: bool = False,
) -> FeatureLayout:
    """Only categories, maps, arrays and vectors make this read data, and only those columns.

    Those `columns` in `if_few` are categories if they have few values, and else are left out.
    """
    if frame.isStreaming:
        raise InputError("A model cannot be fitted on a stream. Fit on a batch read of its table.")
    fields = {field.name: field for field in frame.schema.fields}
    categorical = resolve(categorical, frame.columns)
    columns = list(dict.fromkeys([*resolve(columns, frame.columns), *categorical]))
    label = None if label is None else resolve([label], frame.columns, "label")[0]
    if not columns:
        raise InputError("There are no features. Name at least one column.")

    def find_elements(name: str) -> tuple[int, tuple[str, ...]]:
        column = F.col(quote(name))
        is_array = isinstance(fields[name].dataType, ArrayType)
        filled = F.size(column) > 0 if is_array else column.isNotNull()
        first = frame.select(column).where(filled).first()
        cells = () if first is None else first[0]
        width = len(cells)
        if isinstance(cells, Row):  # a vector's struct, as CONVERT TO DELTA leaves it
            width = cells["size"] if cells["type"] == 0 else len(cells["values"])
        return width, element_names(fields[name], width)

    return infer_layout(
        arrow_schema([fields[name] for name in dict.fromkeys([*columns, label or columns[0]])]),
        columns,
        categorical,
        label,
        find_vocabularies=lambda encoded: find_vocabularies(frame, encoded, if_few),
        find_elements=find_elements,
        if_few=if_few,
        numeric_label=numeric_label,
    )


def row_reader(frame: DataFrame, layout: FeatureLayout) -> Callable[[pa.RecordBatch], RawBlock]:
    """Reads a layout's features from batches of `frame`, after checking their names and types."""
    found = locate(layout, frame.columns)
    fields = {field.name: field for field in frame.schema.fields}
    check_types(layout, arrow_schema([fields[name] for name in found]))
    for source, name in zip(layout.inputs, found):
        names = element_names(fields[name], source.width) if source.kind == "vector" else ()
        if names and source.names and names != source.names:
            raise InputError(
                f"Vector {name!r} holds other features than the model's, or in another order. "
                f"Assemble it as in training: {quoted_list(source.names)}."
            )
    if found == layout.columns:
        return layout.read
    return lambda batch: layout.read(pa.record_batch(batch.select(found).columns, layout.columns))


@contextmanager
def scanned(
    frame: DataFrame,
    layout: FeatureLayout,
    key_columns: Sequence[str],
    convert: Callable[[RawBlock], tuple[Arrays, Arrays]],
    merge: Merge,
    staging: Staging | None,
    label: FeatureColumn | None = None,
    weight: str | None = None,
) -> Iterator[CachedBlocks]:
    """Scan once. `convert` gives the arrays to cache for some rows, and their summary."""
    read = row_reader(frame, layout)
    wanted = [
        *locate(layout, frame.columns),
        *key_columns,
        *filter(None, [label.column if label else None, weight]),
    ]

    def produce(batches: Batches) -> Produced:
        for batch in (part for whole in batches for part in layout.bounded_slices(whole)):
            rows = read(batch)
            if label:
                rows = rows.labelled(label, label.as_labels(batch.column(label.column)))
            if weight:
                rows = with_weights(rows, batch, weight)
            arrays, summary = convert(rows)
            ids = batch.select(list(key_columns)) if key_columns else None
            check = checksum(rows, ids) if arrays else 0  # only later passes need it
            yield StoredBlock(batch.num_rows, check, arrays, ids), summary

    def cache(scan: Scan) -> CachedBlocks:
        way = "directly from its files" if scan.direct else f"through Spark ({scan.reason})"
        log.info("Reading the table %s.", way)
        caching = cache_blocks(scan.source, produce, merge, 64 * layout.width, staging)
        return stack.enter_context(caching)

    with ExitStack() as stack:
        yield run_scan(frame, list(dict.fromkeys(wanted)), cache)


@contextmanager
def packed_table(
    frame: DataFrame,
    layout: FeatureLayout,
    key_columns: Sequence[str] = (),
    staging: Staging | None = None,
    packer: Packer = pack_with_stats,
    weight: str | None = None,
) -> Iterator[tuple[ScannedTable, CachedBlocks]]:
    """The table that methods fit, and the cached blocks behind it."""

    def convert(rows: RawBlock) -> tuple[Arrays, Arrays]:
        packed, stats = packer(rows)
        return {} if packed is None else packed.to_arrays(), stats.to_arrays()

    scan = scanned(frame, layout, key_columns, convert, merge_stats, staging, layout.label, weight)
    with scan as cached:
        table = table_of(cached, layout)
        if weight:
            require_usable_weights(table.stats, weight)
        table.check()
        yield table, cached


def table_of(cached: CachedBlocks, layout: FeatureLayout) -> ScannedTable:
    """Packed blocks, whose summary is their statistics, as a table to fit."""
    empty = TableStats(Moments.empty(layout.width))
    stats = TableStats.from_arrays(cached.summary) if cached.rows else empty
    return ScannedTable.of(PackedPartitions(cached), layout, stats)


@dataclass(frozen=True)
class PackedPartitions:
    cached: CachedBlocks

    def run(self, summarise: Callable[[Iterator[PackedBlock]], Arrays], merge: Merge) -> Arrays:
        return self.cached.run(
            lambda arrays: summarise(map(PackedBlock.from_arrays, arrays)), merge
        )
