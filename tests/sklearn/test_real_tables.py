"""Categories, skew, limits and stored records, through the scikit-learn interface."""

import json
from dataclasses import replace
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from nmfspark import InputError
from nmfspark.data import inference
from nmfspark.data.arrow import as_vectors
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.methods import N2MFN2, PCA
from nmfspark.methods.registry import METHODS
from nmfspark.model.assessment import Assessment
from nmfspark.model.output_map import OutputMap
from nmfspark.model.refit import matched_to
from nmfspark.model.scoring import score_rows
from nmfspark.sklearn.estimator import Estimator, estimator_class
from nmfspark.sklearn.inputs import chunks
from nmfspark.stored_model import from_records, to_records
from tests.tables import cosines, names_for, planted

VALUES = planted(120, 6)
DAYS = pd.to_datetime(["2027-01-01 00:00", "2027-01-01 10:30"], utc=True)


def mixed_table(values_in_category=4):
    table = pd.DataFrame(VALUES, columns=names_for(VALUES))
    return table.assign(shop=np.arange(120) % values_in_category)


def scaled(estimator, table):
    model = estimator.model_
    return model.scaling.apply(model.layout.read(pa.RecordBatch.from_pandas(table))).densified()


@pytest.mark.parametrize("scale", ["standard", "robust", "none"])
@pytest.mark.parametrize("values", [2, 100])
def test_a_categorical_column_weighs_as_much_as_a_numeric_one(scale, values):
    table = mixed_table(values)
    estimator = N2MFN2(2, categorical=["shop"], scale=scale).fit(table)
    energy = (scaled(estimator, table).values ** 2).mean(axis=0)
    assert energy[6:].sum() == pytest.approx(energy[:6].mean(), rel=1e-4)
    assert list(estimator.loadings_)[6:8] == ["shop=0", "shop=1"]


def test_an_unseen_category_counts_as_missing_and_columns_match_by_name():
    table = mixed_table()
    estimator = N2MFN2(3, categorical=["shop"]).fit(table)
    unseen = estimator.transform(table.assign(shop=99))
    np.testing.assert_array_equal(unseen, estimator.transform(table.assign(shop=np.nan)))
    reordered = table.astype({"shop": float}).iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(estimator.transform(reordered), estimator.transform(table))
    with pytest.raises(InputError, match="lacks.*'x2'"):
        estimator.transform(table.drop(columns="x2"))


def test_an_unseen_sign_is_read_as_zero_and_counted():
    counts = VALUES.clip(0)
    estimator = N2MFN2(2, scale="none").fit(counts)
    assert estimator.components_.shape == (2, 6)
    np.testing.assert_array_equal(estimator.transform(VALUES), estimator.transform(counts))
    model = estimator.model_
    sums = score_rows(model, RawBlock(VALUES, complete=True), sums=True).sums
    assert Assessment(model, sums).figures()["unseen_signs"] == (VALUES < 0).sum() > 0


def test_without_scaling_factors_multiply_back_to_the_table():
    counts = 1000 * planted(120, 6, noise=0)
    estimator = N2MFN2(3, scale="none").fit(counts)
    rebuilt = estimator.transform(counts) @ estimator.components_
    assert np.linalg.norm(rebuilt - counts) < 0.02 * np.linalg.norm(counts)


def test_robust_scaling_keeps_a_few_huge_amounts_from_flattening_the_rest():
    amounts = np.exp(3 * np.random.default_rng(0).normal(size=(500, 1)) * np.ones(2))
    table = pd.DataFrame(amounts, columns=["a", "b"])
    spreads = {
        scale: np.subtract(
            *np.percentile(scaled(PCA(1, scale=scale).fit(table), table).values, [75, 25])
        )
        for scale in ("standard", "robust")
    }
    assert spreads["robust"] > 1 > 20 * spreads["standard"]
    estimator = PCA(1, scale="robust").fit(amounts)
    np.testing.assert_allclose(
        estimator.inverse_transform(estimator.transform(amounts)), amounts, rtol=1e-4
    )


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_errors_of_sparse_rows_equal_those_of_dense_ones(scale):
    table = sparse.random(80, 200, 0.03, format="csr", random_state=0)
    table.data[::40] = np.nan
    estimator = N2MFN2(3, scale=scale).fit(table)
    np.testing.assert_allclose(
        estimator.row_errors(table), estimator.row_errors(table.toarray()), atol=1e-6
    )


