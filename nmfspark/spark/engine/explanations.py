"""The columns that explain a row: their Spark types, and their form in a cached block."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from nmfspark.blocks.codec import table_from_bytes, table_to_bytes
from nmfspark.blocks.matrix import Arrays
from nmfspark.model.scoring import ScoredRows

_REASON = (
    T.StructType()
    .add("feature", T.StringType())
    .add("value", T.DoubleType())
    .add("expected", T.DoubleType())
)
EXPLANATION_TYPES: dict[str, T.DataType] = {
    "top_factor": T.IntegerType(),
    "anomaly_score": T.DoubleType(),  # a float would round the strangest rows to one value
    "reasons": T.ArrayType(_REASON),
}


def explanation_arrays(scored: ScoredRows) -> Arrays:
    """Whichever explanations were asked for, as arrays that a block can hold."""
    arrays = {"top_factor": scored.top_factors, "anomaly_score": scored.anomaly_scores}
    if scored.reasons is not None:
        encoded = table_to_bytes(pa.table({"reasons": scored.reasons}))
        arrays["reasons"] = np.frombuffer(encoded, np.uint8)
    return {name: array for name, array in arrays.items() if array is not None}


def explanation_column(arrays: Arrays, name: str) -> pa.Array:
    if name == "reasons":
        return table_from_bytes(pa.py_buffer(arrays[name])).column(0).combine_chunks()
    return pa.array(arrays[name])
