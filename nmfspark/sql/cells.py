"""A table's cells in SQL, read as `data/columns.py` reads them and scaled as `Scaling` does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from sqlglot import exp

from nmfspark.blocks.matrix import Array
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.columns import BOOLEANS, FeatureColumn
from nmfspark.data.scaling import Scaling
from nmfspark.errors import InputError
from nmfspark.sql.dialects import NUMBER_FROM_TEXT
from nmfspark.sql.steps import Steps
from nmfspark.sql.syntax import Expr, Syntax, lookup, number, text

INFINITY = "CAST('inf' AS DOUBLE)"
LONG_FORM = "give the table in long form, with long=(ROW, FEATURE, VALUE)"
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:.*)?")
_EXACT_BELOW = 2**53  # larger whole numbers can share a double


def scaled(
    sql: Syntax, scaling: Scaling, x: Expr, parameter: Callable[[Array], Expr | float]
) -> Expr:
    """z, or null for a missing cell. `parameter` takes this cell's number from each feature's."""
    formula, arrays = "(x - shift) * gain", {"shift": scaling.shift, "gain": scaling.gain}
    if scaling.knee is not None:  # Spark's ASINH loses its digits below 0
        formula = "(SIGN(x) * ASINH(ABS(x) / knee) - shift) * gain"
        arrays["knee"] = scaling.knee
    elif isinstance(scaling, AutoScaling) and (tail := parameter(scaling.tail)):
        damped = "(SIGN(x - origin) * LN(1 + ABS(x - origin) / tail) * tail + lead) * gain"
        varies = isinstance(tail, Expr)
        formula = f"CASE WHEN tail > 0 THEN {damped} ELSE {formula} END" if varies else damped
        origin = scaling.origin
        arrays |= {"origin": origin, "tail": scaling.tail, "lead": origin - scaling.shift}
    parts = {name: parameter(array) for name, array in arrays.items()}
    # NaN fails this test everywhere, whether it sorts above infinity or not at all.
    return sql(f"CASE WHEN ABS(x) < {INFINITY} THEN {formula} END", x=x, **parts)


def as_numbers(names: Iterable[str]) -> list[float]:
    """Those of the names that are numbers which a double holds exactly enough."""
    numbers = (float(name) for name in names if _NUMBER.fullmatch(name))
    return [value for value in numbers if abs(value) < _EXACT_BELOW]


def category_code(sql: Syntax, source: FeatureColumn, column: Expr) -> Expr:
    """The value's place in the vocabulary, or null. `source.codes` says which spellings match."""

    def known(values: list, literal: Callable[..., Expr]) -> list[tuple[Expr, Expr]]:
        codes = source.codes(pa.array(values)) if values else ()
        return [(literal(v), exp.Literal.number(c)) for v, c in zip(values, codes) if c >= 0]

    spelt = sql("CAST(x AS TEXT)", x=column)
    if any(map(_DATE.fullmatch, source.names)):
        spelt = sql(
            "CASE WHEN is_time THEN REPLACE(utc, ' 00:00:00', '') ELSE spelt END",
            is_time=sql.has_type(column, "^(timestamp|datetime).*$"),
            utc=sql(sql.dialect.utc_text, x=column, type_name=sql.type_name(column)),
            spelt=spelt,
        )
    matches = [lookup(spelt, known(list(source.names), text))]
    if source.is_boolean:
        words = known([*BOOLEANS, "1.0", "0.0"], text)
        matches.append(lookup(sql("LOWER(CAST(x AS TEXT))", x=column), words))
    if numbers := known(sorted({0.0, 1.0, *as_numbers(source.names)}), number):
        by_value = lookup(sql(NUMBER_FROM_TEXT, x=column), numbers)
        matches.append(sql("CASE WHEN a THEN b END", a=sql.has_type(column), b=by_value))
    return exp.Coalesce(this=matches[0], expressions=matches[1:]) if matches[1:] else matches[0]


def unpacked(steps: Steps, source: FeatureColumn, column: Expr) -> list[Expr]:
    """What to name in the first step, for `packed_cells` to read in the next."""
    sql, dialect = steps.sql, steps.sql.dialect
    if source.kind == "vector" and dialect.vector:
        return [sql(form, x=column) for form in dialect.vector[:2]]
    if source.kind != "entries":
        return [column]
    if not dialect.map_cell:
        raise InputError(
            f"The column {source.column!r} is a map, which the {dialect.name} SQL cannot read. "
            f"Instead, {LONG_FORM}."
        )
    other_keys = sql.has_type(column, "^map.(double|float|decimal|timestamp).*$")
    return [sql("CAST(x AS MAP<TEXT, DOUBLE>)", x=column), other_keys]


def packed_cells(steps: Steps, source: FeatureColumn, forms: list[Expr]) -> tuple[list[Expr], Expr]:
    """The cells of an array, vector or map, and whether the row cannot be scored."""
    sql, dialect = steps.sql, steps.sql.dialect
    if source.kind == "entries":
        assert dialect.map_cell
        return [sql(dialect.map_cell, x=forms[0], k=text(key)) for key in source.names], forms[1]
    cells, width = forms[0], exp.Literal.number(source.width)
    size = sql("COALESCE(n, 0)", n=exp.ArraySize(this=cells.copy()))
    if source.kind == "vector" and dialect.vector:
        filled = sql(dialect.vector[2], x=forms[1], width=width)
        cells = steps.add("v", sql("COALESCE(a, b)", a=cells, b=filled))
        size = sql("COALESCE((x).size, n)", x=forms[1], n=exp.ArraySize(this=cells.copy()))
    places = map(exp.Literal.number, np.arange(source.width) + 1)
    elements = (
        exp.Bracket(this=cells.copy(), expressions=[n], offset=1, safe=True) for n in places
    )
    ragged = sql("x IS NOT NULL AND size <> width", x=cells, size=size, width=width)
    return [*map(sql.number_of, elements)], ragged
