"""Every wiring's gradients, and the shortcuts that the network takes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nmfspark.blocks import block as block_module
from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import SparseRows, dense
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.methods.registry import make_method
from nmfspark.numerics.cost import Objective
from nmfspark.numerics.head import HEAD, Head
from nmfspark.numerics.network import Network

ROWS, WIDTH, K = 12, 7, 2
NAMES = ["n2mfn2", "dn3mf", "mdsr-nmf", "ig-mdsr-nmf", "ig-mdsr-rnmf", "autoencoder"]
WIRINGS = {
    f"{name}, {recipe}": make_method(name, {"recipe": recipe}).wiring
    for name in NAMES
    for recipe in ("default", "paper")
} | {"dn3mf, depth 3": make_method("dn3mf", {"depth": 3}).wiring}
every_wiring = pytest.mark.parametrize("wiring", WIRINGS.values(), ids=WIRINGS)


def random_network(wiring, seed=0):
    random = np.random.default_rng(seed)
    shapes = wiring.shapes(WIDTH, (4, 3)[: len(wiring.encoder) - 1], K)
    weights = {name: random.normal(0.1, 0.6, shape) for name, shape in shapes.items()}
    return Network(wiring, weights | {name: abs(weights[name]) for name in wiring.bounded})


def sparse_block(gappy, seed=1):
    random = np.random.default_rng(seed)
    stored = sparse.csr_array(random.random((ROWS, WIDTH)) * (random.random((ROWS, WIDTH)) < 0.5))
    missing = sparse.csr_array(random.random((ROWS, WIDTH)) < 0.2) if gappy else None
    return Block(SparseRows(stored, random.random(WIDTH) / 4), missing, random.random(ROWS) + 0.5)


def assert_same_sums(sums, expected):
    assert sums.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(sums[name], expected[name], atol=1e-10, err_msg=name)


@every_wiring
@pytest.mark.parametrize("gappy", [False, True])
def test_gradients_match_central_differences(wiring, gappy):
    network, block = random_network(wiring), sparse_block(gappy).densified()
    if wiring.encoder[0].function == "floored":  # the thesis's slope is true only above 0
        network = Network(wiring, {name: abs(array) for name, array in network.weights.items()})
    tie = 0.2 if len(wiring.layers) == 2 else 0
    objective = Objective(0.7, tie, anchor=0.3, start=random_network(wiring, seed=2).weights)
    assert_true_gradients(network, block, objective)


def with_head(name, classes):
    """A supervised network, and rows of which a third have no label."""
    random, wiring = np.random.default_rng(3), make_method(name, {"supervision": 1}).wiring
    head = Head(classes, 5, 2, (0.5, 1, 2) if classes == 3 else (), weight=1.5, error=0.6)
    weights = random_network(wiring).weights | {HEAD: random.normal(size=(K + 1, classes or 1))}
    labels = random.integers(0, classes, ROWS) if classes else random.normal(5, 2, ROWS)
    labels[::3] = -1 if classes else np.nan
    return Network(replace(wiring, head=head), weights), replace(sparse_block(True), labels=labels)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_heads_gradients_match_central_differences(name, classes):
    network, block = with_head(name, classes)
    objective = Objective(0.7, start=random_network(network.wiring, seed=2).weights, prior=0.4)
    assert_true_gradients(network, block.densified(), objective)
    assert_same_sums(sum_arrays(map(network.sums, block.tiles(5))), network.sums(block.densified()))


@pytest.mark.parametrize("classes", [0, 3])
def test_the_heads_loss_is_the_formula_over_the_labelled_rows(classes):
    network, block = with_head("autoencoder", classes)
    known = block[np.flatnonzero(np.arange(ROWS) % 3)]
    scores = network.encode(known.values) @ network.weights[HEAD][:-1] + network.weights[HEAD][-1]
    if classes:
        losses = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(known)), known.labels]
        losses *= np.array([0.5, 1, 2])[known.labels]
    else:
        losses = (scores[:, 0] - (known.labels - 5) / 2) ** 2 / 2
    assert network.sums(block)["label_loss"] == pytest.approx(1.5 * 0.6 * losses @ known.weights)


def assert_true_gradients(network, block, objective):
    def cost(name, index, change):
        weights = {each: array.copy() for each, array in network.weights.items()}
        weights[name][index] += change
        moved = Network(network.wiring, weights)
        return objective.cost(moved, moved.sums(block)).total

    for name, gradient in objective.cost(network, network.sums(block)).gradients.items():
        for index in np.ndindex(gradient.shape):
            slope = (cost(name, index, 1e-6) - cost(name, index, -1e-6)) / 2e-6
            assert gradient[index] == pytest.approx(slope, abs=1e-7), (name, index)


@every_wiring
@pytest.mark.parametrize("gappy", [False, True])
def test_the_cost_is_the_formula_written_out(wiring, gappy):
    network, block = random_network(wiring), sparse_block(gappy).densified()
    squares = (block.values - network.decode(network.encode(block.values))) ** 2
    squares *= ~block.missing if gappy else 1
    product = np.linalg.multi_dot([network.weights[layer.weight] for layer in wiring.layers])
    cost = Objective(penalty=0.1).cost(network, network.sums(block))
    assert cost.error == pytest.approx(np.average(squares.mean(axis=1), weights=block.weights) / 2)
    assert cost.extra == pytest.approx(0.1 * np.mean((product - np.eye(WIDTH)) ** 2) / 2)


@every_wiring
@pytest.mark.parametrize("gappy", [False, True])
def test_sparse_rows_in_tiles_give_what_dense_ones_do(wiring, gappy, monkeypatch):
    monkeypatch.setattr(block_module, "_MAX_TILE_CELLS", 5 * WIDTH)
    network, block = random_network(wiring), sparse_block(gappy)
    assert_same_sums(network.sums(block), network.sums(block.densified()))
    refilled, expected = network.refilled(block, 2), network.refilled(block.densified(), 2)
    assert isinstance(refilled.values, SparseRows)
    np.testing.assert_allclose(dense(refilled.values), expected.values, atol=1e-12)


@given(st.sampled_from(list(WIRINGS.values())), st.integers(1, ROWS), st.booleans(), st.booleans())
def test_sums_do_not_depend_on_block_size_or_memory_order(wiring, rows, gappy, by_column):
    network, block = random_network(wiring), sparse_block(gappy).densified()
    stored = replace(block, values=np.asfortranarray(block.values)) if by_column else block
    assert_same_sums(sum_arrays(map(network.sums, stored.tiles(rows))), network.sums(block))


@pytest.mark.parametrize("name", ["n2mfn2", "dn3mf", "mdsr-nmf", "ig-mdsr-nmf"])
@pytest.mark.parametrize("gappy", [False, True])
def test_a_linear_last_layer_never_densifies_sparse_rows(name, gappy, monkeypatch):
    block = sparse_block(gappy)
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    assert random_network(WIRINGS[f"{name}, default"]).sums(block)["loss"] > 0
