"""The paper recipe against the thesis's equations, written out slowly with n × n matrices."""

from functools import reduce

import numpy as np
import pytest

from nmfspark.blocks.block import Block
from nmfspark.blocks.passes import Blocks
from nmfspark.methods.registry import make_method
from nmfspark.model.method import Training

SIGNED = np.random.default_rng(0).normal(size=(40, 8))
X = np.maximum(np.hstack([SIGNED, -SIGNED]), 0).astype(np.float32)
N, K, EPOCHS, PENALTY, SEED = 16, 2, 4, 0.1, 3


def fitted(name, sample_size=None):
    options = {"recipe": "paper", "max_epochs": EPOCHS, "tol": 0, "sample_size": sample_size}
    training = Training(K, SEED, list("abcdefgh"))
    return make_method(name, options).fit(Blocks.of(Block(X)), training), training.metrics


def assert_same_weights(weights, expected):
    assert weights.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(weights[name], expected[name], 1e-4, 1e-6, err_msg=name)


def sigmoid(sums):
    return 1 / (1 + np.exp(-sums))


def psi(sums):
    return np.where(sums > 0, sums, 0.001)


def clipped(W):
    return np.where(W < 0, 0.001, W)


def xavier(random, rows, columns):
    return random.normal(0, np.sqrt(2 / (rows + columns)), (rows, columns))


def pretrained(random, X, r):
    (m, n), velocity = X.shape, 0
    V, W = xavier(random, n, r), clipped(xavier(random, r, n))
    for _ in range(EPOCHS):
        B = sigmoid(X @ V)
        Y, gap = sigmoid(B @ W), V @ W - np.eye(n)
        gradient = -X.T @ ((((X - Y) * Y * (1 - Y)) @ W.T) * B * (1 - B)) / (m * n)  # 4.3.8
        velocity = 0.9 * velocity - 0.1 * (gradient + PENALTY / n**2 * gap @ W.T)
        rate = W / (B.T @ (Y * Y + X * Y * Y))
        W = rate * (B.T @ (X * Y + Y**3)) - m / n * rate * PENALTY * (V.T @ gap)  # 4.3.13
        V, W = V + velocity, clipped(W)
    return V, W


def stacked(weights):
    """(4.3.26) to (4.3.33), of which (5.3.10) to (5.3.17) are the case of one W."""
    velocities = dict.fromkeys(weights, 0)
    for _ in range(EPOCHS):
        matrices, outputs = list(weights.values()), [X]
        for matrix in matrices:
            outputs.append(sigmoid(outputs[-1] @ matrix))
        gap, theta = reduce(np.matmul, matrices) - np.eye(N), X - outputs[-1]
        for index, name in reversed(list(enumerate(weights))):
            theta = theta * outputs[index + 1] * (1 - outputs[index + 1])
            before = reduce(np.matmul, matrices[:index], np.eye(N))
            after = reduce(np.matmul, matrices[index + 1 :], np.eye(matrices[index].shape[1]))
            gradient = (
                -outputs[index].T @ theta / X.size + PENALTY / N**2 * before.T @ gap @ after.T
            )
            velocities[name] = 0.9 * velocities[name] - 0.1 * gradient
            moved = matrices[index] + velocities[name]
            weights[name] = clipped(moved) if name.startswith("W") else moved
            theta = theta @ matrices[index].T
    return weights


