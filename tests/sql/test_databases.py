"""The SQL against `transform`, in DuckDB and PostgreSQL."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmfspark.data.scaling import SCALES
from tests.sql import cases
from tests.sql.cases import assert_same, assert_same_in_long_form, fitted, mixed_model, new_mixed
from tests.tables import planted

slow = pytest.mark.slow
DEEP = ["dn3mf", "mdsr-nmf", "ig-mdsr-nmf", "ig-mdsr-rnmf"]
LINEAR = "pca svd factor-analysis lda cca ica random-projection cur cmd fastmap lpp pdlpp mds"


def narrow(method):
    return {"widths": (4, 3)} if method in DEEP else {}


@pytest.mark.parametrize("scale", SCALES)
def test_every_scale(database, scale):
    assert_same(database, mixed_model(scale=scale), new_mixed())


@pytest.mark.parametrize("method", ["ig-mdsr-rnmf", "pca", "pdlpp"])
def test_a_deep_method_and_linear_ones(database, method):
    assert_same(database, mixed_model(method, **narrow(method)), new_mixed())


@pytest.mark.parametrize("method", ["dn3mf", "ig-mdsr-rnmf"])
def test_a_supervised_deep_model_whose_hidden_units_are_relu(database, method):
    assert_same(database, mixed_model(method, supervision=1.0, **narrow(method)), new_mixed())


@slow
@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("method", ["n2mfn2", "autoencoder", *DEEP])
def test_every_neural_method(database, method, recipe):
    assert_same(database, mixed_model(method, recipe=recipe, **narrow(method)), new_mixed())


@slow
@pytest.mark.parametrize("method", LINEAR.split())
def test_every_linear_method(duck, method):
    rows = pa.table(list(planted(80).T), list("abcdefgh"))
    assert_same(duck, fitted(rows, method), rows)


def test_rows_far_outside_the_training_range(database):
    rows = pa.table(list(planted(60, 4).T), list("abcd"))
    far = pa.table(list(np.random.default_rng(0).normal(0, 1e4, (4, 30))), list("abcd"))
    for method, options in [("autoencoder", {}), ("mdsr-nmf", {"recipe": "paper"})]:
        assert_same(database, fitted(rows, method, 2, **options), far)


def test_categories_match_between_types_as_they_do_in_transform(database):
    trained, other = cases.typed_categories()
    model = fitted(trained, "pca", categorical=trained.column_names)
    assert_same(database, model, trained)
    assert_same(database, model, other)


def test_a_category_with_hundreds_of_values(database):
    rows = pa.table({"x": planted(600)[:, 0], "shop": [f"s{n % 300}" for n in range(600)]})
    new = pa.table({"x": [1.0, None, 2.0, None], "shop": ["s7", "s299", "new", None]})
    assert_same(database, fitted(rows, k=2, categorical=["shop"], scale="standard"), new)


def test_arrays_with_null_cells_and_null_rows(database):
    model = fitted(pa.table({"v": planted(60, 3).tolist()}), k=2)
    assert_same(database, model, pa.table({"v": [[1.0, 2, 3], [None, 1, np.nan], None]}))


def test_a_row_that_transform_refuses_gets_nulls(database):
    values = planted(60, 3)
    model = fitted(pa.table({"x": values[:, 0], "v": values[:, 1:].tolist()}), k=2)
    arrays = [[1.0, 2], [1, 2], [1, -np.inf], [1], [], [1, 2, 3]]
    database.load(cases.with_ids(pa.table({"x": [1, np.inf, 1, 1, 1, 1], "v": arrays})))
    scored = database.query(model.to_sql("t", database.dialect)).sort_values("id")
    assert scored.iloc[:, -3:].isna().sum(axis=1).tolist() == [0, 3, 3, 3, 3, 3]


@pytest.mark.parametrize(
    ("method", "scale"),
    [
        ("n2mfn2", "counts"),
        ("n2mfn2", "auto"),
        ("pca", "robust"),
        pytest.param("n2mfn2", "none", marks=slow),
        pytest.param("autoencoder", "standard", marks=slow),
        pytest.param("ig-mdsr-nmf", "counts", marks=slow),
    ],
)
def test_long_form(database, method, scale):
    model = fitted(cases.gathered(cases.lines()), method, scale=scale, **narrow(method))
    new = cases.lines(seed=1, features=[*cases.AWKWARD, None, "unseen"])
    assert_same_in_long_form(database, model, new)


@pytest.mark.parametrize("features", [(1, 2, 30, None), (1.0, 2.5, 30.0, None)])
def test_long_form_whose_features_are_numbers(database, features):
    lines = cases.lines(features=features)
    assert_same_in_long_form(database, fitted(cases.gathered(lines), "svd", 2), lines)


def test_maps_and_stored_vectors_in_duckdb(duck):
    assert_same(duck, fitted(cases.gathered(cases.lines())), cases.gathered(cases.lines(seed=1)))
    fields = [pa.int8(), pa.int32(), pa.list_(pa.int32()), pa.list_(pa.float64())]
    vector = pa.struct(zip(["type", "size", "indices", "values"], fields))
    trained = pa.array([(1, None, None, row) for row in planted(60, 3).tolist()], vector)
    model = fitted(pa.table({"v": trained}), k=2)
    new = [(1, None, None, [1, np.nan, 3]), (0, 3, [0, 2], [4, 5]), (0, 3, [], []), None]
    assert_same(duck, model, pa.table({"v": pa.array(new, vector)}))
    assert_same(duck, model, pa.table({"v": [[1.0, 2, 3], None]}))


def test_a_view_can_be_filtered_on_its_factors(database):
    model, rows = mixed_model(), new_mixed()
    assert_same(database, model, rows)
    found = database.rows("SELECT id FROM scored WHERE top_factor = 2 AND factor_2 > 0 ORDER BY id")
    assert found["id"].tolist() == np.flatnonzero(model.top_factors(rows) == 2).tolist() != []


TEXT = st.text(st.sampled_from("aB7 é.'\"`\\%$:;?{}#/*-\n"), max_size=6)


@settings(max_examples=10)
@given(
    names=st.lists(TEXT.map("c{}".format), min_size=4, max_size=4, unique_by=str.casefold),
    values=st.lists(TEXT, min_size=3, max_size=5, unique=True),
    method=st.sampled_from(["n2mfn2", "autoencoder", "svd"]),
    scale=st.sampled_from(SCALES),
    k=st.integers(1, 3),
    seed=st.integers(0, 1000),
)
def test_any_table(duck, postgres, names, values, method, scale, k, seed):
    random = np.random.default_rng(seed)
    units, offsets = 10.0 ** random.integers(-3, 4, 3), random.choice([0, -5, 100], 3)

    def table(rows, values, gaps):
        numbers = (random.lognormal(0, 1, (rows, 3)) + offsets) * units
        columns = [*numbers.T, random.choice(values, rows).tolist()]
        return pa.table([cases.holed(column, random, gaps) for column in columns], names)

    model = fitted(table(50, values[1:], 0.05), method, k, scale=scale, categorical=names[-1:])
    new = table(25, values, 0.3)
    for database in (duck, postgres):
        assert_same(database, model, new)
