"""Ids must name one row each, or whoever joins on them gets wrong answers."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

from nmfspark.blocks.matrix import Array
from nmfspark.errors import InputError, quoted_list
from nmfspark.spark.engine.block_rows import StoredBlock
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import collect

_RANGES_PER_BLOCK = 4
_REMEDY = "Give --id columns that together name one row, or filter the others out with --where."


def require_unique(
    cached: CachedBlocks, ids: Sequence[T.StructField], remedy: str = _REMEDY
) -> None:
    """Refuse ids that repeat or are null. They must be the blocks' first key columns."""
    if isinstance(ids[0].dataType, T.IntegralType) and len(ids) == 1 and _disjoint_ranges(cached):
        return
    names = [f"id{index}" for index in range(len(ids))]
    schema = T.StructType([T.StructField(name, id.dataType) for name, id in zip(names, ids)])

    def id_columns(stored_blocks: Iterator[StoredBlock]) -> Batches:
        for stored in stored_blocks:
            assert stored.key_columns is not None
            columns = stored.key_columns.select(range(len(names)))
            yield from columns.rename_columns(names).to_batches()

    is_null = F.expr(" OR ".join(f"{name} IS NULL" for name in names))
    counts = cached.map(id_columns, schema).groupBy(*names).count()
    faults = counts.where(is_null | (F.col("count") > 1)).groupBy(is_null.alias("null"))
    example = F.min(F.concat_ws(", ", *(F.col(name).cast("string") for name in names)))
    with cached.tuned():
        found = collect(faults.agg(F.sum("count"), F.count("*"), example))
    problems = [
        f"is null in {rows:,} row(s)"
        if null
        else f"repeats: {values:,} value(s), such as {first}, are shared by {rows:,} rows"
        for null, rows, values, first in found
    ]
    if problems:
        named = quoted_list(id.name for id in ids)
        raise InputError(f"The id {named} {' and '.join(sorted(problems))}. {remedy}")


def _disjoint_ranges(cached: CachedBlocks) -> bool:
    """Whether whole-number ids are distinct within each block, in ranges that do not overlap.

    Ids given out in sequence usually are, and then no shuffle is needed.
    """

    def ranges(stored_blocks: Iterator[StoredBlock]) -> Batches:
        for stored in stored_blocks:
            assert stored.key_columns is not None
            column = stored.key_columns.column(0)
            ids = np.sort(column.drop_null().to_numpy()).astype(np.int64)
            distinct = not column.null_count and (ids[1:] > ids[:-1]).all()
            low, high = _ranges(ids) if distinct else ([1], [0])  # an empty range fails below
            yield pa.RecordBatch.from_pydict({"low": low, "high": high})

    edges = np.array(sorted(cached.collect(ranges, "low long, high long")))
    return bool((edges[:, 0] <= edges[:, 1]).all() and (edges[1:, 0] > edges[:-1, 1]).all())


def _ranges(ids: Array) -> tuple[Array, Array]:
    """Cut sorted ids at their widest gaps, since a block may hold the ends of several files."""
    gaps = np.diff(ids.view(np.uint64))
    cuts = np.sort(np.argsort(gaps, kind="stable")[-(_RANGES_PER_BLOCK - 1) :])
    return ids[np.append(0, cuts + 1)], ids[np.append(cuts, -1)]
