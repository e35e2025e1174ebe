import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.manifold import trustworthiness

from nmfspark.blocks.matrix import SparseRows
from nmfspark.evaluation.names import CLASSIFIERS, CLUSTERERS, ScoreName
from nmfspark.evaluation.neighbourhoods import curve_sizes, neighbourhood_scores
from nmfspark.evaluation.scorers import FuzzyCMeans, scorer
from nmfspark.evaluation.scores import Fold, auc, classification_scores, clustering_scores
from nmfspark.evaluation.significance import corrected_t_test, significance

RANDOM = np.random.default_rng(0)
LABELS = np.arange(90) % 3
BLOBS = RANDOM.normal(size=(90, 4)) + 2 * np.eye(3, 4)[LABELS]
IS_TEST = np.arange(90) >= 60


@given(rows=st.integers(20, 150), k=st.integers(1, 4), seed=st.integers(0, 99))
def test_neighbourhood_scores_equal_scikit_learns_and_the_definition(rows, k, seed):
    table = np.random.default_rng(seed).normal(size=(rows, 6))
    embedding = table[:, :k]
    trust, continuity, curve = neighbourhood_scores(table, embedding, np.arange(rows))
    assert trust == pytest.approx(trustworthiness(table, embedding))
    assert continuity == pytest.approx(trustworthiness(embedding, table))
    before, after = (cdist(space, space).argsort(axis=1)[:, 1:] for space in (table, embedding))
    shared = [
        sum(len({*a[:size]} & {*b[:size]}) for a, b in zip(before, after)) / (rows * size)
        for size in curve_sizes(rows)
    ]
    assert curve == pytest.approx(shared)


def test_sparse_rows_score_as_dense_ones():
    table = BLOBS * (BLOBS > 0) + np.eye(4)[0] * RANDOM.random((90, 1))
    stored = SparseRows(sparse.csr_array(table), np.arange(4.0))
    expected = trustworthiness(table, BLOBS[:, :2])
    assert neighbourhood_scores(stored, BLOBS[:, :2], np.arange(90))[0] == pytest.approx(expected)


