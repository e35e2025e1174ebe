"""The label's rate in each segment, from sums that need no list of its values in advance."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.data.arrow import as_floats, as_text
from nmfspark.data.labels import may_be_quantity
from nmfspark.model.explanations.segments import ratio

MAX_LABEL_VALUES = 30
_KNOWN, _TOTAL, _TOO_MANY = "label.known", "label.total", "label.too_many"
_VALUE = "label.value."  # and then the value in hexadecimal, since it may hold any character


def label_sums(label: pa.Array, top_factors: Array, k: int, weights: Array | None = None) -> Arrays:
    """One block's part of the totals that `label_means` reads. Nulls and NaN are left out."""
    if pa.types.is_nested(label.type) or pa.types.is_null(label.type):
        return {}
    known = ~np.asarray(pc.is_null(label, nan_is_null=True))
    if weights is not None:
        known &= weights > 0
    label, segments = label.filter(pa.array(known)), top_factors[known] - 1
    weights = np.ones(len(segments)) if weights is None else weights[known]
    sums = {_KNOWN: np.bincount(segments, weights, k)}
    if may_be_quantity(label.type):
        sums[_TOTAL] = np.bincount(segments, weights * as_floats(label), k)
    encoded = pc.dictionary_encode(label)
    if len(encoded.dictionary) > MAX_LABEL_VALUES:
        return sums | {_TOO_MANY: np.array(1)}
    cells = np.asarray(encoded.indices, np.intp) * k + segments
    counts = np.bincount(cells, weights, len(encoded.dictionary) * k).reshape(-1, k)
    for value, count in zip(as_text(encoded.dictionary).to_pylist(), counts):
        key = _VALUE + value.encode().hex()
        sums[key] = sums.get(key, 0) + count  # 0.0 and -0.0 are one value
    return sums


def label_means(column: str, sums: Arrays) -> tuple[tuple[str, ...], Array | None]:
    """Names, and their (k + 1) × names means: in each segment, and then in the whole table.

    A numeric label gives its mean, and a label with few values gives the rate of each.
    """
    totals = {column: sums[_TOTAL]} if _TOTAL in sums else {}
    keys = sorted(key for key in sums if key.startswith(_VALUE))
    values = {bytes.fromhex(key.removeprefix(_VALUE)).decode(): sums[key] for key in keys}
    mean_is_the_rate = totals and values.keys() <= {"0", "1"}
    if not (mean_is_the_rate or _TOO_MANY in sums or len(values) > MAX_LABEL_VALUES):
        totals |= {f"{column}={value}": counts for value, counts in values.items()}
    if not totals:
        return (), None
    table = np.column_stack([sums[_KNOWN], *totals.values()])
    table = np.vstack([table, table.sum(axis=0)])
    return tuple(totals), ratio(table[:, 1:], table[:, :1])


def labels_to_show(column: str | None, names: Sequence[str], means: Array) -> Array:
    """For each segment, a place in what `label_means` gave.

    It is that of a number's mean, of true, of the rarer of two values, or of the commonest of many.
    """
    if names[0] == column:
        return np.zeros(len(means) - 1, int)
    if list(names) == [f"{column}=false", f"{column}=true"]:
        return np.ones(len(means) - 1, int)
    if len(names) == 2:
        return np.full(len(means) - 1, means[-1].argmin())
    return np.asarray(np.nan_to_num(means[:-1]).argmax(axis=1))
