"""The packed, tiled kernels against the formulas written out row by row."""

import numpy as np
import pytest
from scipy import optimize, sparse

from nmfspark.blocks.partitions import sum_arrays
from nmfspark.numerics.completion import _inverses, _places, _with_bounded_parts
from nmfspark.numerics.completion_start import starting_point


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    table = random.normal(size=(80, 2)) @ random.normal(size=(2, 20))
    cells = sparse.csr_array(table * (random.random(table.shape) < 0.3))
    model = starting_point(cells, None, 3, 0)
    for _ in range(3):
        model = model.updated(model.sums(cells, None))
    return model, cells


def test_a_code_minimises_the_expected_error_plus_the_prior(fitted):
    model, cells = fitted
    cells, covariances = cells * 5, model.uncertainty[:, _places(4)]  # far enough out to hit 0

    def cost(code, row):
        own, extended = cells[[row], :], np.append(code, 1)
        errors = (code @ model.W + model.offset)[own.indices] - own.data
        expected = errors @ errors + extended @ covariances[own.indices].sum(axis=0) @ extended
        gap = code - model.code_prior[0]
        return expected / model.noise[0] + gap @ np.linalg.solve(model.code_prior[1:], gap)

    codes = model.codes(cells)[:10]
    assert (codes == 0).any()
    for row, code in enumerate(codes):
        best = optimize.minimize(cost, np.ones(3), (row,), bounds=[(0, None)] * 3, tol=1e-13).x
        np.testing.assert_allclose(code, best, atol=1e-3)


def test_sums_add_up_over_blocks_and_count_weights_as_copies(fitted):
    model, cells = fitted
    copies = np.arange(80) % 3
    stacked = cells[np.repeat(np.arange(80), copies), :]
    added = sum_arrays(model.sums(stacked[start : start + 40, :], None) for start in (0, 40))
    for name, total in model.sums(cells, copies.astype(float)).items():
        np.testing.assert_allclose(added[name], total, rtol=0.01, atol=0.05)


def test_bounded_parts_with_a_free_offset_are_those_of_least_squares():
    random = np.random.default_rng(0)
    designs, cells = random.normal(1, 1, (50, 12, 5)), random.normal(size=(50, 12))
    grams = np.einsum("nri,nrj->ijn", designs, designs)
    covariances = _inverses(grams)
    np.testing.assert_allclose(covariances.T, np.linalg.inv(grams.T), atol=1e-10)
    free = np.einsum("ijn,nrj,nr->in", covariances, designs, cells)
    bounds = ([0, 0, 0, 0, -np.inf], np.inf)
    best = [optimize.lsq_linear(*each, bounds, "bvls").x for each in zip(designs, cells)]
    np.testing.assert_allclose(_with_bounded_parts(free, covariances).T, best, atol=2e-3)
