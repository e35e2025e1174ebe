"""`ReducerModel.inverse_transform`: whole rows from their embeddings, or their largest features."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from nmfspark.blocks.block import tile_rows
from nmfspark.blocks.matrix import Array, dense
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.inference import locate
from nmfspark.data.layout import FeatureLayout
from nmfspark.errors import InputError
from nmfspark.model.fitted import Model
from nmfspark.model.recommending import top_features
from nmfspark.spark.columns import require_new_names
from nmfspark.spark.engine.packing import row_reader
from nmfspark.spark.runtime.worker import task_thread_limit
from nmfspark.spark.scan.appending import with_computed

_REBUILT_TYPES: dict[str, T.DataType] = {
    "number": T.DoubleType(),
    "array": T.ArrayType(T.DoubleType()),
    "vector": VectorUDT(),
    "category": T.StringType(),
    "entries": T.MapType(T.StringType(), T.DoubleType()),
}
_TOP_COLUMN = "top_features"
_TOP_TYPE = T.ArrayType(T.StructType().add("feature", T.StringType()).add("value", T.DoubleType()))


def with_rebuilt_rows(model: Model, frame: DataFrame, column: str, suffix: str) -> DataFrame:
    """`column` holds the embeddings."""
    step = 8 * tile_rows(model.layout.width)

    def rebuild(_: pa.RecordBatch, embedding: Array) -> list[pa.Array]:
        tiles = np.split(embedding, range(step, len(embedding), step))
        written = [model.layout.write(model.invert(tile)) for tile in tiles]
        return [pa.concat_arrays(parts) for parts in zip(*written)]

    added = [T.StructField(s.column + suffix, _REBUILT_TYPES[s.kind]) for s in model.layout.inputs]
    return _from_embeddings(frame, column, model.k, T.StructType(added), rebuild)


def with_top_features(
    model: Model, frame: DataFrame, column: str, suffix: str, top: int, layout: FeatureLayout
) -> DataFrame:
    """`layout` reads what each row already has."""
    read = row_reader(frame, layout)

    def largest(batch: pa.RecordBatch, embedding: Array) -> list[pa.Array]:
        lists, start = [top_features(model, embedding[:0], top, None)], 0
        for part in layout.bounded_slices(batch):
            lists.append(top_features(model, embedding[start : start + len(part)], top, read(part)))
            start += len(part)
        return [pa.concat_arrays(lists)]

    added = T.StructType().add(_TOP_COLUMN + suffix, _TOP_TYPE)
    return _from_embeddings(frame, column, model.k, added, largest, locate(layout, frame.columns))


def _from_embeddings(
    frame: DataFrame,
    column: str,
    k: int,
    added: T.StructType,
    compute: Callable[[pa.RecordBatch, Array], list[pa.Array]],
    others: Sequence[str] = (),
) -> DataFrame:
    """Add what `compute` gives for each batch of the columns `others`, and its embeddings.

    A null embedding gives nulls.
    """
    require_new_names(added.names, frame.columns, 'Drop them, or pass suffix="_rebuilt".')
    if column not in frame.columns:
        raise InputError(f"The table has no column {column!r}. Set outputCol.")
    embeddings = FeatureLayout((FeatureColumn(column, "array", k),))
    read = row_reader(frame, embeddings)

    def columns_of(batch: pa.RecordBatch) -> list[pa.Array]:
        rows = read(batch)
        embeddings.raise_if_invalid(rows.quality_counts)
        embedding = dense(rows.values)
        null = np.isnan(embedding).any(axis=1)
        with task_thread_limit():
            columns = compute(batch, np.nan_to_num(embedding))
        places = pa.array(np.arange(len(embedding)), mask=null)
        return [each.take(places) for each in columns] if null.any() else columns

    return with_computed(frame, [column, *others], columns_of, added)
