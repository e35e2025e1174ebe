"""How well an embedding keeps neighbours, a tile of rows at a time and never m × m.

Trustworthiness and continuity are Venna and Kaski's (2001); Q_NX is Lee and Verleysen's (2009).
"""

from collections.abc import Sequence

import numpy as np

from nmfspark.blocks.matrix import Array, Matrix
from nmfspark.numerics.neighbours import Landmarks

NEIGHBOURS = 5
_CURVE = (1, 2, 5, 10, 20, 50, 100)
_TILE_CELLS = 1 << 18
_INDEX_MASK = (1 << 20) - 1


def curve_sizes(rows: int) -> list[int]:
    return [size for size in _CURVE if size < rows - 1]


def neighbourhood_scores(
    original: Matrix, embedding: Matrix, queries: Array
) -> tuple[float, float, list[float]]:
    """Trustworthiness, continuity and Q_NX at `curve_sizes`, of the rows numbered `queries`.

    Their neighbours are sought among all the rows.
    """
    rows, sizes = len(original), curve_sizes(len(original))
    spaces = Landmarks(original), Landmarks(embedding)
    intrusion, extrusion, shared = 0, 0, np.zeros(len(sizes))
    for tile in np.array_split(queries, -(-len(queries) // max(_TILE_CELLS // rows, 1))):
        before, after = (_sort_keys(space, tile) for space in spaces)
        near_before, near_after = (_nearest(keys, sizes[-1]) for keys in (before, after))
        intrusion += _excess_rank(before, near_after[:, :NEIGHBOURS])
        extrusion += _excess_rank(after, near_before[:, :NEIGHBOURS])
        shared += _overlaps(before, near_before, near_after, sizes)
    worst = len(queries) * NEIGHBOURS * (2 * rows - 3 * NEIGHBOURS - 1) / 2
    curve = shared / (len(queries) * np.array(sizes))
    return 1 - intrusion / worst, 1 - extrusion / worst, curve.tolist()


def _sort_keys(space: Landmarks, tile: Array) -> Array:
    """tile × rows: integers that sort as the squared distances do, with the column in the low bits.

    Keys never tie, so an embedding that puts all rows at one point cannot rank them all first.
    """
    keys = np.abs(space.squared_to(space.values[tile])).view(np.int64)
    keys &= ~_INDEX_MASK
    keys |= np.arange(len(space))
    keys[np.arange(len(tile)), tile] = np.iinfo(np.int64).max  # a row is not its own neighbour
    return np.asarray(keys)


def _nearest(keys: Array, count: int) -> Array:
    return np.asarray(np.sort(np.partition(keys, count - 1)[:, :count]) & _INDEX_MASK)


def _excess_rank(keys: Array, columns: Array) -> int:
    limits = np.take_along_axis(keys, columns, axis=1)
    ranks = np.array([np.count_nonzero(keys <= limit[:, None], axis=1) for limit in limits.T])
    return int(np.maximum(ranks - NEIGHBOURS, 0).sum())


def _overlaps(keys: Array, own: Array, others: Array, sizes: Sequence[int]) -> Array:
    """For each size n, how many of the first n in `others` are among the first n in `own`."""
    limits, found = (np.take_along_axis(keys, columns, axis=1) for columns in (own, others))
    return np.array([(found[:, :size] <= limits[:, size - 1 : size]).sum() for size in sizes])
