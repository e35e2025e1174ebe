import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse, stats
from scipy.spatial.distance import pdist
from sklearn import cross_decomposition, decomposition, discriminant_analysis
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from nmfspark.blocks.partitions import MemoryPartitions
from nmfspark.errors import InputError
from nmfspark.methods import CCA, ICA, LDA, PCA, SVD, FactorAnalysis, RandomProjection

WINE, CULTIVAR = load_wine(return_X_y=True)


def assert_equal_but_for_signs(ours, theirs, atol):
    np.testing.assert_allclose(ours * np.sign(np.sum(ours * theirs, axis=0)), theirs, atol=atol)


@pytest.fixture(scope="module")
def wide():
    """300 × 2,400 sparse counts of three topics, and each row's topic."""
    random = np.random.default_rng(0)
    topics = np.arange(300) % 3
    rates = random.gamma(0.05, size=(3, 2400)) * [[1], [0.7], [0.5]]
    return sparse.csr_array(random.poisson(rates[topics]).astype(float)), topics


@pytest.mark.parametrize("scaling", ["standard", "none"])
def test_pca_is_centred_matches_scikit_learn_and_inverts_far_from_zero(scaling):
    random = np.random.default_rng(0)
    X = 100 + random.standard_normal((500, 3)) @ random.standard_normal((3, 8))
    model = PCA(3, scale=scaling).fit(X)
    scores = model.transform(X)
    expected = decomposition.PCA(3).fit_transform(scale(X) if scaling == "standard" else X)
    assert_equal_but_for_signs(scores, expected, 1e-5)
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(model.inverse_transform(scores), X, atol=1e-5)
    assert (model.components_.max(axis=1) > -model.components_.min(axis=1)).all()


def test_pca_takes_at_most_one_pass(monkeypatch):
    passes, run = [], MemoryPartitions.run
    monkeypatch.setattr(MemoryPartitions, "run", lambda *a: passes.append(1) or run(*a))
    PCA(3).fit(WINE)
    assert len(passes) <= 1


def test_pca_finds_the_small_axes_of_near_collinear_columns():
    random = np.random.default_rng(0)
    axes = stats.ortho_group.rvs(4, random_state=0)
    X = random.standard_normal((20_000, 4)) * [1, 1e-2, 1e-4, 1e-5] @ axes
    expected = decomposition.PCA(4, svd_solver="full").fit_transform(X)
    scores = PCA(4, scale="none").fit_transform(X)
    assert_equal_but_for_signs(scores / expected.std(axis=0), scale(expected), 0.01)


def test_axes_past_the_rank_are_dead():
    model = PCA(3).fit(np.outer(np.arange(50.0), [1, 2, 3, 4]) + 5)
    assert list(model.model_.output.dead) == [1, 2]


def test_svd_does_not_centre():
    expected = decomposition.TruncatedSVD(3, algorithm="arpack").fit_transform(WINE)
    assert_equal_but_for_signs(SVD(3, scale="none").fit_transform(WINE), expected, 1e-3)


@pytest.mark.parametrize("method", [PCA, SVD])
def test_randomized_passes_match_the_exact_axes(method, wide):
    X = wide[0].toarray()
    left, values, _ = np.linalg.svd(X - X.mean(axis=0) * (method is PCA), full_matrices=False)
    scores = method(2, scale="none").fit_transform(wide[0])
    assert_equal_but_for_signs(scores, left[:, :2] * values[:2], 0.01)


def test_factor_analysis_matches_scikit_learn():
    theirs = decomposition.FactorAnalysis(2, tol=1e-8, svd_method="lapack").fit(scale(WINE))
    model = FactorAnalysis(2, tol=1e-10).fit(WINE)
    np.testing.assert_allclose(model.model_.arrays["noise"], theirs.noise_variance_, atol=1e-3)
    assert_equal_but_for_signs(model.transform(WINE), theirs.transform(scale(WINE)), 0.01)


