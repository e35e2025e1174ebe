"""The anomaly score's scale, what it must see, and the reasons that go with it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from nmfspark.errors import InputError
from nmfspark.methods import N2MFN2
from nmfspark.sklearn.estimator import estimator_class
from tests.tables import customers, planted


@pytest.fixture(scope="module", params=["n2mfn2", "pca", "nmf", "laplacian-eigenmaps"])
def fitted(request):
    table = customers().assign(branch=7.0, unused=np.nan)
    return estimator_class(request.param)(3, categorical=["plan", "paper"]).fit(table), table


def test_the_score_is_a_percentile_of_the_training_rows(fitted):
    model, table = fitted
    levels = [0.1, 0.5, 0.9, 0.99]
    np.testing.assert_allclose(np.quantile(model.anomaly_scores(table), levels), levels, atol=0.005)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"branch": 1e6}, ("branch", 1e6, 7)),
        ({"unused": 0.0}, ("unused", 0, None)),
        ({"plan": "platinum"}, ("plan=platinum", 1, 0)),
    ],
)
def test_what_training_never_saw_tops_the_score_and_the_reasons(fitted, change, reason):
    model, table = fitted
    changed = table[:20].assign(**change)
    assert model.anomaly_scores(changed).min() > model.anomaly_scores(table).max()
    for first, *others in model.reasons(changed, top=8):
        assert first == pytest.approx(reason)
        assert not any(other.feature.startswith(*change) for other in others)


def test_an_all_null_row_tops_the_score_and_one_null_does_not(fitted):
    model, table = fitted
    empty = table[:2].copy()
    empty.iloc[0, :] = None
    assert model.anomaly_scores(empty)[0] > model.anomaly_scores(table).max()
    assert all(reason.value is None for reason in model.reasons(empty)[0])
    assert np.median(model.anomaly_scores(table.assign(visits=np.nan))) < 0.9


def test_wilder_rows_score_higher_without_overflow(fitted):
    model, table = fitted
    wild = table.iloc[[0, 0, 0]].assign(visits=[1e2, 1e4, 1e300])
    scores = model.anomaly_scores(wild)
    assert 0.99 < scores[0] < scores[1] <= scores[2] <= 1
    assert [row[0].feature for row in model.reasons(wild[:2])] == ["visits"] * 2


def test_a_group_with_a_factor_of_its_own_is_seen():
    values = np.random.default_rng(0).normal(size=(1000, 12))
    values[:30, :4] = 6 + 0.1 * values[:30, :4]
    values[:30, 4:] *= 0.1
    model = N2MFN2(4).fit(values)
    errors = model.row_errors(values)
    assert np.median(errors[:30]) < np.median(errors)
    assert model.anomaly_scores(values)[:30].min() > 0.95


def test_new_values_are_no_surprise_where_most_are_seen_once():
    table = customers(300).assign(visitor=[f"v{number}" for number in range(300)])
    model = N2MFN2(3, categorical=["plan", "paper", "visitor"]).fit(table)
    assert np.median(model.anomaly_scores(table.assign(visitor="new"))) < 0.8


def test_a_reason_gives_the_value_and_what_the_rest_of_the_row_implies():
    values = planted(500, features=12) * 100
    values[100::10] = np.where(np.eye(12)[np.arange(40) % 12], np.nan, values[100::10])
    model, wrong = N2MFN2(3, scale="standard").fit(values), values[:48].copy()
    cells = np.arange(48), np.arange(48) % 12
    wrong[cells] += 6 * np.nanstd(values, axis=0)[cells[1]]
    wrong[cells[0], (cells[1] + 1) % 12] = np.nan  # a null must not mislead the prediction
    first = pd.DataFrame([row[0] for row in model.reasons(wrong)])
    assert first["feature"].tolist() == [f"x{column}" for column in cells[1]]
    np.testing.assert_array_equal(first["value"], wrong[cells])
    assert np.corrcoef(first["expected"], values[cells])[0, 1] > 0.9


def test_a_category_that_does_not_fit_its_row_is_a_reason():
    table = customers()
    model = N2MFN2(3, categorical=["plan", "paper"]).fit(table)
    swapped = table[table["plan"] == "gold"].assign(plan="basic")
    first = pd.DataFrame([row[0] for row in model.reasons(swapped)])
    assert (first["feature"] == "plan=basic").mean() > 0.9 and first["expected"].median() < 0.2


@pytest.mark.parametrize("width", [40, 800])  # with a covariance matrix, and without
def test_a_row_is_explained_alike_in_any_batch_and_form(width):
    random = np.random.default_rng(0)
    values = random.poisson(0.05, (300, width)).astype(float)
    values[:, 0], values[:, 1] = 0, 3
    model, rows = N2MFN2(3, scale="none").fit(sparse.csr_array(values)), values[:30].copy()
    rows[0, 0], rows[1, 1], rows[2, 9], rows[3, 9] = 2, 0, 50, np.nan
    dense, stored = model.reasons(rows, top=1), model.reasons(sparse.csr_array(rows), top=1)
    assert [row[0][:2] for row in dense[:3]] == [("x0", 2), ("x1", 0), ("x9", 50)]
    assert [row[0] for row in stored[:4]] == [pytest.approx(row[0]) for row in dense[:4]]
    one_by_one = [model.anomaly_scores(sparse.csr_array(row[None, :]))[0] for row in rows]
    np.testing.assert_allclose(model.anomaly_scores(rows), one_by_one, atol=1e-6)


def test_an_unseen_key_of_a_map_is_a_reason():
    def baskets(rows):
        return pa.table({"items": pa.array(rows, pa.map_(pa.string(), pa.float64()))})

    known = [[("tea", 1.0 + row % 3), (("jam", "oil")[row % 2], 2.0)] for row in range(60)]
    model = N2MFN2(2).fit(baskets(known))
    assert model.reasons(baskets([known[0], [*known[0], ("ink", 4.0)]]))[1][0] == ("ink", 4, 0)


def test_ratings_are_explained_by_their_observed_cells():
    random = np.random.default_rng(0)
    stars = np.clip(np.rint(1 + planted(300, features=40)), 1, 5) * (random.random((300, 40)) < 0.2)
    model = N2MFN2(2, absent="missing").fit(sparse.csr_array(stars))
    top = model.top_factors(sparse.csr_array(stars))
    means = pd.DataFrame(stars).replace(0, np.nan).groupby(top).mean()
    np.testing.assert_allclose(model.profiles_, means)
    rows = stars[:3].copy()
    rows[0], rows[1, 7] = 0, 50
    assert model.anomaly_scores(sparse.csr_array(rows))[:2].min() > 0.99
    empty, wild, _ = model.reasons(sparse.csr_array(rows))
    assert empty == [] and wild[0][:2] == ("x7", 50)


def test_one_wild_cell_among_many_columns_is_seen_even_if_it_was_fitted():
    values = planted(1000, features=100, noise=1)
    values[5, 60] = 1e6
    assert N2MFN2(3).fit(values).anomaly_scores(values).argmax() == 5


def test_a_cell_far_outside_its_range_is_seen_beside_long_tails():
    random = np.random.default_rng(0)
    values = np.column_stack([random.lognormal(0, 2, (2000, 30)), random.random(2000)])
    model = N2MFN2(3).fit(values)
    values[:, -1] = 3.5
    assert model.anomaly_scores(values).min() > 0.99


def test_the_number_of_reasons_is_checked(fitted):
    with pytest.raises(InputError, match="top"):
        fitted[0].reasons(fitted[1], top=0)