def test_a_collapsed_embedding_scores_at_chance_in_little_memory():
    table = RANDOM.normal(size=(4000, 3))
    tracemalloc.start()
    trust, continuity, _ = neighbourhood_scores(table, np.zeros((4000, 1)), np.arange(1000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (trust, continuity) == pytest.approx((0.5, 0.5), abs=0.1)
    assert peak < 1000 * 4000 * 8 / 2


def test_classification_scores_equal_hand_computed_ones():
    truth, predicted = [0] * 6 + [1] * 4, [0, 0, 0, 0, 1, 1, 1, 1, 1, 0]
    expected = [0.7, (8 / 11 + 6 / 9) / 2, (0.7 - 0.5) / 0.5, (12 - 2) / np.sqrt(5 * 5 * 6 * 4)]
    assert classification_scores(np.array(truth), np.array(predicted)) == pytest.approx(expected)


@given(classes=st.integers(2, 4), seed=st.integers(0, 99))
def test_auc_equals_scikit_learns_with_ties_and_weights(classes, seed):
    random, truth = np.random.default_rng(seed), np.arange(40) % classes
    scores, weights = random.integers(0, 5, (40, classes)), random.random(40)
    expected = metrics.roc_auc_score(np.eye(classes)[truth], scores, sample_weight=weights)
    assert auc(truth, scores, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["svm", "logistic-regression"])
def test_auc_holds_for_two_classes_and_for_a_class_that_training_lacks(name):
    labels = np.where(LABELS == 0, 2, 1)
    labels[-1] = 0
    fold = Fold(BLOBS, labels, IS_TEST, [name], 0)
    found = next(s.value for s in fold.scores(BLOBS, True) if s.name == "auc")
    assert found == pytest.approx((0.5 + 0.95 + 0.95) / 3, abs=0.05)


def test_clusters_are_matched_to_classes_before_jaccard():
    truth, clusters = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([1, 1, 1, 0, 0, 0, 2])
    ari, jaccard, nmi, ami, accuracy = clustering_scores(truth, clusters)
    assert (jaccard, accuracy) == pytest.approx(((3 / 4 + 2 / 4) / 2, 5 / 7))
    assert ari == metrics.adjusted_rand_score(truth, clusters)
    assert nmi == metrics.normalized_mutual_info_score(truth, clusters)
    assert ami == metrics.adjusted_mutual_info_score(truth, clusters)
    assert clustering_scores(truth, clusters, match=False)[1] == pytest.approx((1 / 6 + 0) / 2)


@pytest.mark.filterwarnings("ignore")
def test_every_scorer_gives_what_its_estimator_gives_on_the_held_out_rows():
    fold = Fold(BLOBS, LABELS, IS_TEST, (*CLASSIFIERS, *CLUSTERERS), seed=3)
    found = {(s.scorer, s.name): s.value for s in fold.scores(BLOBS * 1e-3 + 5, reduced=True)}
    centred = BLOBS - BLOBS[:60].mean(axis=0)
    rows = centred / np.sqrt(np.square(centred[:60]).mean())
    for name in (*CLASSIFIERS, *CLUSTERERS[:-1]):
        own = rows / rows[:60].std(axis=0) if name == "logistic-regression" else rows
        predicted = scorer(name, 60, 3, 3).fit(own[:60], LABELS[:60]).predict(own[60:])
        score, function = (
            ("mcc", metrics.matthews_corrcoef)
            if name in CLASSIFIERS
            else ("ari", metrics.adjusted_rand_score)
        )
        assert found[name, score] == pytest.approx(function(LABELS[60:], predicted)), name
    strongest = metrics.adjusted_rand_score(LABELS[60:], BLOBS[60:].argmax(axis=1))
    assert found["strongest-factor", "ari"] == pytest.approx(strongest)


def test_fuzzy_c_means_ends_at_bezdeks_fixed_point():
    fitted = FuzzyCMeans(3, 0).fit(BLOBS)
    distances = cdist(BLOBS, fitted.centres)
    shares = 1 / np.square(distances[:, :, None] / distances[:, None, :]).sum(axis=2)
    np.testing.assert_allclose(fitted.memberships(BLOBS), shares)
    centres = np.square(shares).T @ BLOBS / np.square(shares).sum(axis=0)[:, None]
    np.testing.assert_allclose(fitted.centres, centres, atol=1e-3)


def test_wide_sparse_rows_stay_sparse_and_dense_scorers_fail_with_the_reason():
    stored = sparse.random(90, 2500, 0.01, random_state=0) + sparse.eye(3, 2500).tocsr()[LABELS] * 5
    wide = SparseRows(sparse.csr_array(stored), np.ones(2500))
    scorers = ("logistic-regression", "knn", "svm", "qda", "k-means", "fuzzy-c-means")
    scores = Fold(wide, LABELS, IS_TEST, scorers, 0).scores(wide, reduced=False)
    found = {s.scorer: (s.value, s.status) for s in scores if s.name == "accuracy"}
    assert found.pop("qda") == (None, "failed: qda takes at most 2,000 columns")
    assert set(found.values()) == {(1.0, "ok")}


def test_the_paired_test_is_a_t_test_with_the_variance_widened():
    differences = np.array([0.02, 0.05, 0.01, 0.04, 0.03])
    plain = stats.ttest_1samp(differences, 0).statistic
    expected = 2 * stats.t.sf(plain * np.sqrt((1 / 5) / (1 / 5 + 1 / 4)), 4)
    assert corrected_t_test(differences) == pytest.approx(expected)
    assert corrected_t_test(np.zeros(5)) == 1


def test_p_values_are_corrected_and_counted_with_their_direction():
    folds = RANDOM.normal(0.7, 0.01, (3, 2, 5)) + np.array([0.2, 0, 0])[:, None, None]
    score = ScoreName("classification", "knn", "f1")
    results = {m: {score: dict(zip((2, 4), f))} for m, f in zip("abc", folds)}
    found = {(r.name, r.method, r.scorer): r.value for r in significance(results, 0, False)}
    raw = [corrected_t_test((folds[i] - folds[j]).mean(0)) for i, j in ((0, 1), (0, 2), (1, 2))]
    stored = [found[("p_value", *pair)] for pair in ("ba", "ac", "bc")]
    assert stored == pytest.approx(stats.false_discovery_control(raw))
    assert [found[("significant_count", *pair)] for pair in ("ab", "ba", "bc")] == [1, 1, 0]
    assert [found[("significant_wins", *pair)] for pair in ("ab", "ba")] == [1, 0]


def test_the_thesis_tests_over_k_and_counts_a_failure_as_the_lowest_value():
    values = {"a": [0.5, 0.6, 0.7], "b": [0.4, np.nan, 0.3]}
    score = ScoreName("classification", "qda", "mcc")
    results = {
        method: {score: {k: np.array([v]) for k, v in enumerate(scores)}}
        for method, scores in values.items()
    }
    expected = stats.ttest_ind(values["a"], [0.4, -1, 0.3]).pvalue
    row = significance(results, 0, True)[0]
    assert (row.split, row.value) == ("classification/qda/mcc", pytest.approx(expected))