def test_lda_matches_scikit_learn():
    expected = discriminant_analysis.LinearDiscriminantAnalysis().fit_transform(WINE, CULTIVAR)
    scores = LDA(2).fit_transform(WINE, CULTIVAR)
    assert_equal_but_for_signs(scale(scores), scale(expected), 1e-4)
    within = np.vstack([scale(scores[c == CULTIVAR], with_std=False) for c in range(3)])
    np.testing.assert_allclose(within.var(axis=0), 1, atol=1e-4)


def test_lda_learns_from_labelled_rows_alone():
    known = np.arange(len(WINE)) % 3 > 0
    model = LDA(2).fit(WINE, np.where(known, CULTIVAR, np.nan))
    expected = LDA(2).fit(WINE[known], CULTIVAR[known]).transform(WINE)
    assert_equal_but_for_signs(scale(model.transform(WINE)), scale(expected), 1e-4)


def test_lda_keeps_a_column_that_separates_perfectly():
    X = np.column_stack([WINE, CULTIVAR == 0])
    first = LDA(2).fit_transform(X, CULTIVAR)[:, 0]
    assert abs(np.corrcoef(first, X[:, -1])[0, 1]) > 0.9999
    with pytest.raises(InputError, match="at most 2"):
        LDA(3).fit(X, CULTIVAR)


def test_cca_matches_scikit_learn():
    frame = pd.DataFrame(WINE, columns=[f"{'ab'[j % 2]}{j}" for j in range(13)])
    theirs = cross_decomposition.CCA(3, max_iter=5000, tol=1e-14)
    own, other = theirs.fit_transform(WINE[:, ::2], WINE[:, 1::2])
    model = CCA(3, against="b*").fit(frame)
    assert_equal_but_for_signs(model.transform(frame), scale(own), 1e-3)
    correlations = np.mean(scale(own) * scale(other), axis=0)
    np.testing.assert_allclose(model.model_.arrays["correlations"], correlations, atol=1e-5)
    with pytest.raises(InputError, match="Did you mean 'b11'"):
        CCA(1, against=["b111"]).fit(frame)
    with pytest.raises(InputError, match="two groups"):
        CCA(1, against="*").fit(frame)


@pytest.mark.parametrize("method", [FactorAnalysis, LDA, CCA, ICA])
def test_wide_tables_are_solved_within_their_leading_axes(method, wide):
    X, topics = wide
    scores = method(2).fit_transform(X, topics)
    indicators = scale(np.eye(3)[topics][:, :2])
    assert np.degrees(linalg.subspace_angles(scores, indicators)).max() < 15


@pytest.mark.parametrize("distribution", ["gaussian", "sparse"])
def test_random_projection_keeps_distances(distribution):
    X = np.random.default_rng(1).standard_normal((40, 1000))
    model = RandomProjection(200, scale="none", distribution=distribution).fit(X)
    ratios = pdist(model.transform(X)) / pdist(X)
    assert abs(ratios.mean() - 1) < 0.03
    assert np.abs(ratios - 1).max() < 0.25
    assert (np.mean(model.model_.arrays["V"] == 0) > 0.9) == (distribution == "sparse")


@pytest.mark.parametrize("sample_size", [None, 300])
def test_ica_unmixes_as_fastica_does(sample_size):
    random = np.random.default_rng(0)
    sources = np.column_stack([random.laplace(size=(5000, 2)), random.random((5000, 2))])
    X = sources @ random.standard_normal((4, 6))
    found = ICA(4, scale="standard", sample_size=sample_size, tol=1e-5).fit_transform(X)
    theirs = decomposition.FastICA(4, random_state=0).fit_transform(X)
    for expected, least in [(sources, 0.995), (theirs, 0.9999)]:
        assert np.abs(found.T @ scale(expected) / len(X)).max(axis=0).min() > least
