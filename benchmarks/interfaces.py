"""Each feature through the job, `Reducer` and its class, on a small and a large new table."""

import secrets
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from scipy import sparse

import nmfspark
from benchmarks.harness import SCRATCH, emptied, timed
from nmfspark import Reducer, from_long
from nmfspark.sklearn.estimator import estimator_class
from nmfspark.workflows.export import export

_SIZES = (5_000, 500_000)
_K, _NUMBERS, _ITEMS, _LINES = 8, 40, 3_000, 12
_COLUMNS = [f"x{index}" for index in range(_NUMBERS)]
_LONG = ("id", "item", "value")


@dataclass(frozen=True)
class Feature:
    name: str
    table: str = "plain"
    method: str = "n2mfn2"
    k: int | str = _K
    shared: dict[str, Any] = field(default_factory=dict)  # spelt alike in all three
    options: dict[str, Any] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    weight: str | None = None
    label: str | None = None
    reasons: int = 0


FEATURES = [
    Feature("defaults"),
    Feature("categories", categorical=("region", "plan")),
    Feature("missing cells", "gaps"),
    Feature("row weights", weight="weight"),
    Feature("k = auto", k="auto"),
    Feature("supervision", options={"supervision": 1}, label="label"),
    Feature("anomalies, reasons", reasons=3),
    Feature("scale robust", shared={"scale": "robust"}),
    Feature("dn3mf", method="dn3mf"),
    Feature("nmf", method="nmf"),
    Feature("pca", method="pca"),
    Feature("long form", "lines"),
    Feature("ratings", "lines", shared={"absent": "missing"}),
]


def _tables(rows: int, random: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Measurements, amounts and flags; the same with gaps; and twelve lines for each row."""
    codes = random.exponential(size=(rows, _K)) * (random.random((rows, _K)) < 0.5)
    values = codes @ random.exponential(size=(_K, _NUMBERS)) + random.normal(size=(rows, _NUMBERS))
    values[:, :10] = np.exp(values[:, :10] / 4)
    values[:, -5:] = values[:, -5:] > np.quantile(values[:, -5:], 0.8, axis=0)
    others = {
        "id": np.arange(rows),
        "region": np.char.add("r", random.integers(30, size=rows).astype(str)),
        "plan": np.char.add("p", codes.argmax(axis=1).astype(str)),
        "weight": random.integers(1, 5, rows),
        "label": codes[:, 0] + random.normal(size=rows) > 1,
    }
    gaps = np.where(random.random(values.shape) < 0.1, np.nan, values)
    ids = np.repeat(np.arange(rows), _LINES)
    tastes = codes.argmax(axis=1)[ids] * (_ITEMS // _K)
    items = (tastes + random.geometric(0.01, len(ids))) % _ITEMS
    ratings = np.clip(np.rint(2 + codes[ids, items % _K] + random.normal(size=len(ids))), 1, 5)
    return {
        "plain": pd.DataFrame(values, columns=_COLUMNS).assign(**others),
        "gaps": pd.DataFrame(gaps, columns=_COLUMNS).assign(**others),
        "lines": pd.DataFrame(dict(zip(_LONG, (ids, items, ratings)))).drop_duplicates(
            ["id", "item"]
        ),
    }


def _through_the_job(feature: Feature, path: Path) -> None:
    shape: dict[str, Any] = {"long": _LONG}
    if feature.table != "lines":
        shape = {"id": "id", "features": _COLUMNS, "categorical": feature.categorical or None}
    own = {name: getattr(feature, name) for name in ("method", "k", "weight", "label", "reasons")}
    places = {"store": emptied("store"), "output": emptied("output")}
    nmfspark.train(path, options=feature.options, **shape, **own, **feature.shared, **places)


def _through_reducer(feature: Feature, rows: DataFrame) -> None:
    if feature.table == "lines":
        rows = from_long(rows, *_LONG)
    reducer = Reducer(
        method=feature.method,
        k=feature.k,
        options=feature.options,
        inputCols=["value"] if feature.table == "lines" else _COLUMNS,
        categoricalCols=list(feature.categorical) or None,
        weightCol=feature.weight,
        labelCol=feature.label,
        reasonsCol="reasons" if feature.reasons else None,
        **feature.shared,
    )
    scored = reducer.fit(rows).transform(rows)
    added = [name for name in scored.columns if name not in rows.columns]
    scored.select("id", *added).write.format("noop").mode("overwrite").save()


def _through_the_class(feature: Feature, table: pd.DataFrame) -> None:
    if feature.table == "lines":
        rows: Any = sparse.csr_array((table["value"], (table["id"], table["item"])))
    else:
        rows = table[[*_COLUMNS, *feature.categorical]]
    estimator = estimator_class(feature.method)(
        feature.k, categorical=feature.categorical or None, **feature.shared, **feature.options
    )
    label, weight = (table[name] if name else None for name in (feature.label, feature.weight))
    estimator.fit(rows, label, weight).transform(rows)
    if feature.reasons:
        estimator.reasons(rows, feature.reasons)


def _later_jobs(path: Path) -> dict[str, Callable[[], object]]:
    """What only the job does, with the store of the default fit."""
    _through_the_job(FEATURES[0], path)
    store = SCRATCH / "store"

    def exported() -> None:
        with redirect_stdout(StringIO()):
            export(store=store)

    return {
        "transform": lambda: nmfspark.transform(path, store=store, output=emptied("scores")),
        "report": lambda: nmfspark.write_report(store=store),
        "export": exported,
        "evaluate": lambda: nmfspark.evaluate(
            path, id="id", features=_COLUMNS, label="label", k=_K, store=store
        ),
    }


def interfaces(spark: SparkSession) -> None:
    """Seconds to fit and to score all rows, with 40 numbers or 12 lines in each row, k = 8"""
    seed = secrets.randbelow(10**6)
    for rows in _SIZES:
        tables, folder = _tables(rows, np.random.default_rng(seed)), emptied("interfaces")
        folder.mkdir()
        for name, table in tables.items():
            table.to_parquet(
                folder / f"{name}.parquet", index=False, row_group_size=len(table) // 4
            )
        later_jobs = _later_jobs(folder / "plain.parquet")  # its training warms the session
        print(f"  {f'{rows:,} rows, seed {seed}':<28}{'job':>8}{'Reducer':>8}{'class':>8}")
        for name, job in later_jobs.items():
            print(f"  {name:<28}{timed(job)[0]:8.2f}", flush=True)
        for feature in FEATURES:
            path = folder / f"{feature.table}.parquet"
            ways: list[tuple[Any, Any]] = [
                (_through_the_job, path),
                (_through_reducer, spark.read.parquet(str(path))),
                (_through_the_class, tables[feature.table]),
            ]
            seconds = [timed(partial(way, feature, given))[0] for way, given in ways]
            print(f"  {feature.name:<28}{''.join(f'{each:8.2f}' for each in seconds)}", flush=True)
