"""The default recipe of the neural models: its quality, and what must not change the model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from nmfspark.blocks.block import Block
from nmfspark.blocks.passes import Blocks
from nmfspark.data.folding import Folding
from nmfspark.errors import InputError
from nmfspark.methods import DN3MF, IGMDSRNMF, MDSRNMF, N2MFN2
from nmfspark.methods.neural import starts
from nmfspark.methods.registry import make_method
from nmfspark.model.method import Training
from nmfspark.numerics.network import Network
from nmfspark.numerics.spectrum import spectrum
from nmfspark.sklearn import estimator, inputs

NAMES = ["n2mfn2", "dn3mf", "mdsr-nmf", "ig-mdsr-nmf", "ig-mdsr-rnmf", "autoencoder"]
K, LOW = 4, 200
every_model = pytest.mark.parametrize("name", NAMES)
both_samples = pytest.mark.parametrize("sample_size", [None, LOW])


def planted(rows=1000, width=16, rank=K, seed=0):
    random = np.random.default_rng(seed)
    signal = random.gamma(0.5, size=(rows, rank)) @ random.gamma(0.5, size=(rank, width))
    return signal + random.normal(0, 0.3, signal.shape)


X = planted()


def make(name, k=K, **parameters):
    return estimator.estimator_class(name)(k, **{"scale": "standard"} | parameters)


@cache
def fitted(name, sample_size):
    return make(name, sample_size=sample_size).fit(X)


def losses(model):
    return model.history_.query("name == 'loss' and split == 'all'").value.to_numpy()


def folded(rows, like=None):
    like = rows if like is None else like
    scaled = (rows - like.mean(axis=0)) / like.std(axis=0)
    return np.maximum(np.hstack([scaled, -scaled]), 0)


def folded_error(model, rows, like=None):
    inner = model.model_
    rebuilt = inner.method.decode(inner.arrays, inner.output.undo(model.transform(rows)))
    return np.linalg.norm(folded(rows, like) - rebuilt)


def nmf_error(train, test, k):
    peer = NMF(k, random_state=0, max_iter=1000, tol=1e-3).fit(folded(train))
    return np.linalg.norm(
        folded(test, train) - peer.transform(folded(test, train)) @ peer.components_
    )


def assert_same_model(model, expected, loss, cosine):
    assert losses(model).min() == pytest.approx(losses(expected).min(), rel=loss)
    assert (normalize(model.components_) * normalize(expected.components_)).sum(1).min() >= cosine


@every_model
@both_samples
def test_the_error_is_at_most_that_of_nmf(name, sample_size):
    model = fitted(name, sample_size)
    assert folded_error(model, X) <= 1.01 * nmf_error(X, X, K)
    assert model.stop_reason_ == "the loss settled"


@every_model
@both_samples
def test_signs_order_and_scale_follow_the_rule(name, sample_size):
    model = fitted(name, sample_size)
    codes, relaxed = model.transform(X), name in ("ig-mdsr-rnmf", "autoencoder")
    assert codes.min() >= 0
    assert model.transform(-50 * X).min() >= 0
    assert (model.components_.min() >= 0) != relaxed
    np.testing.assert_allclose(np.linalg.norm(model.components_, axis=1), 1, rtol=1e-5)
    if sample_size is None:  # the order is judged on the sample
        assert (np.diff(codes.var(axis=0) if relaxed else np.square(codes).mean(axis=0)) < 0).all()


@pytest.mark.parametrize("name", ["ig-mdsr-rnmf", "autoencoder"])
@pytest.mark.parametrize("stretch", [100, -100])
def test_positive_codes_lose_nothing_of_rows_far_outside_the_training_range(name, stretch):
    model, far = fitted(name, None), X.mean(axis=0) + stretch * (X - X.mean(axis=0))
    network, rows = Network(model.model_.method.wiring, model.model_.arrays), folded(far, X)
    signed_error = np.linalg.norm(network.decode(network.encode(rows)) - rows)
    assert model.transform(far).min() > 0
    assert folded_error(model, far, X) == pytest.approx(signed_error, rel=1e-4)
    assert signed_error < np.linalg.norm(rows)


@pytest.mark.parametrize(("rare_energy", "kept"), [(98.5, [0, 2]), (110, [0, 1])])
def test_a_rare_part_gives_way_to_a_common_one_only_at_nearly_the_same_error(rare_energy, kept):
    values = np.zeros((100, 3), np.float32)
    values[0, 0], values[1, 1], values[2:, 2] = 30, rare_energy**0.5, 1  # the last has 98
    block = Block(values)
    network, _ = starts.from_nmf(block, spectrum(block, 2, 0), 2, 0, 0)
    np.testing.assert_allclose(network.weights["W"], np.eye(3)[kept], atol=1e-6)


@every_model
def test_epochs_on_all_rows_improve_on_the_warm_start(name):
    warm, finished = (make(name, sample_size=50, max_epochs=count).fit(X) for count in (1, 50))
    assert warm.stop_reason_ == "reached max_epochs"
    assert folded_error(finished, X) < 0.98 * folded_error(warm, X)


def test_a_tolerance_of_zero_runs_every_epoch_and_keeps_the_best():
    model = make("n2mfn2", sample_size=LOW, max_epochs=120, tol=0, penalty=0).fit(X)
    assert len(losses(model)) == 120
    assert folded_error(model, X) ** 2 / (4 * X.size) == pytest.approx(losses(model).min(), 1e-4)


@every_model
@both_samples
def test_row_order_and_chunking_give_the_same_model(name, sample_size, monkeypatch):
    expected = fitted(name, sample_size)
    monkeypatch.setattr(inputs, "_CHUNK_CELLS", 100)
    model = make(name, sample_size=sample_size).fit(np.random.default_rng(1).permutation(X))
    assert_same_model(model, expected, loss=0.001, cosine=0.999)


@every_model
@both_samples
@pytest.mark.parametrize(
    "table",
    [X + 1e9, X * 1e-6, X * 1e6, X * np.r_[1e-12, np.ones(15)], np.tile(X, (10, 1))],
    ids=["a huge mean", "times 1e-6", "times 1e6", "a signal of 1e-12", "stacked"],
)
def test_shifted_rescaled_and_stacked_tables_give_the_same_model(name, sample_size, table):
    model = make(name, sample_size=sample_size).fit(table)
    assert_same_model(model, fitted(name, sample_size), loss=0.005, cosine=0.99)


@both_samples
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter_without_scaling(sample_size, unit):
    models = (N2MFN2(K, scale="none", sample_size=sample_size).fit(X * u) for u in (unit, 1))
    assert_same_model(*models, loss=0.005, cosine=0.99)


@both_samples
def test_a_constant_column_is_reported_and_restored(sample_size):
    table = np.column_stack([X, np.full(len(X), 0.1)])
    model = N2MFN2(K, sample_size=sample_size).fit(table)
    assert any("Constant" in note and "x16" in note for note in model.notes_)
    np.testing.assert_allclose(model.inverse_transform(model.transform(table))[:, -1], 0.1)


@both_samples
def test_a_pattern_of_three_rows_in_100_000_is_learnt(sample_size):
    rare = np.zeros((100_000, 3))
    rare[[5, 50_000, 99_999]] = np.outer([1, 1.1, 1.2], [1, 2, 3])
    table = np.hstack([planted(len(rare), 8, 2), rare])
    model = make("n2mfn2", sample_size=sample_size).fit(table)
    rebuilt = model.inverse_transform(model.transform(table))[:, -3:]
    assert np.linalg.norm(rebuilt - rare) < 0.05 * np.linalg.norm(rare)


@every_model
@pytest.mark.parametrize("sample_size", [None, 10])
def test_rank_one_with_a_zero_row_leaves_dead_factors(name, sample_size):
    table = np.outer(np.arange(40.0), np.arange(1, 7))
    model = make(name, sample_size=sample_size).fit(table)
    codes = model.transform(table)
    assert any(note.startswith("Dead") and "factor_4" in note for note in model.notes_)
    assert not codes[:, 2:].any()
    assert np.linalg.norm(model.inverse_transform(codes) - table) < 0.05 * np.linalg.norm(table)


@every_model
def test_more_factors_than_rows_do_not_overfit(name):
    table = planted(rows=120, width=60, rank=20)
    train, test = table[:16], table[16:]
    model = make(name, k=20).fit(train)
    assert not len(model.model_.output.dead)
    assert folded_error(model, test, train) < 1.1 * nmf_error(train, test, 20)


@pytest.mark.parametrize("draw", ["standard_normal", "standard_exponential"])
@pytest.mark.parametrize(("seed", "sample_size"), [(0, None), (1, None), (2, LOW)])
def test_hidden_cells_are_imputed(draw, seed, sample_size):
    random = np.random.default_rng(seed)
    table = getattr(random, draw)((2000, 5)) @ getattr(random, draw)((5, 40))
    table += random.normal(0, 0.05 * table.std(), table.shape)
    hidden = random.random(table.shape) < 0.2
    gappy = np.where(hidden, np.nan, table)

    def error(trained_on, scored):
        model = N2MFN2(10, scale="standard", sample_size=sample_size).fit(trained_on)
        return np.linalg.norm((model.inverse_transform(model.transform(scored)) - table)[hidden])

    assert error(gappy, gappy) <= 0.3 * np.linalg.norm((np.nanmean(gappy, axis=0) - table)[hidden])
    assert error(table, gappy) <= 1.4 * error(table, table)


@pytest.mark.parametrize("sample_size", [None, 1000])
def test_planted_sparse_topics_are_found(sample_size):
    random, (rows, width, k) = np.random.default_rng(0), (4000, 3000, 5)
    zipf = normalize([1 / np.arange(1, width + 1)], "l1")[0]
    words = np.array([random.permutation(width) for _ in range(k)])
    columns = words[random.integers(k, size=(rows, 1)), random.choice(width, (rows, 30), p=zipf)]
    counts = sparse.csr_array((np.ones(rows * 30), (np.arange(rows).repeat(30), columns.ravel())))
    model = N2MFN2(k, scale="none", sample_size=sample_size).fit(counts)
    topics = normalize(zipf[np.argsort(words)])[:, : counts.shape[1]]
    assert (topics @ model.components_.T).max(axis=1).min() >= 0.95


def test_codes_of_news_articles_cluster_by_topic(data_dir):
    terms = pd.read_parquet(data_dir / "bbc-terms.parquet")
    rows, columns = pd.factorize(terms.doc)[0], pd.factorize(terms.term)[0]
    weights = TfidfTransformer().fit_transform(sparse.csr_array((terms["count"], (rows, columns))))
    codes = normalize(N2MFN2(5, scale="none").fit_transform(weights))
    clusters = KMeans(5, n_init=10, random_state=0).fit_predict(codes)
    assert normalized_mutual_info_score(terms.groupby(rows).topic.first(), clusters) >= 0.8


@every_model
def test_a_refit_starts_from_its_parent(name):
    parent = fitted(name, LOW)
    training = Training(K, 0, ["x"] * 16, parent.model_.arrays, folding=Folding(16, np.arange(16)))
    make_method(name, {"sample_size": LOW}).fit(Blocks.of(Block(np.float32(folded(X)))), training)
    assert {metric.stage for metric in training.metrics} == {"epochs"}
    assert training.metrics[0].value <= 1.001 * losses(parent).min()


def test_depth_and_widths_shape_the_network():
    shapes = {name: a.shape for name, a in DN3MF(K, widths="9,6").fit(X).model_.arrays.items()}
    layers = [shapes[name] for name in ("V1", "V2", "V3", "W3", "W2", "W1")]
    assert layers == [(32, 9), (9, 6), (6, K), (K, 6), (6, 9), (9, 32)]
    assert IGMDSRNMF(K, depth=4).fit(X).model_.arrays["G4"].shape == (32, K)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"widths": [3]}, "at least k = 4"),
        ({"widths": [8], "depth": 3}, "widths lists 1"),
        ({"widths": [10**7]}, "Set the option widths lower"),
    ],
)
def test_impossible_widths_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        MDSRNMF(K, **parameters).fit(X)
