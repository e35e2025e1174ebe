"""Named arrays and Arrow tables as bytes, in Arrow's IPC format: no pickle, and no copy to read."""

from __future__ import annotations

import json
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from nmfspark.blocks.matrix import Arrays

Bytes: TypeAlias = bytes | bytearray | pa.Buffer


def table_to_bytes(table: pa.Table | pa.RecordBatch) -> pa.Buffer:
    def write(sink: pa.NativeFile) -> None:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)

    # Measured first, since a buffer that grows by doubling can take three times the memory.
    write(counter := pa.MockOutputStream())
    data = pa.allocate_buffer(counter.size())
    write(pa.FixedSizeBufferWriter(data))
    return data


def table_from_bytes(data: Bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def arrays_to_bytes(arrays: Arrays) -> pa.Buffer:
    """One row, with each array's C-order bytes as a column; types and shapes are metadata."""
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    columns = [as_cell(pa.py_buffer(array.ravel().view(np.uint8))) for array in arrays.values()]
    forms = json.dumps([(array.dtype.str, array.shape) for array in arrays.values()])
    return table_to_bytes(pa.record_batch(columns, list(arrays), metadata={"forms": forms}))


def arrays_from_bytes(data: Bytes) -> Arrays:
    """Views of `data`, which must not be written to."""
    table = table_from_bytes(data)
    forms = json.loads(table.schema.metadata[b"forms"])
    return {
        name: np.frombuffer(column[0].as_buffer(), dtype).reshape(shape)
        for name, column, (dtype, shape) in zip(table.column_names, table.columns, forms)
    }


def as_cell(data: pa.Buffer | None) -> pa.Array:
    """A binary column of one row, which shares the buffer's memory."""
    if data is None:
        return pa.nulls(1, pa.binary())
    offsets = pa.py_buffer(np.array([0, data.size], np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, data])
