"""An evaluation's work on Spark: sample the scanned blocks, hold rows out, and run the scores."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pandas.util import hash_array
from pyspark.sql import SparkSession
from scipy import sparse

from nmfspark.blocks.codec import arrays_from_bytes, arrays_to_bytes, as_cell
from nmfspark.blocks.matrix import (
    Array,
    matrix_from_arrays,
    matrix_to_arrays,
)
from nmfspark.blocks.sampling import uniform
from nmfspark.data.arrow import as_floats, as_text
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.labels import MAX_NUMBERED_CLASSES, is_quantity, may_be_quantity
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.moments import Raw
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import ScannedTable, merge_stats, pack_with_stats
from nmfspark.errors import InputError
from nmfspark.evaluation.comparison import Task
from nmfspark.evaluation.scores import Score
from nmfspark.evaluation.splits import SampledRows, are_numbers, as_rows, quotas
from nmfspark.spark.engine.cached_blocks import CachedBlocks, Produced, StoredBlock
from nmfspark.spark.engine.checksum import checksum
from nmfspark.spark.engine.packing import table_of
from nmfspark.spark.engine.storage import Staging
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import collect, map_in_arrow
from nmfspark.spark.runtime.worker import task_thread_limit

MAX_CLASSES = 100


@dataclass(frozen=True)
class KeyColumns:
    """Reads the ids, label and group from the blocks' key columns."""

    ids: Sequence[str]
    label: FeatureColumn | None
    group: str | None

    def labels(self, stored: StoredBlock) -> Array:
        """Class numbers with -1 for null, or a quantity with NaN. Without a label, zeros."""
        if self.label is None:
            return np.zeros(stored.rows, np.int32)
        return self.label.as_labels(_column(stored, self.label.column))

    def classes(self, stored: StoredBlock) -> Array:
        """What the sample is stratified by. It is -1 for a row with no label, or of weight 0."""
        labels = self.labels(stored)
        classes = np.where(np.isnan(labels), -1, 0) if are_numbers(labels) else labels
        return np.where(_has_weight(stored), classes, -1)

    def groups(self, stored: StoredBlock) -> Array | None:
        return _hashed(stored, [self.group]) if self.group else None

    def random_keys(self, stored: StoredBlock, seed: int) -> Array:
        """A uniform number for each row, from its id or else its row number."""
        keys = _hashed(stored, self.ids) if self.ids else stored.row_numbers.astype(np.uint64)
        return uniform(hash_array(keys), seed)


def label_of(
    cached: CachedBlocks, column: str, arrow_type: pa.DataType
) -> tuple[FeatureColumn, Array]:
    """The label's classes and how many rows have each, or for a quantity, how many have one."""
    is_number = may_be_quantity(arrow_type)
    most = MAX_NUMBERED_CLASSES if is_number else MAX_CLASSES

    def count(stored_blocks: Iterator[StoredBlock]) -> Batches:
        counts: Counter[str] = Counter()
        known = infinite = 0
        for stored in stored_blocks:
            values = _column(stored, column).filter(pa.array(_has_weight(stored)))
            if is_number:
                known += int(np.isfinite(numbers := as_floats(values)).sum())
                infinite += int(np.isinf(numbers).sum())
            if len(counts) <= most:
                pairs = as_text(values).drop_null().value_counts()[: most + 1].flatten()
                counts.update(dict(zip(*(part.to_pylist() for part in pairs))))
        yield pa.record_batch([[json.dumps([counts, known, infinite])]], ["counts"])

    parts = [json.loads(part) for (part,) in cached.collect(count, "counts string")]
    by_task, known, infinite = zip(*parts)
    counts = sum(map(Counter, by_task), Counter[str]())
    if is_quantity(arrow_type, len(counts)):
        if sum(infinite):
            raise InputError(
                f"The label {column!r} is infinite in {sum(infinite):,} row(s). Replace those with "
                "null, or filter them out."
            )
        return FeatureColumn(column), np.array([sum(known)])
    if not 2 <= len(counts) <= MAX_CLASSES:
        found = f"more than {MAX_CLASSES}" if len(counts) > MAX_CLASSES else len(counts)
        raise InputError(
            f"The label {column!r} has {found} distinct value(s), and must name 2 to {MAX_CLASSES} "
            "classes or hold numbers. Bin it or cast it in a view, or leave out --label."
        )
    names = tuple(sorted(counts))
    label = FeatureColumn(column, "category", len(names), names)
    return label, np.array([counts[name] for name in names])


