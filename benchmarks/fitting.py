"""Fits of dense tables, beside scikit-learn's NMF and MLlib's PCA."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from pyspark.ml.feature import PCA, VectorAssembler
from pyspark.sql import DataFrame, SparkSession
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import (
    DATA,
    as_delta,
    faster,
    features_of,
    fold,
    generated,
    in_new_process,
    peak_memory,
    relative_error,
    show,
    slower,
    timed,
    values_of,
    with_room,
    z_scores,
)
from nmfspark import Reducer
from nmfspark.blocks.partitions import cores, map_in_threads
from nmfspark.methods import N2MFN2

warnings.simplefilter("ignore", ConvergenceWarning)


def large(spark: SparkSession) -> None:
    """1,000,000 × 100, k = 20"""
    _against_nmf(
        spark,
        generated(),
        20,
        goals={"direct": 10, "ordinary": 3, "stopped": 3, "connect": 3, "fit": 15, "transform": 20},
    )


def covtype(spark: SparkSession) -> None:
    """covtype, 581,012 × 54, k = 12"""
    _against_nmf(spark, DATA / "covtype.parquet", 12, goals={"direct": 5, "ordinary": 2})


def wider(spark: SparkSession) -> None:
    """150,000 × 400, k = 30"""
    _against_nmf(spark, generated(150_000, 400, 30), 30, goals={"direct": 5, "ordinary": 2})


def tall(spark: SparkSession) -> None:
    """3,000,000 × 16, k = 4"""
    _against_nmf(spark, generated(3_000_000, 16, 4), 4, goals={})


def small(spark: SparkSession) -> None:
    """20,000 × 30, k = 6"""
    _against_nmf(spark, generated(20_000, 30, 6), 6, goals={})


def _against_nmf(spark: SparkSession, path: Path, k: int, goals: dict[str, float]) -> None:
    values, columns = values_of(path), features_of(path)
    matrix = fold(z_scores(values))
    peer = NMF(k, random_state=0)
    peer_seconds, codes = timed(partial(peer.fit_transform, matrix))
    peer_error = relative_error(matrix, codes, peer.components_)
    show("scikit-learn NMF, error", peer_error, f"{peer_seconds:.2f} s, {peer.n_iter_} iterations")

    for method in ("n2mfn2", "nmf"):
        fit = Reducer(method=method, k=k, scale="standard", inputCols=columns).fit
        seconds, model = timed(partial(fit, spark.read.parquet(str(path))), 3)
        error = relative_error(matrix, model.to_sklearn().transform(values), model.components)
        faster(f"{method} from Parquet", seconds, peer_seconds, goals.get("direct"))
        dead = f"{len(model.model.output.dead)} dead factors"
        show(
            f"{method} error, × scikit-learn's",
            error / peer_error,
            dead,
            at_most=1.005 if method == "nmf" else 1.01,
        )
        stopped = (
            _seconds_to_reach(matrix, k, error, peer.n_iter_)
            if error > peer_error
            else peer_seconds
        )
        faster(
            f"{method} against scikit-learn stopped there", seconds, stopped, goals.get("stopped")
        )
        seconds, _ = timed(partial(fit, filtered_view(spark, path)), 3)
        faster(f"{method} from a filtered view", seconds, peer_seconds, goals.get("ordinary"))

    if path.is_dir():
        fit = Reducer(k=k, scale="standard", inputCols=columns).fit
        seconds, _ = timed(partial(fit, spark.read.load(str(as_delta(spark, path)), "delta")), 3)
        faster("n2mfn2 from Delta", seconds, peer_seconds, goals.get("direct"))
    if "connect" in goals:
        for method, seconds in in_new_process(_over_connect, path, k).items():
            faster(
                f"{method} from that view, over Connect", seconds, peer_seconds, goals["connect"]
            )

    seconds, estimator = timed(partial(N2MFN2(k, scale="standard").fit, values), 3)
    faster("N2MFN2.fit in memory", seconds, peer_seconds, goals.get("fit"))
    seconds, _ = timed(partial(estimator.transform, values), 3)
    faster(
        "N2MFN2.transform",
        seconds,
        timed(partial(peer.transform, matrix))[0],
        goals.get("transform"),
    )


def _over_connect(path: Path, k: int) -> dict[str, float]:
    warnings.filterwarnings("ignore", "Failed to set")  # the server has them from its start
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.memory": "2g",  # for the cache, beside two row groups of 200 MB
    }
    spark = SparkSession.builder.remote("local[*]").config(map=settings).getOrCreate()
    view, reducer = (
        filtered_view(spark, path),
        Reducer(k=k, scale="standard", inputCols=features_of(path)),
    )
    return {
        method: timed(partial(reducer.setMethod(method).fit, view), 3)[0]
        for method in ("n2mfn2", "nmf")
    }


def filtered_view(spark: SparkSession, path: Path) -> DataFrame:
    """Every row, but through a filter, so that Spark itself must read them."""
    return spark.read.parquet(str(path)).where(f"{features_of(path)[0]} > -1e9")


def _seconds_to_reach(matrix: np.ndarray, k: int, error: float, most: int) -> float:
    """Find the fewest iterations that reach `error`, then time a run of just those."""
    first = NMF(k, random_state=0, max_iter=1)
    codes, components = first.fit_transform(matrix), first.components_
    enough = (error * np.sqrt(np.einsum("ij,ij->", matrix, matrix, dtype=float))) ** 2
    energy, iterations = enough / error**2, 1
    while iterations < most:
        cross = codes @ (components @ components.T) - 2 * matrix @ components.T
        if energy + np.einsum("ij,ij->", codes, cross, dtype=float) <= enough:
            break
        codes, components, _ = non_negative_factorization(
            matrix, codes, components, k, init="custom", max_iter=1
        )
        iterations += 1
    return timed(partial(NMF(k, random_state=0, max_iter=iterations).fit, matrix))[0]


def epoch(spark: SparkSession) -> None:
    """One epoch on 1,000,000 × 100, k = 20"""
    path = generated()
    frame, columns = spark.read.parquet(str(path)), features_of(path)

    def seconds_for(epochs: int) -> float:
        options = {"tol": 0, "max_epochs": epochs}
        return timed(partial(Reducer(k=20, inputCols=columns, options=options).fit, frame), 3)[0]

    ours = (seconds_for(12) - seconds_for(2)) / 10
    shares = np.array_split(z_scores(values_of(path)), cores())
    v, w = np.random.default_rng(0).random((2, 200, 20), np.float32)
    floor, _ = timed(lambda: map_in_threads(partial(_gradients, v=v, w=w), shares), 5)
    slower("× the same arithmetic in numpy", ours, floor, 2)


def _gradients(scaled: np.ndarray, v: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Fold, and sum the loss and both gradients, as plainly as numpy can."""
    both, gram, total, loss = np.hstack([v, w]), w.T @ w, np.zeros((40, 200)), 0.0
    for start in range(0, len(scaled), 1024):
        x = fold(scaled[start : start + 1024])
        before, projected = np.hsplit(x @ both, 2)
        codes = np.maximum(before, 0)
        slope = codes @ gram - projected
        loss += np.vdot(x, x) + np.vdot(codes, slope - projected)
        total += np.hstack([codes, slope * (before > 0)]).T @ x
    return total


