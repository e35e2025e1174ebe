"""The landmark methods: parity with scikit-learn, or else the property that defines each."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.distance import pdist, squareform
from sklearn import datasets, decomposition, manifold
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import silhouette_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

from nmfspark import methods
from nmfspark.errors import InputError
from nmfspark.methods.manifold import umap
from nmfspark.methods.registry import make_method
from nmfspark.sklearn.estimator import estimator_class

CURVE = scale(datasets.make_s_curve(600, random_state=0)[0])
WINE = scale(datasets.load_wine().data)
LOCAL = ["lle", "hessian-lle", "ltsa", "laplacian-eigenmaps"]


def agreement(first, second):
    """The cosine of the widest angle between two centred embeddings' column spaces."""
    return np.cos(linalg.subspace_angles(first - first.mean(0), second - second.mean(0)).max())


def explained(truth, embedding):
    return LinearRegression().fit(embedding, truth).score(embedding, truth)


def lle(method):
    return manifold.LocallyLinearEmbedding(n_neighbors=12, method=method, eigen_solver="dense")


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("isomap", manifold.Isomap(n_neighbors=12)),
        ("lle", lle("standard")),
        ("hessian-lle", lle("hessian")),
        ("ltsa", lle("ltsa")),
        # It counts a row among its own neighbours.
        ("laplacian-eigenmaps", manifold.SpectralEmbedding(n_neighbors=13, random_state=0)),
    ],
)
def test_the_subspace_is_scikit_learns(name, peer):
    embedding = estimator_class(name)(2, neighbours=12).fit_transform(CURVE)
    assert agreement(embedding, peer.fit_transform(CURVE)) > 0.999


@pytest.mark.filterwarnings("ignore")  # scikit-learn's, about the pieces
def test_isomap_joins_pieces_as_scikit_learn_does():
    blobs = scale(datasets.make_blobs(150, 4, centers=3, cluster_std=0.3, random_state=0)[0])
    model = methods.Isomap(2).fit(blobs)
    expected = manifold.Isomap(n_neighbors=10).fit_transform(blobs)
    np.testing.assert_allclose(pdist(model.transform(blobs)), pdist(expected), atol=0.01)
    assert "3 pieces" in model.notes_[0]


def test_classical_scaling_is_pca_of_the_landmarks_with_their_copies():
    table = np.vstack([WINE, np.tile(WINE[:3], (20, 1))])
    expected = decomposition.PCA(3).fit_transform(scale(table))
    np.testing.assert_allclose(abs(methods.MDS(3).fit_transform(table)), abs(expected), atol=1e-4)


def test_non_metric_stress_is_scikit_learns():
    def stress(places):
        distances = pdist(places)
        targets = IsotonicRegression().fit_transform(pdist(WINE), distances)
        return np.linalg.norm(distances - targets) / np.linalg.norm(distances)

    start = decomposition.PCA(2).fit_transform(WINE)
    peer, _ = manifold.smacof(squareform(pdist(WINE)), metric=False, init=start, n_init=1)
    model = methods.MDS(2, variant="non-metric").fit(WINE)
    losses = model.history_.query("name == 'loss'")["value"]
    assert stress(model.transform(WINE)) <= 1.01 * stress(peer)
    assert losses.iloc[-1] == pytest.approx(stress(model.transform(WINE)), rel=0.01)
    assert losses.is_monotonic_decreasing


def test_tsne_reaches_scikit_learns_divergence():
    table = scale(datasets.load_breast_cancer().data[:250])
    ours = (
        methods.TSNE(2, scale="standard")
        .fit(table)
        .history_.query("name == 'loss'")["value"]
        .item()
    )
    assert ours <= 1.01 * manifold.TSNE(random_state=0).fit(table).kl_divergence_


@pytest.mark.parametrize("name", ["isomap", "ltsa", "hessian-lle"])
def test_the_roll_is_unrolled_for_rows_that_are_not_landmarks(name):
    table, angle = datasets.make_swiss_roll(6_000, random_state=0)
    model = estimator_class(name)(2, sample_size=1_500).fit(table[:3_000])
    embedding = model.transform(table[3_000:])
    assert explained(angle[3_000:] ** 2, embedding) > 0.99
    assert explained(table[3_000:, 1], embedding) > 0.97


