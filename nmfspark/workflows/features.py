"""Which columns are features, from the settings and the table's schema."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from pyspark.sql import DataFrame
from pyspark.sql.types import NullType, StringType, StructField

from nmfspark.data.columns import Kind
from nmfspark.data.few_values import MAX_FEW_VALUES
from nmfspark.data.inference import is_row_label, kind_of, resolve
from nmfspark.data.layout import FeatureLayout
from nmfspark.errors import InputError, quoted_list
from nmfspark.spark.engine.packing import layout_of
from nmfspark.spark.engine.vocabularies import few_in_first_rows
from nmfspark.spark.engine.weights import fitted_rows, weight_column
from nmfspark.spark.runtime.arrow_types import arrow_field
from nmfspark.workflows.settings import FeatureSettings

log = logging.getLogger(__name__)

_PACKED = "an array, vector or map; see --features"
_NOT_NUMERIC = "not numeric; see --categorical"
_AUTO = "auto"
_ID_NAMES = ("id", "*_id")


@dataclass(frozen=True)
class Columns:
    """Names as the table spells them."""

    ids: list[str]
    label: str | None
    features: list[str]
    categorical: list[str]
    if_few: Sequence[str] = ()  # text among `features` that `--categorical auto` may leave out
    unused_text: Sequence[str] = ()  # left out only because it is text
    weight: str | None = None

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.ids, *filter(None, [self.label])]))


def is_feature_name(settings: FeatureSettings, name: str) -> bool:
    """Whether a column of this name is wanted as numbers, should it hold them."""
    if settings.long:
        return name.casefold() == settings.long[-1].casefold()
    return not (_reason_by_name(settings, name) or _matches(name, settings.categorical))


def holds_numbers(settings: FeatureSettings, weight: str | None, name: str) -> bool:
    return name.casefold() == (weight or "").casefold() or is_feature_name(settings, name)


def choose_columns(
    frame: DataFrame, settings: FeatureSettings, weight: str | None = None
) -> Columns:
    names = frame.columns
    ids = list(dict.fromkeys(resolve(settings.ids, names, "id column")))
    label = resolve([settings.label], names, "label")[0] if settings.label else None
    if settings.long:
        return Columns(
            ids, label, resolve(settings.long[-1:], names), [], weight=weight_column(frame, weight)
        )
    weight = weight_column(
        frame, weight, [*(settings.features or ()), *(settings.categorical or ())]
    )
    spelt = {name.casefold() for name in names}
    named = [name for name in settings.categorical or () if name.casefold() != _AUTO]
    is_auto = _names(_AUTO, settings.categorical) and _AUTO not in spelt  # a column's name wins
    for pattern in (*(settings.features or ()), *(settings.exclude or ()), *named):
        if pattern.casefold() not in spelt and not any(_matches(n, [pattern]) for n in names):
            resolve([pattern], names)  # raises, suggesting the nearest

    features, categorical, packed, if_few, unused_text = [], [], [], [], []
    any_feature = replace(settings, features=None)  # like named categories, auto adds to --features
    left_out: dict[str, list[str]] = {}
    for field in (each for each in frame.schema.fields if each.name != weight):
        name, kind = field.name, _kind(field)
        reason = _reason_by_name(settings, name)
        is_text = isinstance(field.dataType, StringType)
        in_full = _names(name, settings.features)
        if reason is None and (
            _matches(name, settings.categorical) or (is_auto and is_text and in_full)
        ):
            categorical.append(name)
        elif is_auto and is_text and _reason_by_name(any_feature, name) is None:
            reason = None
            if_few.append(name)
        elif reason is None and kind != "number" and not in_full:
            if kind is None:
                reason = _NOT_NUMERIC
                unused_text += [name] * is_text
            elif not settings.features:
                reason = _PACKED
                packed.append(name)
        if reason is None:
            features.append(name)
        elif name not in (*ids, label):
            left_out.setdefault(reason, []).append(name)

    if features == if_few and len(packed) == 1:  # the table's one vector is plainly what is meant
        features = [*left_out.pop(_PACKED), *if_few]
    for reason, columns in left_out.items():
        log.info("Left out (%s): %s", reason, quoted_list(columns, most=len(columns)))
    if not features:
        raise InputError(
            f"No column is left as a feature, of {quoted_list(names)}. Name some with "
            "--features or --categorical, or give --categorical auto."
        )
    return Columns(ids, label, features, categorical, if_few, unused_text, weight)


def notes_on_unused_text(frame: DataFrame, columns: Columns) -> list[str]:
    """For the summary: the suggestion of `--categorical auto`, if it would add something."""
    if not (few := few_in_first_rows(frame, columns.unused_text)):
        return []
    flag = (
        "name them in --categorical" if _names(_AUTO, frame.columns) else "give --categorical auto"
    )
    return [f"Text with few values was left out: {quoted_list(few)}. To use it, {flag}."]


def layout_for(
    frame: DataFrame,
    columns: Columns,
    settings: FeatureSettings,
    label: str | None,
    numeric_label: bool = False,
) -> FeatureLayout:
    """`label` is the label column if a method is to learn from it."""
    rows = fitted_rows(frame, columns.weight)
    layout = layout_of(
        rows, columns.features, columns.categorical, label, columns.if_few, numeric_label
    )
    if not layout.inputs:
        raise InputError(
            f"No column is left as a feature: {quoted_list(columns.if_few)} look like ids or free "
            "text, or the table has 0 rows. Name the categories in --categorical."
        )
    if many := [name for name in columns.if_few if name not in layout.columns]:
        reason = f"text whose values are over {MAX_FEW_VALUES}, or seldom repeat"
        log.info("Left out (%s): %s", reason, quoted_list(many, most=len(many)))
    if not settings.long:
        return layout
    (entries,) = layout.inputs  # the wildcards choose among its keys
    names = tuple(
        name
        for name in entries.names
        if _matches(name, settings.features or ["*"]) and not _matches(name, settings.exclude)
    )
    if not names:
        raise InputError(f"--features and --exclude leave none of {quoted_list(entries.names)}.")
    return replace(layout, inputs=(replace(entries, width=len(names), names=names),))


def _kind(field: StructField) -> Kind | None:
    try:
        return None if isinstance(field.dataType, NullType) else kind_of(arrow_field(field).type)
    except InputError:  # Arrow has no such type
        return None


def _reason_by_name(settings: FeatureSettings, name: str) -> str | None:
    """Why the settings leave a column out, whatever its type."""
    named = _names(name, settings.features) or _names(name, settings.categorical)
    if _matches(name, settings.exclude):
        return "--exclude"
    if named:
        return None
    if _names(name, [*settings.ids, *filter(None, [settings.label])]):
        return "the id or the label"
    if _matches(name, settings.categorical):
        return None
    if settings.features and not _matches(name, settings.features):
        return "not in --features"
    if is_row_label(name):
        return "pandas' row labels; see --features"
    return "named like an id; see --features" if _matches(name, _ID_NAMES) else None


def _names(name: str, patterns: Sequence[str] | None) -> bool:
    return name.casefold() in _parsed(tuple(patterns or ()))[0]


def _matches(name: str, patterns: Sequence[str] | None) -> bool:
    in_full, wildcards = _parsed(tuple(patterns or ()))
    return name.casefold() in in_full or any(fnmatchcase(name.casefold(), w) for w in wildcards)


@lru_cache(maxsize=16)
def _parsed(patterns: tuple[str, ...]) -> tuple[set[str], list[str]]:
    """All the patterns as a set, since there may be thousands, and those with wildcards."""
    folded = {pattern.casefold() for pattern in patterns}
    # Only * and ? are wildcards: brackets are common in names, as in "size [m]".
    return folded, [text.replace("[", "[[]") for text in folded if "*" in text or "?" in text]
