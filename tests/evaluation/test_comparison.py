from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets, decomposition, manifold, pipeline, preprocessing, svm

from nmfspark import InputError
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.evaluation import comparison as comparison_module
from nmfspark.evaluation.comparison import Comparison
from nmfspark.evaluation.names import CLASSIFIERS, REGRESSORS
from nmfspark.evaluation.ranking import Ranking
from nmfspark.evaluation.splits import SampledRows, quotas
from nmfspark.methods.registry import make_method
from nmfspark.model.settings import FitSettings
from nmfspark.workflows.evaluate_settings import EvaluateSettings

CANCER, MALIGNANT = datasets.load_breast_cancer(return_X_y=True)


def rows_of(values, labels=None, groups=None, weights=None):
    count = values.shape[0]
    return SampledRows(values, labels, groups, np.arange(count), count, weights).shuffled(0)


def compare(sample, candidates, scorers, absent="zero", **settings):
    """A candidate is a method's name, or that and a supervision, with k."""
    label = None if sample.labels is None else FeatureColumn("y", "category", 2, ("0", "1"))
    label = FeatureColumn("y") if label and sample.labels.dtype == float else label
    columns = tuple(FeatureColumn(f"x{i}") for i in range(sample.values.shape[1]))
    layout, fits = FeatureLayout(columns, label, absent), {}
    for name, k in candidates:
        method, _, supervision = name.partition(" supervision=")
        options = {"supervision": supervision} if supervision else {}
        fits[name, k] = FitSettings(make_method(method, options), k, "standard", absent=absent)
    comparison = Comparison(
        fits, sample, lambda rows: sample.table_without(layout, rows), scorers=scorers, **settings
    )
    return pd.DataFrame(comparison.metrics())


def value(metrics, query):
    return metrics.query(query)["value"].item()


def test_pca_and_svm_on_wisconsin_equal_scikit_learn_and_match_the_review():
    sample = rows_of(CANCER, MALIGNANT)
    metrics = compare(sample, [("pca", 5)], ["svm"])
    accuracies, errors = [], []
    for test in (sample.folds() == fold for fold in range(5)):
        steps = preprocessing.StandardScaler(), decomposition.PCA(5), svm.SVC()
        fitted = pipeline.make_pipeline(*steps).fit(sample.values[~test], sample.labels[~test])
        accuracies.append(fitted.score(sample.values[test], sample.labels[test]))
        scaled = fitted[0].transform(sample.values[test])
        rebuilt = fitted[1].inverse_transform(fitted[1].transform(scaled))
        errors.append(np.linalg.norm(scaled - rebuilt) / np.linalg.norm(scaled))
    accuracy = value(metrics, "method == 'pca' and name == 'accuracy'")
    assert accuracy == pytest.approx(np.mean(accuracies))
    assert accuracy == pytest.approx(0.9707, abs=0.02)
    assert value(metrics, "name == 'relative_error'") == pytest.approx(np.mean(errors), rel=1e-4)


def test_shuffled_labels_score_at_chance_even_when_the_reducer_learns_from_them():
    random = np.random.default_rng(0)
    sample = rows_of(random.normal(size=(200, 60)), random.permutation(200) % 2)
    honest = compare(sample, [("lda", 1)], CLASSIFIERS).query("name == 'accuracy'")
    assert honest["value"].tolist() == pytest.approx([0.5] * 16, abs=0.11)
    leaky = compare(sample, [("lda", 1)], ["naive-bayes"], as_thesis=True)
    assert value(leaky, "method == 'lda' and name == 'accuracy'") > 0.65


def test_supervision_on_shuffled_labels_has_an_auc_of_one_half():
    random, fit = np.random.default_rng(0), [("n2mfn2 supervision=1", 2)]
    sample = rows_of(random.normal(size=(6000, 40)), random.permutation(6000) % 2)
    honest = compare(sample, fit, ["logistic-regression"], with_unreduced=False)
    assert 0.48 <= value(honest, "name == 'auc'") <= 0.52
    assert "auc" in Ranking(honest).at_chance


