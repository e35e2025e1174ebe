import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import SparseRows
from nmfspark.blocks.sampling import Sample, key_grid_of, with_keys
from nmfspark.errors import InputError
from nmfspark.methods import CMD, CUR, LPP, N2MFN2, PCA, TSNE, DictionaryLearning, Isomap
from nmfspark.methods.registry import make_method
from nmfspark.model.method import Training
from tests.tables import planted

TABLE = planted(400, 6, 3)


def test_a_penalty_that_kills_every_factor_is_named():
    with pytest.raises(InputError, match="0 in every row.*Lower the option l1 = 1000"):
        DictionaryLearning(2, l1=1000).fit(TABLE)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", ["standard", "robust", "none"])
@pytest.mark.parametrize("method", [N2MFN2, PCA])
@pytest.mark.parametrize(("size", "word"), [(1e298, "large"), (1e-300, "small")])
def test_extreme_magnitudes_are_refused_by_column(method, scale, size, word):
    with pytest.raises(InputError, match=f"'x1' are too {word}"):
        method(2, scale=scale).fit(TABLE * [1, size, 1, 1, 1, 1])


@pytest.mark.parametrize("size", [1e140, 1e-140])
def test_magnitudes_within_the_limit_change_nothing(size):
    expected = PCA(2, scale="standard").fit(TABLE).components_
    found = PCA(2, scale="standard").fit(TABLE * [1, size, 1, 1, 1, 1]).components_
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("size", "expected"), [(None, 400), (100, 100)])
def test_an_outlier_does_not_merge_the_other_rows(form, size, expected):
    table = np.vstack([TABLE[1:], np.full(6, 999_999)])
    for method in (Isomap, LPP):
        history = method(2, scale="standard", sample_size=size).fit(form(table)).history_
        assert history.query("name == 'landmarks'")["value"].item() == expected


@pytest.mark.parametrize("method", [CUR, CMD])
def test_an_outlier_leaves_other_rows_to_choose(method):
    table = np.vstack([TABLE[1:], np.full(6, 999_999)])
    model = method(2, scale="standard").fit(table).model_
    rows, keys = model.arrays["rows"], model.arrays["row_keys"]
    assert len(np.unique(rows, axis=0)) == 8
    found = with_keys(Block(rows), model.seed, key_grid_of(rows, keys, model.seed)).keys
    np.testing.assert_array_equal(found.view(np.int64), keys)


def test_tsne_keeps_clusters_apart_beside_an_outlier():
    groups = np.arange(80) % 2
    table = np.random.default_rng(0).normal(size=(80, 4)) + 10 * groups[:, None]
    places = TSNE(2, scale="standard").fit_transform(np.vstack([table, np.full(4, 999_999)]))[:80]
    distances = np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(80)
    assert (groups[distances.argmin(axis=1)] == groups).all()


def test_kl_keeps_no_copy_of_the_weights_for_each_tile():
    counts = sparse.csr_array(sparse.random(600, 4000, 0.005, dtype=np.float32, random_state=0))
    block, W = Block(SparseRows(counts, np.zeros(4000, np.float32))), np.ones((200, 4000))
    training = Training(200, 0, [], start={"W": W})
    tracemalloc.start()
    make_method("nmf", {"loss": "kl", "max_iterations": 2}).warm_start(
        Sample(block, True, 600), training
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * W.nbytes
