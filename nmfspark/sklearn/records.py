"""Rows given as dicts, as a web service receives them."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import nan
from typing import Any

import numpy as np
from scipy import sparse

from nmfspark.blocks.matrix import Array
from nmfspark.model.fitted import Model

_MAX_CELLS = 1 << 20  # beyond this, wide categories should stay sparse


def records_of(X: Any) -> Sequence[Mapping[Any, Any]]:
    """The rows of a list of dicts. One dict is one row, and anything else has none."""
    if isinstance(X, Mapping):
        return () if sparse.issparse(X) else [X]  # scipy's DOK format is a dict
    return X if isinstance(X, (list, tuple)) and X and isinstance(X[0], Mapping) else ()


def plain_matrix(records: Sequence[Mapping[Any, Any]], model: Model) -> Array | None:
    """rows × features, if the rows hold only numbers, nulls in their place, and known categories.

    Building an Arrow column costs more than scoring a row, so this spares the usual request that.
    For anything else it gives None, and the rows are read, or refused, as a table is.
    """
    layout, optional, cells = model.layout, model.empty_columns, array("d")
    if len(records) * layout.width > _MAX_CELLS:
        return None
    with suppress(AttributeError, TypeError, ValueError, OverflowError):
        for record in records:
            for source in layout.inputs:
                value = record.get(source.column)
                if value is None:
                    if source.column not in record and source.column not in optional:
                        return None
                    value = nan
                if source.kind == "number":
                    cells.append(value)  # unlike numpy, it refuses text
                elif source.kind == "category":
                    cells.frombytes(bytes(cells.itemsize * source.width))
                    cells[source.names.index(value) - source.width] = 1
                else:
                    return None
        return np.frombuffer(cells).reshape(len(records), layout.width)
    return None
