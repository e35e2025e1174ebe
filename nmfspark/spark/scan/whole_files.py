"""A shortcut on one machine: where every row of some files is wanted, Spark need pick none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.scan.parquet_files import ParquetReader, Request, RowGroup, Stamp

_LEAST_TASK_BYTES = 1 << 20
MAX_TASK_BYTES = 512 << 20
_MAX_TASKS_PER_GROUP = 8  # each of them decodes the group from its start
_SLACK = 1 / 8  # of a task's share: how far a cut moves to fall between row groups


class RowGroupSlice(NamedTuple):
    """Rows `start:stop` of row group number `group`."""

    group: int
    start: int
    stop: int


Task = dict[int, list[RowGroupSlice]]  # by the number of the file


@dataclass(frozen=True)
class WholeFiles:
    request: Request
    files: list[tuple[str, Stamp]]
    tasks: list[Task]

    @staticmethod
    def plan(uris: Sequence[str], request: Request, cores: int) -> WholeFiles:
        """This checks each file's footer."""
        files, groups = [], []
        for uri in uris:
            reader = ParquetReader(uri, request)
            files.append((uri, reader.stamp))
            groups.append(reader.groups)
        return WholeFiles(request, files, share_out(groups, cores))

    def __call__(self, numbers: Batches) -> Batches:
        """The rows of the tasks whose numbers Spark hands in."""
        for task in [n for batch in numbers for n in batch.column(0).to_pylist()]:
            for file, pieces in self.tasks[task].items():
                uri, stamp = self.files[file]
                reader = ParquetReader(uri, self.request, stamp)
                for piece in pieces:
                    yield from reader.read(*piece)
                reader.require_unchanged()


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
        (file, number, _), first = groups[at], int(row_edges[at])
        piece = RowGroupSlice(number, start - first, stop - first)
        tasks[np.searchsorted(cuts, start, "right") - 1].setdefault(file, []).append(piece)
    return tasks


def _task_count(total_bytes: int, cores: int) -> int:
    waves = math.ceil(total_bytes / (cores * MAX_TASK_BYTES))
    return min(waves * cores, math.ceil(total_bytes / _LEAST_TASK_BYTES))


def _cuts(edges: np.ndarray, count: int) -> np.ndarray:
    """`count + 1` evenly spaced points, each moved to the nearest of `edges` if that is close."""
    even = np.linspace(0, edges[-1], count + 1)
    nearest = edges[np.interp(even, edges, np.arange(len(edges))).round().astype(int)]
    return np.where(abs(nearest - even) <= _SLACK * edges[-1] / count, nearest, even)
