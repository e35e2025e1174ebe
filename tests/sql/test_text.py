"""What needs no database: other dialects, dbt, refusals and imports."""

import subprocess
import sys
from dataclasses import replace

import jinja2
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp

from nmfspark import InputError
from nmfspark.numerics.activations import ACTIVATIONS
from nmfspark.sklearn.estimator import Estimator
from nmfspark.sql import encoder
from nmfspark.sql.dialects import DIALECTS
from tests.sql import cases
from tests.sql.cases import fitted, mixed_model, new_mixed
from tests.tables import planted

NAME = "big */ spenders {{ 1 / 0 }}\n; DROP TABLE t; /* {# ${x}"


def with_column(name):
    return fitted(pa.table(list(planted(30, 2).T), [name, "b"]), "pca", 1)


@pytest.mark.parametrize("dialect", ["databricks", "snowflake", "bigquery"])
def test_the_dialects_that_are_not_run_parse_as_one_select(dialect):
    trained, _ = cases.typed_categories()
    mixed = cases.mixed().drop_columns(cases.CASH)  # BigQuery allows no such name
    packed = trained.select(["fraction", "utc"]).append_column("v", [planted(40, 2).tolist()])
    for estimator, long in [
        (fitted(mixed, categorical=[cases.PLAN]), None),
        (fitted(packed, "pca", categorical=["fraction", "utc"], scale="robust"), None),
        (fitted(cases.gathered(cases.lines()), scale="counts"), cases.LONG),
    ]:
        (query,) = sqlglot.parse(estimator.to_sql("db.t", dialect, long), dialect)
        assert query.named_selects[-4:] == ["factor_1", "factor_2", "factor_3", "top_factor"]
        quoted = {each.name for each in query.find_all(exp.Identifier) if each.quoted}
        assert quoted == set(long or estimator.feature_names_in_)


def test_dbt_expands_only_the_table(database):
    estimator = Estimator.of(mixed_model().model_.named({2: NAME}))
    template = estimator.to_sql("{{ ref('customers') }}", database.dialect)
    rendered = jinja2.Template(template).render(ref={"customers": "t"}.get)
    assert "big * / spenders" in rendered and estimator.factors_.description.iloc[0][:5] in rendered
    database.load(table := cases.with_ids(new_mixed()))
    cases.assert_scores(database.query(rendered), estimator, new_mixed(), table.column_names)


def test_a_table_is_named_as_a_query_would_name_it():
    model = with_column("a")
    assert "FROM delta.`/a b/t`" in model.to_sql("delta.`/a b/t`")
    assert 'FROM Sales."My table"' in model.to_sql('Sales."My table"', "postgres")
    assert "FROM `my-project`.`a`.`t`" in model.to_sql("`my-project.a.t`", "bigquery")


@pytest.mark.parametrize(
    "table", ["", "my table", "t; DROP TABLE t", "t JOIN u ON TRUE", "f(1)", "{{ run('x') }}", None]
)
def test_anything_but_a_name_is_refused_as_the_table(table):
    with pytest.raises(InputError, match="is not a table's name"):
        with_column("a").to_sql(table, "duckdb")


@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("${env:HOME}", "spark"),
        ("{% endraw %}", "duckdb"),
        ("Factor_1", "postgres"),
        ("a.b", "bigquery"),
        ("", "duckdb"),
    ],
)
def test_a_column_that_cannot_be_named_safely_is_refused(name, dialect):
    with pytest.raises(InputError, match="Rename"):
        with_column(name).to_sql("t", dialect)


@pytest.mark.parametrize(
    ("method", "options"), [("nmf", {}), ("isomap", {}), ("mds", {"variant": "non-metric"})]
)
def test_other_methods_are_refused(method, options):
    with pytest.raises(InputError, match=f"{method} model has no SQL form"):
        fitted(planted(30, 4), method, 2, **options).to_sql("t")


def test_a_model_of_few_observed_cells_is_refused():
    values = planted(100, 20)
    values[np.random.default_rng(0).random(values.shape) < 0.8] = np.nan
    with pytest.raises(InputError, match="each row needs a solver"):
        fitted(values, k=2).to_sql("t")


def test_a_wrong_dialect_or_shape_is_refused():
    with pytest.raises(InputError, match="Did you mean 'postgres'"):
        mixed_model().to_sql("t", "postgresql")
    with pytest.raises(InputError, match="not long form"):
        mixed_model().to_sql("t", long=cases.LONG)
    maps = fitted(cases.gathered(cases.lines()), "pca")
    with pytest.raises(InputError, match="three different columns"):
        maps.to_sql("t", long=["a", "b"])
    with pytest.raises(InputError, match="give the table in long form"):
        maps.to_sql("t", "postgres")


@pytest.mark.parametrize("limit", ["max_weights", "max_columns", "max_steps", "max_length"])
def test_a_model_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setitem(DIALECTS, "duckdb", replace(DIALECTS["duckdb"], **{limit: 5}))
    with pytest.raises(InputError, match="the limit for duckdb is 5"):
        mixed_model().to_sql("t", "duckdb")


def test_a_model_without_segments_gives_only_factors(duck):
    estimator = Estimator.of(replace(mixed_model().model_, explanations=None))
    duck.load(new_mixed())
    scored = duck.query(estimator.to_sql("t", "duckdb")).iloc[:, -3:]
    np.testing.assert_allclose(scored, estimator.transform(new_mixed()), atol=1e-5)


def test_every_activation_has_a_formula():
    assert encoder.ACTIVATIONS.keys() == ACTIVATIONS.keys()


def test_serving_imports_no_sql_or_plotting_library():
    script = (
        "import sys; from nmfspark import load_estimator; from nmfspark.methods import N2MFN2\n"
        "N2MFN2(1).fit_transform([[1, 2], [3, 5], [0, 1]])\n"
        "print(*{'sqlglot', 'duckdb', 'matplotlib'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
