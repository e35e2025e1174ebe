"""Embed a whole table once, and hold the result while it is checked and written."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.sampling import with_keys
from nmfspark.data.columns import QualityCounts, as_lists
from nmfspark.data.layout import RawBlock
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import quality_counts_from_arrays, quality_counts_to_arrays
from nmfspark.model.assessment import Assessment, embed_and_sum
from nmfspark.model.fitted import Model, factor_names
from nmfspark.spark.engine.cached_blocks import (
    CachedBlocks,
    StoredBlock,
    cache_blocks,
    stored_blocks_of,
)
from nmfspark.spark.engine.packing import scanned
from nmfspark.spark.engine.storage import Staging
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.settings import temporary_conf

ROW_ID = T.StructField("row_id", T.LongType())


@dataclass(frozen=True)
class Scores:
    model: Model
    cached: CachedBlocks
    keys: list[T.StructField]  # the carried columns

    @property
    def assessment(self) -> Assessment:
        return Assessment(self.model, self.cached.summary)

    @property
    def quality_counts(self) -> QualityCounts:
        return quality_counts_from_arrays(self.cached.summary)

    def chosen_rows(self) -> list[str]:
        """For a method that chooses actual rows, the keys of one copy of each."""
        found = sorted(json.loads(name) for what, name in self.quality_counts if what == "chosen")
        return list(dict(reversed(found)).values())[::-1]

    def frame(self, as_columns: bool = False) -> DataFrame:
        """The keys, then `embedding` or a column per factor, then `error`."""
        floats = factor_names(self.model.k) if as_columns else []
        fields = [T.StructField(name, T.FloatType()) for name in floats]
        fields = fields or [T.StructField("embedding", T.ArrayType(T.FloatType()))]
        schema = T.StructType([*self.keys, *fields, T.StructField("error", T.FloatType())])
        names = schema.names

        def rows(stored_blocks: Iterator[StoredBlock]) -> Batches:
            for stored in stored_blocks:
                assert stored.key_columns is not None
                embedding = stored.arrays["embedding"]
                factors = list(embedding.T.copy()) if as_columns else [as_lists(embedding)]
                errors = stored.arrays.get("error", pa.nulls(stored.rows, pa.float32()))
                yield from pa.table(
                    [*stored.key_columns.columns, *factors, errors], names
                ).to_batches()

        return self.cached.map(rows, schema)


def key_columns_of(stored: StoredBlock, numbered: bool) -> pa.Table:
    """A piece's ids and labels, after each row's place in the table if it has no id."""
    if not numbered:
        return stored.key_columns
    numbers = pa.array(np.arange(stored.first_row, stored.first_row + stored.rows))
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
) -> Iterator[Scores]:
    """Embed the very rows that were fitted."""

    def produce(batches: Batches) -> Iterator[tuple[StoredBlock, Arrays]]:
        for stored in stored_blocks_of(batches):
            tiles = list(model.scaling.tiles(PackedBlock.from_arrays(stored.arrays)))
            arrays, sums = embed_and_sum(model, tiles)
            key_columns = key_columns_of(stored, numbered)
            if "row_keys" in model.arrays:
                sums |= _chosen_rows(model, tiles, key_columns)
            yield replace(stored, arrays=arrays, key_columns=key_columns), sums

    with (
        temporary_conf(packed.spark, packed.settings),
        cache_blocks(
            packed.spark, packed.mapper(), produce, sum_arrays, packed.summary_bytes, staging
        ) as cached,
    ):
        packed.require_same(cached.rows, cached.checksum)
        yield Scores(model, cached, keys)


@contextmanager
def score_frame(
    model: Model, frame: DataFrame, key_columns: Sequence[str], staging: Staging | None
) -> Iterator[Scores]:
    """Embed new rows, in one scan."""

    def convert(rows: RawBlock) -> tuple[Arrays, Arrays]:
        arrays, sums = embed_and_sum(model, list(model.scaling.exact_tiles(rows)))
        return arrays, sums | quality_counts_to_arrays(rows.quality_counts)

    with (
        scanned(frame, model.layout, key_columns, convert, sum_arrays, staging) as cached,
        temporary_conf(cached.spark, cached.settings),
    ):
        scores = Scores(model, cached, key_fields(frame, key_columns))
        model.layout.raise_if_invalid(scores.quality_counts)
        yield scores


def key_fields(frame: DataFrame, names: Sequence[str]) -> list[T.StructField]:
    """The columns without the source's constraints and metadata, which are not ours to copy."""
    return [T.StructField(name, frame.schema[name].dataType) for name in names]


def _chosen_rows(model: Model, tiles: list[Block], key_columns: pa.Table) -> Arrays:
    seen = (model.folding(tile) if model.folding else tile for tile in tiles)
    keys = np.concatenate([with_keys(tile, model.seed).keys for tile in seen]).view(np.int64)
    _, chosen, rows = np.intersect1d(model.arrays["row_keys"], keys, return_indices=True)
    texts = (
        ", ".join(f"{k}={v}" for k, v in row.items()) for row in key_columns.take(rows).to_pylist()
    )
    return quality_counts_to_arrays(
        Counter(("chosen", json.dumps(pair)) for pair in zip(chosen.tolist(), texts))
    )
