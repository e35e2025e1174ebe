import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn import decomposition
from sklearn.datasets import load_wine
from sklearn.preprocessing import normalize, scale

from nmfspark.errors import InputError
from nmfspark.methods import NMF, DeepSemiNMF, DictionaryLearning, SemiNMF

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Z = scale(load_wine().data)
FOLDED = np.hstack([np.maximum(Z, 0), np.maximum(-Z, 0)])
LOSSES = {"frobenius": lambda x, y: np.square(x - y) / 2, "kl": special.kl_div}


def lowest_cosine(expected, found):
    return np.abs(normalize(expected) @ normalize(found).T).max(axis=1).min()


def losses_of(model):
    return model.history_.query("name == 'loss' and split == 'all'")["value"].to_numpy()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.01, 0), (0, 0.02), (0.005, 0.005)])
def test_nmf_reaches_scikit_learns_objective(loss, l1, l2):
    def objective(B, W):
        sizes = B.sum() / len(B) + W.sum() / W.shape[1]
        squares = np.square(B).sum() / len(B) + np.square(W).sum() / W.shape[1]
        return LOSSES[loss](FOLDED, B @ W + 1e-7).mean() + l1 * sizes + l2 / 2 * squares

    solver = {"solver": "mu", "beta_loss": "kullback-leibler"} if loss == "kl" else {}
    penalty = {"alpha_W": l1 + l2, "l1_ratio": l1 / (l1 + l2 or 1)}
    theirs = decomposition.NMF(3, tol=1e-6, max_iter=1000, random_state=0, **solver, **penalty)
    expected = objective(theirs.fit_transform(FOLDED), theirs.components_)
    model = NMF(3, scale="standard", loss=loss, l1=l1, l2=l2).fit(Z)
    codes = model.model_.output.undo(model.transform(Z))
    assert objective(codes, model.model_.arrays["W"]) <= 1.01 * expected
    assert losses_of(model)[-1] == pytest.approx(objective(codes, model.model_.arrays["W"]), 2e-3)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (NMF, {}),
        (NMF, {"loss": "kl"}),
        (NMF, {"l1": 0.01, "l2": 0.01}),
        (SemiNMF, {}),
        (DeepSemiNMF, {}),
        (DictionaryLearning, {}),
    ],
)
def test_passes_carry_a_small_samples_fit_to_the_whole_tables(method, options):
    losses = losses_of(method(3, sample_size=30, tol=1e-5, max_epochs=80, **options).fit(Z))
    assert len(losses) > 2
    assert (np.diff(losses) < 1e-4 * losses[0]).all()
    assert losses[-1] < 0.98 * losses[0]
    # Semi-NMF has two minima on this table, 2.8% apart, and either fit may find either.
    within = 1.03 if "semi" in method.method.name else 1.005
    assert losses[-1] < within * losses_of(method(3, **options).fit(Z))[-1]


@pytest.mark.parametrize("loss", LOSSES)
def test_nmf_penalties_depend_on_neither_row_count_nor_units(loss):
    def codes(table, penalty):
        return NMF(3, scale="none", loss=loss, l1=penalty, l2=penalty).fit_transform(table)

    expected = codes(FOLDED, 0.02)
    stacked = codes(np.tile(FOLDED, (10, 1)) * 1e6, 0.02)
    np.testing.assert_allclose(stacked[: len(FOLDED)] / 1e6, expected, atol=1e-3)
    assert expected.sum() < 0.97 * codes(FOLDED, 0).sum()


def test_nmf_codes_are_each_rows_exact_solution():
    model = NMF(5, scale="standard").fit(Z)
    expected = [optimize.nnls(model.components_.T, row)[0] for row in FOLDED]
    np.testing.assert_allclose(model.transform(Z), expected, atol=1e-6)
    assert (model.components_ >= 0).all()
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1)


@pytest.mark.parametrize("sample_size", [None, 500])
@pytest.mark.parametrize("factors", ["standard_normal", "random"])
def test_nmf_imputes_hidden_cells(factors, sample_size):
    random = np.random.default_rng(2)
    X = getattr(random, factors)((2000, 5)) @ getattr(random, factors)((5, 40))
    X += 0.05 * X.std() * random.standard_normal(X.shape)
    hidden = random.random(X.shape) < 0.2
    gappy = np.where(hidden, np.nan, X)
    model = NMF(10, sample_size=sample_size).fit(gappy)
    error = np.linalg.norm((model.inverse_transform(model.transform(gappy)) - X)[hidden])
    assert error <= 0.3 * np.linalg.norm((np.nanmean(gappy, axis=0) - X)[hidden])


def test_nmf_draws_a_row_with_few_cells_towards_the_mean_row():
    X = load_wine().data
    hidden = np.random.default_rng(0).random(X.shape) < 0.8
    hidden[0] = True
    gappy, model = np.where(hidden, np.nan, X), NMF(6).fit(X)
    codes = model.transform(gappy)
    errors = (model.inverse_transform(codes) - X) / X.std(axis=0)
    assert np.mean(errors[hidden] ** 2) < 1  # the means alone score 1
    typical = model.inverse_transform(codes[:1])[0]
    assert (np.abs(typical - X.mean(axis=0)) < X.std(axis=0) / 2).all()


