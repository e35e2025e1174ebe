"""Which columns are features, from the settings and the table's schema."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from pyspark.sql import DataFrame
from pyspark.sql.types import NullType, StructField

from nmfspark.data.columns import Kind
from nmfspark.data.inference import is_row_label, kind_of, resolve
from nmfspark.data.layout import FeatureLayout
from nmfspark.errors import InputError, quoted_list
from nmfspark.spark.engine.packing import layout_of
from nmfspark.spark.runtime.arrow_types import arrow_field
from nmfspark.workflows.settings import FeatureSettings

log = logging.getLogger(__name__)

_PACKED = "an array, vector or map; see --features"
_ID_NAMES = ("id", "*_id")


@dataclass(frozen=True)
class Columns:
    """Names as the table spells them."""

    ids: list[str]
    label: str | None
    features: list[str]
    categorical: list[str]

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.ids, *filter(None, [self.label])]))


def is_feature_name(settings: FeatureSettings, name: str) -> bool:
    """Whether a column of this name is wanted as numbers, should it hold them."""
    if settings.long:
        return name.casefold() == settings.long[-1].casefold()
    return not (_reason_by_name(settings, name) or _matches(name, settings.categorical))


def choose_columns(frame: DataFrame, settings: FeatureSettings) -> Columns:
    names = frame.columns
    ids = list(dict.fromkeys(resolve(settings.ids, names, "id column")))
    label = resolve([settings.label], names, "label")[0] if settings.label else None
    if settings.long:
        return Columns(ids, label, resolve(settings.long[-1:], names), [])
    spelt = {name.casefold() for name in names}
    for patterns in (settings.features, settings.exclude, settings.categorical):
        for pattern in patterns or ():
            if pattern.casefold() not in spelt and not any(_matches(n, [pattern]) for n in names):
                resolve([pattern], names)  # raises, suggesting the nearest

    features, categorical, packed = [], [], []
    left_out: dict[str, list[str]] = {}
    for field in frame.schema.fields:
        name, kind = field.name, _kind(field)
        reason = _reason_by_name(settings, name)
        if reason is None and _matches(name, settings.categorical):
            categorical.append(name)
        elif reason is None and kind != "number" and not _names(name, settings.features):
            if kind is None:
                reason = "not numeric; see --categorical"
            elif not settings.features:
                reason = _PACKED
                packed.append(name)
        if reason is None:
            features.append(name)
        elif name not in (*ids, label):
            left_out.setdefault(reason, []).append(name)

    if not features and len(packed) == 1:  # the table's one vector is plainly what is meant
        features = left_out.pop(_PACKED)
    for reason, columns in left_out.items():
        log.info("Left out (%s): %s", reason, quoted_list(columns, most=len(columns)))
    if not features:
        raise InputError(
            f"No column is left as a feature, of {quoted_list(names)}. Name some with "
            "--features or "
            "--categorical."
        )
    return Columns(ids, label, features, categorical)


def layout_for(
    frame: DataFrame, columns: Columns, settings: FeatureSettings, label: str | None
) -> FeatureLayout:
    """`label` is the label column if a method is to learn from it."""
    layout = layout_of(frame, columns.features, columns.categorical, label)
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
