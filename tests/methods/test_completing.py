"""Fits to the observed cells alone, through the scikit-learn classes."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from nmfspark import methods
from nmfspark.errors import InputError
from nmfspark.methods import N2MFN2, NMF
from nmfspark.sklearn import inputs
from nmfspark.sklearn.estimator import Estimator
from nmfspark.stored_model import from_records, to_records


def readings(rows=600, width=60, share=0.2, seed=0):
    """A table of rank 3, and the same with noise, a few exact zeros and most cells NaN."""
    random = np.random.default_rng(seed)
    truth = random.gamma(2, 1, (rows, 3)) @ random.gamma(1, 1, (3, width)) - 4
    noisy = np.round(truth + random.normal(0, 0.3, truth.shape), 1)
    return truth, np.where(random.random(truth.shape) < share, noisy, np.nan)


def as_sparse(table):
    rows, columns = np.nonzero(~np.isnan(table))
    return sparse.csr_array((table[rows, columns], (rows, columns)), shape=table.shape)


def as_maps(table):
    rows = [[(str(j), x) for j, x in enumerate(row) if not np.isnan(x)] for row in table]
    return pa.table({"cells": pa.array(rows, pa.map_(pa.string(), pa.float64()))})


def rebuilt(estimator, X):
    return estimator.inverse_transform(estimator.transform(X))


def error(guess, truth):
    return np.sqrt(np.mean((guess - truth) ** 2 / truth.var(axis=0)))


@pytest.mark.parametrize("method", [N2MFN2, NMF])
@pytest.mark.parametrize("scale", ["auto", "standard", "none"])
def test_unobserved_cells_are_predicted_by_non_negative_factors(method, scale):
    truth, table = readings()
    model = method(3, absent="missing", scale=scale).fit(as_sparse(table))
    assert error(rebuilt(model, as_sparse(table)), truth) < 0.2
    assert model.components_.min() >= 0 and model.transform(table).min() >= 0
    assert model.transform(table).std(axis=0).min() > 0


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_every_shape_of_input_gives_the_same_model(share):
    _, table = readings(share=share)
    assert (table == 0).any()
    expected = NMF(3, absent="missing").fit_transform(as_sparse(table))
    for X, absent in ((table, "missing"), (table, "zero"), (as_maps(table), "missing")):
        np.testing.assert_allclose(NMF(3, absent=absent).fit_transform(X), expected, atol=0.02)


def test_zeros_beside_a_map_are_observed():
    _, table = readings(share=0.05)
    flags = np.arange(len(table)) % 2
    X = as_maps(table).append_column("flag", [flags]).append_column("kind", [flags.astype(str)])
    model = NMF(3, absent="missing", categorical=["kind"]).fit(X).model_
    counts = [*(~np.isnan(table)).sum(axis=0), *[len(table)] * 3]
    np.testing.assert_array_equal(model.scaling.observed, counts)


def test_passes_over_small_blocks_reach_the_model_of_one_block(monkeypatch):
    truth, table = readings()
    X = as_sparse(table)
    whole = NMF(3, absent="missing", sample_size=300).fit(X)
    monkeypatch.setattr(inputs, "_SPARSE_CHUNK_ROWS", 70)
    parts = NMF(3, absent="missing", sample_size=300).fit(X[::-1, :])
    assert whole.history_.stage.eq("epochs").sum() > 1
    np.testing.assert_allclose(rebuilt(parts, X), rebuilt(whole, X), atol=0.02)
    assert error(rebuilt(parts, X), truth) < 0.2


def test_a_row_with_few_cells_leans_on_the_prior():
    truth, table = readings()
    model = N2MFN2(8, absent="missing").fit(table)
    one_cell = np.where(np.arange(60) == np.arange(600)[:, None] % 60, truth, np.nan)
    assert error(rebuilt(model, one_cell), truth) < 0.9  # the means score 1
    typical = rebuilt(model, sparse.csr_array((1, 60)))[0]
    assert np.linalg.norm(typical - truth.mean(axis=0)) < 0.05 * np.linalg.norm(truth.std(axis=0))


def test_a_column_with_one_cell_leans_on_the_prior():
    random = np.random.default_rng(0)
    stars = np.clip(np.round(random.normal(3, 1, (300, 200))), 1, 5)
    stars[random.random(stars.shape) < 0.9] = np.nan
    stars[:, 0], stars[0, 0] = np.nan, 5
    assert abs(rebuilt(NMF(3, absent="missing").fit(stars), stars)[:, 0].mean() - 3) < 0.3


def test_rebuilt_ratings_are_possible_ones():
    stars = np.clip(np.round(readings()[1] / 2), 1, 5)
    guesses = rebuilt(NMF(3, absent="missing").fit(stars), stars)
    assert (guesses.min(), guesses.max()) == (1, 5)


def test_columns_in_other_units_are_predicted_as_well():
    truth, table = readings()
    units = 10.0 ** np.linspace(-4, 4, 60)
    X = (table + 100) * units
    assert error(rebuilt(NMF(3, absent="missing").fit(X), X), (truth + 100) * units) < 0.2


def test_row_errors_are_over_the_observed_cells():
    _, table = readings()
    model = NMF(3, absent="missing", scale="standard").fit(table)
    scaled = model.model_.rebuild(model.transform(table))
    scaling = model.model_.scaling
    expected = np.sqrt(np.nanmean((scaled - (table - scaling.shift) / scaling.spread) ** 2, axis=1))
    np.testing.assert_allclose(model.row_errors(as_sparse(table)), expected)
    np.testing.assert_allclose(model.row_errors(table[:1]), expected[:1])


def test_a_stored_model_gives_the_same_numbers():
    X = as_sparse(readings()[1])
    model = N2MFN2(3, absent="missing").fit(X)
    loaded = Estimator.of(from_records(to_records(model.model_)))
    assert loaded.get_params()["absent"] == "missing"
    np.testing.assert_array_equal(rebuilt(loaded, X), rebuilt(model, X))


def test_auto_k_finds_the_rank():
    assert NMF("auto", absent="missing").fit(readings(share=0.4)[1]).n_components_ in (3, 4)


def test_memory_follows_the_stored_cells():
    random = np.random.default_rng(0)
    places = random.integers(0, 20_000, (2, 60_000))
    X = sparse.csr_array((random.normal(size=60_000), tuple(places)), shape=(20_000, 20_000))
    tracemalloc.start()
    NMF(2, absent="missing", max_iterations=3, tol=0).fit(X).row_errors(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # a mask of the table would take 400 MB


@pytest.mark.parametrize(
    "estimator", [methods.PCA(2), methods.DN3MF(2), N2MFN2(2, recipe="paper"), NMF(2, loss="kl")]
)
def test_other_methods_refuse(estimator):
    with pytest.raises(InputError, match="cannot take absent cells as missing. Only n2mfn2"):
        estimator.set_params(absent="missing").fit(readings()[1])


def test_a_table_of_ones_is_refused():
    with pytest.raises(InputError, match="constant"):
        NMF(2, absent="missing").fit(as_sparse(readings()[1] * 0 + 1))


def test_a_wide_category_is_refused():
    with pytest.raises(InputError, match="'name' has 300"):
        NMF(2, absent="missing", categorical=["name"]).fit(pd.DataFrame({"name": range(300)}))


@pytest.mark.parametrize("highest", [1, 5])
def test_explanations_are_the_same_for_nan_and_for_absent_cells(highest):
    random = np.random.default_rng(0)
    scores = random.normal(size=(200, 2)) @ random.normal(size=(2, 20))
    ratings = np.rint(highest / 2 + scores).clip(0, highest)
    observed = random.random(ratings.shape) < 0.15  # many rows differ only in where their 0s are
    gappy = np.where(observed, ratings, np.nan)
    stored = sparse.csr_array((ratings[observed], np.nonzero(observed)), ratings.shape)
    of_nan, of_stored = (NMF(2, absent="missing").fit(X) for X in (gappy, stored))
    means = pd.DataFrame(gappy).groupby(of_stored.top_factors(stored)).mean()
    np.testing.assert_allclose(of_stored.profiles_, means)
    np.testing.assert_allclose(
        of_nan.anomaly_scores(gappy), of_stored.anomaly_scores(stored), atol=1e-4
    )
    for one, other in zip(of_nan.reasons(gappy), of_stored.reasons(stored), strict=True):
        assert [reason[:2] for reason in one] == [reason[:2] for reason in other]
