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
from nmfspark.blocks.inputs import Oddities, as_lists
from nmfspark.blocks.layout import Rows
from nmfspark.blocks.matrix import Arrays
from nmfspark.blocks.packed import Packed
from nmfspark.blocks.partitions import add_up
from nmfspark.blocks.sampling import with_keys
from nmfspark.blocks.table import oddities_from_arrays, oddities_to_arrays
from nmfspark.methods.assessment import Assessment, embed_and_sum
from nmfspark.methods.model import Model, factor_names
from nmfspark.spark.engine.held import Held, Piece, hold, pieces_of
from nmfspark.spark.engine.packing import scanned
from nmfspark.spark.engine.shelves import Staging
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.settings import overridden

ROW_ID = T.StructField("row_id", T.LongType())


@dataclass(frozen=True)
class Scores:
    model: Model
    held: Held
    keys: list[T.StructField]  # the carried columns

    @property
    def assessment(self) -> Assessment:
        return Assessment(self.model, self.held.summary)

    @property
    def oddities(self) -> Oddities:
        return oddities_from_arrays(self.held.summary)

    def chosen_rows(self) -> list[str]:
        """For a method that chooses actual rows, the keys of one copy of each."""
        found = sorted(json.loads(name) for what, name in self.oddities if what == "chosen")
        return list(dict(reversed(found)).values())[::-1]

    def frame(self, as_columns: bool = False) -> DataFrame:
        """The keys, then `embedding` or a column per factor, then `error`."""
        floats = factor_names(self.model.k) if as_columns else []
        fields = [T.StructField(name, T.FloatType()) for name in floats]
        fields = fields or [T.StructField("embedding", T.ArrayType(T.FloatType()))]
        schema = T.StructType([*self.keys, *fields, T.StructField("error", T.FloatType())])
        names = schema.names

        def rows(pieces: Iterator[Piece]) -> Batches:
            for piece in pieces:
                assert piece.carried is not None
                embedding = piece.arrays["embedding"]
                factors = list(embedding.T.copy()) if as_columns else [as_lists(embedding)]
                errors = piece.arrays.get("error", pa.nulls(piece.rows, pa.float32()))
                yield from pa.table([*piece.carried.columns, *factors, errors], names).to_batches()

        return self.held.map(rows, schema)


def carried_or_numbered(piece: Piece, numbered: bool) -> pa.Table:
    """A piece's ids and labels, after each row's place in the table if it has no id."""
    if not numbered:
        return piece.carried
    numbers = pa.array(np.arange(piece.first_row, piece.first_row + piece.rows))
    if piece.carried is None:
        return pa.table({ROW_ID.name: numbers})
    return piece.carried.add_column(0, ROW_ID.name, numbers)


@contextmanager
def score_blocks(
    model: Model, packed: Held, keys: list[T.StructField], numbered: bool, staging: Staging | None
) -> Iterator[Scores]:
    """Embed the very rows that were fitted."""

    def produce(batches: Batches) -> Iterator[tuple[Piece, Arrays]]:
        for piece in pieces_of(batches):
            tiles = list(model.scaling.tiles(Packed.from_arrays(piece.arrays)))
            arrays, sums = embed_and_sum(model, tiles)
            carried = carried_or_numbered(piece, numbered)
            if "row_keys" in model.arrays:
                sums |= _chosen_rows(model, tiles, carried)
            yield replace(piece, arrays=arrays, carried=carried), sums

    with (
        overridden(packed.spark, packed.settings),
        hold(packed.spark, packed.mapper(), produce, add_up, packed.summary_bytes, staging) as held,
    ):
        packed.require_same(held.rows, held.checksum)
        yield Scores(model, held, keys)


@contextmanager
def score_frame(
    model: Model, frame: DataFrame, carried: Sequence[str], staging: Staging | None
) -> Iterator[Scores]:
    """Embed new rows, in one scan."""

    def convert(rows: Rows) -> tuple[Arrays, Arrays]:
        arrays, sums = embed_and_sum(model, list(model.scaling.exact_tiles(rows)))
        return arrays, sums | oddities_to_arrays(rows.oddities)

    with (
        scanned(frame, model.layout, carried, convert, add_up, staging) as held,
        overridden(held.spark, held.settings),
    ):
        scores = Scores(model, held, key_fields(frame, carried))
        model.layout.refuse_faults(scores.oddities)
        yield scores


def key_fields(frame: DataFrame, names: Sequence[str]) -> list[T.StructField]:
    """The columns without the source's constraints and metadata, which are not ours to copy."""
    return [T.StructField(name, frame.schema[name].dataType) for name in names]


def _chosen_rows(model: Model, tiles: list[Block], carried: pa.Table) -> Arrays:
    seen = (model.folding(tile) if model.folding else tile for tile in tiles)
    keys = np.concatenate([with_keys(tile, model.seed).keys for tile in seen]).view(np.int64)
    _, chosen, rows = np.intersect1d(model.arrays["row_keys"], keys, return_indices=True)
    texts = (
        ", ".join(f"{k}={v}" for k, v in row.items()) for row in carried.take(rows).to_pylist()
    )
    return oddities_to_arrays(
        Counter(("chosen", json.dumps(pair)) for pair in zip(chosen.tolist(), texts))
    )
