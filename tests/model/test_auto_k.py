import numpy as np
import pytest
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.methods import LDA, N2MFN2, PCA, SVD
from nmfspark.model.auto_k import best_k, held_out_errors
from tests.tables import planted


@pytest.mark.parametrize("rank", [3, 8, 20, 40])
def test_auto_finds_the_planted_rank(rank):
    fitted = PCA("auto", scale="standard").fit(planted(1500, 100, rank, noise=0.3))
    curve = fitted.history_.query("name == 'rank_error'").set_index("k")["value"]
    assert abs(fitted.n_components_ - rank) <= 1
    assert curve.idxmin() == rank < curve.index.max()


def test_auto_copes_with_gaps_wide_sparse_rows_and_a_method_that_folds():
    random = np.random.default_rng(0)
    gappy = np.where(random.random((600, 40)) < 0.1, np.nan, planted(600, 40, 5, noise=0.3))
    assert N2MFN2("auto", scale="standard").fit(gappy).n_components_ == 5
    topics = sparse.random(6, 900, 0.04, random_state=0).toarray()
    counts = random.poisson(20 * topics[random.integers(6, size=300)])
    assert PCA("auto", scale="none").fit(sparse.csr_array(counts)).n_components_ == 5  # centred


@pytest.mark.parametrize("seed", range(5))
def test_a_fifth_of_the_cells_missing_does_not_hide_a_weak_factor(seed):
    random = np.random.default_rng(seed + 10)
    table = random.gamma(2, size=(500, 3)) @ random.gamma(1, size=(3, 14))
    table += random.normal(0, 0.02, table.shape)
    table[random.random(table.shape) < 0.2] = np.nan
    assert PCA("auto", scale="standard").fit(table).n_components_ == 3
    assert SVD("auto", scale="none").fit(table).n_components_ == 3


def test_auto_keeps_within_what_the_table_and_the_method_allow():
    table = planted(200, 12, 5)
    assert LDA("auto").fit(table, np.arange(200) % 3).n_components_ <= 2
    for little in (table[:2], table[:, :1]):
        assert PCA("auto", scale="standard").fit(little).n_components_ == 1
    assert PCA("auto", scale="standard").fit(planted(200, 12, 5, noise=0)).n_components_ == 5


def test_the_closed_form_equals_holding_each_cell_aside_in_turn():
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(9, 6)), random.random(9)
    axes = np.linalg.qr(random.normal(size=(6, 3)))[0].T
    found = held_out_errors(Block(rows, weights=weights), axes)
    for k, column in np.ndindex(4, 6):
        others = np.arange(6) != column
        guess = rows[:, others] @ np.linalg.pinv(axes[:k, others]) @ axes[:k, column]
        assert found[k, column] == pytest.approx(weights @ np.square(rows[:, column] - guess))


def test_an_earlier_k_is_kept_only_while_it_is_nearly_as_good():
    curve = np.array([0.8, 0.505, 0.501, 0.5, 0.6])
    assert [best_k(curve, before) for before in (None, 2, 4, 5, 9)] == [3, 2, 4, 3, 3]
