"""A checksum of whole rows, which is the same however they are ordered, divided or stored."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pandas.util import hash_array

from nmfspark.blocks.matrix import Array, with_data
from nmfspark.data.layout import RawBlock
from nmfspark.errors import InputError

_MODULUS = 2**62  # checksums travel as int64


class Tally(NamedTuple):
    """How many rows there are, and their checksum."""

    rows: int = 0
    checksum: int = 0

    @staticmethod
    def of(parts: Iterable[Iterable[int]]) -> "Tally":
        """The total of pairs of rows and checksum."""
        pairs = [[*map(int, part)] for part in parts]
        return Tally(sum(rows for rows, _ in pairs), sum(check for _, check in pairs) % _MODULUS)

    def require_same(self, now: "Tally") -> None:
        if now != self:
            found = "as many that differ" if now.rows == self.rows else f"{now.rows:,}"
            raise InputError(
                f"The input changed during the fit: it had {self.rows:,} rows, and Spark has since "
                f"recomputed {found}. Read it at a fixed version (versionAsOf), or write it to a "
                "table first."
            )


def checksum(rows: RawBlock, key_columns: pa.RecordBatch | None = None) -> int:
    """The sum of a hash of each row's features, weight, ids and label."""
    values = rows.values
    multipliers = hash_array(np.arange(1, values.shape[1] + 1)) | np.uint64(1)
    # Read backwards, a round number has its digits in the low bits, which multiplying spreads.
    if isinstance(values, np.ndarray):
        hashes = np.einsum("ij,j->i", values.view(">u8"), multipliers)
    else:
        hashes = with_data(values, values.data.view(np.uint64).byteswap()) @ multipliers
    beside = [pa.array(each) for each in (rows.labels, rows.weights) if each is not None]
    for column in [*beside, *([] if key_columns is None else key_columns.columns)]:
        hashes = hash_array(hashes) + _hashes(column)
    return int(hash_array(hashes).sum()) % _MODULUS


def _hashes(column: pa.Array) -> Array:
    """Nulls are left out, since one would turn a block's whole numbers into floats."""
    present = column.drop_null()
    if pa.types.is_nested(column.type):
        present = pa.array(map(str, present.to_pylist()), pa.string())
    hashes = np.ones(len(column), np.uint64)
    is_present = column.is_valid().to_numpy(zero_copy_only=False)
    hashes[is_present] = hash_array(present.to_numpy(zero_copy_only=False), categorize=False)
    return hashes