def pca() -> None:
    """PCA of 1,000,000 × 100, k = 20"""
    with_room(_against_mllib)  # MLlib cannot cache this table in the default heap


def _against_mllib(spark: SparkSession) -> None:
    path = generated()
    frame, columns = spark.read.parquet(str(path)), features_of(path)
    vectors = VectorAssembler(inputCols=columns, outputCol="v").transform(frame).select("v")
    peer = partial(PCA(k=20, inputCol="v").fit, vectors)

    def cache_and_fit() -> None:
        vectors.unpersist(blocking=True).cache()
        peer()

    with_caching, once_cached = timed(cache_and_fit, 3)[0], timed(peer, 3)[0]
    vectors.unpersist(blocking=True)
    ours, _ = timed(
        partial(Reducer(method="pca", k=20, scale="standard", inputCols=columns).fit, frame), 9
    )
    faster("pca against MLlib's, caching timed", ours, with_caching, 20)
    faster("pca against MLlib's, cached beforehand", ours, once_cached, 20)
    ours, _ = timed(partial(Reducer(method="pca", k=20, inputCols=columns).fit, frame), 3)
    faster("pca under the default scale, caching timed", ours, with_caching, 20)


def growth(spark: SparkSession) -> None:
    """500,000 and 5,000,000 × 100, k = 20"""
    seconds, peaks = {}, {}
    for rows in (500_000, 5_000_000):
        path = generated(rows)
        fit = partial(Reducer(k=20, inputCols=features_of(path)).fit, spark.read.parquet(str(path)))
        with peak_memory() as peaks[rows]:
            seconds[rows], _ = timed(fit, 3)
    (short, long), (less, more) = seconds.values(), peaks.values()
    slower("10× the rows, × the time", long, short, 11)
    show("driver's Python, MiB", more["driver"], f"{less['driver']:.0f} for a tenth of the rows")
    show("largest task, MiB", more["task"], at_most=1024)
