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
from nmfspark.data.packing import PackedBlock
from nmfspark.model.fitted import Model
from nmfspark.spark.engine.cached_blocks import BLOCK_SETTINGS, stored_blocks_of
from nmfspark.spark.engine.scoring import key_columns_of
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import collect, map_in_arrow
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store.folded import folded_blocks
from nmfspark.store.schemas import RunRow
from nmfspark.store.tables import Tables


class Residual(NamedTuple):
    feature: str  # the one that is rebuilt worst
    share: float  # of the row's squared error; negative if the true value is the lower


def largest_residuals(
    tables: Tables, run: RunRow, model: Model, ids: pa.Table
) -> dict[int, Residual]:
    """By each row's place in `ids`. Empty if the store no longer keeps the run's input."""
    numbered = not run.id_columns

    def locate(batches: Batches) -> Batches:
        for stored in stored_blocks_of(batches):
            if (_places_in(ids, key_columns_of(stored, numbered)) >= 0).any():
                yield pa.record_batch([[stored.first_row]], ["first_row"])

    def measure(batches: Batches) -> Batches:
        for stored in stored_blocks_of(batches):
            places = _places_in(ids, key_columns_of(stored, numbered))
            for tile in model.scaling.tiles(PackedBlock.from_arrays(stored.arrays)):
                own, places = places[: len(tile)], places[len(tile) :]
                if len(rows := np.flatnonzero(own >= 0)):
                    found = _largest_residual(model, tile[rows].densified())
                    yield pa.record_batch([own[rows], *found], ["place", "feature", "share"])

    if tables["folded"].schema() is None:
        return {}
    blocks = folded_blocks(tables, run)
    # The ids are searched first, so that only the blocks that hold these rows are read.
    only_ids = blocks.withColumn("block", F.lit(arrays_to_bytes({}).to_pybytes()))
    with temporary_conf(tables.spark, BLOCK_SETTINGS):
        starts = collect(map_in_arrow(only_ids, locate, "first_row long"))
        chosen = blocks.where(F.col("first_row").isin([start for (start,) in starts]))
        found = collect(map_in_arrow(chosen, measure, "place long, feature long, share double"))
    features = model.layout.features
    return {place: Residual(features[feature], share) for place, feature, share in found}


def _places_in(ids: pa.Table, key_columns: pa.Table) -> Array:
    """Each row's place in `ids`, or -1. The ids are the first of the key columns."""
    places = np.full(len(key_columns), -1)
    wanted = ids.rename_columns(key_columns.column_names[: ids.num_columns])
    maybe = np.ones(len(key_columns), bool)
    for name in wanted.column_names:
        if not pa.types.is_nested(kind := key_columns[name].type):
            maybe &= pc.is_in(
                key_columns[name], wanted[name].combine_chunks().cast(kind)
            ).to_numpy()
    rows, keys = np.flatnonzero(maybe), wanted.to_pylist()
    for row, key in zip(rows, key_columns.select(wanted.column_names).take(rows).to_pylist()):
        places[row] = keys.index(key) if key in keys else -1
    return places


def _largest_residual(model: Model, block: Block) -> tuple[Array, Array]:
    residual = (dense(block.values) - model.rebuild(model.embed(block))).astype(np.float64)
    if block.missing is not None:
        residual[dense(block.missing)] = 0
    features = np.abs(residual).argmax(axis=1)
    largest = residual[np.arange(len(block)), features]
    return features, largest * np.abs(largest) / np.maximum(row_energy(residual), 1e-300)
