"""A row of weight 3 is three copies, and one of weight 0 is no row, in every method."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from nmfspark.data import row_sample
from nmfspark.data.layout import RawBlock
from nmfspark.errors import InputError
from nmfspark.methods.registry import method_class
from nmfspark.model.assessment import Assessment
from nmfspark.model.scoring import score_rows
from nmfspark.sklearn import inputs
from tests.methods.test_registry import ROWS, X, Y, assert_same_embedding, make, name  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged")

# Heavier in one class, so that a fit which ignored the weights would be far off.
WEIGHTS = np.random.default_rng(1).integers(0, 4, ROWS) * np.where(Y == 2, 4, 1)
COPIES = np.repeat(np.arange(ROWS), WEIGHTS)


def rows_of(table, rows):
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]


def assert_weights_are_copies(method, table, **parameters):
    weighted = make(method, **parameters).fit(table, Y, sample_weight=WEIGHTS)
    copied = make(method, **parameters).fit(rows_of(table, COPIES), Y[COPIES])
    assert weighted.model_.layout == copied.model_.layout
    for part, expected in copied.model_.scaling.to_arrays().items():
        found = weighted.model_.scaling.to_arrays()[part]
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9, err_msg=part)
    assert_same_embedding(weighted.transform(table), copied.transform(table))
    np.testing.assert_allclose(weighted.factors_.share, copied.factors_.share, atol=1e-9)
    np.testing.assert_allclose(weighted.profiles_, copied.profiles_, rtol=1e-5, atol=1e-9)
    return weighted, copied


def mixed():
    """Missing cells and a category. Rows of weight 0 hold an outlier, and a value of their own."""
    table = pd.DataFrame(np.where(np.random.default_rng(2).random(X.shape) < 0.05, np.nan, X))
    table = table.add_prefix("x").assign(plan=pd.Categorical(np.where(WEIGHTS, Y, 9)))
    table.loc[WEIGHTS == 0, "x0"] = -1e6
    return table.assign(blank=np.where(WEIGHTS, np.nan, 1.0))


def test_weights_are_copies_in_every_method(name):  # noqa: F811
    weighted, _ = assert_weights_are_copies(name, X)
    says_so = any("each distinct row once" in note for note in weighted.notes_)
    assert says_so != method_class(name).counts_copies


@pytest.mark.parametrize("scale", ["auto", "counts", "standard", "robust", "none"])
@pytest.mark.parametrize("table", [mixed(), sparse.csr_array(np.kron(np.eye(8)[:1], X))])
def test_weights_are_copies_under_every_scale(table, scale):
    assert_weights_are_copies("nmf", table, scale=scale)


@pytest.mark.parametrize("sample_size", [80, 500])
def test_weights_are_copies_where_absent_cells_are_missing(sample_size):
    random = np.random.default_rng(3)
    ratings = X @ random.random((X.shape[1], 60)) * (random.random((ROWS, 60)) < 0.08)
    settings = {"absent": "missing", "sample_size": sample_size}
    assert_weights_are_copies("nmf", sparse.csr_array(ratings), **settings)


def test_weights_are_copies_in_the_choice_of_k_and_the_losses():
    weighted, copied = assert_weights_are_copies("n2mfn2", X, k="auto")
    np.testing.assert_allclose(weighted.history_.value, copied.history_.value, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_weights_are_copies_in_the_errors(scale):
    table = mixed().filter(like="x").to_numpy()
    model = make("nmf", scale=scale).fit(table[COPIES]).model_
    weighted, copied = (
        Assessment(model, score_rows(model, rows, errors=True, sums=True).sums).figures()
        for rows in (RawBlock(table, False, weights=1.0 * WEIGHTS), RawBlock(table[COPIES], False))
    )
    for figure in ("rms_error", "relative_error"):
        assert weighted[figure] == pytest.approx(copied[figure])


def test_weights_are_copies_in_a_table_larger_than_the_scans_sample(monkeypatch):
    monkeypatch.setattr(row_sample, "_MIN_ROWS", 40)
    monkeypatch.setattr(row_sample, "_MAX_ROWS", 40)
    monkeypatch.setattr(row_sample, "_COMMON", 0.1)
    assert_weights_are_copies("pca", X)


@pytest.mark.parametrize("scale", ["auto", "counts", "standard", "robust"])
@pytest.mark.parametrize("table", [mixed(), sparse.csr_array(np.kron(np.eye(8)[:1], X))])
def test_weights_that_sum_to_one_act_as_weights_of_mean_one(table, scale):
    shares, fitted = WEIGHTS / WEIGHTS.sum(), np.count_nonzero(WEIGHTS)
    small, usual = (
        make("nmf", scale=scale).fit(table, sample_weight=shares * total) for total in (1, fitted)
    )
    assert_same_embedding(small.transform(table), usual.transform(table), within=1e-3)


def test_whole_blocks_of_weight_zero_are_left_out(monkeypatch):
    expected = make("nmf", sample_size=20).fit(X[100:]).transform(X)
    monkeypatch.setattr(inputs, "chunks", lambda *_: [slice(0, 100), slice(100, None)])
    model = make("nmf", sample_size=20)
    assert_same_embedding(model.fit_transform(X, sample_weight=np.arange(ROWS) >= 100), expected)


@pytest.mark.parametrize("bad", [-1, np.nan, None, np.inf, 1e300])
def test_a_bad_weight_is_refused(bad):
    with pytest.raises(InputError, match=r"'sample_weight' is null, NaN, negative.* in 1 row"):
        make("pca").fit(X, sample_weight=[bad, *WEIGHTS[1:]])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (0 * WEIGHTS, "zero in every row"),
        (WEIGHTS[1:], "X has 150 rows"),
        ("a", "must be a number"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        make("pca").fit(X, sample_weight=weights)
