"""Columns of a DataFrame: long form as one map column, vectors' names, and names that clash."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType, StructField

from nmfspark.data.inference import resolve
from nmfspark.errors import InputError, quoted_list
from nmfspark.locations import quote
from nmfspark.options import Option
from nmfspark.spark.scan.long_form import LONG_FORMS, LongForm, feature_name
from nmfspark.spark.scan.ordinary import numbered

_REPEATS = Option("sum", "How repeated pairs combine.", str, choices=("sum", "mean"))


def from_long(
    frame: DataFrame,
    row: str | Sequence[str],
    feature: str,
    value: str,
    keep: Sequence[str] = (),
    repeats: str = "sum",
) -> DataFrame:
    """One row per `row`, whose column `value` maps each feature to its value. There is no pivot.

    A pair whose value is null is missing. Repeated pairs add up, or with `repeats="mean"`, which
    suits ratings and readings, are averaged.
    Columns in `keep`, such as a label, must be the same throughout a row.
    """
    combine = {"sum": F.sum, "mean": F.avg}[_REPEATS.checked(repeats, "repeats")]
    rows = resolve([row] if isinstance(row, str) else row, frame.columns)
    feature, value, *keep = resolve([feature, value, *keep], frame.columns)
    if feature == value or {feature, value} & {*rows, *keep}:
        raise InputError(
            f"In long form, the FEATURE {feature!r} and the VALUE {value!r} must be two columns, "
            "and neither can also be the ROW or the label."
        )
    if not isinstance(frame.schema[value].dataType, NumericType | BooleanType):
        raise InputError(
            f"The value column {value!r} is {frame.schema[value].dataType.simpleString()}, not "
            "numbers. Long form is given as ROW,FEATURE,VALUE."
        )
    keys = [F.col(quote(name)) for name in dict.fromkeys([*rows, *keep])]
    name = feature_name(F.col(quote(feature))).alias(feature)
    number = F.col(quote(value)).cast("double")
    # Both groupings hold `rows`, so one shuffle serves them.
    pairs = (
        frame.repartition(*keys[: len(rows)]).groupBy(*keys, name).agg(combine(number).alias(value))
    )
    entries = F.collect_list(F.struct(quote(feature), quote(value)))
    gathered = pairs.groupBy(*keys).agg(F.map_from_entries(entries).alias(value))
    lines = numbered(frame.select(*keys, quote(feature), number))
    LONG_FORMS[gathered] = LongForm(lines, len(set(rows)), repeats == "mean")
    return gathered


def element_names(field: StructField, width: int) -> tuple[str, ...]:
    """The names that VectorAssembler records for a vector's elements, if all have their own."""
    groups = field.metadata.get("ml_attr", {}).get("attrs", {}).values()
    names = {attribute["idx"]: attribute.get("name") for group in groups for attribute in group}
    found = tuple(names.get(index) or "" for index in range(width if names else 0))
    return found if all(found) and len(set(found)) == len(found) else ()


def require_new_names(added: Iterable[str], present: Iterable[str], remedy: str) -> None:
    taken = {name.casefold() for name in present}
    if clashes := [name for name in added if name.casefold() in taken]:
        raise InputError(f"The table already has the column(s) {quoted_list(clashes)}. {remedy}")
