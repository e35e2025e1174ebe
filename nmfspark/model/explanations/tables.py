"""A model's factors and segments as tables: for notebooks, for the store and for the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from nmfspark.model.explanations.descriptions import descriptions, sources_of
from nmfspark.model.explanations.effects import effect_texts
from nmfspark.model.fitted import Model, factor_names

if TYPE_CHECKING:
    import pandas as pd

ONE_PER_FACTOR = "rank = 1"  # a SQL condition on `stored_profiles`


def factor_table(model: Model) -> pd.DataFrame:
    """One row per factor: name, description, share of the rows, and stability if measured."""
    import pandas as pd  # executors load this module, and need no pandas

    index = factor_names(model.k)
    columns = {
        "name": [given or own for given, own in zip(model.given_names, index)],
        "description": descriptions(model),
        "share": model.require_explanations().segments.shares,
        "stability": np.nan if model.stabilities is None else model.stabilities,
    }
    if effects := effect_texts(model):
        columns["label_effect"] = effects
    return pd.DataFrame(columns, index)


def profile_table(model: Model) -> pd.DataFrame:
    """k × features: each segment's means in the table's units, and its share of each category."""
    import pandas as pd

    means = model.require_explanations().segments.means
    return pd.DataFrame(means, factor_names(model.k), profiled_features(model), copy=True)


def profile_rows(model: Model) -> pa.Table:
    """One row for each segment and feature, then for each of the label's rates."""
    explanations = model.require_explanations()
    segments, labels, k = explanations.segments, explanations.labels, model.k
    sources = sources_of(model.layout, segments.features)
    kinds = ["category" if source.kind == "category" else "number" for source in sources]
    rates = np.empty((k + 1, 0)) if explanations.label_means is None else explanations.label_means
    unranked, width = np.full((k, len(labels)), np.nan), len(kinds) + len(labels)
    ranks = np.argsort(-np.abs(segments.contrast), kind="stable").argsort() + 1
    columns = {
        "factor": np.repeat(np.arange(1, k + 1, dtype=np.int32), width),
        "rows": np.repeat(np.rint(segments.rows).astype(np.int64), width),
        "share": np.repeat(segments.shares, width),
        "feature": [*profiled_features(model), *labels] * k,
        "kind": (kinds + ["label"] * len(labels)) * k,
        "value": np.hstack([segments.means, rates[:k]]).ravel(),
        "overall": np.tile(np.append(segments.overall, rates[k]), k),
        "contrast": np.hstack([segments.contrast, unranked]).ravel(),
    }
    table = pa.table({name: pa.array(cells, from_pandas=True) for name, cells in columns.items()})
    rank = pa.array(np.hstack([ranks, unranked]).ravel(), from_pandas=True)
    return table.append_column("rank", rank.cast(pa.int32()))


def stored_profiles(model: Model) -> pa.Table:
    """A store's table `profiles`: `profile_rows`, each with its factor's name and description."""
    rows, factors = profile_rows(model), factor_table(model)
    kinds = {"name": pa.string(), "description": pa.string(), "stability": pa.float64()}
    for place, (name, kind) in enumerate(kinds.items(), 1):
        cells = pa.array(factors[name].tolist(), kind, from_pandas=True)
        rows = rows.add_column(place, name, cells.take(rows["factor"].to_numpy() - 1))
    return rows


def with_stored_names(model: Model, names: Mapping[int, str]) -> Model:
    """`model` with the names in `profiles`, where a factor without one is called by its number."""
    plain = factor_names(model.k)
    return model.named({n: None if name == plain[n - 1] else name for n, name in names.items()})


def commonest_categories(model: Model) -> list[dict[str, tuple[str, float]]]:
    """For each segment: every categorical column's commonest value, and its share of the rows."""
    segments = model.require_explanations().segments
    found: list[dict[str, tuple[str, float]]] = [{} for _ in range(model.k)]
    for source, span in model.layout.categories:
        start, stop = np.searchsorted(segments.features, [span.start, span.stop])
        for commonest, shares in zip(found, np.nan_to_num(segments.means[:, start:stop])):
            if shares.any():
                value = source.names[segments.features[start + shares.argmax()] - span.start]
                commonest[source.column] = value, float(shares.max())
    return found


def profiled_features(model: Model) -> list[str]:
    features = model.layout.features
    return [features[index] for index in model.require_explanations().segments.features]
