"""What differs between the databases, beyond the spelling that sqlglot translates.

The templates are in each database's own SQL. A model does not record its columns' types, so a
template must be valid for a column `x` of any type that it could have.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from nmfspark.options import Option

# For a database that cannot cast a boolean to a double.
NUMBER_FROM_TEXT = (
    "CASE CAST(x AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0 "
    "ELSE CAST(CAST(x AS TEXT) AS DOUBLE) END"
)
_UTC_TEXT = (
    "CASE WHEN type_name = 'timestamp with time zone' "
    "THEN CAST(CAST(CAST(x AS TEXT) AS TIMESTAMPTZ) AT TIME ZONE 'UTC' AS TEXT) "
    "ELSE CAST(x AS TEXT) END"
)


@dataclass(frozen=True)
class Dialect:
    name: str  # sqlglot's
    # How the table's own columns get past the steps: `* EXCEPT`, in a struct, or by a lateral join.
    keeps_columns: Literal["star", "struct", "lateral"]
    utc_text: str  # a timestamp as text
    number: str = "CAST(x AS DOUBLE)"
    type_name: str = "LOWER(TYPEOF(x))"
    # Spark ML's vector `x` as an array, and as the struct in which it is stored: one is null.
    vector: tuple[str, str, str] | None = None  # the third is that struct `x` as an array
    map_cell: str | None = None  # of a map from text to doubles: 0 if `k` is not a key
    # `x` again, from a function that gives rows. A filter on the result then stays where it is,
    # and is not rewritten with every step's expressions, whose size would grow exponentially.
    barrier: str | None = None
    dot: str | None = None  # the product of two arrays, if that is quicker than a sum of terms
    unreadable_name: str | None = None  # a pattern for what a name cannot hold
    max_weights: int = 100_000  # written out as arithmetic
    max_columns: int | None = None  # of one SELECT
    max_steps: int | None = None
    max_length: int | None = None  # of the text


_VECTOR_FIELDS = "STRUCT<type: INT, size: INT, indices: ARRAY<INT>, values: ARRAY<DOUBLE>>"
_SPARK = Dialect(
    "spark",
    keeps_columns="struct",  # Spark 3.5 has no `* EXCEPT`
    utc_text=(
        "CAST(TO_UTC_TIMESTAMP(CAST(CAST(x AS STRING) AS TIMESTAMP), "
        "IF(type_name = 'timestamp', CURRENT_TIMEZONE(), 'UTC')) AS STRING)"
    ),
    vector=(  # JSON is the only way into a vector from SQL
        "FROM_JSON(TO_JSON(STRUCT(x AS v)), 'v ARRAY<DOUBLE>').v",
        f"FROM_JSON(TO_JSON(STRUCT(x AS v)), 'v {_VECTOR_FIELDS}').v",
        "IF((x).type = 0, TRANSFORM(SEQUENCE(0, width - 1), i -> COALESCE("
        "GET((x).values, CAST(ARRAY_POSITION((x).indices, i) AS INT) - 1), 0)), (x).values)",
    ),
    map_cell="IF(MAP_CONTAINS_KEY(x, k), x[k], 0)",
    barrier="EXPLODE(ARRAY(x))",
    unreadable_name=r"\$\{",  # Spark substitutes variables before it parses
    max_steps=40,
)
DIALECTS = {
    "spark": _SPARK,
    "databricks": replace(_SPARK, name="databricks"),
    "duckdb": Dialect(
        "duckdb",
        keeps_columns="star",
        utc_text=_UTC_TEXT,
        vector=(
            "TRY_CAST(CAST(x AS TEXT) AS DOUBLE[])",
            "TRY_CAST(CAST(x AS TEXT) AS "
            'STRUCT("type" INT, "size" INT, "indices" INT[], "values" DOUBLE[]))',
            'IF((x)."type" = 0, LIST_TRANSFORM(RANGE(width), LAMBDA i: COALESCE('
            '(x)."values"[LIST_POSITION((x)."indices", i)], 0)), (x)."values")',
        ),
        map_cell="IF(MAP_CONTAINS(x, k), x[k], 0)",
        barrier="UNNEST([x])",
        dot="LIST_DOT_PRODUCT(x, weights)",
    ),
    "postgres": Dialect(
        "postgres",
        keeps_columns="lateral",
        utc_text=_UTC_TEXT,
        number=(  # a real's text is rounded, so it is read as a real again
            "CASE WHEN PG_TYPEOF(x) = PG_TYPEOF(CAST(0 AS REAL)) "
            f"THEN CAST(CAST(x AS TEXT) AS REAL) ELSE {NUMBER_FROM_TEXT} END"
        ),
        type_name="CAST(PG_TYPEOF(x) AS TEXT)",
        max_columns=1_664,
    ),
    "snowflake": Dialect(
        "snowflake",
        keeps_columns="star",
        utc_text=(
            "IFF(type_name = 'timestamp_ntz', "
            "TO_CHAR(CAST(TO_VARIANT(x) AS TIMESTAMP_NTZ), 'YYYY-MM-DD HH24:MI:SS'), "
            "TO_CHAR(CONVERT_TIMEZONE('UTC', CAST(TO_VARIANT(x) AS TIMESTAMP_TZ)), "
            "'YYYY-MM-DD HH24:MI:SS'))"
        ),
        number="CAST(TO_VARIANT(x) AS DOUBLE)",
        type_name="LOWER(TYPEOF(TO_VARIANT(x)))",
    ),
    "bigquery": Dialect(
        "bigquery",
        keeps_columns="star",
        utc_text="REPLACE(CAST(x AS STRING), '+00', '')",
        number=NUMBER_FROM_TEXT,
        unreadable_name=r"[.`\\]",
        max_columns=10_000,
        max_length=1_000_000,
    ),
}
DIALECT = Option("spark", "The database's SQL.", str, choices=tuple(DIALECTS))
