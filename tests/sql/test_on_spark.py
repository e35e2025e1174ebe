"""The SQL against `transform`, in Spark."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors

from nmfspark import Reducer, from_long
from nmfspark.spark.model import ReducerModel
from tests.sql import cases
from tests.sql.cases import assert_same, fitted, mixed_model, new_mixed
from tests.tables import embedding_of, planted

FACTORS = ["factor_1", "factor_2", "factor_3"]


def test_nulls_unseen_categories_and_awkward_names(spark_sql):
    estimator, rows = mixed_model(), new_mixed()
    model = ReducerModel.of(estimator.model_.named({1: "${env:HOME} */ \\\n"}))
    spark_sql.load(table := cases.with_ids(rows))
    cases.assert_scores(spark_sql.query(model.to_sql("t")), estimator, rows, table.column_names)
    found = spark_sql.rows("SELECT id FROM scored WHERE top_factor = 2 AND factor_2 > 0")
    assert sorted(found["id"]) == np.flatnonzero(estimator.top_factors(rows) == 2).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [("ig-mdsr-rnmf", {"widths": (4, 3)}), ("pca", {"scale": "robust"})],
)
def test_other_methods(spark_sql, method, options):
    assert_same(spark_sql, mixed_model(method, **options), new_mixed())


@pytest.mark.slow
def test_categories_match_between_types(spark_sql):
    trained, other = cases.typed_categories()
    assert_same(spark_sql, fitted(trained, "pca", categorical=trained.column_names), other)


@pytest.mark.slow
def test_long_form_and_its_map(spark_sql, spark):
    estimator, lines = fitted(cases.gathered(cases.lines()), scale="counts"), cases.lines(seed=1)
    cases.assert_same_in_long_form(spark_sql, estimator, lines)
    from_long(spark.table("t"), *cases.LONG).createOrReplaceTempView("maps")
    scored = spark_sql.query(estimator.to_sql("maps"))
    cases.assert_scores(scored, estimator, cases.gathered(lines), cases.LONG[::2])


@pytest.mark.slow
def test_vectors_and_arrays(spark_sql, spark):
    dense = [Vectors.dense(row) for row in planted(30, 4)]
    others = [
        Vectors.sparse(4, {1: 2.0}),
        Vectors.sparse(4, {}),
        Vectors.dense(1, np.nan, 2, 3),
        None,
    ]
    rows = [(n, v, [n / 7, None] if n % 5 else [1.0, n / 2]) for n, v in enumerate(dense + others)]
    frame = spark.createDataFrame(rows, ["id", "v", "a"])
    frame.createOrReplaceTempView("t")
    model = Reducer(k=3, inputCols=["v", "a"], method="pca").fit(frame)
    scored = spark_sql.query(model.to_sql("t")).sort_values("id")
    expected = embedding_of(model.transform(frame))
    np.testing.assert_allclose(scored[FACTORS].to_numpy(float), expected, rtol=0, atol=1e-5)


def test_a_model_reads_the_columns_that_it_is_set_to(spark, duck):
    values = planted(40, 3)
    estimator = fitted(pa.table(list(values.T), list("abc")), "pca", 2)
    model = ReducerModel.of(estimator.model_).setInputCols(list("xyz"))
    duck.load(renamed := cases.with_ids(pa.table(list(values.T), list("xyz"))))
    scored = duck.query(model.to_sql("t", dialect="duckdb"))
    cases.assert_scores(scored, estimator, values, renamed.column_names)
