"""`auto` and `counts`, from the decisions for each column to the fitted model."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from nmfspark.blocks.block import concatenate
from nmfspark.blocks.matrix import SparseRows, dense, row_energy
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.scaled_table import ScaleRequest
from nmfspark.data.table import ScannedTable, new_packer
from nmfspark.errors import InputError
from nmfspark.methods import N2MFN2, NMF, PCA
from nmfspark.methods.registry import make_method
from nmfspark.model.fitting import fit_model
from nmfspark.model.settings import FitSettings
from nmfspark.stored_model import from_records, to_records
from tests.tables import planted

seeds = st.integers(0, 10_000)
KINDS = ["normal", "amount", "flag", "ceiling", "signed", "far", "constant", "null"]


def mixed(seed, rows=300, gaps=0.03):
    random = np.random.default_rng(seed)
    size = random.normal(size=rows)
    columns = [
        size + random.normal(size=rows),
        np.exp(2 * size) * (random.random(rows) < 0.7),
        np.arange(rows) % 50 == 0,
        np.where(random.random(rows) < 0.8, 12, random.integers(6, 12, rows)),
        random.standard_cauchy(rows),
        1e9 + np.exp(2 * random.normal(size=rows)),
        np.full(rows, 3.5),
        np.full(rows, np.nan),
    ]
    values = np.column_stack(columns).astype(float)
    values[random.random(values.shape) < gaps] = np.nan
    return values


def purchases(seed, rows=300, width=90):
    """Three groups of customers who buy their own products, some wholesalers, and some returns."""
    random = np.random.default_rng(seed)
    own = np.arange(rows)[:, None] % 3 == np.arange(width) % 3
    values = (random.random((rows, width)) < 0.2 * own + 0.005) * random.geometric(0.2, own.shape)
    values[:3] = 1000 * (random.random((3, width)) < 0.6)
    return np.where(random.random(own.shape) < 0.01, -values, values).astype(float)


def scanned(values, parts=1, form=np.asarray):
    layout = FeatureLayout(tuple(FeatureColumn(f"x{i}") for i in range(values.shape[1])))
    blocks, packer = np.array_split(values, parts), new_packer()
    rows = [RawBlock(form(block), not np.isnan(block).any(), None, Counter()) for block in blocks]
    return ScannedTable.in_memory(layout, [packer(each) for each in rows])


def scaled(values, parts=1, form=np.asarray, scale="auto", folds=True):
    return scanned(values, parts, form).scaled_for(ScaleRequest(scale, not folds, folds))


def z_of(scaling, values):
    return scaling.apply(RawBlock(values, complete=False)).values


def training_rows(blocks):
    return concatenate([block for item in blocks.partitions.items for block in blocks.read(item)])


def test_each_kind_of_column_gets_its_decision():
    values = mixed(0, rows=5_000, gaps=0)
    scaling = scaled(values).scaling
    decided = pd.DataFrame(
        {name: getattr(scaling, name) for name in ("origin", "tail", "weight")}, KINDS
    )
    assert list(decided.index[decided["tail"] > 0]) == ["amount", "signed", "far"]
    assert list(decided.index[decided.weight < 1]) == ["flag", "ceiling"]
    assert decided.origin[["amount", "flag", "ceiling"]].tolist() == [0, 0, 12]
    assert decided.origin["normal"] == pytest.approx(np.quantile(values[:, 0], 0.01), abs=0.02)
    assert -8 < decided.origin["signed"] < -6  # the fence; its first percentile is near -32
    z = z_of(scaling, values)
    np.testing.assert_allclose(z.std(axis=0)[:6], decided.weight[:6])
    assert z[:, 2].max() == pytest.approx(np.sqrt(2), rel=0.02)  # a z-score would be 7


@given(seeds, st.sampled_from([mixed, purchases]), st.booleans(), st.booleans())
def test_scaling_is_undone_by_its_inverse(seed, make, as_sparse, folds):
    values = make(seed)
    scaling = scaled(values, folds=folds).scaling
    z = dense(z_of(scaling, sparse.csr_array(values) if as_sparse else values))
    known = ~np.isnan(values)
    np.testing.assert_allclose(scaling.invert(z)[known], values[known], rtol=1e-9, atol=1e-5)


@settings(max_examples=20)
@given(
    seeds, st.sampled_from([mixed, purchases]), st.integers(2, 9), st.sampled_from([300, 12_000])
)
def test_decisions_do_not_depend_on_order_partitioning_or_shape(seed, make, parts, rows):
    values = make(seed, rows)
    shuffled = np.random.default_rng(seed).permutation(values)
    expected = scaled(values).scaling
    assert expected.is_counts == (make is purchases)
    for form in (np.asfortranarray, sparse.csr_array):
        found = scaled(shuffled, parts, form).scaling
        for name, array in expected.to_arrays().items():
            np.testing.assert_allclose(getattr(found, name), array, 1e-5, 1e-9, err_msg=name)


@given(seeds, st.sampled_from([mixed, purchases]), st.sampled_from([np.asarray, sparse.csr_array]))
def test_training_and_scoring_see_the_same_cells(seed, make, form):
    values = make(seed)
    table = scaled(values, 3, form)
    cells = dense(training_rows(table.blocks).values)
    np.testing.assert_allclose(cells, z_of(table.scaling, values), rtol=1e-3, atol=1e-3)
    assert table.blocks.energy == pytest.approx(row_energy(cells).mean(), rel=1e-3)


@given(seeds, st.sampled_from([1e-9, 1e9]), st.sampled_from([0, -5, 1e3]))
def test_units_and_offsets_change_nothing(seed, unit, offset):
    values = mixed(seed)[:, :5]
    moved = (values + offset) * unit
    before, after = (z_of(scaled(each).scaling, each) for each in (values, moved))
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_outliers_and_rare_flags_that_the_sample_misses_stay_small():
    values = np.random.default_rng(0).normal(size=(200_000, 3))
    values[:, 2] = 0
    values[5, 1], values[6:9, 2] = 999_999_999, 1
    table = scanned(values, 4)
    assert table.stats.sample.values[:, 1:].max(axis=0).tolist() < [10, 1]
    z = z_of(table.scaled_for(ScaleRequest("auto", folds=True)).scaling, values)
    assert np.delete(z[:, 1], 5).std() > 0.9
    assert z[:, 2].max() == pytest.approx(np.sqrt(2), rel=0.01)


def test_a_pattern_of_a_few_rows_takes_no_factor_and_scores_as_an_anomaly():
    values = np.hstack([planted(30_000, 12, 3, noise=0.3), np.zeros((30_000, 3))])
    values[:3, 12:] = 1
    fitted = N2MFN2(4).fit(values)
    assert fitted.loadings_.iloc[:, 12:].abs().max().max() < 0.05
    assert fitted.anomaly_scores(values[:3]).min() > 0.999


def test_light_tailed_columns_are_z_scores_for_a_method_that_does_not_fold():
    values = np.random.default_rng(0).normal(100, 5, (20_000, 4))
    auto, standard = (PCA(2, scale=scale).fit_transform(values) for scale in ("auto", "standard"))
    np.testing.assert_allclose(auto, standard, atol=1e-3)


@pytest.mark.parametrize("estimator", [N2MFN2, NMF, PCA])
def test_the_inverse_stays_within_the_training_range(estimator):
    values = mixed(1)[:, :7]
    fitted = estimator(3).fit(values)
    codes = np.vstack([fitted.transform(values), np.random.default_rng(0).normal(0, 1e6, (50, 3))])
    rebuilt = fitted.inverse_transform(codes)
    assert (rebuilt >= np.nanmin(values, axis=0)).all()
    assert (rebuilt <= np.nanmax(values, axis=0)).all()


def test_only_sparse_and_mostly_positive_tables_are_counts():
    values, random = purchases(0), np.random.default_rng(0)
    assert scaled(values).scaling.is_counts
    assert not scaled(values * random.choice([-1, 1], values.shape)).scaling.is_counts
    assert not scaled(np.hstack([values, random.normal(50, 5, (300, 3))])).scaling.is_counts
    assert not scaled(np.where(values == 0, np.nan, values)).scaling.is_counts
    assert scaled(mixed(0), scale="counts").scaling.is_counts


@pytest.mark.parametrize("estimator", [N2MFN2, NMF])
def test_purchases_give_groups_of_customers_and_not_the_largest_ones(estimator):
    values = purchases(0)
    fitted = estimator(3).fit(sparse.csr_array(values))
    codes = fitted.transform(values)
    groups = pd.crosstab(codes.argmax(axis=1)[3:], np.arange(3, 300) % 3)
    assert groups.max().sum() > 0.97 * 297 and groups.idxmax().nunique() == 3
    own = groups.idxmax(axis=1).to_numpy()[:, None] == np.arange(90) % 3
    assert (np.square(fitted.components_ * own).sum(axis=1) > 0.9).all()
    assert fitted.components_.shape == (3, 90)  # returns get no negative half
    np.testing.assert_allclose(fitted.transform(np.maximum(values, 0)), codes, atol=1e-6)
    assert any("returns" in note for note in fitted.notes_)


def test_counts_stay_sparse():
    values = sparse.csr_array(purchases(0))
    request = ScaleRequest("auto", folds=True, ignores_row_size=True)
    rows = training_rows(scanned(values.toarray(), 2, sparse.csr_array).scaled_for(request).blocks)
    assert isinstance(rows.values, SparseRows) and not rows.values.fill.any()
    assert rows.values.stored.nnz == values.nnz


def test_a_two_valued_category_is_one_feature():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"plan": random.choice(list("abc"), 200), "spend": random.random(200)})
    table["paperless"] = np.where(table.spend > 0.5, "Yes", "No")
    fitted = N2MFN2(5, categorical=["plan", "paperless"]).fit(table)
    assert list(fitted.loadings_) == ["plan=a", "plan=b", "plan=c", "spend", "paperless=Yes"]
    rebuilt = fitted.inverse_transform(fitted.transform(table))
    assert (rebuilt.paperless == table.paperless).all() and (rebuilt.plan == table.plan).all()


@pytest.mark.parametrize("make", [mixed, purchases])
def test_decisions_are_stored_by_feature_and_told(make):
    values = make(0)
    fitted = N2MFN2(3).fit(values)
    records = to_records(fitted.model_)
    stored = {(row["name"], row["feature"]): row["values"] for row in records.to_pylist()}
    assert stored["scaling.tail", "x1"][0] == fitted.model_.scaling.tail[1] > 0
    loaded = N2MFN2.of(from_records(records))
    np.testing.assert_array_equal(loaded.transform(values), fitted.transform(values))
    told = "Scaled as counts" if make is purchases else "Long tail compressed: 'x1'"
    assert any(note.startswith(told) for note in fitted.notes_)


def test_a_refit_keeps_its_parents_decisions_unless_a_column_has_outgrown_them():
    fit = FitSettings(make_method("n2mfn2", {}), 3)
    parent, _ = fit_model(scanned(mixed(0)), fit)
    later = mixed(1)
    later[:, 0] *= 100
    model, training = fit_model(scanned(later), fit, parent=parent)
    fresh, _ = fit_model(scanned(later), fit, parent=parent, rescale=True)
    assert fresh.scaling.tail[1] != parent.scaling.tail[1]
    for name in ("origin", "tail", "weight", "spread"):
        kept, before, anew = (getattr(each.scaling, name) for each in (model, parent, fresh))
        np.testing.assert_array_equal(kept[:6], [anew[0], *before[1:6]])
    assert model.scaling.highest[1] == np.nanmax(later[:, 1])
    assert any("whose size has changed: 'x0'." in note for note in training.notes)


def test_a_refit_of_counts_stays_counts_when_the_table_fills_up():
    fit = FitSettings(make_method("n2mfn2", {}), 3)
    parent, _ = fit_model(scanned(purchases(0)), fit)
    later = scanned(purchases(0) + purchases(1) + purchases(2))
    assert not fit_model(later, fit)[0].scaling.is_counts
    assert fit_model(later, fit, parent=parent)[0].scaling.is_counts


def test_the_paper_recipe_takes_z_scores():
    assert FitSettings(make_method("n2mfn2", {"recipe": "paper"})).scale == "standard"


def test_counts_refuse_absent_cells_as_missing():
    with pytest.raises(InputError, match="absent cannot be missing"):
        N2MFN2(2, scale="counts", absent="missing").fit(sparse.csr_array(purchases(0)))
