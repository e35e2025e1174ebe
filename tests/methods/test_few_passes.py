"""A default fit of a large table: how many passes it takes, and what the saved ones cost."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from nmfspark.blocks.block import Block, concatenate
from nmfspark.data import row_sample
from nmfspark.methods.neural import base, starts
from nmfspark.methods.registry import make_method
from nmfspark.model.fitting import fit_model
from nmfspark.model.settings import FitSettings
from nmfspark.numerics.network import Network
from nmfspark.numerics.spectrum import spectrum
from tests.data.test_auto_scaling import purchases, scanned
from tests.tables import planted

TABLES = {  # each with its form, and the most passes that it may take
    "tall": (lambda: planted(12_000, 12, 3, noise=0.3), np.asarray, 1),
    "wide": (lambda: planted(4_000, 400, 3, noise=0.3), np.asarray, 2),
    "counts": (lambda: purchases(0, 6_000, 450), sparse.csr_array, 1),
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(row_sample, "_MAX_ROWS", 2_000)
    monkeypatch.setattr(base, "_SAMPLE_ROWS", 3_000)


class Counted:
    def __init__(self, partitions):
        self.partitions, self.passes = partitions, 0

    def run(self, summarise, merge):
        self.passes += 1
        return self.partitions.run(summarise, merge)


def fit(table, **options):
    table = replace(table, partitions=Counted(table.partitions))
    model, training = fit_model(table, FitSettings(make_method("n2mfn2", options), 3))
    return model, training, table.partitions.passes


def error(model, table):
    (scaled,) = table._scaled.values()
    rows = [block for item in table.partitions.items for block in scaled.blocks.read(item)]
    network = Network(model.method.wiring, model.arrays)
    return np.sqrt(network.sums(model.folding(concatenate(rows)))["loss"])


@pytest.mark.parametrize(("make", "form", "most"), TABLES.values(), ids=TABLES)
def test_few_passes_give_nearly_the_best_fit_in_any_partitioning(make, form, most):
    values = make()
    table = scanned(values, 1, form)
    model, training, passes = fit(table)
    assert 1 <= passes <= most and training.stop_reason == "the loss settled"
    assert error(model, table) < 1.002 * error(fit(table, tol=0, max_epochs=20)[0], table)
    shuffled, _, _ = fit(scanned(np.random.default_rng(0).permutation(values), 7, form))
    assert (normalize(model.components) * normalize(shuffled.components)).sum(1).min() > 0.9999


def test_a_table_that_the_driver_can_hold_is_still_fitted_whole():
    _, training, passes = fit(scanned(planted(2_900, 12, 3, noise=0.3)))
    assert passes == 1 and sum(metric.split == "all" for metric in training.metrics) > 1


def test_a_second_copy_of_a_part_gives_way_to_an_unexplained_column():
    values = np.random.default_rng(0).exponential([3, 2, 0.01], (500, 3)).astype(np.float32)
    block, parts = Block(values), np.float32([[1, 0, 0], [1, 0, 0]])
    stuck = values[:, [0, 0]] / 2, parts
    _, better = starts.without_redundant_parts(block, spectrum(block, 2, 0), stuck, swaps=4)
    np.testing.assert_allclose(better[np.argsort(-better[:, 0])], np.eye(2, 3), atol=0.02)
