"""Find the layout of a table: the kind of each feature column, its width and its vocabulary."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

import pyarrow as pa

from nmfspark.data.arrow import as_text, is_vector, map_entries
from nmfspark.data.columns import FeatureColumn, Kind
from nmfspark.data.labels import is_quantity, may_be_quantity
from nmfspark.data.layout import FeatureLayout
from nmfspark.errors import InputError, quoted_list, unknown_name
from nmfspark.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_FEATURES

Vocabularies: TypeAlias = dict[str, set[str]]


def is_number(arrow_type: pa.DataType) -> bool:
    return may_be_quantity(arrow_type) or pa.types.is_boolean(arrow_type)


def is_row_label(name: str) -> bool:
    """Whether this is a name that pandas gives its index on the way through Parquet or CSV."""
    return bool(re.fullmatch(r"__index_level_\d+__|Unnamed: 0(\.\d+)*", name))


def kind_of(arrow_type: pa.DataType) -> Kind | None:
    """How a column of this type holds numbers, if it does."""
    if is_number(arrow_type) or pa.types.is_null(arrow_type):
        return "number"
    if is_vector(arrow_type):
        return "vector"
    if pa.types.is_map(arrow_type):
        usable = is_number(arrow_type.item_type) and not pa.types.is_nested(arrow_type.key_type)
        return "entries" if usable else None
    is_list = isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return "array" if is_list and is_number(arrow_type.value_type) else None


def resolve(wanted: Iterable[str], present: Sequence[str], role: str = "column") -> list[str]:
    """The table's own spelling of each name: as in Spark, letter case matters only in a tie."""
    spellings: dict[str, list[str]] = {}
    for name in present:
        spellings.setdefault(name.casefold(), []).append(name)
    found = []
    for name in wanted:
        alike = spellings.get(name.casefold(), [])
        matches = [spelling for spelling in alike if spelling == name] or alike
        if not matches:
            raise unknown_name(role, name, present)
        if len(matches) > 1:
            raise InputError(f"The table has {len(matches)} columns named {name!r}. Rename them.")
        found.append(matches[0])
    return found


def infer_layout(
    schema: pa.Schema,
    columns: Sequence[str],
    categorical: Collection[str],
    label: str | None,
    *,
    find_vocabularies: Callable[[Sequence[str]], Vocabularies],
    find_elements: Callable[[str], tuple[int, tuple[str, ...]]],
    if_few: Collection[str] = (),
    numeric_label: bool = False,
) -> FeatureLayout:
    """The layout of `columns`. The two finders read data, and are called only when needed.

    `find_elements` gives the length of a column's first array or vector (0 if it has none), and
    its elements' names if they have any. A column in `if_few` is a category if
    `find_vocabularies` gives its values, and is otherwise left out. The label is classes, unless
    `numeric_label` is set and it has many numbers.
    """
    categorical = {*categorical, *if_few}
    kinds = {name: _kind(schema.field(name), name in categorical) for name in columns}
    _refuse_too_many(len(columns), MAX_COLUMNS, "feature columns", "Pack them into one array")
    encoded = [name for name, kind in kinds.items() if kind in ("category", "entries")]
    vocabularies: Vocabularies = {}
    label_kind: Kind = "category"
    if label is not None:
        _kind(field := schema.field(label), categorical=True)
        if numeric_label and label in columns:
            raise InputError(
                f"The label {label!r} is also a feature, so scoring would need the answer. Take it "
                "out of the features."
            )
        if numeric_label and may_be_quantity(field.type):
            vocabularies = find_vocabularies([label])  # alone, as it may stop at the cap
            if is_quantity(field.type, len(vocabularies.get(label, ()))):
                label_kind = "number"
        else:
            encoded.append(label)
    vocabularies |= find_vocabularies(encoded) if encoded else {}
    kinds = {n: kind for n, kind in kinds.items() if n in vocabularies or n not in if_few}

    def describe(name: str, kind: Kind) -> FeatureColumn:
        if kind == "number":
            return FeatureColumn(name)
        if kind in ("array", "vector"):
            source = FeatureColumn(name, kind, *find_elements(name))
        else:
            values = _in_order(name, vocabularies.get(name, set()), _cap(schema.field(name).type))
            source = FeatureColumn(name, kind, len(values), values)
        if not source.width:
            raise InputError(
                f"Column {name!r} has no values, or the table has 0 rows. Leave the column out, or "
                "check the input, its filter and any weights."
            )
        return source

    inputs = tuple(describe(name, kind) for name, kind in kinds.items())
    layout = FeatureLayout(inputs, None if label is None else describe(label, label_kind))
    _refuse_too_many(layout.width, MAX_FEATURES, "features", "Drop or hash the rare ones")
    if repeated := [name for name, times in Counter(layout.features).items() if times > 1]:
        raise InputError(
            f"Several features would be named {quoted_list(repeated)}. Rename a column."
        )
    return layout


def locate(layout: FeatureLayout, present: Sequence[str]) -> list[str]:
    """A model's columns, as a table to score spells them."""
    known = {name.casefold() for name in present}
    if absent := [name for name in layout.columns if name.casefold() not in known]:
        raise InputError(f"The table lacks the model's feature(s) {quoted_list(absent)}. Add them.")
    return resolve(layout.columns, present)


def check_types(layout: FeatureLayout, fields: Iterable[pa.Field]) -> None:
    """Refuse columns to score, in the layout's order, that cannot be read as the model's were."""
    for source, found in zip(layout.inputs, fields):
        kinds = {_kind(found, source.kind == "category"), source.kind}
        if len(kinds) > 1 and kinds != {"array", "vector"}:
            raise InputError(
                f"Column {source.column!r} is {found.type}, but the model read it as "
                f"{source.kind}. Cast it to the type that it had in training."
            )


def vocabularies_of(batches: Iterable[pa.RecordBatch]) -> Vocabularies:
    """The distinct values, or map keys, of every column. Stops once one is past its cap."""
    found: Vocabularies = {}
    for batch in batches:
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            values = map_entries(column)[0] if pa.types.is_map(column.type) else column
            found.setdefault(name, set()).update(as_text(values).unique().drop_null().to_pylist())
            if len(found[name]) > _cap(column.type):
                return found
    return found


def _kind(field: pa.Field, categorical: bool) -> Kind:
    if categorical and not pa.types.is_nested(field.type):
        return "category"
    if categorical:
        raise InputError(f"Column {field.name!r} is {field.type}, which cannot be a category.")
    if kind := kind_of(field.type):
        return kind
    raise InputError(
        f"Column {field.name!r} is {field.type}, not numbers. Cast it, leave it out, or name it "
        "as categorical."
    )


def _cap(arrow_type: pa.DataType) -> int:
    return MAX_FEATURES if pa.types.is_map(arrow_type) else MAX_CATEGORIES


def _in_order(column: str, values: set[str], cap: int) -> tuple[str, ...]:
    if len(values) > cap:
        raise InputError(
            f"Column {column!r} has more than {cap:,} distinct values, the limit. Group its rare "
            "values, or leave it out if it is an identifier."
        )
    numbered = all(value.isdecimal() for value in values)
    return tuple(sorted(values, key=lambda value: (int(value) if numbered else 0, value)))


def _refuse_too_many(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}; the limit is {limit:,}. {remedy}.")
