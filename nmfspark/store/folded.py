"""The `folded` table: the blocks that the epochs read, with their ids and labels."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from nmfspark.blocks.matrix import dense
from nmfspark.data.arrow import as_lists
from nmfspark.data.packing import PackedBlock
from nmfspark.errors import InputError
from nmfspark.model.fitted import Model
from nmfspark.spark.engine.block_rows import ROW_SCHEMA, stored_blocks_of
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.engine.scoring import key_columns_of
from nmfspark.spark.engine.storage import BLOCKS_PER_FILE, Staging
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import ArrowRows, map_in_arrow
from nmfspark.store.delta import is_in
from nmfspark.store.schemas import RunRow
from nmfspark.store.tables import Tables

_COLUMNS = ["first_row", "rows", "checksum", "block", "carried"]
# Floats barely compress, and trying takes longer than writing them.
_BLOCK_OPTIONS = {"maxRecordsPerFile": BLOCKS_PER_FILE, "compression": "none"}


def write_folded(tables: Tables, input_id: str, cached: CachedBlocks) -> None:
    schema = from_arrow_schema(pa.schema([ROW_SCHEMA.field(name) for name in _COLUMNS]))
    blocks = cached.source().then(lambda rows: (row.select(_COLUMNS) for row in rows))
    tables["folded"].put(
        ArrowRows(blocks, schema, cached.rows), "input_id", input_id, **_BLOCK_OPTIONS
    )


def drop_folded(tables: Tables, input_ids: Collection[str]) -> None:
    if input_ids:
        tables["folded"].delete(is_in("input_id", input_ids))


def read_folded(tables: Tables, run: RunRow, model: Model, keys: list[T.StructField]) -> DataFrame:
    """A run's input as it saw it: `keys`, and `folded`, scaled and, if the method folds, folded."""
    if run.input_id not in tables["folded"].values("input_id"):
        raise InputError(
            f"The input of run {run.run_id} is no longer in the store, which keeps only the "
            "newest. Ask for the latest run's."
        )
    names, numbered = [key.name for key in keys], not run.id_columns

    def unpack(batches: Batches) -> Batches:
        for stored in stored_blocks_of(batches):
            key_columns, start = key_columns_of(stored, numbered), 0
            blocks = model.scaling.tiles(PackedBlock.from_arrays(stored.arrays))
            for tile in (tile for block in blocks for tile in block.tiles()):
                folded = model.folding(tile) if model.folding else tile
                values = dense(folded.values) * np.float32(model.unit)
                if folded.missing is not None:
                    values[dense(folded.missing)] = np.nan
                rows = key_columns.slice(start, len(tile)).append_column("folded", as_lists(values))
                yield from rows.rename_columns([*names, "folded"]).to_batches()
                start += len(tile)

    schema = T.StructType([*keys, T.StructField("folded", T.ArrayType(T.FloatType()))])
    return map_in_arrow(folded_blocks(tables, run), unpack, schema)


def folded_blocks(tables: Tables, run: RunRow) -> DataFrame:
    return tables["folded"].read().where(is_in("input_id", [run.input_id])).select(*_COLUMNS)


def staging_in_store(tables: Tables, run_id: str) -> Staging:
    """Where a job's blocks go when the platform refuses to cache."""
    numbers = count()

    @contextmanager
    def staged(blocks: DataFrame) -> Iterator[DataFrame]:
        table, key = tables["staging"], f"{run_id}/{next(numbers)}"
        dated = blocks.withColumn("staged_at", F.current_timestamp())
        table.put(dated, "run_id", key, **_BLOCK_OPTIONS)
        try:
            yield table.read().where(is_in("run_id", [key])).drop("run_id", "staged_at")
        finally:
            table.delete(is_in("run_id", [key]))

    return staged
