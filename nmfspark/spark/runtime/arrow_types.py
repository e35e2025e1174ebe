"""The Arrow types of Spark columns: their sizes, and the stored types that convert to them."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import pyarrow as pa
from pyspark.errors import PySparkTypeError
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from nmfspark.data.arrow import is_vector
from nmfspark.errors import InputError

Batches: TypeAlias = Iterator[pa.RecordBatch]

BATCH_BYTES = 12 << 20
_MAX_BATCH_ROWS = 50_000

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_NARROWER = {
    pa.bool_(): (),
    pa.int8(): (),
    pa.int16(): (pa.int8(), pa.uint8()),
    pa.int32(): (pa.int8(), pa.int16(), pa.uint8(), pa.uint16()),
    pa.int64(): (pa.int8(), pa.int16(), pa.int32(), pa.uint32()),
    pa.float32(): (),
    pa.float64(): (pa.int8(), pa.int16(), pa.int32(), pa.float32()),
    pa.string(): (pa.large_string(),),
    pa.binary(): (pa.large_binary(),),
}


def arrow_schema(columns: Iterable[T.StructField], timezone: str = "UTC") -> pa.Schema:
    """What `mapInArrow` gives for `columns` in a session with this time zone."""
    return pa.schema([arrow_field(column, timezone) for column in columns])


def arrow_field(column: T.StructField, timezone: str = "UTC") -> pa.Field:
    try:
        return pa.field(column.name, _arrow_type(column.dataType, timezone), column.nullable)
    except PySparkTypeError:
        raise InputError(
            f"Column {column.name!r} has type {column.dataType.simpleString()}, which Spark cannot "
            "hand to Python. Cast it or leave it out."
        ) from None


def _arrow_type(kind: T.DataType, timezone: str) -> pa.DataType:
    # pyspark's own conversion treats time zones differently in 3.5, 4.0 and 4.2, so it is given
    # only the types that cannot hold one.
    if isinstance(kind, T.TimestampType):
        return pa.timestamp("us", timezone)
    if isinstance(kind, T.UserDefinedType):
        return _arrow_type(kind.sqlType(), timezone)
    if isinstance(kind, T.StructType):
        return pa.struct(
            [pa.field(f.name, _arrow_type(f.dataType, timezone), f.nullable) for f in kind]
        )
    if isinstance(kind, T.ArrayType):
        element = _arrow_type(kind.elementType, timezone)
        return pa.list_(pa.field("element", element, kind.containsNull))
    if isinstance(kind, T.MapType):
        value = pa.field("value", _arrow_type(kind.valueType, timezone), kind.valueContainsNull)
        return pa.map_(_arrow_type(kind.keyType, timezone), value)
    return to_arrow_type(kind)


def fixed_bytes(kind: pa.DataType) -> int | None:
    """The size of one value, or None where values differ in size."""
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return max(kind.bit_width // 8, 1)
    return None


def batch_rows(row_bytes: float) -> int:
    """How many rows of this size make a batch."""
    return min(max(int(BATCH_BYTES / max(row_bytes, 1)), 1), _MAX_BATCH_ROWS)


def is_stored_plainly(kind: pa.DataType) -> bool:
    """Readers of Parquet differ on calendars, and on old layouts of maps and of nested lists."""
    if pa.types.is_list(kind):
        return kind.value_type in _NARROWER
    if is_vector(kind):
        return True
    return kind in _NARROWER or pa.types.is_decimal(kind)


def converts(stored: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether casting a Parquet column that pyarrow reads as `stored` gives Spark's values."""
    try:
        pa.array([], stored).cast(wanted)
    except pa.ArrowException:  # older versions lack some casts
        return False
    return _same_values(stored, wanted)


def _same_values(stored: pa.DataType, wanted: pa.DataType) -> bool:
    is_a = pa.types
    if is_a.is_dictionary(stored):
        return _same_values(stored.value_type, wanted)
    if is_a.is_struct(stored) and is_a.is_struct(wanted):
        return [f.name for f in stored] == [f.name for f in wanted] and all(
            _same_values(old.type, new.type) for old, new in zip(stored, wanted, strict=True)
        )
    if is_a.is_list(wanted) and isinstance(stored, _LISTS):
        return _same_values(stored.value_type, wanted.value_type)
    if is_a.is_decimal(stored) and is_a.is_decimal(wanted):
        return 0 <= wanted.scale - stored.scale <= wanted.precision - stored.precision
    return wanted in _NARROWER and (stored == wanted or stored in _NARROWER[wanted])
