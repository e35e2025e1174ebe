"""Ratings in long form, through `Reducer` and through the jobs."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nmfspark
from nmfspark import InputError, Reducer, from_long
from nmfspark.methods import N2MFN2
from tests.tables import read_delta

LONG = ("user", "film", "stars")


@pytest.fixture(scope="module")
def ratings():
    random = np.random.default_rng(0)
    stars = np.round(random.gamma(2, 1, (200, 2)) @ random.gamma(1, 0.5, (2, 30)))
    users, films = np.nonzero(random.random(stars.shape) < 0.4)
    table = pd.DataFrame({"user": users, "film": films, "stars": stars[users, films]})
    assert (table.stars == 0).any()
    return table, sparse.csr_array((table.stars.to_numpy(), (users, films)))


def test_the_reducer_fits_and_recommends_as_the_scikit_learn_class_does(spark, ratings):
    table, X = ratings
    users = from_long(spark.createDataFrame(table), *LONG)
    settings = {"absent": "missing", "inputCol": "stars", "outputType": "array"}
    model = Reducer(k=2, options={"sample_size": 150}, **settings).fit(users)
    reduced = model.transform(users)
    rows = model.inverse_transform(reduced, top=3).toPandas().sort_values("user")

    local = N2MFN2(2, absent="missing", sample_size=150).fit(X)
    codes = np.stack(rows.embedding)
    np.testing.assert_allclose(codes, local.transform(X), atol=0.02)
    expected = model.to_sklearn().inverse_transform(codes, top=3, seen=X)
    found = [[(each["feature"], each["value"]) for each in row] for row in rows.top_features]
    assert found == [[(name, pytest.approx(value)) for name, value in row] for row in expected]
    with pytest.raises(InputError, match="lacks the model's feature"):
        model.inverse_transform(reduced.drop("stars"), top=3)


def test_the_jobs_average_repeated_ratings_and_remember_what_absent_means(spark, ratings, tmp_path):
    table, X = ratings
    twice = spark.createDataFrame(pd.concat([table, table[::2]]))
    store = tmp_path / "store"
    run = nmfspark.train(twice, store=store, long=LONG, absent="missing", k=2)
    assert f"{len(table):,} observed cells" in str(run)
    scoring = nmfspark.transform(twice, store=store, output=tmp_path / "out")
    assert scoring.drift == pytest.approx(1, abs=0.05)
    codes = read_delta(tmp_path / "out").sort_values("user")[["factor_1", "factor_2"]]
    np.testing.assert_allclose(codes, N2MFN2(2, absent="missing").fit_transform(X), atol=0.02)
