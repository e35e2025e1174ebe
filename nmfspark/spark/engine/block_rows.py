"""A stored block as a row of a table, and a task's rows as a file on its own disk."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nmfspark.blocks.codec import arrays_from_bytes, as_cell, table_from_bytes
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.spark.runtime.arrow_types import Batches

# One row per block. Each partition that has rows ends with a row that holds only its summary.
ROW_SCHEMA = pa.schema(
    {
        "partition": pa.int32(),
        "first_row": pa.int64(),  # within the partition; the summary's row has the row count here
        "rows": pa.int64(),
        "checksum": pa.int64(),
        "block": pa.binary(),
        "carried": pa.binary(),  # the id and label columns
        "summary": pa.binary(),
    }
)


@dataclass(frozen=True, eq=False)
class StoredBlock:
    """One cached block: its arrays, and the ids and labels of its rows."""

    rows: int
    checksum: int
    arrays: Arrays
    key_columns: pa.Table | None = None
    first_row: int = 0  # its number in the table, known once the scan has ended

    @property
    def row_numbers(self) -> Array:
        return np.arange(self.first_row, self.first_row + self.rows)


def stored_blocks_of(batches: Iterable[pa.RecordBatch]) -> Iterator[StoredBlock]:
    for batch in batches:
        for index in range(batch.num_rows):
            cells = dict(zip(batch.schema.names, (column[index] for column in batch.columns)))
            key_columns = cells["carried"].as_buffer() if "carried" in cells else None
            yield StoredBlock(
                cells["rows"].as_py(),
                cells["checksum"].as_py(),
                arrays_from_bytes(cells["block"].as_buffer()),
                None if key_columns is None else table_from_bytes(key_columns),
                cells["first_row"].as_py(),
            )


def block_row(*cells: int | pa.Buffer | None) -> pa.RecordBatch:
    columns = [
        as_cell(cell) if field.type == pa.binary() else pa.array([cell], field.type)
        for cell, field in zip(cells, ROW_SCHEMA, strict=True)
    ]
    return pa.record_batch(columns, schema=ROW_SCHEMA)


def write_rows(rows: Batches, folder: str) -> tuple[str, int, pa.RecordBatch] | None:
    """The new file, its number of blocks, and the summary's row. None if there is no block."""
    path, blocks = os.path.join(folder, uuid.uuid4().hex), -1
    with pa.ipc.new_file(path, ROW_SCHEMA) as file:
        for blocks, last in enumerate(rows):  # noqa: B007
            file.write_batch(last)
    return (path, blocks, last) if blocks > 0 else None


def read_row(path: str, index: int) -> pa.RecordBatch:
    # Map the file anew for each block, so that the block's pages are freed along with it.
    with pa.memory_map(path) as file:
        return pa.ipc.open_file(file).get_batch(index)
