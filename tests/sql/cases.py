"""Tables to train on and to score, and the comparison of a database's factors with numpy's."""

import datetime
import warnings
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa

from nmfspark.model.fitted import factor_names
from nmfspark.sklearn.estimator import estimator_class
from tests.tables import planted

AWKWARD = [
    "it's",
    "back\\slash\\",
    '"; DROP TABLE t; --',
    "{{ 7 * 7 }}",
    "${env:HOME}",
    "é\n*/",
    "",
]
CASH, PLAN = 'Cash "out" `a.b` \\ -- é', "plan's {{ x }} {% y {#"
LONG = ("row id", "select", "Value")


def fitted(rows, method="n2mfn2", k=3, **parameters):
    estimator = estimator_class(method)(k, random_state=0, **parameters)
    if "max_epochs" in estimator.get_params():
        estimator.set_params(max_epochs=3)
    labels = np.arange(len(rows)) % 4 if estimator._requires_y() else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit need not be good
        return estimator.fit(rows, labels)


def with_ids(rows):
    return rows.add_column(0, "id", pa.array(np.arange(len(rows))))


def holed(values, random, share, kind=None):
    return pa.array(values, kind, mask=random.random(len(values)) < share)


def mixed(rows=120, seed=0, gaps=0.05, unseen=()):
    """Numbers of every type, one with a long tail, and a category, all with missing cells."""
    random, values = np.random.default_rng(seed), planted(rows, 5, seed=seed)
    values[random.random(rows) < gaps, 1] = np.nan
    return pa.table(
        {
            CASH: holed(np.exp(2 * values[:, 0]) * random.choice([-1, 1, 1], rows), random, gaps),
            "select": holed(values[:, 1], random, gaps),
            "latitude": holed(np.float32(40.7 + values[:, 2] / 100), random, gaps),
            "visits": holed(np.int64(values[:, 3] * 10), random, gaps),
            "active": holed(values[:, 4] > 0.5, random, gaps),
            PLAN: holed(random.choice([*AWKWARD, *unseen], rows).tolist(), random, gaps),
        }
    )


@cache
def mixed_model(method="n2mfn2", **parameters):
    return fitted(mixed(), method, categorical=[PLAN], **parameters)


def new_mixed():
    return mixed(60, seed=1, gaps=0.2, unseen=["IT'S", "new"])


def typed_categories():
    """A table to train on, and one with the same categories in other types, and some new ones."""
    times = [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 9, 30), None]
    utc = [time and time.replace(tzinfo=datetime.UTC) for time in times]
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    prices = [Decimal("1.50"), Decimal("7.00"), Decimal("9.99")]
    pairs = {
        "whole": ([7, 10_000_000, 0], [7.0, 1e7, np.nan]),
        "fraction": ([1.5, 7.0, 1e-4], pa.array(prices, pa.decimal128(9, 2))),
        "small": ([1.5, 1e-5, 1e-4], [1e-4, 1e-5, 2.0]),
        "code": (["007", "7", "8"], ["007", "7.0", "7"]),
        "padded": (["007", "8", "x"], [7, 8, 9]),
        "flag": ([True, False, True], ["T", "0", "maybe"]),
        "bit": ([1, 0, 0], [True, False, None]),
        "utc": (pa.array(utc, pa.timestamp("us", "UTC")),) * 2,
        "naive": (times, times),
        "day": (days, days[::-1]),
    }
    random = np.random.default_rng(0)
    return [
        pa.table({n: pa.array(p[side]).take(random.integers(0, 3, 40)) for n, p in pairs.items()})
        for side in (0, 1)
    ]


def lines(rows=40, seed=0, features=(*AWKWARD, None)):
    """Long form, with repeated pairs, null ids, null and NaN values, and negative ones."""
    random, count = np.random.default_rng(seed), rows * 6
    values = np.where(random.random(count) < 0.03, np.nan, np.round(random.gamma(1, 3, count)) - 1)
    ids = holed(random.integers(0, rows, count), random, 0.02)
    names = pa.array(features).take(random.integers(0, len(features), count))
    return pa.table([ids, names, holed(values, random, 0.1)], LONG)


def gathered(lines):
    """What `from_long` gives, sorted by id."""
    rows = {}
    for row, feature, value in zip(*lines.to_pydict().values()):
        cells, name = rows.setdefault(row, {}), "(null)" if feature is None else str(feature)
        known = [each for each in (cells.get(name), value) if each is not None]
        cells[name] = sum(known) if known else None
    maps = [list(rows[row].items()) for row in sorted(rows, key=lambda row: (row is None, row))]
    return pa.table({LONG[2]: pa.array(maps, pa.map_(pa.string(), pa.float64()))})


def assert_scores(scored, estimator, rows, columns):
    """`scored` has `columns`, of which the first orders it, and then what numpy gives `rows`."""
    factors, expected = factor_names(estimator.n_components_), estimator.transform(rows)
    assert list(scored.columns) == [*columns, *factors, "top_factor"]
    scored = scored.sort_values(columns[0])
    np.testing.assert_allclose(scored[factors].to_numpy(float), expected, rtol=0, atol=1e-5)
    # Rounding may break an exact tie either way.
    leads = expected - estimator.model_.explanations.segments.baseline
    gaps = leads.max(axis=1, keepdims=True) - leads
    clear = ~((gaps > 0) & (gaps < 1e-9)).any(axis=1)
    assert (scored["top_factor"].to_numpy() == estimator.top_factors(rows))[clear].all()


def assert_same(database, estimator, rows):
    database.load(table := with_ids(rows))
    scored = database.query(estimator.to_sql("t", database.dialect))
    assert_scores(scored, estimator, rows, table.column_names)


def assert_same_in_long_form(database, estimator, lines):
    database.load(lines)
    scored = database.query(estimator.to_sql("t", database.dialect, long=LONG))
    assert_scores(scored, estimator, gathered(lines), LONG[:1])