@pytest.mark.parametrize("sample_size", [None, 10])
def test_n2mfn2(sample_size):
    random, m, costs = np.random.default_rng(SEED), len(X), []
    V, W = random.normal(0, np.sqrt(2 / N), (N, K)), random.normal(0, np.sqrt(2 / K), (K, N))
    W = (W - W.min()) * -W.min()  # §3.2
    for _ in range(EPOCHS):
        B, gap = psi(X @ V), V @ W - np.eye(N)
        residual = X - psi(B @ W)
        costs.append(np.mean(residual**2) / 2 + PENALTY * np.mean(gap**2) / 2)  # 3.3.6
        gradient = -((residual @ W.T).T @ X).T / (m * N) + PENALTY / N**2 * gap @ W.T  # 3.3.16
        rate = W / (B.T @ B @ W)
        W = clipped(rate * (B.T @ X) - m / N * rate * PENALTY * (V.T @ gap))  # 3.3.22
        V = V - 0.1 * gradient
    weights, metrics = fitted("n2mfn2", sample_size)
    assert_same_weights(weights, {"V": V, "W": W})
    np.testing.assert_allclose([metric.value for metric in metrics], costs, rtol=1e-5)


@pytest.mark.parametrize("sample_size", [None, 10])
@pytest.mark.parametrize("name", ["dn3mf", "mdsr-nmf"])
def test_pretraining_and_stacking(name, sample_size):
    random, stages = np.random.default_rng(SEED), ["pretraining 1", "pretraining 2"]
    V1, W1 = pretrained(random, X, 5)  # halfway from n′ = 8 to k = 2
    V2, W2 = pretrained(random, sigmoid(X @ V1), K)
    decoder = {"W2": W2, "W1": W1}
    if name == "mdsr-nmf":
        decoder, stages = {"W": pretrained(random, X, K)[1]}, [*stages, "pretraining 3"]
    weights, metrics = fitted(name, sample_size)
    assert_same_weights(weights, stacked({"V1": V1, "V2": V2} | decoder))
    assert [metric.stage for metric in metrics] == list(np.repeat([*stages, "stacking"], EPOCHS))


@pytest.mark.parametrize("sample_size", [None, 10])
@pytest.mark.parametrize("name", ["ig-mdsr-nmf", "ig-mdsr-rnmf"])
def test_input_guidance_by_adam(name, sample_size):
    random, floor = np.random.default_rng(SEED), 0 if name == "ig-mdsr-nmf" else -np.inf
    shapes = {"V1": (N, 6), "V2": (6, 4), "G2": (N, 4), "V3": (4, K), "G3": (N, K), "W": (K, N)}
    w = {each: xavier(random, *shape) for each, shape in shapes.items()}
    w["W"] = np.maximum(w["W"], floor)
    sample = Blocks.of(Block(X)).sample(sample_size or len(X), SEED, by_energy=False).block.values
    shuffles = [sample[random.permutation(len(sample))] for _ in range(EPOCHS)]
    batches = [rows[at : at + 32] for rows in shuffles for at in range(0, len(rows), 32)]
    means, squares = dict.fromkeys(w, 0), dict.fromkeys(w, 0)
    for count, x in enumerate(batches + [X] * (EPOCHS if sample_size else 0), 1):
        x1 = sigmoid(x @ w["V1"])
        x2 = sigmoid(x1 @ w["V2"] + x @ w["G2"])  # 6.3.4
        B = sigmoid(x2 @ w["V3"] + x @ w["G3"])
        d4 = (B @ w["W"] - x) * (B @ w["W"] >= 0) / x.size
        d3 = d4 @ w["W"].T * B * (1 - B)
        d2 = d3 @ w["V3"].T * x2 * (1 - x2)
        d1 = d2 @ w["V2"].T * x1 * (1 - x1)
        for each, inputs, delta in zip(w, (x, x1, x, x2, x, B), (d1, d2, d2, d3, d3, d4)):
            means[each] = 0.9 * means[each] + 0.1 * inputs.T @ delta
            squares[each] = 0.999 * squares[each] + 0.001 * (inputs.T @ delta) ** 2
            size = np.sqrt(squares[each] / (1 - 0.999**count)) + 1e-8
            w[each] = w[each] - 0.001 * means[each] / (1 - 0.9**count) / size
        w["W"] = np.maximum(w["W"], floor)
    assert_same_weights(fitted(name, sample_size)[0], w)