def test_sizes_past_the_limits_are_refused_with_the_remedy(monkeypatch):
    with pytest.raises(InputError, match="limit of 20,000,000 weights. Lower k"):
        N2MFN2(500).fit(sparse.csr_array((3, 70_000)))
    with pytest.raises(InputError, match="k must be a whole number from 1 to 2,000"):
        N2MFN2(2001).fit(VALUES)
    with pytest.raises(InputError, match="'shop' has more than 50,000 distinct values"):
        N2MFN2(1, categorical=["shop"]).fit(pd.DataFrame({"shop": np.arange(50_001)}))
    monkeypatch.setattr(inference, "MAX_FEATURES", 50)
    with pytest.raises(InputError, match="106 features; the limit is 50"):
        N2MFN2(1, categorical=["shop"]).fit(mixed_table(100))


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_rebuilt_whole_from_its_records(name):
    table, labels = mixed_table(), np.arange(120) % 3
    options = {"against": ["x0", "x1"]} if name == "cca" else {}
    estimator = estimator_class(name)(2, categorical=["shop"], **options)
    if "recipe" in estimator.get_params():
        estimator.set_params(max_epochs=2)
    if name == "umap":
        pytest.importorskip("umap")
    records = to_records(estimator.fit(table, labels).model_)
    shuffled = records.take(np.random.default_rng(0).permutation(len(records)))
    model = from_records(shuffled)
    for key, array in estimator.model_.arrays.items():
        np.testing.assert_array_equal(model.arrays[key], array, strict=True)
    np.testing.assert_allclose(
        Estimator.of(model).transform(table), estimator.transform(table), atol=1e-9
    )


def test_a_model_from_a_later_release_asks_for_an_upgrade():
    rows = to_records(PCA(1).fit(VALUES).model_).to_pylist()
    rows[0]["text"] = json.dumps(json.loads(rows[0]["text"]) | {"format": 3})
    with pytest.raises(InputError, match="format 3.*Upgrade"):
        from_records(pa.Table.from_pylist(rows))


def test_a_refit_takes_its_parents_order_sign_and_scale():
    model = PCA(3).fit(VALUES).model_
    parent = replace(model, output=OutputMap(np.array([2, 0, 1]), np.array([-1, 2, 1.0])))
    child = PCA(3).fit(VALUES[:110]).model_
    sample = child.scaling.apply(RawBlock(VALUES, complete=True))
    matched, similarity = matched_to(parent, child, sample)
    assert similarity.min() > 0.98
    np.testing.assert_allclose(cosines(matched.components, parent.components), similarity)
    np.testing.assert_allclose(np.linalg.norm(matched.components, axis=1), [1, 0.5, 1], rtol=1e-5)
    np.testing.assert_allclose(
        matched.rebuild(matched.embed(sample)), child.rebuild(child.embed(sample))
    )


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ([4006381333931, 0], [4006381333931.0, -0.0]),
        ([Decimal("1.50"), Decimal("10.00")], [1.5, 10.0]),
        ([1.5, 10.0], [Decimal("1.50"), Decimal("10.00")]),
        (["True", "False"], [True, False]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        ([date(2027, 1, 1), date(2027, 1, 2)], pd.to_datetime(["2027-01-01", "2027-01-02"])),
        (DAYS, DAYS.tz_convert("Europe/Paris")),
    ],
)
def test_a_category_is_known_under_another_type(trained, scored):
    before, after = (mixed_table().assign(shop=list(shops) * 60) for shops in (trained, scored))
    model = PCA(6, categorical=["shop"]).fit(before)
    assert model.components_.shape == (6, 8)
    np.testing.assert_allclose(model.transform(after), model.transform(before))


def test_bytes_that_are_not_text_are_categories():
    model = PCA(2, categorical="shop").fit(mixed_table().assign(shop=[b"\xff", b"ok"] * 60))
    assert model.model_.layout.features[6:] == ["shop=\\xff", "shop=ok"]


def test_pandas_bins_sparse_columns_and_numbered_labels():
    table = pd.DataFrame(VALUES[:, :3], columns=[10, 20, 30])
    model = PCA(2).fit(table)
    np.testing.assert_allclose(model.transform(table[[30, 10, 20]]), model.transform(table))
    table["bin"] = pd.cut(table[10], [-9, 1, 99])
    table["few"] = pd.arrays.SparseArray(np.arange(120) % 2)
    assert PCA(2).fit(table).model_.layout.features[3:] == ["bin=(-9, 1]", "bin=(1, 99]", "few"]
    with pytest.raises(InputError, match="'few' cannot be read"):
        PCA(2).fit(table.assign(few=1j))


def test_blocks_are_sized_by_the_cells_that_they_store():
    shops = pa.record_batch([pa.array(np.arange(20_000))], ["shop"])
    assert len(chunks(shops, FeatureLayout((FeatureColumn("shop", "category", 20_000),)))) == 1
    layout = FeatureLayout((FeatureColumn("v", "vector", 50_000),))
    nulls = pa.record_batch([pa.nulls(1000, as_vectors(VALUES).type)], ["v"])
    assert max(map(len, layout.bounded_slices(nulls))) * layout.width < 4_000_000


def test_a_null_category_is_one_missing_cell():
    table = mixed_table().astype(float)
    table.loc[:4, ["x0", "shop"]] = np.nan
    assert "Missing cells: 10. No row was dropped." in PCA(2, categorical="shop").fit(table).notes_