@pytest.mark.parametrize("labels", [MALIGNANT[:100], CANCER[:100, 0]], ids=["classes", "numbers"])
def test_a_fit_gets_only_its_training_rows_labels_and_without_supervision_none(monkeypatch, labels):
    sample, given, fit_model = rows_of(CANCER[:100, 1:6], labels), [], comparison_module.fit_model

    def watched(table, fit):
        seen = []
        table.partitions.run(lambda blocks: seen.extend(b.labels for b in blocks) or {}, list)
        given.extend(seen)
        return fit_model(table, fit)

    monkeypatch.setattr(comparison_module, "fit_model", watched)
    compare(sample, [("n2mfn2 supervision=0", 2), ("n2mfn2 supervision=1", 2)], [])
    assert given[::2] == [None] * 5
    for fold, seen in zip(range(5), given[1::2], strict=True):
        np.testing.assert_array_equal(seen, sample.labels[sample.folds() != fold])


def test_supervision_wins_where_the_label_lies_in_a_weak_direction():
    random = np.random.default_rng(0)
    values = np.repeat(random.gamma(2, size=(300, 3)), [1, 5, 6], axis=1)
    fits = [("n2mfn2 supervision=0", 2), ("n2mfn2 supervision=1", 2)]
    sample = rows_of(values, (values[:, 0] > 2).astype(int))
    first, second, _ = Ranking(compare(sample, fits, ["logistic-regression"])).table.itertuples()
    assert (first.method, first.auc > second.auc + 0.1) == ("n2mfn2 supervision=1", True)


def test_a_numeric_label_gets_r2_from_every_regressor_in_any_units():
    values = np.random.default_rng(0).normal(size=(100, 3)) * [1e-3, 1, 1e3]
    sample = rows_of(values, 1e9 + 1e6 * values[:, 0])
    metrics = compare(sample, [], (*REGRESSORS, "k-means"))
    r2 = metrics.query("name == 'r2'").set_index("scorer")["value"]
    assert tuple(r2.index) == REGRESSORS and r2.min() > 0.5 and r2["linear-regression"] > 0.999
    assert "clustering" not in set(metrics["stage"])


def test_weights_reach_the_fit_the_scorers_and_the_scores():
    """The label follows x0 in heavy rows, and its opposite in as many light ones."""
    values, heavy = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2 == 0
    values[heavy, 1:], values[~heavy, 2] = values[heavy, :1], values[~heavy, 1]
    labels = ((values[:, 0] > 0) == heavy).astype(int)
    plain, weighted = (
        compare(rows_of(values, labels, weights=weights), [("pca", 1)], ["logistic-regression"])
        for weights in (None, np.where(heavy, 1000.0, 1))
    )
    for query, unweighted, expected in (("auc", 0.5, 1), ("relative_error", 0.5, 0)):
        query = f"method == 'pca' and name == '{query}'"
        assert value(plain, query) == pytest.approx(unweighted, abs=0.25)
        assert value(weighted, query) == pytest.approx(expected, abs=0.05)


def test_absent_cells_that_are_missing_score_as_nulls_do():
    random = np.random.default_rng(0)
    values, seen = CANCER[:60, :10], random.random((60, 10)) < 0.6
    stored, with_nulls = (
        compare(rows_of(cells, MALIGNANT[:60]), [("nmf", 1)], ["knn"], absent="missing")
        .query("name in ('relative_error', 'auc', 'trustworthiness')")["value"]
        for cells in (sparse.csr_array(values * seen), np.where(seen, values, np.nan))
    )  # fmt: skip
    assert len(stored) == 5
    np.testing.assert_allclose(stored, with_nulls, atol=0.01)


def test_a_group_keeps_a_subjects_rows_from_vouching_for_each_other():
    random, subjects = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    values = random.normal(size=(60, 8))[subjects] + random.normal(0, 0.01, (240, 8))
    grouped = rows_of(values, subjects % 2, subjects)
    assert pd.Series(grouped.folds()).groupby(grouped.groups).nunique().max() == 1
    run_concurrently, apart = (
        value(compare(sample, [("pca", 6)], ["svm"]), "method == 'pca' and name == 'accuracy'")
        for sample in (grouped, replace(grouped, groups=None))
    )
    assert run_concurrently < 0.65 < 0.75 < apart


def test_the_thesis_protocol_measures_against_the_unscaled_table():
    metrics = compare(rows_of(CANCER), [("pca", 3)], [], as_thesis=True)
    embedding = decomposition.PCA(3).fit_transform(preprocessing.scale(CANCER))
    found = value(metrics, "method == 'pca' and name == 'trustworthiness'")
    assert found == pytest.approx(manifold.trustworthiness(CANCER, embedding), abs=1e-4)


