"""Where blocks live. An engine runs one function per partition and merges the results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from nmfspark.blocks.matrix import Array, Arrays

Item = TypeVar("Item")
Result = TypeVar("Result")
Merge: TypeAlias = Callable[[Iterable[Arrays]], Arrays]
_HUGE_CELLS = 1 << 22


class Partitions(Protocol):
    def run(self, summarise: Callable[[Iterator[Any]], Arrays], merge: Merge) -> Arrays:
        """One pass. `summarise` gets a partition's items, at least one, and only once.

        `merge` may be given any subset of the summaries, and of its own results.
        """


class MemoryPartitions(Generic[Item]):
    """Items in this process, shared out among threads; numpy releases the GIL."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items

    def run(self, summarise: Callable[[Iterator[Item]], Arrays], merge: Merge) -> Arrays:
        count = min(len(self.items), cores())
        shares = [self.items[first::count] for first in range(count)]
        return merge(map_in_threads(lambda share: summarise(iter(share)), shares))


def non_empty(items: Iterator[Item]) -> Iterator[Item] | None:
    """The same items, or None if there are none: partitions may be empty."""
    for first in items:
        return chain([first], items)
    return None


def sum_arrays(parts: Iterable[Arrays]) -> Arrays:
    """Sum arrays of the same name, in float64. Huge ones keep their type, to halve the memory."""
    totals: Arrays = {}
    for part in parts:
        for name, value in part.items():
            if name in totals:
                totals[name] += value
            else:
                totals[name] = np.array(value, None if _is_huge(value) else np.float64)
        part = value = None  # type: ignore[assignment]  # freed before the next part is made
    return totals


def _is_huge(value: Array) -> bool:
    return np.size(value) > _HUGE_CELLS and value.dtype == np.float32


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map over the cores. Whole tiles in parallel beat one tile's thin products in parallel."""
    if len(items) < 2 or cores() < 2:
        return [function(item) for item in items]
    threads = cores()
    with blas_threads(1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def cores() -> int:
    """As many as BLAS may use, which follows the user's and the scheduler's limits."""
    return max((library.num_threads for library in _blas().lib_controllers), default=1)


def blas_threads(count: int) -> AbstractContextManager[Any]:
    limiter: AbstractContextManager[Any] = _blas().limit(limits=count)
    return limiter


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
