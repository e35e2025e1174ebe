"""Bring the summaries of a pass to the driver, merged on executors first when they are many."""

import math
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from nmfspark.blocks.codec import arrays_from_bytes, arrays_to_bytes, as_cell
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import Merge, non_empty
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import collect_binary, map_in_arrow
from nmfspark.spark.runtime.worker import partition_number

SUMMARY_SCHEMA = "partition int, summary binary"
_MAX_SUMMARIES = 32
_MAX_BYTES = 128 << 20  # an eighth of Spark's default limit on results


def summary_row(summary: Arrays) -> pa.RecordBatch:
    columns = [pa.array([partition_number()], pa.int32()), as_cell(arrays_to_bytes(summary))]
    return pa.record_batch(columns, ["partition", "summary"])


def needs_two_stages(tasks: int, summary_bytes: int) -> bool:
    return tasks > _MAX_SUMMARIES or (tasks >= 4 and tasks * summary_bytes > _MAX_BYTES)


def collect_merged(summaries: DataFrame, merge: Merge, tasks: int, summary_bytes: int) -> Arrays:
    """Merge rows of SUMMARY_SCHEMA in partition order, so that float sums repeat exactly."""
    if needs_two_stages(tasks, summary_bytes):
        grouped = summaries.repartition(math.isqrt(tasks), "partition")
        grouped = grouped.sortWithinPartitions("partition")
        summaries = map_in_arrow(grouped, partial(_merge_group, merge), SUMMARY_SCHEMA)
    rows = sorted(collect_binary(summaries), key=lambda row: row[0])
    return merge(arrays_from_bytes(summary) for _, summary in rows)


def _merge_group(merge: Merge, batches: Batches) -> Batches:
    cells = (cell.as_buffer() for batch in batches for cell in batch.column("summary"))
    if parts := non_empty(map(arrays_from_bytes, cells)):
        yield summary_row(merge(parts))
