"""Why a few rows of a run are rebuilt badly, from their blocks in the `folded` table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from nmfspark.blocks.block import Block
from nmfspark.blocks.codec import arrays_to_bytes
from nmfspark.blocks.matrix import Array, dense, row_energy
from nmfspark.blocks.packed import Packed
from nmfspark.methods.model import Model
from nmfspark.spark.engine.held import BLOCK_SETTINGS, pieces_of
from nmfspark.spark.engine.scoring import carried_or_numbered
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.settings import overridden
from nmfspark.store.folded import folded_blocks
from nmfspark.store.schemas import RunRow
from nmfspark.store.tables import Tables


class Misfit(NamedTuple):
    feature: str  # the one that is rebuilt worst
    share: float  # of the row's squared error; negative if the true value is the lower


def largest_misfits(tables: Tables, run: RunRow, model: Model, ids: pa.Table) -> dict[int, Misfit]:
    """By each row's place in `ids`. Empty if the store no longer keeps the run's input."""
    numbered = not run.id_columns

    def locate(batches: Batches) -> Batches:
        for piece in pieces_of(batches):
            if (_places_in(ids, carried_or_numbered(piece, numbered)) >= 0).any():
                yield pa.record_batch([[piece.first_row]], ["first_row"])

    def measure(batches: Batches) -> Batches:
        for piece in pieces_of(batches):
            places = _places_in(ids, carried_or_numbered(piece, numbered))
            for tile in model.scaling.tiles(Packed.from_arrays(piece.arrays)):
                own, places = places[: len(tile)], places[len(tile) :]
                if len(rows := np.flatnonzero(own >= 0)):
                    found = _largest_misfit(model, tile[rows].densified())
                    yield pa.record_batch([own[rows], *found], ["place", "feature", "share"])

    if tables["folded"].schema() is None:
        return {}
    blocks = folded_blocks(tables, run)
    # The ids are searched first, so that only the blocks that hold these rows are read.
    only_ids = blocks.withColumn("block", F.lit(arrays_to_bytes({}).to_pybytes()))
    with overridden(tables.spark, BLOCK_SETTINGS):
        starts = only_ids.mapInArrow(lambda some: locate(iter(some)), "first_row long").collect()
        chosen = blocks.where(F.col("first_row").isin([start for (start,) in starts]))
        schema = "place long, feature long, share double"
        found = chosen.mapInArrow(lambda some: measure(iter(some)), schema).collect()
    features = model.layout.features
    return {place: Misfit(features[feature], share) for place, feature, share in found}


def _places_in(ids: pa.Table, carried: pa.Table) -> Array:
    """Each row's place in `ids`, or -1. The ids are the first of the carried columns."""
    places = np.full(len(carried), -1)
    wanted = ids.rename_columns(carried.column_names[: ids.num_columns])
    maybe = np.ones(len(carried), bool)
    for name in wanted.column_names:
        if not pa.types.is_nested(kind := carried[name].type):
            maybe &= pc.is_in(carried[name], wanted[name].combine_chunks().cast(kind)).to_numpy()
    rows, keys = np.flatnonzero(maybe), wanted.to_pylist()
    for row, key in zip(rows, carried.select(wanted.column_names).take(rows).to_pylist()):
        places[row] = keys.index(key) if key in keys else -1
    return places


def _largest_misfit(model: Model, block: Block) -> tuple[Array, Array]:
    residual = (dense(block.values) - model.rebuild(model.embed(block))).astype(np.float64)
    if block.missing is not None:
        residual[dense(block.missing)] = 0
    features = np.abs(residual).argmax(axis=1)
    largest = residual[np.arange(len(block)), features]
    return features, largest * np.abs(largest) / np.maximum(row_energy(residual), 1e-300)
