"""Each deep model on Spark, against the same network in PyTorch trained to the same error.

PyTorch has the folded matrix in memory, and the time to check its error is not counted.
"""

import time
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.harness import DATA, features_of, fold, show, timed, values_of, z_scores
from nmfspark import Reducer
from nmfspark.blocks.block import Block
from nmfspark.blocks.passes import Blocks
from nmfspark.numerics.network import Network, Wiring
from nmfspark.spark.runtime.session import spark_session

_K = 13
_TARGET = 2.0  # times faster
_RATES = {256: 0.005, 1024: 0.01, 4096: 0.02}  # by batch size
_CHECK_SECONDS = 0.1
_FUNCTIONS = {"linear": lambda sums: sums, "relu": torch.relu, "elu": torch.nn.functional.elu}


def forward(wiring: Wiring, weights: dict[str, torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
    output = rows
    for layer in wiring.layers:
        weight = weights[layer.weight]
        sums = torch.addmm(weights[layer.bias], output, weight) if layer.bias else output @ weight
        if layer.guide:
            sums = torch.addmm(sums, rows, weights[layer.guide])
        output = _FUNCTIONS[layer.function](sums)
    return output


def train(
    like: Network, rows: torch.Tensor, batch: int, seconds: float
) -> Iterator[tuple[float, Network]]:
    """Adam from Xavier's start, at a rate that falls to 0 in `seconds`. Yields as it goes."""
    torch.manual_seed(0)
    wiring, weights = like.wiring, {}
    for name, array in like.weights.items():
        start = torch.zeros(array.shape)
        if array.ndim > 1:
            torch.nn.init.xavier_normal_(start)
        weights[name] = (start.abs() / 4 if name in wiring.bounded else start).requires_grad_()
    adam, spent = torch.optim.Adam(weights.values(), fused=True), 0.0
    while spent < seconds:
        adam.param_groups[0]["lr"] = _RATES[batch] * (1 - spent / seconds)
        began = time.perf_counter()
        while time.perf_counter() - began < _CHECK_SECONDS:
            chosen = rows.index_select(0, torch.randint(len(rows), (batch,)))
            adam.zero_grad()
            torch.nn.functional.mse_loss(forward(wiring, weights, chosen), chosen).backward()
            adam.step()
            for name in wiring.bounded:
                weights[name].data.clamp_(min=0)
        spent += time.perf_counter() - began
        yield (
            spent,
            Network(wiring, {name: each.detach().numpy() for name, each in weights.items()}),
        )


def race(ours: Network, seconds: float, rows: torch.Tensor, judge: Blocks) -> tuple[float, str]:
    """How many times our `seconds` PyTorch takes at its best batch size, or a floor under that."""

    def error(network: Network) -> float:
        sums = judge.sum(network.sums)
        return float(np.sqrt(2 * sums["loss"] / sums["rows"] / judge.energy))

    target, lowest, reached = error(ours), np.inf, []
    for batch in _RATES:
        for spent, network in train(ours, rows, batch, _TARGET * seconds):
            lowest = min(lowest, current := error(network))
            if current <= target:
                reached.append((spent, batch))
                break
    detail = f"{seconds:.2f} s to {target:.4f}; PyTorch"
    if not reached:
        return _TARGET, f"at least. {detail} got to {lowest:.4f} in that many times as long"
    spent, batch = min(reached)
    return spent / seconds, f"{detail} {spent:.2f} s in batches of {batch}"


def compare_times(methods: list[str]) -> None:
    path = DATA / "covtype.parquet"
    matrix = fold(z_scores(values_of(path)))
    # Errors are estimated on a weighted sample that neither side trains on in particular.
    judge = Blocks.of(Blocks.of(Block(matrix)).sample(40_000, seed=1).block)
    print(f"covtype, k = {_K}: from Parquet on Spark, against PyTorch in memory")
    with spark_session("nmfspark quality") as spark:

        def fit(method: str) -> Network:
            reducer = Reducer(
                method=method, k=_K, scale="standard", inputCols=features_of(path), seed=0
            )
            model = reducer.fit(spark.read.parquet(str(path))).model
            return Network(model.method.wiring, model.arrays)

        fit("n2mfn2")  # warms the session
        fits = {method: timed(lambda method=method: fit(method), 3) for method in methods}
    for method, (seconds, network) in fits.items():
        ratio, detail = race(network, seconds, torch.from_numpy(matrix), judge)
        show(f"{method}: × faster", ratio, detail, at_least=_TARGET)
