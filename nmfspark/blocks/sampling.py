"""Samples that depend only on what the rows hold.

This is priority sampling (Duffield, Lund and Thorup, 2007) with a hash in place of the random
number. Rows of high energy are more likely to be drawn and weigh less, so rare patterns are kept
and weighted sums stay unbiased.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from nmfspark.blocks.block import Block, concatenate
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    Matrix,
    SparseRows,
    as_float64,
    dense,
    elementwise,
    row_energy,
)
from nmfspark.blocks.partitions import Merge

Aggregate: TypeAlias = Callable[[Callable[[Iterator[Block]], Arrays], Merge], Arrays]

# Rows are hashed after rounding to 1/256 of a deviation, so that shifting or rescaling a column,
# which changes the last digits, leaves almost every key as it was.
_STEPS_PER_UNIT = 256
# An outlier can squeeze all other rows into one step. They are then hashed on the second grid.
_KEY_GRIDS = (_STEPS_PER_UNIT, 1 << 24)
_TOO_MANY_MERGED = 0.1  # share of the rows
_COPY_TOLERANCE = 1e-6  # float32 rounding, as a share of a row's length
_PROJECTIONS = 12
_BUCKETS = 1 << 14
_PRIORITY = 1000  # the stream of `uniform` that decides which rows are drawn
_CERTAIN = 1e9  # a factor on importance that puts a row in the sample


@dataclass(frozen=True, eq=False)
class Sample:
    block: Block  # weights have mean 1; rows are ordered by their keys
    whole: bool  # it holds every distinct row, so a weighted mean over it is the table's
    distinct_rows: float  # in the table, estimated unless `whole`; repeated rows count once


def with_keys(block: Block, seed: int, steps: int = _STEPS_PER_UNIT) -> Block:
    return replace(block, keys=_keys(_rounded(block.values, steps), block.labels, seed))


def key_grid_of(rows: Array, keys: Array, seed: int) -> int:
    """Which of the grids `top` used to give these rows their keys."""
    found = {steps: _keys(_rounded(rows, steps), None, seed) for steps in _KEY_GRIDS}
    return max(found, key=lambda steps: np.count_nonzero(found[steps] == keys.view(np.uint64)))


def uniform(keys: Array, stream: int = 0) -> Array:
    """A number in (0, 1] for each key. Different streams are independent."""
    return np.asarray(((mix(keys + np.uint64(stream + 1)) >> np.uint64(11)) + 1.0) / 2.0**53)


def label_groups(labels: Array) -> Array:
    """0 for an unlabelled row; else its class counted from 1, or 1 if the label is a number."""
    return np.asarray(~np.isnan(labels) if labels.dtype.kind == "f" else labels + 1, np.intp)


def draw(
    aggregate: Aggregate,
    rows: float,
    energy: float,
    size: int,
    seed: int,
    weighted_rows: int | None = None,
    favour: tuple[float, ...] = (),
) -> Sample:
    """Sample in one pass, or more if rows repeat a lot. An `energy` of 0 samples uniformly."""
    merge = partial(_merge_best, count=size + 1)
    for steps in _KEY_GRIDS:
        candidates = partial(
            _candidates, energy=energy, count=size + 1, seed=seed, steps=steps, favour=favour
        )
        # Enough rows clear this priority unless they repeat, so tasks need not send the others.
        floor = (weighted_rows or rows) / (1.2 * size + 50)
        best = aggregate(partial(candidates, floor=floor, common=None), merge)
        # Copies are drawn together or not at all, so a common row must not be left to chance.
        common = best["buckets"] >= rows * max(1 / 2000, 4 / size)
        if common.any(axis=1).all() if len(best["score"]) > size else floor > 1:
            best = aggregate(partial(candidates, floor=0.0, common=common), merge)
        if best["merged"] <= _TOO_MANY_MERGED * rows:
            break

    block, whole = Block.from_arrays(best), len(best["score"]) <= size
    weights, distinct_rows = best["weights"], float(len(block))
    if not whole:
        importance = best["score"] * uniform(best["keys"], _PRIORITY)
        chances = np.minimum(1, importance / best["score"][size])[:size]
        weights, distinct_rows = weights[:size] / chances, float((1 / chances).sum())
    order = np.argsort(best["keys"][:size])
    weights = (weights / weights.mean()).astype(np.float32)
    return Sample(replace(block[order], weights=weights[order]), whole, distinct_rows)


def top(
    aggregate: Aggregate, rows: float, score: Callable[[Block], Array], count: int, seed: int
) -> Block:
    """The `count` distinct rows that score highest. An outlier can cost a second pass."""

    def summarise(blocks: Iterator[Block], steps: int) -> Arrays:
        keyed = (with_keys(block, seed, steps) for block in blocks)
        return _best(((block, score(block)) for block in keyed), count, -np.inf)

    for steps in _KEY_GRIDS:
        best = aggregate(partial(summarise, steps=steps), partial(_merge_best, count=count))
        if best["merged"] <= _TOO_MANY_MERGED * rows:
            break
    return Block.from_arrays(best)


def _merge_best(parts: Iterable[Arrays], count: int) -> Arrays:
    buckets, merged = np.zeros((2, _BUCKETS)), np.zeros(())

    def scored() -> Iterator[tuple[Block, Array]]:
        for part in parts:
            np.add(buckets, part.get("buckets", 0), out=buckets)
            np.add(merged, part["merged"], out=merged)
            yield Block.from_arrays(part), part["score"]

    best = _best(scored(), count, -np.inf)
    return best | {"buckets": buckets, "merged": np.asarray(merged + best["merged"])}


def _candidates(
    blocks: Iterator[Block],
    energy: float,
    count: int,
    seed: int,
    steps: int,
    favour: tuple[float, ...],
    floor: float,
    common: Array | None,
) -> Arrays:
    """A partition's rows of highest priority, and a count-min sketch of all its keys."""
    buckets = np.zeros((2, _BUCKETS))

    def prioritised() -> Iterator[tuple[Block, Array]]:
        for block in blocks:
            rounded = _rounded(block.values, steps)
            keys = _keys(rounded, block.labels, seed)
            importance = np.ones(len(block))
            if energy > 0:
                importance += row_energy(rounded) / np.float32(energy * steps**2)
            if favour and block.labels is not None:
                importance *= np.array(favour)[label_groups(block.labels)]
            first, second = (keys.view(np.uint32).reshape(-1, 2) % _BUCKETS).T
            copies = 1.0 if block.weights is None else block.weights.astype(np.float64)
            np.add.at(buckets[0], first, copies)
            np.add.at(buckets[1], second, copies)
            if common is not None:
                importance[common[0, first] & common[1, second]] *= _CERTAIN
            yield replace(block, keys=keys), importance / uniform(keys, _PRIORITY)

    return _best(prioritised(), count, floor) | {"buckets": buckets}


