"""The head, in memory. Its gradients are in tests/numerics, and Spark is in tests/workflows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nmfspark import InputError
from nmfspark.data.layout import RawBlock
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.methods import IGMDSRRNMF, N2MFN2
from nmfspark.model.fitting import fit_model
from nmfspark.model.method import LABEL_EFFECTS
from nmfspark.model.settings import FitSettings
from nmfspark.sklearn.estimator import Estimator, estimator_class
from nmfspark.stored_model import from_records, to_records
from tests.tables import cosines, hidden_signal

NAMES = ["n2mfn2", "dn3mf", "mdsr-nmf", "ig-mdsr-nmf", "ig-mdsr-rnmf", "autoencoder"]
X, SIGNAL = hidden_signal(1000)
UNSEEN, UNSEEN_SIGNAL = hidden_signal(1000, seed=1)
Y, ANSWERS = SIGNAL > 0, UNSEEN_SIGNAL > 0


def accuracy(model, labels=Y, answers=ANSWERS, rows=X, unseen=UNSEEN):
    scorer = make_pipeline(StandardScaler(), LogisticRegression())
    return scorer.fit(model.transform(rows), labels).score(model.transform(unseen), answers)


@pytest.mark.parametrize("name", NAMES)
def test_codes_learn_a_label_that_reconstruction_ignores_and_the_model_is_kept(name):
    model = estimator_class(name)(3, supervision=1.0).fit(X, np.where(Y, "yes", "no"))
    assert accuracy(model) > 0.85 and model.transform(UNSEEN).min() >= 0
    loaded = Estimator.of(from_records(to_records(model.model_)))
    np.testing.assert_array_equal(loaded.transform(UNSEEN), model.transform(UNSEEN))
    assert loaded.factors_.label_effect.equals(
        pickle.loads(pickle.dumps(model)).factors_.label_effect
    )


def test_at_0_a_pipelines_y_has_no_effect():
    alone, piped = N2MFN2(3).fit(X), make_pipeline(N2MFN2(3), LogisticRegression()).fit(X, Y)[0]
    np.testing.assert_array_equal(piped.transform(UNSEEN), alone.transform(UNSEEN))
    assert accuracy(alone) < 0.7 and "label_effect" not in piped.factors_


@pytest.mark.parametrize("name", ["n2mfn2", "ig-mdsr-nmf"])
def test_three_classes(name):
    labels, answers = (np.digitize(each, [-0.5, 0.5]) for each in (SIGNAL, UNSEEN_SIGNAL))
    model = estimator_class(name)(3, supervision=1.0).fit(X, labels)
    assert accuracy(model, labels, answers) > 0.75


@pytest.mark.parametrize("unit", [1e-9, 1000, 1e200])
def test_a_number_in_any_unit_and_its_effects(unit):
    labels = np.append(np.nan, (SIGNAL[1:] + 50) * unit)
    model = N2MFN2(3, supervision=1.0).fit(X, labels)
    codes = model.transform(X)
    line = LinearRegression().fit(codes, SIGNAL)
    assert line.score(model.transform(UNSEEN), UNSEEN_SIGNAL) > 0.85
    effects = [float(text[2:].replace(",", "")) / unit for text in model.factors_.label_effect]
    np.testing.assert_allclose(effects, line.coef_ * codes.std(axis=0), atol=0.1)


def test_the_strongest_effect_has_the_sign_of_its_factors_link():
    model = N2MFN2(3, supervision=1.0).fit(X, Y)
    log_odds = np.log(
        [
            float(t.removeprefix("odds of y=true × ").replace(",", ""))
            for t in model.factors_.label_effect
        ]
    )
    strongest = np.abs(log_odds).argmax()
    link = np.corrcoef(model.transform(X)[:, strongest], Y)[0, 1]
    assert link * np.sign(log_odds[strongest]) > 0.5


def test_rows_without_a_label_still_shape_the_factors():
    others = X[:300] + 8 * np.eye(X.shape[1])[0] * X[:, 0].std()
    rows, labels = np.vstack([X, others]), [*Y, *[None] * len(others)]
    with_them, without = (N2MFN2(4, supervision=1.0, scale="none") for _ in range(2))
    errors = [m.row_errors(others).mean() for m in (with_them.fit(rows, labels), without.fit(X, Y))]
    assert errors[0] < errors[1] / 2 and accuracy(with_them) > 0.85


@pytest.mark.parametrize("classes", [("no", "yes"), (False, True), (0, 1)])
def test_nan_in_a_list_of_labels_is_no_class(classes):
    labels = [classes[int(each)] if place % 5 else np.nan for place, each in enumerate(Y)]
    label = N2MFN2(3, supervision=1.0).fit(X, labels).model_.layout.label
    assert label.names == tuple(str(each).lower() for each in classes)


@pytest.mark.parametrize("name", ["n2mfn2", "ig-mdsr-nmf"])
def test_a_small_sample_finds_scarce_labels_and_a_rare_class(name):
    rows, signal = hidden_signal(20_000)
    for labels in (np.where(np.arange(20_000) < 100, signal > 0, np.nan), signal > 2.9):
        model = estimator_class(name)(3, supervision=1.0, sample_size=500).fit(rows, labels)
        assert accuracy(model) > 0.8, labels.dtype


def test_weights_count_as_copies():
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = N2MFN2(3, supervision=1.0).fit(X, np.where(weights, Y, 7), sample_weight=weights)
    copied = N2MFN2(3, supervision=1.0).fit(X.repeat(weights, axis=0), Y.repeat(weights))
    assert cosines(weighted.components_, copied.components_).min() > 0.99


@pytest.mark.parametrize("name", ["n2mfn2", "ig-mdsr-nmf"])
def test_missing_cells(name):
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    assert accuracy(estimator_class(name)(3, supervision=1.0, sample_size=400).fit(gappy, Y)) > 0.8


@pytest.mark.parametrize("name", ["n2mfn2", "ig-mdsr-nmf"])
def test_sparse_counts(name):
    random = np.random.default_rng(0)
    labels, topics = random.random(3000) < 0.5, random.dirichlet(np.full(600, 0.05), 3)
    rates = 30 * topics[random.integers(0, 3, 3000)]
    rates[:, :20] += 0.15 * labels[:, None]
    words = sparse.csr_array(random.poisson(rates))
    model = estimator_class(name)(4, supervision=1.0, sample_size=1500).fit(
        words[:2000], labels[:2000]
    )
    assert accuracy(model, labels[:2000], labels[2000:], words[:2000], words[2000:]) > 0.85


def test_stability_and_a_chosen_k():
    model = N2MFN2("auto", supervision=1.0, stability=True).fit(X, Y)
    assert accuracy(model) > 0.85 and model.factors_.stability.between(0.5, 1).all()


def test_a_refit_keeps_its_parents_order_but_learns_the_label_anew():
    parent = N2MFN2(3, supervision=1.0).fit(X, Y).model_
    parent = replace(parent, arrays=parent.arrays | {"W": parent.arrays["W"] + 0.1})
    rows = RawBlock(X, complete=True, labels=(~Y).astype(int))
    table = ScannedTable.in_memory(parent.layout, [pack_with_stats(rows)])
    model, _ = fit_model(table, FitSettings(parent.method, 3), parent=parent)
    before, after = (m.arrays[LABEL_EFFECTS][m.output.order, 1] for m in (parent, model))
    assert np.corrcoef(before, after)[0, 1] < -0.95


def test_rows_that_are_all_but_exact_or_labels_that_the_rows_cannot_tell():
    rows = np.repeat(np.eye(3), 4, axis=0)
    for labels in (rows[:, 0], np.arange(12) % 2):
        codes = N2MFN2(3, supervision=1.0).fit_transform(rows, labels)
        assert np.linalg.matrix_rank(codes) == 3


@pytest.mark.parametrize(
    "options, labels, message",
    [
        ({}, None, "requires y"),
        ({}, np.ones(len(X)), "at least 2 values"),
        ({}, np.full(len(X), np.nan), "'y' has no values"),
        ({}, np.append(np.inf, SIGNAL[1:]), "Infinity in 'y'"),
        ({"recipe": "paper"}, Y, "paper recipe has no supervision"),
        ({"absent": "missing"}, Y, "cannot take absent cells as missing"),
    ],
)
def test_refusals(options, labels, message):
    with pytest.raises(InputError, match=message):
        N2MFN2(3, supervision=1.0, **options).fit(X, labels)


@pytest.mark.slow
def test_on_news_the_factors_match_the_raw_columns_and_depth_beats_them(data_dir):
    news = pd.read_parquet(data_dir / "online-news.parquet").sample(frac=1, random_state=0)
    popular = news.pop("shares") >= 1400

    def auc(*steps):
        model = make_pipeline(*steps, StandardScaler(), LogisticRegression(max_iter=500))
        model.fit(news[8000:], popular[8000:])
        return roc_auc_score(popular[:8000], model.decision_function(news[:8000]))

    raw = auc()
    assert auc(N2MFN2(10, supervision=1.0)) > raw - 0.002
    assert auc(IGMDSRRNMF(10, supervision=1.0)) > raw + 0.015


def test_a_nullable_boolean_label_keeps_its_words():
    values = np.random.default_rng(0).random((200, 4))
    labels = pd.Series(values[:, 0] > 0.5, dtype="boolean").where(values[:, 1] > 0.1)
    model = N2MFN2(2, supervision=1).fit(values, labels)
    assert model.factors_.label_effect.str.startswith("odds of y=true").all()
