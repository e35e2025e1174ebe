import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nmfspark import methods
from nmfspark.methods import N2MFN2, NMF, PCA
from nmfspark.model.auto_k import stable_k
from nmfspark.model.stability import STABLE, matched, share_holding_half
from tests.tables import planted


def groups(rows=1200, kinds=4, seed=0):
    """Each row is one of a few kinds, and is high in that kind's six columns."""
    random = np.random.default_rng(seed)
    kind = np.eye(kinds)[random.integers(kinds, size=rows)]
    return np.repeat(kind, 6, axis=1) * random.uniform(3, 5, (rows, 1)) + random.random(
        (rows, 6 * kinds)
    )


def notes(fitted, start):
    return [note for note in fitted.notes_ if note.startswith(start)]


@pytest.mark.parametrize("method", [N2MFN2, NMF])
def test_real_factors_replicate_and_those_fitted_to_noise_are_marked(method):
    real = method(4, stability=True).fit(groups())
    assert real.factors_["stability"].min() > 0.98
    assert not notes(real, "Unstable") + notes(real, "Owned")

    noise = method(6, stability=True).fit(np.random.default_rng(0).normal(size=(300, 60)))
    weak = noise.factors_.index[noise.factors_["stability"] < STABLE]
    assert len(weak) >= 3
    assert notes(noise, f"Unstable: {', '.join(weak)}.")


def test_measuring_changes_no_factor_and_ignores_the_order_of_rows():
    table = groups()
    plain, measured = N2MFN2(6).fit(table), N2MFN2(6, stability=True).fit(table)
    np.testing.assert_array_equal(plain.components_, measured.components_)
    assert plain.factors_["stability"].isna().all()
    reordered = N2MFN2(6, stability=True).fit(table[::-1])
    np.testing.assert_allclose(
        reordered.factors_["stability"], measured.factors_["stability"], atol=0.02
    )


def test_a_factor_that_a_few_rows_own_is_marked():
    table = np.hstack([groups(), np.zeros((1200, 6))])
    table[:4, -6:] = 100
    fitted = N2MFN2(5, scale="standard", stability=True).fit(table)
    owned = fitted.transform(table[:1]).argmax() + 1
    assert notes(fitted, f"Owned by a few rows: factor_{owned}.")


@pytest.mark.parametrize("name", ["PCA", "LDA", "CUR", "Isomap", "SemiNMF", "DN3MF"])
def test_each_family_gets_a_stability(name):
    table = groups(400, kinds=3)
    table[:, :6] *= 1 + np.arange(400)[:, None] / 400
    fitted = getattr(methods, name)(2, stability=True).fit(table, table.argmax(axis=1) // 6)
    assert fitted.factors_["stability"].between(0, 1).all()


def test_counts_and_ratings_get_a_stability():
    random = np.random.default_rng(0)
    counts = sparse.csr_array(random.poisson(np.floor(groups(kinds=8)) / 8))
    assert N2MFN2(8, stability=True).fit(counts).factors_["stability"].min() > 0.9
    ratings = sparse.csr_array(groups() * (random.random((1200, 24)) < 0.2))
    fitted = NMF(2, absent="missing", stability=True).fit(ratings)
    assert fitted.factors_["stability"].between(0, 1).all()


def test_a_table_too_small_to_halve_says_so():
    fitted = PCA(3, stability=True).fit(groups(6))
    assert fitted.factors_["stability"].isna().all()
    assert notes(fitted, "The table has too few rows")


def test_matching_pairs_factors_whatever_their_order_sign_and_length():
    factors = np.random.default_rng(0).normal(size=(4, 9))
    others = factors[[2, 0, 3, 1]] * np.array([[2], [-1], [0.5], [3]])
    match, cosines = matched(factors, others)
    assert match.tolist() == [1, 3, 0, 2]
    np.testing.assert_allclose(cosines, [-1, 1, 1, 1])


def test_the_share_of_rows_that_holds_half_follows_the_weights():
    codes = np.array([[10, 1], [1, 1], [1, 1], [1, 1.0]])
    found = share_holding_half(codes, np.array([0.125, 0.125, 0.25, 0.5]))
    assert found[0] == 0.125 and found[1] >= 0.5


def test_auto_steps_down_to_a_k_that_replicates_but_not_to_a_poor_one():
    curve = np.array([0.9, 0.85, 0.6, 0.56, 0.53, 0.5, 0.55])
    assert stable_k(curve, lambda k: True) == 6
    assert stable_k(curve, lambda k: k <= 4) == 4
    assert stable_k(curve, lambda k: k <= 2) == 6
    assert stable_k(curve, lambda k: k <= 4, before=5) == 5


def test_a_flat_curve_does_not_hold_auto_below_what_replicates():
    curve = np.array([0.97, 0.94, 0.93] + [0.935] * 20)
    assert stable_k(curve, lambda k: k <= 8) == 8
    assert stable_k(curve, lambda k: False) == 3


@pytest.mark.parametrize("rank", [3, 8])
def test_auto_finds_a_planted_rank_under_the_default_scale(rank):
    assert N2MFN2("auto").fit(planted(1500, 100, rank, noise=0.3)).n_components_ == rank


def test_auto_gives_telco_a_few_factors_that_replicate(data_dir):
    table = pd.read_csv(data_dir / "telco-churn.csv", na_values=" ")
    table = table.drop(columns=["customerID", "Churn"])
    text = list(table.select_dtypes(exclude="number"))
    fitted = N2MFN2("auto", categorical=text, stability=True).fit(table)
    assert 4 <= fitted.n_components_ <= 13
    assert fitted.factors_["stability"].median() > 0.9
