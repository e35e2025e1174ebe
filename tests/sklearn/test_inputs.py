"""Every kind of table gives the numbers that a plain pandas DataFrame gives."""

import tracemalloc
import uuid
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

from nmfspark import InputError
from nmfspark.data.columns import FeatureColumn
from nmfspark.methods import LDA, N2MFN2, PCA, SVD

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.gamma(2, 1, (90, 2)) @ RANDOM.random((2, 4)) + 0.3 * RANDOM.random((90, 4))
TABLE = pd.DataFrame(VALUES, columns=list("abcd"))
FITTED = PCA(2).fit(TABLE)
CODES = FITTED.transform(TABLE)
GROUP = np.arange(90) % 2


def polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


@pytest.mark.parametrize("convert", [pa.table, pa.RecordBatch.from_pandas, polars])
def test_arrow_and_polars_columns_are_matched_by_name(convert):
    reordered = convert(TABLE[list("dcba")])
    np.testing.assert_allclose(FITTED.transform(reordered), CODES)
    np.testing.assert_allclose(PCA(2).fit(reordered).transform(TABLE), CODES, atol=1e-6)
    with pytest.raises(InputError, match=r"lacks the model's feature\(s\) 'd'"):
        FITTED.transform(convert(TABLE.rename(columns={"d": "e"})))
    mixed = TABLE.assign(plan=pd.Categorical.from_codes(GROUP, ["x", "y"]))
    pd.testing.assert_frame_equal(PCA(2).fit(convert(mixed)).loadings_, PCA(2).fit(mixed).loadings_)


def test_named_factors_are_matched_by_name():
    codes = pd.DataFrame(CODES, columns=["factor_1", "factor_2"]).iloc[:, ::-1]
    np.testing.assert_allclose(FITTED.inverse_transform(codes), FITTED.inverse_transform(CODES))


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_cells_are_missing(dtype):
    hidden = np.random.default_rng(1).random(VALUES.shape) < 0.1
    values = (100 * VALUES).astype(dtype)
    masked = np.ma.masked_array(np.where(hidden, -9999, values), hidden)
    gaps = np.where(hidden, np.nan, values)
    np.testing.assert_array_equal(PCA(2).fit_transform(masked), PCA(2).fit_transform(gaps))


@pytest.mark.parametrize(
    ("names", "values", "expected"),
    [
        (("false", "true"), [1, 0, 2], [1, 0, -1]),
        (("false", "true"), [1.0, 0.0], [1, 0]),
        (("false", "true"), ["1", "False", "t", "maybe"], [1, 0, 1, -1]),
        (("0", "1", "2"), [True, False], [1, 0]),
        (("f", "t"), [True, False], [1, 0]),
        (("F", "M"), [0, 1], [-1, -1]),
        (("007", "1.5"), ["7", "1.50"], [-1, -1]),
    ],
)
def test_a_category_matches_its_other_spellings_only(names, values, expected):
    column = FeatureColumn("flag", "category", len(names), names)
    assert column.codes(pa.array(values)).tolist() == expected


@pytest.mark.parametrize("label", ["Unnamed: 0", "__index_level_0__"])
def test_row_labels_are_no_feature(label):
    labelled = TABLE.assign(**{label: range(90)})
    np.testing.assert_array_equal(PCA(2).fit_transform(labelled), CODES)


def test_fixed_size_lists_are_arrays():
    lists = pa.FixedSizeListArray.from_arrays(VALUES.ravel(), 4)
    frame = pd.DataFrame({"v": pd.arrays.ArrowExtensionArray(lists)})
    np.testing.assert_allclose(PCA(2).fit_transform(frame), CODES, atol=1e-6)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([b"a", b"caf\xe9"], ["a", r"caf\xe9"]),
        (["a", "caf\udce9"], ["a", r"caf\xe9"]),
        ([uuid.UUID(int=1), uuid.UUID(int=2)], [str(uuid.UUID(int=n)) for n in (1, 2)]),
        ([1, "a"], ["1", "a"]),
    ],
)
def test_any_value_can_be_a_category_or_a_class(values, names, dtype):
    def table(pair, dtype):
        column = pd.Series([None, *(pair[group] for group in GROUP[1:])], dtype=object)
        if dtype == "category":  # astype would take the values for UTF-8 text
            column = pd.Categorical.from_codes([-1, *GROUP[1:]], pd.Index(pair, dtype=object))
        return TABLE.assign(shop=column)

    given, text = table(values, dtype), table(names, object)
    fitted = PCA(2, categorical=["shop"]).fit(given)
    assert fitted.model_.layout.features[4:] == [f"shop={name}" for name in names]
    np.testing.assert_array_equal(fitted.transform(given), fitted.transform(text))
    assert LDA(1).fit(TABLE[1:], given.shop[1:]).model_.layout.label.names == tuple(names)


def test_arrow_text_need_not_be_utf8():
    shop = pa.array([[b"a", b"caf\xe9"][group] for group in GROUP]).view(pa.string())
    fitted = PCA(2, categorical="shop").fit(pa.table(TABLE).append_column("shop", shop))
    assert fitted.model_.layout.features[4:] == ["shop=a", r"shop=caf\xe9"]


def test_sparse_columns_stay_sparse():
    matrix = sparse.random(20_000, 500, 0.002, format="csr", random_state=np.random.default_rng(0))
    frame = pd.DataFrame.sparse.from_spmatrix(matrix).add_prefix("c")
    frame["dense"] = frame.pop("c499").sparse.to_dense()
    codes, peaks = [], []
    for table in (matrix, frame):
        tracemalloc.start()
        codes.append(SVD(2, scale="none").fit_transform(table))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    dense_bytes = 8 * np.prod(matrix.shape)
    assert peaks[1] - peaks[0] < dense_bytes / 10
    assert peaks[1] < dense_bytes
    np.testing.assert_allclose(*codes, atol=1e-9)


def test_sparse_columns_mix_with_categories_and_gaps():
    dense = TABLE.assign(
        a=TABLE.a * GROUP, b=TABLE.b.where(TABLE.index % 7 > 0), plan=np.arange(90) % 3
    )
    types = {"a": pd.SparseDtype(float, 0), "b": pd.SparseDtype(), "plan": pd.SparseDtype(int, 0)}
    estimator = PCA(2, categorical="plan")
    np.testing.assert_allclose(
        estimator.fit_transform(dense.astype(types)), estimator.fit_transform(dense), atol=1e-5
    )


@pytest.mark.parametrize("share", [0.5, 0.9, 0.999])
def test_pca_takes_a_share_of_variance_as_scikit_learn_does(share):
    table = np.random.default_rng(0).normal(size=(200, 80)) * np.linspace(3, 0.5, 80)
    ours, theirs = PCA(share, scale="none").fit(table), decomposition.PCA(share).fit(table)
    assert (ours.n_components, ours.n_components_) == (share, theirs.n_components_)
    np.testing.assert_allclose(
        ours.explained_variance_ratio_, theirs.explained_variance_ratio_, rtol=1e-4
    )


def test_only_a_fit_that_runs_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="n2mfn2 reached max_epochs"):
        N2MFN2(2, recipe="paper", max_epochs=2).fit(TABLE)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        N2MFN2(2).fit(TABLE)
        N2MFN2(2, recipe="paper", max_epochs=2, tol=0).fit(TABLE)
