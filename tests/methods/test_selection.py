"""CUR, CMD and FastMap: what they choose is really in the table, and rebuilds it."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.preprocessing import scale

from nmfspark import methods
from nmfspark.blocks.block import Block
from nmfspark.blocks.sampling import with_keys
from nmfspark.methods.selection.cmd import _draw_until_distinct
from nmfspark.sklearn.estimator import estimator_class

CHOOSERS = ["cur", "cmd", "fastmap"]
RANDOM = np.random.default_rng(0)
RANK_3 = RANDOM.normal(size=(500, 3)) @ RANDOM.normal(size=(3, 12))
NOISY = RANK_3 + RANDOM.normal(0, 0.2, RANK_3.shape)


@pytest.mark.parametrize("name", CHOOSERS)
def test_a_table_of_rank_k_is_rebuilt_exactly(name):
    model = estimator_class(name)(3).fit(RANK_3)
    np.testing.assert_allclose(model.inverse_transform(model.transform(RANK_3)), RANK_3, atol=1e-4)


@pytest.mark.parametrize("name", CHOOSERS)
def test_the_chosen_rows_are_the_tables_own_and_carry_their_keys(name):
    arrays = estimator_class(name)(3, random_state=5).fit(NOISY).model_.arrays
    distances = cdist(arrays["rows"], scale(NOISY))
    assert distances.min(axis=1).max() < 1e-5
    keys = with_keys(Block(scale(NOISY).astype(np.float32)), 5).keys.view(np.int64)
    np.testing.assert_array_equal(arrays["row_keys"], keys[distances.argmin(axis=1)])


@pytest.mark.parametrize("name", ["cur", "cmd"])
def test_each_factor_is_a_column_that_the_notes_name(name):
    frame = pd.DataFrame(NOISY, columns=[f"column {number}" for number in range(12)])
    model = estimator_class(name)(3).fit(frame)
    arrays = model.model_.arrays
    ratios = model.transform(frame) / scale(NOISY)[:, arrays["columns"]]
    np.testing.assert_allclose(ratios / ratios[0], 1)
    assert ", ".join(map(repr, frame.columns[arrays["columns"]])) in model.notes_[0]
    np.testing.assert_allclose(arrays["U"] @ arrays["rows"], model.components_)


def test_cur_takes_one_column_from_each_group_of_copies():
    table = np.repeat(np.random.default_rng(1).normal(size=(200, 3)), [6, 2, 1], axis=1)
    model = methods.CUR(4).fit(table)
    assert sorted(model.model_.arrays["columns"]) == [0, 6, 8]
    assert model.model_.output.dead.tolist() == [3]


def test_cur_is_close_to_the_best_error_of_its_rank():
    errors = [np.linalg.norm(m(3).fit(NOISY).row_errors(NOISY)) for m in (methods.CUR, methods.SVD)]
    assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize("name", ["cur", "fastmap"])
def test_one_odd_row_among_many_is_chosen(name):
    table = np.zeros((20_000, 3))
    table[:, :2], table[777, 2] = np.random.default_rng(2).normal(size=(20_000, 2)), 1
    assert (
        estimator_class(name)(3, scale="standard").fit(table).model_.arrays["rows"][:, 2].max()
        > 100
    )


def test_cmd_draws_columns_in_proportion_to_their_energy():
    shares = np.array([0.8, 0.15, 0.05, 0])
    draws = [_draw_until_distinct(shares, 2, seed) for seed in range(2_000)]
    firsts = np.bincount([columns[0] for columns, _ in draws], minlength=4) / len(draws)
    np.testing.assert_allclose(firsts, shares, atol=0.03)
    # A column of share p comes up 1 / (1 - p) times, on average, before any other does.
    repeats = [counts[0] for columns, counts in draws if columns[0] == 0]
    assert np.mean(repeats) == pytest.approx(5, rel=0.1)


def test_fastmap_follows_the_cosine_law():
    model, table = methods.FastMap(3).fit(NOISY), scale(NOISY)
    embedding, squared = model.transform(NOISY), cdist(table, table, "sqeuclidean")
    pivots = cdist(model.model_.arrays["rows"], table).argmin(axis=1).reshape(3, 2)
    for factor, (a, b) in zip(embedding.T, pivots):
        assert squared[a, b] == pytest.approx(squared[a].max(), rel=1e-3)
        along = (squared[a] + squared[a, b] - squared[b]) / (2 * np.sqrt(squared[a, b]))
        np.testing.assert_allclose(abs(factor - factor[a]), abs(along), atol=1e-4)
        squared = squared - np.subtract.outer(along, along) ** 2
    assert (pdist(embedding) <= pdist(table) + 1e-6).all()