def _best(scored: Iterable[tuple[Block, Array]], count: int, floor: float) -> Arrays:
    """The `count` distinct rows of highest score, in memory that does not grow with the input.

    `merged` counts the rows that were taken for copies of a row from which they differ.
    """
    kept: list[tuple[Block, Array]] = []
    waiting, merged = 0, np.zeros(())
    for block, scores in scored:
        rows = np.flatnonzero(scores >= floor)
        if len(rows) or not kept:
            copies = np.ones(len(rows)) if block.weights is None else block.weights[rows]
            kept.append((replace(block[rows], weights=copies), scores[rows]))
            waiting += len(rows)
        if waiting > 2 * count:
            kept, waiting = [_distinct_best(kept, count, merged)], 0
            if len(kept[0][1]) == count:
                floor = kept[0][1][-1]
    block, scores = _distinct_best(kept, count, merged)
    return block.to_arrays() | {"score": scores, "merged": merged}


def _distinct_best(
    kept: list[tuple[Block, Array]], count: int, merged: Array
) -> tuple[Block, Array]:
    """One row for each key. It adds to `merged` in place."""
    block = concatenate([block for block, _ in kept])
    scores = np.concatenate([scores for _, scores in kept])
    assert block.keys is not None and block.weights is not None
    _, first, copy_of = np.unique(block.keys, return_index=True, return_inverse=True)
    copies = np.bincount(copy_of, block.weights, len(first)).astype(np.float64)
    if len(later := np.flatnonzero(first[copy_of] != np.arange(len(block)))):
        rows, originals = block.values[later], block.values[first[copy_of[later]]]
        differs = _squared_gaps(rows, originals) > _COPY_TOLERANCE**2 * row_energy(rows)
        merged += block.weights[later] @ differs
    best = np.argsort(-scores[first], kind="stable")[:count]
    return replace(block[first[best]], weights=copies[best]), scores[first[best]]


def _squared_gaps(rows: Matrix, others: Matrix) -> Array:
    if isinstance(rows, SparseRows) and isinstance(others, SparseRows):
        return row_energy(SparseRows(rows.stored - others.stored, 0 * rows.fill))
    return row_energy(dense(rows) - dense(others))


def _rounded(values: Matrix, steps: int) -> Matrix:
    def to_steps(cells: Array) -> Array:
        scaled = cells * steps
        return np.rint(scaled, out=scaled)

    return elementwise(values if steps == _STEPS_PER_UNIT else as_float64(values), to_steps)


def _keys(rounded: Matrix, labels: Array | None, seed: int) -> Array:
    # Sums of these whole numbers are exact, so BLAS gives the same for any block.
    coefficients, multipliers = _hash_constants(rounded.shape[1])
    keys = (rounded @ coefficients.astype(rounded.dtype)).astype(np.int64).view(np.uint64)
    keys = keys @ multipliers
    if labels is not None:
        is_number = labels.dtype.kind == "f"  # NaN and 0 each have several bit patterns
        bits = np.nan_to_num(labels + 0.0, nan=np.pi).view(np.int64) if is_number else labels
        keys = mix(keys) + bits.astype(np.uint64)
    return mix(keys + mix(np.array([seed + 1], np.uint64)))


@lru_cache(maxsize=4)
def _hash_constants(width: int) -> tuple[Array, Array]:
    random = np.random.RandomState(0)  # the legacy stream is the same in every numpy
    multipliers = random.randint(0, 2**64, _PROJECTIONS, dtype=np.uint64) | np.uint64(1)
    # One byte each, since a worker keeps them between tasks.
    return random.randint(-16, 17, (width, _PROJECTIONS)).astype(np.int8), multipliers


def mix(keys: Array) -> Array:
    """The SplitMix64 finaliser: every input bit changes half of the output bits."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> np.uint64(31)))
