"""Inside a task: its partition number, its BLAS thread limit, and cheaper memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from pyspark import TaskContext

from nmfspark.blocks.partitions import blas_threads


@cache
def prepare_worker() -> None:
    """Call at the start of a task. Only the first call in a process does anything.

    Spark runs a full garbage collection before a worker takes its next task, and nearly all of its
    time goes on walking the objects of imported modules. Frozen objects are not walked.
    """
    gc.freeze()
    # Once glibc has freed a block this large, it reuses smaller ones rather than map fresh pages.
    np.empty(31 << 20, np.uint8)


def partition_number() -> int:
    return _task().partitionId()


@contextmanager
def task_thread_limit() -> Iterator[None]:
    """Several tasks share a host, so each keeps BLAS to the cores that Spark gave it."""
    prepare_worker()
    with blas_threads(_task().cpus()):
        yield


def _task() -> TaskContext:
    context = TaskContext.get()
    assert context is not None
    return context
