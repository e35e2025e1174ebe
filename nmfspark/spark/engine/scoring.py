"""Embed a whole table once, and cache the result while it is checked and written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.sampling import key_grid_of, with_keys
from nmfspark.data.arrow import as_lists
from nmfspark.data.columns import QualityCounts
from nmfspark.data.layout import RawBlock
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import TableStats, quality_counts_from_arrays
from nmfspark.model.assessment import Assessment
from nmfspark.model.drift import drift_sums
from nmfspark.model.explanations.fitting import with_segment_sums
from nmfspark.model.explanations.labels import label_sums
from nmfspark.model.fitted import Model
from nmfspark.model.scoring import score_rows
from nmfspark.spark.engine.block_rows import StoredBlock, stored_blocks_of
from nmfspark.spark.engine.cached_blocks import CachedBlocks, Produced
from nmfspark.spark.engine.explanations import (
    explanation_arrays,
)
from nmfspark.spark.engine.packing import scanned
from nmfspark.spark.engine.storage import Staging
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import ArrowRows

ROW_ID = T.StructField("row_id", T.LongType())
ERROR = T.StructField("error", T.FloatType())
_CHOSEN_ROW = "chosen_row."  # + a row's number in the model: the summary's entry for its ids


@dataclass(frozen=True)
class Scores:
    model: Model
    cached: CachedBlocks
    keys: list[T.StructField]  # the id and label columns

    @property
    def assessment(self) -> Assessment:
        return Assessment(self.model, self.cached.summary)

    @property
    def quality_counts(self) -> QualityCounts:
        return quality_counts_from_arrays(self.cached.summary)

    def chosen_rows(self) -> list[str]:
        """For a method that chooses actual rows, the keys of one copy of each."""
        summary = self.cached.summary
        names = (f"{_CHOSEN_ROW}{row}" for row in range(len(self.model.arrays.get("row_keys", ()))))
        return [summary[name].tobytes().decode() for name in names if name in summary]

    def rows(self) -> ArrowRows:
        """The keys, `embedding` and `error`."""
        embedding = T.StructField("embedding", T.ArrayType(T.FloatType()))

        def columns(stored: StoredBlock) -> list[pa.Array]:
            assert stored.key_columns is not None
            codes = as_lists(stored.arrays["embedding"])
            return [*stored.key_columns.columns, codes, errors_of(stored)]

        return self.as_rows([*self.keys, embedding, ERROR], columns)

    def as_rows(
        self, fields: list[T.StructField], columns: Callable[[StoredBlock], list[pa.Array]]
    ) -> ArrowRows:
        """`columns` gives a block's arrays for `fields`."""
        names = [field.name for field in fields]

        def batches(rows: Batches) -> Batches:
            for stored in stored_blocks_of(rows):
                yield from pa.table(columns(stored), names).to_batches()

        return ArrowRows(self.cached.source().then(batches), T.StructType(fields), self.cached.rows)


def errors_of(stored: StoredBlock) -> pa.Array:
    """Null for a method without an inverse."""
    return stored.arrays.get("error", pa.nulls(stored.rows, pa.float32()))


def key_columns_of(stored: StoredBlock, numbered: bool) -> pa.Table:
    """A block's ids and labels. If `numbered`, each row's position in the table comes first."""
    if not numbered:
        return stored.key_columns
    numbers = pa.array(stored.row_numbers)
    if stored.key_columns is None:
        return pa.table({ROW_ID.name: numbers})
    return stored.key_columns.add_column(0, ROW_ID.name, numbers)