def test_nmfs_prior_is_the_same_for_sparse_rows():
    random = np.random.default_rng(0)
    X = random.poisson(random.gamma(0.2, size=(200, 3)) @ random.gamma(0.2, 0.3, (3, 80)))
    gappy = np.where(random.random(X.shape) < 0.5 * (np.arange(200) < 10)[:, None], np.nan, X)
    model, rows = NMF(3).fit(X), sparse.csr_array(gappy)
    assert rows.nnz < 0.1 * X.size  # or they would be scored as dense rows
    np.testing.assert_allclose(model.transform(rows), model.transform(gappy), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", LOSSES)
def test_nmf_leaves_missing_cells_out_of_the_loss(loss, form):
    random = np.random.default_rng(0)
    parts = np.kron(np.eye(2), random.random(10) + 0.5)
    X = random.gamma(1.0, size=(300, 2)) @ parts
    # Only large values go missing, so filling in the mean would bend the parts.
    gappy = np.where((X > 1) & (random.random(X.shape) < np.linspace(0, 0.6, 20)), np.nan, X)
    model = NMF(2, scale="none", loss=loss, sample_size=100).fit(form(gappy))
    assert lowest_cosine(parts, model.components_) > 0.9999


@pytest.mark.parametrize(
    ("loss", "scaling"), [("kl", "none"), ("frobenius", "none"), ("frobenius", "standard")]
)
def test_nmf_finds_topics_without_densifying(loss, scaling, monkeypatch):
    random = np.random.default_rng(0)
    topics = np.array([random.permutation(1 / np.arange(1, 3001)) for _ in range(3)])
    labels = np.arange(900) % 3
    counts = sparse.csr_array(random.poisson(8 * topics[labels]).astype(float))

    def refuse(self, *arguments, **keywords):
        assert min(self.shape) == 1, "densified"
        return toarray(self, *arguments, **keywords)

    toarray = sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", refuse)
    model = NMF(3 + (scaling != "none"), scale=scaling, loss=loss, sample_size=400).fit(counts)
    if scaling == "none":
        assert lowest_cosine(topics, model.components_) > 0.95
    codes = model.transform(counts)
    assert all(np.corrcoef(labels == topic, codes.T)[0, 1:].max() > 0.7 for topic in range(3))


def test_nmf_learns_a_pattern_that_few_rows_have():
    random = np.random.default_rng(0)
    X = np.zeros((50_000, 10))
    X[:, :6] = random.gamma(1.0, size=(len(X), 1)) + random.normal(0, 0.1, (len(X), 6))
    X[:3, 6:] = 1
    model = NMF(3, scale="standard", sample_size=200).fit(X)
    assert lowest_cosine(X[:1] * (np.arange(10) >= 6), model.loadings_.to_numpy()) > 0.99


def test_nmf_unmixes_jasper_ridge_no_worse_than_scikit_learn(data_dir):
    pixels = pd.read_parquet(data_dir / "jasper-ridge.parquet").to_numpy(np.float32)
    spectra = pd.read_csv(data_dir / "jasper-ridge-endmembers.csv", index_col=0)

    def mean_angle(model):
        angles = np.arccos(normalize(spectra) @ normalize(model.fit(pixels).components_).T)
        return angles[optimize.linear_sum_assignment(angles)].mean()

    peers = [decomposition.NMF(4, init=init, random_state=0) for init in (None, "nndsvd")]
    assert mean_angle(NMF(4, scale="none")) <= min(map(mean_angle, peers))


@pytest.mark.parametrize("method", [SemiNMF, DeepSemiNMF])
def test_semi_nmfs_recover_signed_parts_from_non_negative_codes(method):
    random = np.random.default_rng(0)
    parts = random.standard_normal((3, 20))
    X = random.gamma(1.0, size=(400, 3)) * (random.random((400, 3)) < 0.5) @ parts
    model = method(3, scale="none").fit(X)
    codes = model.transform(X)
    assert (codes >= 0).all()
    assert np.linalg.norm(X - codes @ model.components_) < 0.01 * np.linalg.norm(X)
    assert lowest_cosine(parts, model.components_) > 0.9


def test_deep_semi_nmfs_layers_multiply_to_its_parts():
    arrays = DeepSemiNMF(2, widths=[8, 4]).fit(Z).model_.arrays
    layers = [arrays[f"layer_{number}"] for number in (3, 2, 1)]
    assert [layer.shape for layer in layers] == [(2, 4), (4, 8), (8, 13)]
    np.testing.assert_allclose(np.linalg.multi_dot(layers), arrays["W"], atol=1e-6)
    with pytest.raises(InputError, match="widths must fall"):
        DeepSemiNMF(2, widths=[4, 8]).fit(Z)


def test_dictionary_learning_reaches_scikit_learns_objective():
    def objective(model):
        codes = model.fit_transform(Z)
        return np.square(Z - codes @ model.components_).sum() / 2 + np.abs(codes).sum()

    theirs = decomposition.DictionaryLearning(4, fit_algorithm="cd", tol=1e-4, random_state=0)
    assert objective(DictionaryLearning(4)) <= 1.01 * objective(theirs)


def test_dictionary_learning_recovers_planted_atoms():
    random = np.random.default_rng(0)
    atoms = normalize(random.standard_normal((5, 15)))
    X = random.standard_normal((1000, 5)) * (random.random((1000, 5)) < 0.25) @ atoms
    model = DictionaryLearning(5, scale="none").fit(X)
    assert lowest_cosine(atoms, model.components_) > 0.99
    assert np.mean(model.transform(X) == 0) > 0.7
