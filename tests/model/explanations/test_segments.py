"""Segments, their profiles and their descriptions, against pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from nmfspark.blocks.partitions import sum_arrays
from nmfspark.data.layout import RawBlock
from nmfspark.errors import InputError
from nmfspark.methods import N2MFN2, PCA
from nmfspark.model.explanations.descriptions import highlights
from nmfspark.model.explanations.labels import label_means, label_sums, labels_to_show
from nmfspark.model.explanations.tables import commonest_categories, profile_rows
from nmfspark.model.scoring import score_rows
from nmfspark.sklearn.estimator import Estimator, estimator_class
from nmfspark.stored_model import from_records, to_records
from tests.tables import customers, planted


@pytest.fixture(scope="module")
def fitted():
    return N2MFN2(3, categorical=["plan", "paper"]).fit(customers())


@pytest.mark.parametrize("rows", [600, 12_000])  # the second is more than the scan's sample
def test_shares_and_profiles_are_those_of_all_rows(rows):
    table = customers(rows)
    table.loc[::7, "age"] = np.nan
    fitted = N2MFN2(3, categorical=["plan", "paper"]).fit(table)
    top = fitted.top_factors(table)
    np.testing.assert_array_equal(top, fitted.transform(table).argmax(axis=1) + 1)
    np.testing.assert_allclose(fitted.factors_["share"], np.bincount(top)[1:] / rows)
    wide = pd.get_dummies(table, prefix_sep="=").astype(float)[fitted.profiles_.columns]
    np.testing.assert_allclose(fitted.profiles_, wide.groupby(top).mean(), rtol=1e-6)
    np.testing.assert_allclose(fitted.model_.explanations.segments.overall, wide.mean(), rtol=1e-6)


def test_each_planted_group_is_described_by_what_sets_it_apart(fitted):
    groups = {"cash": "gold", "purchases": "silver", "age": "basic"}
    commonest = commonest_categories(fitted.model_)
    for column, plan in groups.items():
        factor = fitted.profiles_[column].argmax()
        assert f"high {column}" in fitted.factors_["description"].iloc[factor]
        assert commonest[factor]["plan"][0] == plan
    assert list(fitted.factors_) == ["name", "description", "share", "stability"]


@pytest.mark.parametrize("method", ["pca", "ig-mdsr-rnmf", "random-projection", "fastmap"])
def test_signed_and_lifted_codes_are_compared_about_their_means(method):
    values = planted(200)
    fitted = estimator_class(method)(3).fit(values)
    codes = fitted.transform(values)
    expected = (codes - codes.mean(axis=0)).argmax(axis=1) + 1
    np.testing.assert_array_equal(fitted.top_factors(values), expected)
    assert fitted.factors_["description"].str.contains("x").all()


def test_columns_that_mark_the_same_rows_are_mentioned_once():
    table = customers().assign(tier=lambda rows: rows["plan"] + " tier")
    fitted = N2MFN2(3, categorical=["plan", "tier", "paper"]).fit(table)
    described = fitted.factors_["description"]
    assert described.str.contains("plan=").any() and not described.str.contains("tier").any()


def test_counts_are_shown_as_the_share_of_rows_that_have_them():
    random = np.random.default_rng(0)
    counts = (random.random((300, 60)) < 0.2) * (np.arange(300)[:, None] % 3 == np.arange(60) % 3)
    counts = counts * np.ceil(random.pareto(1, counts.shape))
    fitted = N2MFN2(3).fit(sparse.csr_array(counts))
    first, in_segment = highlights(fitted.model_)[0][0], fitted.top_factors(counts) == 1
    has = counts[:, int(first.feature[1:])] > 0
    assert first[2:] == (pytest.approx(has[in_segment].mean()), pytest.approx(has.mean()), True)


def test_a_single_factor_is_described_by_its_loadings():
    factors = PCA(1).fit(planted(100)).factors_
    assert factors["share"].tolist() == [1] and factors["description"].iloc[0].startswith("high x")


def test_a_wide_sparse_table_profiles_only_the_features_that_set_segments_apart():
    random, rows, width = np.random.default_rng(0), 600, 30_000
    topic_words = (np.arange(rows) % 3 * 10)[:, None] + random.integers(10, size=(rows, 6))
    columns = np.hstack([topic_words, random.integers(30, width, (rows, 3))]).ravel()
    places = (np.repeat(np.arange(rows), 9), columns)
    matrix = sparse.csr_array((np.ones(len(columns)), places), (rows, width))
    fitted = N2MFN2(3, scale="none").fit(matrix)
    profiles, top = fitted.profiles_, fitted.top_factors(matrix)
    assert profiles.shape[1] <= 20_000
    expected = pd.DataFrame(matrix[:, :30].toarray()).groupby(top).mean()
    np.testing.assert_allclose(profiles[[f"x{j}" for j in range(30)]], expected)


def test_everything_survives_the_stored_form(fitted):
    model = replace(fitted.model_.named({2: "it's <b>"}), stabilities=np.array([1, 0.5, 0.9]))
    loaded, table = Estimator.of(from_records(to_records(model))), customers(20, seed=1)
    assert loaded.factors_["name"].tolist() == ["factor_1", "it's <b>", "factor_3"]
    assert loaded.factors_["stability"].tolist() == [1, 0.5, 0.9]
    assert profile_rows(loaded.model_).equals(profile_rows(model))
    np.testing.assert_array_equal(loaded.anomaly_scores(table), fitted.anomaly_scores(table))
    assert loaded.reasons(table) == fitted.reasons(table)
    assert model.named({2: ""}).names == ()
    with pytest.raises(InputError, match="no factor 4"):
        model.named({4: "none"})


def test_a_model_without_explanations_scores_and_asks_for_a_refit(fitted):
    old = Estimator.of(from_records(to_records(replace(fitted.model_, explanations=None))))
    table = customers(5)
    np.testing.assert_array_equal(old.transform(table), fitted.transform(table))
    for ask in (old.top_factors, old.anomaly_scores, old.reasons, lambda _: old.factors_):
        with pytest.raises(InputError, match="Refit"):
            ask(table)


def test_sums_add_up_over_blocks_of_either_form():
    values = planted(100).clip(0)
    values[::9, 2] = np.nan
    model = N2MFN2(3).fit(values).model_
    segments = model.explanations.segments
    blocks = [RawBlock(values[:30], False), RawBlock(sparse.csr_array(values[30:]), False)]
    parts = (segments.sums(b, score_rows(model, b, explain=True).top_factors) for b in blocks)
    np.testing.assert_allclose(segments.with_sums(sum_arrays(parts)).means, segments.means)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (["a:b", "no", None, "no"], {"y=a:b": [1, 0, 1 / 3], "y=no": [0, 1, 2 / 3]}),
        ([1.0, 0.0, np.nan, 1.0], {"y": [1, 0.5, 2 / 3]}),
        ([True, True, None, False], {"y=false": [0, 0.5, 1 / 3], "y=true": [1, 0.5, 2 / 3]}),
        ([5, 7, 5, 7], {"y": [5, 7, 6], "y=5": [1, 0, 0.5], "y=7": [0, 1, 0.5]}),
        (list(range(80)), {"y": [39, 40, 39.5]}),
        ([f"id{number}" for number in range(80)], {}),
    ],
)
def test_a_label_gives_its_rates_or_its_mean(label, expected):
    top, column = np.arange(len(label)) % 2 + 1, pa.array(label)
    parts = (label_sums(column[rows], top[rows], 2) for rows in (slice(1), slice(1, None)))
    names, means = label_means("y", sum_arrays(parts))
    assert names == tuple(expected)
    if names:
        np.testing.assert_allclose(means.T, list(expected.values()))


def test_a_costly_solver_is_explained_from_fewer_rows(monkeypatch):
    from nmfspark.methods import NMF
    from nmfspark.model.explanations import fitting

    table = np.random.default_rng(0).gamma(0.5, size=(3000, 6))
    exact = NMF(3).fit(table).factors_["share"]
    monkeypatch.setattr(fitting, "_MAX_SOLVER_WORK", 1)
    estimated = NMF(3).fit(table).factors_["share"]
    assert 0 < np.abs(estimated - exact).max() < 0.1
    assert estimated.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([True, True, True, False], ["y=true", "y=true"]),
        (["stay", "stay", "stay", "go"], ["y=go", "y=go"]),
        (["a", "a", "b", "c"], ["y=a", "y=b"]),
        ([1.5, 2, 3, 4], ["y", "y"]),
    ],
)
def test_a_segment_shows_the_most_telling_figure_of_the_label(values, shown):
    names, means = label_means("y", label_sums(pa.array(values), np.array([1, 1, 2, 2]), 2))
    assert [names[at] for at in labels_to_show("y", names, means)] == shown