@contextmanager
def score_blocks(
    model: Model,
    packed: CachedBlocks,
    keys: list[T.StructField],
    numbered: bool,
    staging: Staging | None,
    label: str | None = None,
    reasons: int = 0,
) -> Iterator[Scores]:
    """Score the cached blocks that were fitted, so that the source is not read again.

    The result's model has its segments counted on all rows, with the rates of `label`, a key.
    Its errors and segments count each row as its weight, as the fit did.
    """
    gain = TableStats.from_arrays(packed.summary).weight_gain

    def produce(stored_blocks: Iterator[StoredBlock]) -> Produced:
        for stored in stored_blocks:
            block = PackedBlock.from_arrays(stored.arrays)
            weights = None if block.weights is None else block.weights * gain
            rows = replace(block.as_rows(model.absent), weights=weights)
            arrays, sums = _score(model, reasons, rows)
            key_columns = key_columns_of(stored, numbered)
            if model.explanations:
                top_factors = arrays["top_factor"]
                sums |= model.explanations.segments.sums(rows, top_factors, weights)
                if label:
                    sums |= label_sums(
                        key_columns[label].combine_chunks(), top_factors, model.k, weights
                    )
            if "row_keys" in model.arrays:
                sums |= _chosen_rows(model, block, key_columns)
            yield replace(stored, arrays=arrays, key_columns=key_columns), sums

    with packed.cache_mapped(produce, _merge, staging) as cached:
        packed.tally.require_same(cached.tally)
        counted = with_segment_sums(model, cached.summary, label) if model.explanations else model
        yield Scores(counted, cached, keys)


@contextmanager
def score_frame(
    model: Model,
    frame: DataFrame,
    key_columns: Sequence[str],
    staging: Staging | None,
    reasons: int = 0,
) -> Iterator[Scores]:
    """Score new rows, in one scan."""
    if reasons:
        model.require_explanations()
    score = partial(_score, model, reasons)
    with (
        scanned(frame, model.layout, key_columns, score, _merge, staging) as cached,
        cached.tuned(),
    ):
        scores = Scores(model, cached, key_fields(frame, key_columns))
        model.layout.raise_if_invalid(scores.quality_counts)
        yield scores


def key_fields(frame: DataFrame, names: Sequence[str]) -> list[T.StructField]:
    """The columns without the source's constraints and metadata, which are not ours to copy."""
    return [T.StructField(name, frame.schema[name].dataType) for name in names]


def _score(model: Model, reasons: int, rows: RawBlock) -> tuple[Arrays, Arrays]:
    """The arrays to cache for a block's rows, and its summary."""
    explain = model.explanations is not None
    scored = score_rows(model, rows, errors=True, sums=True, explain=explain, reasons=reasons)
    arrays = {"embedding": scored.embedding.astype(np.float32)}
    if scored.errors is not None:
        arrays["error"] = scored.errors.astype(np.float32)
    arrays |= explanation_arrays(scored)
    return arrays, scored.sums | drift_sums(model, rows, arrays)


def _chosen_rows(model: Model, block: PackedBlock, key_columns: pa.Table) -> Arrays:
    """The ids of this block's rows that the model chose. The model records them by hash."""
    tiles = (model.folding(tile) if model.folding else tile for tile in model.scaling.tiles(block))
    steps = key_grid_of(model.arrays["rows"], model.arrays["row_keys"], model.seed)
    hashes = np.concatenate([with_keys(t, model.seed, steps).keys for t in tiles]).view(np.int64)
    _, numbers, rows = np.intersect1d(model.arrays["row_keys"], hashes, return_indices=True)
    ids = (
        ", ".join(f"{k}={v}" for k, v in row.items()) for row in key_columns.take(rows).to_pylist()
    )
    return {f"{_CHOSEN_ROW}{n}": np.frombuffer(t.encode(), np.uint8) for n, t in zip(numbers, ids)}


def _merge(summaries: Iterable[Arrays]) -> Arrays:
    """Add up the sums. Of the copies of a chosen row, keep the one whose ids sort first."""
    chosen: Arrays = {}

    def without_chosen(summary: Arrays) -> Arrays:
        for name in [name for name in summary if name.startswith(_CHOSEN_ROW)]:
            chosen[name] = min(summary[name], chosen.get(name, summary[name]), key=bytes)
        return {name: array for name, array in summary.items() if name not in chosen}

    return sum_arrays(map(without_chosen, summaries)) | chosen