@pytest.mark.parametrize("name", ["isomap", *LOCAL, "tsne", "umap"])
def test_unseen_rows_are_as_trustworthy_as_landmarks(name):
    if name == "umap":
        pytest.importorskip("umap")
    table = datasets.make_s_curve(1_000, random_state=1)[0]
    brief = {"max_epochs": 300} if name == "tsne" else {}
    model = estimator_class(name)(2, scale="none", **brief).fit(table[:500])
    own, unseen = (manifold.trustworthiness(t, model.transform(t)) for t in np.split(table, 2))
    assert unseen > 0.9
    assert abs(own - unseen) < 0.02


@pytest.mark.parametrize("name", LOCAL)
def test_a_graph_in_pieces_keeps_each_piece_open_and_apart(name):
    curve, along = datasets.make_s_curve(400, random_state=0)
    model = estimator_class(name)(2, scale="none")
    embedding = model.fit_transform(np.vstack([curve, curve + 30]))
    assert "2 pieces" in model.notes_[0]
    assert silhouette_score(embedding, np.repeat([0, 1], 400)) > 0.8
    assert min(explained(along, piece) for piece in np.split(embedding, 2)) > 0.9


@pytest.mark.parametrize("name", ["ltsa", "hessian-lle"])
def test_a_row_that_is_nobodys_neighbour_takes_no_factor(name):
    table = np.vstack([CURVE, CURVE[0] + [0, 4, 0]])
    embedding = estimator_class(name)(2, scale="none").fit_transform(table)
    assert (embedding[:-1].std(axis=0) > 0.9).all()


def test_lpp_solves_the_generalised_eigenproblem():
    edges = kneighbors_graph(WINE, 10, mode="distance")
    edges.data = np.exp(-(edges.data**2) / np.mean(edges.data**2))
    similarity = edges.maximum(edges.T).toarray()
    degrees = np.diag(similarity.sum(axis=1))
    centred = WINE - np.average(WINE, axis=0, weights=similarity.sum(axis=1))
    _, vectors = linalg.eigh(
        centred.T @ (degrees - similarity) @ centred, centred.T @ degrees @ centred
    )
    embedding = methods.LPP(3, ridge=0).fit_transform(WINE)
    assert agreement(embedding, WINE @ vectors[:, :3]) > 0.9999


def test_lpp_prefers_the_gap_between_clusters_to_the_widest_axis():
    random, side = np.random.default_rng(0), np.repeat([-1.0, 1.0], 200)
    table = np.column_stack([random.normal(0, 3, 400), side + random.normal(0, 0.01, 400)])
    assert explained(side, methods.LPP(1, scale="none").fit_transform(table)) > 0.99


def documents(random, count=240):
    """Counts from three topics, in documents whose lengths vary far more than their words."""
    topics, vocabulary = np.arange(count) % 3, random.dirichlet(np.full(60, 0.3), 3)
    lengths = random.integers(40, 200, count)
    return random.poisson(vocabulary[topics] * lengths[:, None]).astype(float), topics


def test_pdlpp_finds_planted_topics_without_labels():
    counts, topics = documents(np.random.default_rng(0))
    embedding = methods.PDLPP(2, scale="none").fit_transform(sparse.csr_array(counts))
    assert silhouette_score(embedding, topics) > 0.6


def test_pdlpp_draws_classes_apart_when_it_has_labels():
    table = np.random.default_rng(0).normal(size=(400, 6))
    classes = (table[:, 2] > 0).astype(float)
    partly_known = np.where(np.arange(400) % 10, classes, np.nan)
    with_labels = methods.PDLPP(1, topics=4).fit_transform(table, partly_known)
    without = methods.PDLPP(1, topics=4).fit_transform(table)
    assert explained(classes, with_labels) > explained(classes, without) + 0.1


def test_sparse_landmarks_are_stored_sparsely():
    table = sparse.csr_array(
        sparse.random(100, 5_000, 0.004, random_state=np.random.default_rng(0))
    )
    model = methods.Isomap(2).fit(table)
    assert max(array.size for array in model.model_.arrays.values()) == 5_000
    assert model.transform(table).std(axis=0).all()


@pytest.mark.parametrize(
    ("name", "options", "most"),
    [
        ("tsne", {}, 3),
        ("hessian-lle", {}, 20),
        ("hessian-lle", {"neighbours": 9}, 2),
        ("ltsa", {"neighbours": 5}, 4),
        ("lle", {"neighbours": 5}, 4),
    ],
)
def test_too_many_factors_are_refused(name, options, most):
    with pytest.raises(InputError, match=f"at most {most} factor"):
        estimator_class(name)(most + 1, **options).fit(np.eye(30))


def test_umap_names_its_extra_before_any_pass(monkeypatch):
    monkeypatch.setattr(umap, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"nmfspark\[umap\]"):
        make_method("umap").max_factors(["a", "b"], 0)