def test_failures_are_recorded_with_their_reasons_and_left_out_of_the_ranking():
    labels = np.arange(100) % 2
    candidates = [("pca", 2), ("pca", 8), ("lda", 2)]
    metrics = compare(rows_of(CANCER[:100], labels), candidates, ["knn", "qda"])
    metrics.loc[(metrics["k"] == 8) & (metrics["scorer"] == "qda"), "status"] = "failed: so"
    failed = metrics.query("method == 'lda' and stage != 'significance'")
    assert failed["value"].isna().all()
    assert failed["status"].str.startswith("failed: lda gives at most 1 factor").all()
    table = Ranking(metrics).table.set_index(["method", "k"])
    assert table["rank"].fillna(0).to_dict() == {
        ("pca", 8): 1, ("pca", 2): 2, ("lda", 2): 0, ("unreduced", 30): 0
    }  # fmt: skip
    knn = value(metrics, "method == 'pca' and k == 8 and scorer == 'knn' and name == 'auc'")
    assert table.loc[("pca", 8), ["auc", "scorer"]].tolist() == [knn, "knn"]


@pytest.mark.parametrize(("others", "fits"), [(50, 5), (500, 1)])
def test_a_large_table_is_fitted_once_without_the_whole_sample(others, fits):
    everything, held_out = rows_of(CANCER[: 40 + others]), []
    layout = FeatureLayout(tuple(FeatureColumn(f"x{i}") for i in range(30)))

    @contextmanager
    def table_without(rows):
        held_out.append(rows)
        with everything.table_without(layout, np.append(rows, [False] * others)) as table:
            yield table

    Comparison(
        {("pca", 2): FitSettings(make_method("pca"), 2)}, everything[np.arange(40)], table_without
    ).metrics()
    assert len(held_out) == fits
    assert (np.sum(held_out, axis=0) == 1).all()


def test_folds_are_stratified_and_ignore_the_order_of_rows():
    order = np.random.default_rng(1).permutation(569)
    first, second = rows_of(CANCER, MALIGNANT), rows_of(CANCER[order], MALIGNANT[order])
    np.testing.assert_array_equal(first.values, second.values)
    counts = pd.crosstab(first.folds(), first.labels)
    assert (counts.max() - counts.min()).max() <= 1
    with pytest.raises(InputError, match="needs 20"):
        rows_of(CANCER[:19]).folds()


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=20), st.integers(20, 5000))
def test_quotas_fill_the_sample_and_leave_no_class_out(counts, size):
    taken = quotas(np.array(counts), size)
    assert taken.sum() == min(size, sum(counts))
    assert ((taken >= 1) & (taken <= counts)).all()


def test_settings_give_each_method_its_own_options_and_each_fraction_its_k():
    given = {"store": "s", "methods": "pca,n2mfn2", "protocol": "thesis"}
    settings = EvaluateSettings.of(given | {"fractions": "0.29,0.001", "options": {"penalty": 0}})
    network = settings.fit_settings("n2mfn2").method
    assert (network.recipe, network.penalty, settings.ks_for(100)) == ("paper", 0, [1, 29])
    chosen = EvaluateSettings.of(given | {"options": {"recipe": "default"}, "k": "auto,3"})
    assert (chosen.fit_settings("n2mfn2").method.recipe, chosen.ks_for(9)) == (
        "default",
        [3, "auto"],
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"methods": "pca,nfm"}, "Did you mean 'nmf'"),
        ({"methods": "lda"}, "--label"),
        ({"k": "3", "fractions": "0.5"}, "Give one of them"),
        ({"k": "11"}, "at most 10"),
        ({"k": "best"}, "or auto"),
        ({"options": {"max_epoch": 1}}, "Did you mean 'max_epochs'"),
        ({"sample": 10**6}, "50,000"),
        ({"options": {"supervision": "0,1"}}, "Supervision needs a label"),
        ({"options": {"penalty": "0,much"}}, "penalty must be"),
        ({"options": {"penalty": []}}, "empty list"),
        ({"options": {"max_epochs": list(range(1, 200))}}, "over 100 combinations"),
        ({"scale": "auto,standrad"}, "Did you mean 'standard'"),
        ({"absent": "missing", "methods": "pca"}, "pca cannot take absent cells"),
        ({"absent": "missing", "k": "auto"}, "List numbers in --k"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        EvaluateSettings.of({"store": "s"} | given).ks_for(10)
