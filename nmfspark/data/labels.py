"""Whether a label names classes or is a quantity."""

from __future__ import annotations

import pyarrow as pa

MAX_NUMBERED_CLASSES = 20


def may_be_quantity(arrow_type: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(arrow_type) for test in tests)


def is_quantity(arrow_type: pa.DataType, distinct_values: int) -> bool:
    """Numbers with few values, such as 0 and 1 or a type's code, are taken for classes."""
    return may_be_quantity(arrow_type) and distinct_values > MAX_NUMBERED_CLASSES
