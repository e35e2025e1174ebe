"""Row weights. A row of weight 3 counts as three copies, and a row of weight 0 is only scored.

Methods need no code for them: a sample already holds each distinct row once, with its number of
copies in `Block.weights`, so the blocks of a weighted table simply arrive in that form too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.partitions import Merge, Partitions, non_empty
from nmfspark.data.packing import PackedBlock, without_zero_weights
from nmfspark.errors import InputError

_MAX_WEIGHT = 1e15  # weighted sums of float32 rows stay far from overflow
_MIN_WEIGHT = 1e-30  # of an average row; a lighter one would round to 0 in float32


def are_invalid(weights: Array) -> Array:
    """Which weights are null (NaN here), negative, infinite or too large."""
    return np.asarray(~((weights >= 0) & (weights <= _MAX_WEIGHT)))


def invalid_weights(name: str, count: int) -> InputError:
    return InputError(
        f"The weight {name!r} is null, NaN, negative, infinite or over {_MAX_WEIGHT:.0e} in "
        f"{count:,} row(s). Correct them, or give those rows 0 to leave them out of the fit."
    )


def all_weights_zero(name: str) -> InputError:
    return InputError(f"The weight {name!r} is zero in every row. Give some rows a weight above 0.")


@dataclass(frozen=True)
class WeightedPartitions:
    """Packed blocks without their rows of weight 0, and with the other weights times `gain`."""

    partitions: Partitions
    gain: float

    def run(self, summarise: Callable[[Iterator[PackedBlock]], Arrays], merge: Merge) -> Arrays:
        gain = self.gain  # so that the closures do not pickle `self`

        # A whole partition may have weight 0. Its summary is then empty, and is not merged.
        def summarise_some(partition: Iterator[PackedBlock]) -> Arrays:
            blocks = non_empty(filter(len, (_fitted_rows(packed, gain) for packed in partition)))
            return summarise(blocks) if blocks else {}

        def merge_some(parts: Iterable[Arrays]) -> Arrays:
            filled = non_empty(filter(None, parts))
            return merge(filled) if filled else {}

        return self.partitions.run(summarise_some, merge_some)


def weighted_tiles(
    tiles_of: Callable[[PackedBlock], Iterator[Block]], packed: PackedBlock
) -> Iterator[Block]:
    """The scaled tiles of a packed block, each with its rows' weights."""
    assert packed.weights is not None
    weights = np.maximum(packed.weights, _MIN_WEIGHT).astype(np.float32)
    for tile in tiles_of(packed):
        own, weights = weights[: len(tile)], weights[len(tile) :]
        yield replace(tile, weights=own)


def _fitted_rows(packed: PackedBlock, gain: float) -> PackedBlock:
    assert packed.weights is not None
    return without_zero_weights(replace(packed, weights=packed.weights * gain))
