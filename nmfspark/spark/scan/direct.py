"""The direct path: share a table's Parquet files among tasks, which read them with pyarrow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from nmfspark.spark.scan.parquet_files import (
    DirectReadUnsupported,
    ParquetFile,
    Request,
    RowGroup,
    RowGroupSlice,
    inspect,
    read,
)
from nmfspark.spark.scan.plain_scan import plain_scan

_LEAST_TASK_BYTES = 1 << 20
_MAX_TASK_BYTES = 512 << 20
_MAX_TASKS_PER_GROUP = 8  # each of them decodes the group from its start
_SLACK = 1 / 8  # of a task's share: how far a cut moves to fall between row groups
# A footer takes time in proportion to its columns. Past this many, a Spark job is quicker.
_MAX_COLUMNS_INSPECTED_ON_DRIVER = 20_000
_COLUMNS_THAT_OPENING_COSTS = 50

Task = dict[int, list[RowGroupSlice]]  # by the number of the file


@dataclass(frozen=True)
class DirectReader:
    request: Request
    files: list[ParquetFile]
    tasks: list[Task]

    def __call__(self, numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The rows of the tasks whose numbers Spark hands in."""
        for task in [n for batch in numbers for n in batch.column(0).to_pylist()]:
            for file, pieces in self.tasks[task].items():
                yield from read(self.files[file], pieces, self.request)


def plan_direct(
    df: DataFrame, positions: Sequence[int], schema: pa.Schema, for_later: bool = False
) -> tuple[DataFrame, DirectReader]:
    """A frame of task numbers, and the reader that turns each number into that task's rows.

    It may raise `DirectReadUnsupported`. `for_later` means that the user keeps the result, so the
    list of files must not be one that can change.
    """
    spark = df.sparkSession
    try:
        sources, files = plain_scan(df, positions, for_later)
        request = Request(
            schema, sources, str(spark.conf.get("spark.sql.caseSensitive")).lower() == "true"
        )
        groups = _inspect_all(spark, files, request, len(df.columns))
        tasks = share_out(groups, spark.sparkContext.defaultParallelism)
    except DirectReadUnsupported:
        raise
    except Exception as error:  # private API, or a file that pyarrow rejects: Spark decides
        raise DirectReadUnsupported(f"checking the files raised {type(error).__name__}") from error
    return spark.range(0, len(tasks), 1, len(tasks)), DirectReader(request, files, tasks)


def _inspect_all(
    spark: SparkSession, files: Sequence[ParquetFile], request: Request, width: int
) -> list[list[RowGroup]]:
    if len(files) * (width + _COLUMNS_THAT_OPENING_COSTS) <= _MAX_COLUMNS_INSPECTED_ON_DRIVER:
        return [inspect(file, request) for file in files]
    results = (
        spark.sparkContext.parallelize(files).map(partial(_inspect_or_error, request)).collect()
    )
    if errors := [result for result in results if isinstance(result, Exception)]:
        raise errors[0]
    return [result for result in results if isinstance(result, list)]


def _inspect_or_error(request: Request, file: ParquetFile) -> list[RowGroup] | Exception:
    # Returned, because a task that raises is retried and logged as a failure.
    try:
        return inspect(file, request)
    except Exception as error:
        return error


def share_out(files: Sequence[Sequence[RowGroup]], cores: int) -> list[Task]:
    """Cut the rows of all files, in order, into runs of about equal size. At least one task."""
    groups = [
        (f, g, group) for f, file in enumerate(files) for g, group in enumerate(file) if group.rows
    ]
    if not groups:
        return [{}]
    byte_edges = np.cumsum([0, *(group.bytes for _, _, group in groups)])
    row_edges = np.cumsum([0, *(group.rows for _, _, group in groups)])
    count = min(_task_count(byte_edges[-1], cores), _MAX_TASKS_PER_GROUP * len(groups))
    cuts = np.unique(np.interp(_cuts(byte_edges, count), byte_edges, row_edges).round().astype(int))
    tasks: list[Task] = [{} for _ in cuts[1:]]
    edges = np.union1d(cuts, row_edges)
    for start, stop in pairwise(edges.tolist()):
        at = int(np.searchsorted(row_edges, start, "right")) - 1
        (file, number, group), first = groups[at], int(row_edges[at])
        piece = RowGroupSlice(number, start - first, stop - first, group.bytes / group.rows)
        tasks[np.searchsorted(cuts, start, "right") - 1].setdefault(file, []).append(piece)
    return tasks


def _task_count(total_bytes: int, cores: int) -> int:
    waves = math.ceil(total_bytes / (cores * _MAX_TASK_BYTES))
    return min(waves * cores, math.ceil(total_bytes / _LEAST_TASK_BYTES))


def _cuts(edges: np.ndarray, count: int) -> np.ndarray:
    """`count + 1` evenly spaced points, each moved to the nearest of `edges` if that is close."""
    even = np.linspace(0, edges[-1], count + 1)
    nearest = edges[np.interp(even, edges, np.arange(len(edges))).round().astype(int)]
    return np.where(abs(nearest - even) <= _SLACK * edges[-1] / count, nearest, even)
