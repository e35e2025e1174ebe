"""What every method in the registry must do, through its scikit-learn estimator."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from nmfspark.data.layout import RawBlock
from nmfspark.errors import InputError
from nmfspark.methods.neural import descent
from nmfspark.methods.registry import METHODS, make_method, method_class
from nmfspark.options import options_of
from nmfspark.sklearn import estimator, inputs

ROWS, WIDTH, K = 150, 8, 2
# Low enough that methods run their passes over all rows, rather than fit the sample alone.
SAMPLE = 80
# Convergence is not under test here, and these options bound the time that a fit takes.
BRIEF = {"max_epochs": 3, "max_iterations": 8}
UNCORRELATED = dict.fromkeys(
    ["check_sample_weights_pandas_series", "check_sample_weights_not_an_array"],
    "their table's two columns are uncorrelated, so it is refused with or without weights",
)
TIED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
    "with more features than rows all axes tie, so rounding turns them; see test_weights.py",
)
# method → scikit-learn's check → why the method cannot pass it
EXEMPT = {
    "cca": dict.fromkeys(
        ["check_transformer_general", "check_transformer_data_not_an_array"],
        "any class named CCA is expected to take a second table as y; ours takes `against`",
    )
    | UNCORRELATED
    | TIED,
    "factor-analysis": UNCORRELATED,
    "lda": TIED,
}
NEEDS = {"umap": "umap"}  # method → its optional package


def planted():
    """Three skewed sources of unequal strength, a third of the cells zero, and three classes."""
    random = np.random.default_rng(0)
    sources = random.gamma(1.0, size=(ROWS, 3))
    table = sources * [3, 2, 1] @ random.gamma(0.5, size=(3, WIDTH))
    table += random.random(table.shape) * table.std(axis=0) / 4
    return np.maximum(table - np.quantile(table, 0.3, axis=0), 0), sources.argmax(axis=1)


X, Y = planted()


@pytest.fixture(params=list(METHODS))
def name(request):
    if request.param in NEEDS:
        pytest.importorskip(NEEDS[request.param])
    return request.param


def make(name, k=K, **parameters):
    options = options_of(method_class(name))
    brief = {each: max(BRIEF[each], options[each].low or 0) for each in BRIEF if each in options}
    return estimator.estimator_class(name)(k, **{"sample_size": SAMPLE, **brief, **parameters})


@cache
def fitted(name):
    model = make(name).fit(X, Y)
    return model, model.transform(X)


def assert_same_embedding(embedding, expected, within=0.01):
    assert np.linalg.norm(embedding - expected) <= within * np.linalg.norm(expected)


def test_shapes_and_declarations(name):
    model, embedding = fitted(name)
    method, arrays = model.model_.method, model.model_.arrays
    width = WIDTH * (2 if method.folds else 1)
    assert method.name == name
    assert embedding.shape == (ROWS, K)
    assert np.isfinite(embedding).all()
    assert (embedding.std(axis=0) > 0).all()
    assert hasattr(model, "inverse_transform") == method.invertible
    assert all(isinstance(a, np.ndarray) and a.dtype.kind in "biuf" for a in arrays.values())
    for array, axis in method.feature_axes(arrays).items():
        assert array not in arrays or arrays[array].shape[axis] == width
    if model.model_.has_components:
        assert model.components_.shape == (K, width)


def test_the_inverse_is_as_declared(name):
    model, embedding = fitted(name)
    method = model.model_.method
    if not method.invertible:
        with pytest.raises(InputError, match="no inverse"):
            model.model_.invert(embedding)
        return
    possible = model.inverse_transform(embedding)
    assert (X.min(axis=0) <= possible).all() and (possible <= X.max(axis=0)).all()
    model = make(name, scale="standard").fit(X, Y)  # whose inverse is linear
    embedding = model.transform(X)
    rebuilt = model.inverse_transform(embedding)
    errors = np.sqrt(np.mean(((rebuilt - X) / X.std(axis=0)) ** 2, axis=1))
    np.testing.assert_allclose(model.row_errors(X), errors, atol=1e-6)
    np.testing.assert_allclose(model.row_errors(sparse.csr_array(X)), errors, atol=1e-5)
    assert np.mean(errors**2) < 1  # the means alone score 1
    if method.decodes_linearly:
        middle = model.inverse_transform((embedding[:-1] + embedding[1:]) / 2)
        np.testing.assert_allclose(middle, (rebuilt[:-1] + rebuilt[1:]) / 2, atol=1e-6)


def test_a_fit_repeats_exactly(name):
    np.testing.assert_array_equal(make(name).fit(X, Y).transform(X), fitted(name)[1])


def test_row_order_and_chunking_do_not_change_the_model(name, monkeypatch):
    expected, order = fitted(name)[1], np.random.default_rng(1).permutation(ROWS)
    chunks = [slice(0, 1), slice(1, 40), slice(40, ROWS)]
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "chunks", lambda *_: chunks)
        model = make(name).fit(X[order], Y[order])
    assert_same_embedding(model.transform(X), expected)


def test_a_rows_code_does_not_depend_on_its_batch(name):
    model, embedding = fitted(name)
    alone = np.vstack([model.transform(row[None]) for row in X[:8]])
    np.testing.assert_allclose(alone, embedding[:8], atol=1e-6 * np.abs(embedding).max())


def test_a_rows_code_does_not_depend_on_a_neighbours_missing_cell(name):
    model, embedding = fitted(name)
    beside_a_gap = model.transform(np.vstack([X, np.where(np.arange(WIDTH), X[0], np.nan)]))
    np.testing.assert_allclose(beside_a_gap[:-1], embedding, atol=1e-6 * abs(embedding).max())


def test_sparse_and_dense_rows_agree(name):
    model, embedding = fitted(name)
    rows = sparse.csr_array(X)
    np.testing.assert_allclose(model.transform(rows), embedding, atol=1e-6 * abs(embedding).max())
    assert_same_embedding(make(name).fit(rows, Y).transform(X), embedding)


def test_unscaled_fits_follow_the_units_as_declared(name):
    # A power of two changes no digits, so even a chaotic fit must repeat.
    small, large = (make(name, scale="none").fit_transform(X * unit, Y) for unit in (1, 2.0**20))
    assert_same_embedding(large / (2.0**20 if method_class(name).keeps_units else 1), small, 1e-6)


def test_missing_cells_leave_every_row_embedded(name):
    gappy = np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)
    gappy[0], gappy[:, 5] = np.nan, np.nan
    model = make(name).fit(gappy, Y)
    embedding = model.transform(gappy)
    assert embedding.shape == (ROWS, K)
    assert np.isfinite(embedding).all()
    assert (embedding.std(axis=0) > 0).all()
    from_sparse = model.transform(sparse.csr_array(gappy))
    np.testing.assert_allclose(from_sparse, embedding, atol=1e-5 * np.abs(embedding).max())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "table",
    [
        pytest.param(X[:2], id="no more rows than factors"),
        pytest.param(np.outer(np.arange(30.0), np.arange(1, 5)), id="rank 1"),
        pytest.param(np.tile(X[:3], (10, 1)), id="three distinct rows"),
    ],
)
def test_degenerate_tables_give_finite_results(name, table):
    model, labels = make(name), np.arange(len(table)) % 3
    if model.method.supervised and len(table) <= K:
        with pytest.raises(InputError, match=r"class|at most"):
            model.fit(table, labels)
        return
    embedding = model.fit_transform(table, labels)
    assert embedding.shape == (len(table), K)
    assert np.isfinite(embedding).all()
    assert np.isfinite(model.transform(table + 1)).all()
    if model.method.invertible:
        assert np.isfinite(model.inverse_transform(embedding)).all()


def test_a_table_with_nothing_to_learn_is_refused_with_the_cause(name):
    with pytest.raises(InputError, match="0 in every row: every feature is constant"):
        make(name).fit(np.full((30, 4), 7.0), np.arange(30) % 3)
    with pytest.raises(InputError, match="1 sample row|class"):
        make(name).fit(X[:1], Y[:1])


def test_a_model_says_so_exactly_when_it_holds_rows(name):
    model = fitted(name)[0]
    rows = model.model_.scaling.apply(RawBlock(X, complete=True)).values
    tables = [a for a in model.model_.arrays.values() if a.ndim == 2 and a.shape[1] == WIDTH]
    found = {i for a in tables for i in np.nonzero(cdist(rows, a) < 1e-5)[0]}
    said = [note for note in model.notes_ if "of your rows" in note]
    assert bool(said) == bool(found)


def test_bad_parameters_are_refused_by_name(name):
    for option, declared in options_of(method_class(name)).items():
        wrong = [{}] if declared.low is None else [{}, declared.low - 1]
        for value in wrong:
            with pytest.raises(InputError, match=option):
                make_method(name, {option: value})
    with pytest.raises(InputError, match="Did you mean 'sample_size'"):
        make_method(name, {"sample_sise": 10})
    for k, message in [(0, "k must be"), (WIDTH + 1, "Lower k")]:
        with pytest.raises(InputError, match=message):
            make(name, k).fit(X, Y)
    with pytest.raises(NotFittedError):
        make(name).transform(X)


def test_scikit_learns_estimator_checks(name, monkeypatch):
    monkeypatch.setattr(descent, "_MAX_STEPS", 10)  # the warm start, which no option shortens
    np.random.seed(0)  # the check of row order shuffles with the global generator
    model, exempt, failures = make(name, k=None), EXEMPT.get(name, {}), {}
    if hasattr(estimator_checks, "estimator_checks_generator"):
        checks = estimator_checks.estimator_checks_generator(model)
    else:  # before scikit-learn 1.6
        checks = estimator_checks.check_estimator(model, generate_only=True)
    checks = list(checks)
    exempt = exempt.keys() & {getattr(check, "func", check).__name__ for _, check in checks}
    for instance, check in checks:
        try:
            check(instance)
        except estimator_checks.SkipTest:
            continue
        except Exception as error:
            failures[getattr(check, "func", check).__name__] = repr(error)
    assert set(failures) == exempt, failures