def draw_sample(
    cached: CachedBlocks, keys: KeyColumns, counts: Array, table: ScannedTable, size: int, seed: int
) -> SampledRows:
    """A stratified sample, in one pass over the blocks. `counts` has each class's row count."""
    wanted, layout = quotas(counts, size), table.layout
    # Tasks send a few more than are wanted. The last limit is for rows without a label.
    limits = np.append((wanted + 6 * np.sqrt(wanted) + 20) / counts, -1)

    def candidates(stored_blocks: Iterator[StoredBlock]) -> Batches:
        for stored in stored_blocks:
            classes, draws = keys.classes(stored), keys.random_keys(stored, seed)
            if len(rows := np.flatnonzero(draws <= limits[classes])):
                per_row = {
                    "class": classes,
                    "draw": draws,
                    "row": stored.row_numbers,
                    "label": keys.labels(stored) if keys.label else None,
                    "group": keys.groups(stored),
                    "weight": stored.arrays.get("weights"),
                }
                arrays = {name: each[rows] for name, each in per_row.items() if each is not None}
                arrays |= matrix_to_arrays(_values_of(stored, rows))
                yield pa.record_batch([as_cell(arrays_to_bytes(arrays))], ["data"])

    parts = [arrays_from_bytes(data) for (data,) in cached.collect(candidates, "data binary")]
    classes, draws, numbers = (
        np.concatenate([part[name] for part in parts]) for name in ("class", "draw", "row")
    )
    labels, groups, weights = (
        np.concatenate([part[name] for part in parts]) if name in parts[0] else None
        for name in ("label", "group", "weight")
    )
    values = _stacked([*map(matrix_from_arrays, parts)], layout)
    order = np.argsort(draws, kind="stable")
    rows = np.concatenate([order[classes[order] == c][:count] for c, count in enumerate(wanted)])
    table_rows = table.stats.weighted_rows or cached.rows
    drawn = SampledRows(values, labels, groups, numbers, table_rows, weights)
    return drawn[rows].shuffled(seed)


@contextmanager
def table_without(
    cached: CachedBlocks,
    keys: KeyColumns,
    layout: FeatureLayout,
    sample: SampledRows,
    staging: Staging,
    held_out: Array,
) -> Iterator[ScannedTable]:
    """The other rows, with their own statistics, so that not even scaling sees held-out rows.

    They are packed anew, which costs less than filtering them in every pass of every fit.
    """
    excluded = (sample.row_numbers if sample.groups is None else sample.groups)[held_out]

    def produce(stored_blocks: Iterator[StoredBlock]) -> Produced:
        for stored in stored_blocks:
            units = stored.row_numbers if (groups := keys.groups(stored)) is None else groups
            if len(kept := np.flatnonzero(~np.isin(units, excluded) & _has_weight(stored))):
                labels = keys.labels(stored)[kept] if layout.label else None
                weights = stored.arrays["weights"][kept] if "weights" in stored.arrays else None
                rows = as_rows(_values_of(stored, kept), layout.absent, labels, weights)
                packed, stats = pack_with_stats(rows)
                yield StoredBlock(len(kept), checksum(rows), packed.to_arrays()), stats.to_arrays()

    with cached.cache_mapped(produce, merge_stats, staging) as rest:
        yield table_of(rest, layout)


def run_tasks(spark: SparkSession, tasks: Sequence[Task]) -> list[list[Score]]:
    def run(batches: Batches) -> Batches:
        for number in (number for batch in batches for number in batch.column(0).to_pylist()):
            with task_thread_limit():
                yield pa.record_batch([[number], [json.dumps(tasks[number]())]], ["task", "scores"])

    numbers = spark.range(0, len(tasks), 1, len(tasks))
    rows = sorted(collect(map_in_arrow(numbers, run, "task long, scores string")))
    return [[Score(*fields) for fields in json.loads(scores)] for _, scores in rows]


def _column(stored: StoredBlock, name: str) -> pa.Array:
    assert stored.key_columns is not None
    return stored.key_columns.column(name).combine_chunks()


def _has_weight(stored: StoredBlock) -> Array:
    return np.asarray(stored.arrays.get("weights", np.ones(stored.rows)) > 0)


def _hashed(stored: StoredBlock, names: Sequence[str]) -> Array:
    """A hash of each row's values in these columns. All nulls hash alike."""
    total = np.zeros(stored.rows, np.uint64)
    for name in names:
        column = _column(stored, name)
        is_binary = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
        texts = (column if is_binary else as_text(column)).fill_null("")
        total = hash_array(total) + hash_array(texts.to_numpy(zero_copy_only=False))
    return total


def _values_of(stored: StoredBlock, rows: Array) -> Raw:
    packed = PackedBlock.from_arrays(stored.arrays)
    if isinstance(packed.values, np.ndarray):  # transposed, to keep column-major order
        return replace(packed, values=packed.values.T.take(rows, axis=1).T).unpacked()
    return packed.values[rows, :]


def _stacked(parts: Sequence[Raw], layout: FeatureLayout) -> Raw:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return sparse.csr_array(sparse.vstack(list(map(layout.as_sparse, parts)), format="csr"))
