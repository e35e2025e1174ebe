"""Fits and transforms of dense tables, beside scikit-learn's NMF and MLlib's PCA."""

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
    SCRATCH,
    faster,
    features_of,
    folded,
    generated,
    peak_memory,
    relative_error,
    show,
    timed,
    values_of,
    with_room,
)
from nmfspark import Reducer
from nmfspark.blocks.partitions import cores, in_threads
from nmfspark.methods import N2MFN2
from nmfspark.spark.runtime.settings import overridden

warnings.simplefilter("ignore", ConvergenceWarning)


def large(spark: SparkSession) -> None:
    """1,000,000 × 100, k = 20"""
    _against_nmf(
        spark,
        generated(),
        20,
        goals={"direct": 10, "ordinary": 3, "stopped": 3, "fit": 15, "transform": 20},
    )


def covtype(spark: SparkSession) -> None:
    """covtype, 581,012 × 54, k = 12"""
    _against_nmf(spark, DATA / "covtype.parquet", 12, goals={"direct": 5, "ordinary": 2})


def wider(spark: SparkSession) -> None:
    """150,000 × 400, k = 30"""
    _against_nmf(spark, generated(150_000, 400, 30), 30, goals={"direct": 5, "ordinary": 2})


def small(spark: SparkSession) -> None:
    """20,000 × 30, k = 6"""
    _against_nmf(spark, generated(20_000, 30, 6), 6, goals={})


def _against_nmf(spark: SparkSession, path: Path, k: int, goals: dict[str, float]) -> None:
    values, columns = values_of(path), features_of(path)
    matrix = folded(values)
    peer = NMF(k, random_state=0)
    peer_seconds, codes = timed(partial(peer.fit_transform, matrix))
    peer_error = relative_error(matrix, codes, peer.components_)
    show("scikit-learn NMF, error", peer_error, f"{peer_seconds:.2f} s, {peer.n_iter_} iterations")

    for method in ("n2mfn2", "nmf"):
        fit = Reducer(method=method, k=k, inputCols=columns).fit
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

    seconds, estimator = timed(partial(N2MFN2(k).fit, values), 3)
    faster("N2MFN2.fit in memory", seconds, peer_seconds, goals.get("fit"))
    seconds, _ = timed(partial(estimator.transform, values), 3)
    faster(
        "N2MFN2.transform",
        seconds,
        timed(partial(peer.transform, matrix))[0],
        goals.get("transform"),
    )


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
    values = values_of(path)
    scaled = ((values - values.mean(axis=0)) / values.std(axis=0)).astype(np.float32)
    shares = np.array_split(scaled, cores())
    v, w = np.random.default_rng(0).random((2, 200, 20), np.float32)
    floor, _ = timed(lambda: in_threads(partial(_gradients, v=v, w=w), shares), 5)
    show(
        "× the same arithmetic in numpy",
        ours / floor,
        f"{ours:.2f} s against {floor:.2f} s",
        at_most=2,
    )


def _gradients(scaled: np.ndarray, v: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Fold, and sum the loss and both gradients, as plainly as numpy can."""
    both, gram, total, loss = np.hstack([v, w]), w.T @ w, np.zeros((40, 200)), 0.0
    for start in range(0, len(scaled), 1024):
        tile = scaled[start : start + 1024]
        x = np.hstack([np.maximum(tile, 0), np.maximum(-tile, 0)])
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
    ours, _ = timed(partial(Reducer(method="pca", k=20, inputCols=columns).fit, frame), 5)

    def mllib() -> None:
        vectors = VectorAssembler(inputCols=columns, outputCol="v").transform(frame).select("v")
        PCA(k=20, inputCol="v").fit(vectors.cache())
        vectors.unpersist(blocking=True)

    faster("pca against MLlib's, caching timed", ours, timed(mllib, 3)[0], 20)


def growth(spark: SparkSession) -> None:
    """500,000 and 5,000,000 × 100, k = 20"""
    seconds, peaks = {}, {}
    for rows in (500_000, 5_000_000):
        path = generated(rows)
        fit = partial(Reducer(k=20, inputCols=features_of(path)).fit, spark.read.parquet(str(path)))
        with peak_memory() as peaks[rows]:
            seconds[rows], _ = timed(fit, 3)
    (short, long), (less, more) = seconds.values(), peaks.values()
    show(
        "10× the rows, × the time", long / short, f"{long:.2f} s against {short:.2f} s", at_most=11
    )
    show("driver's Python, MiB", more["driver"], f"{less['driver']:.0f} for a tenth of the rows")
    show("largest task, MiB", more["task"], at_most=1024)


def transform(spark: SparkSession) -> None:
    """Transform and write 1,000,000 × 100, k = 20"""
    path = generated()
    frame, columns = spark.read.parquet(str(path)), features_of(path)
    model = Reducer(k=20, inputCols=columns, outputType="array").fit(frame)
    sums = (f"float({' + '.join(columns[start::20])})" for start in range(20))
    floor = frame.selectExpr("id", f"array({', '.join(sums)}) AS embedding")

    def seconds_to_write(rows: DataFrame) -> float:
        writer = rows.write.format("delta").mode("overwrite").option("overwriteSchema", True)
        # With full-sized row groups on both sides, Spark's own scan exhausts the default heap.
        with overridden(
            spark, {"parquet.block.size": 16 << 20, "parquet.enable.dictionary": False}
        ):
            return timed(partial(writer.save, str(SCRATCH / "written")), 3)[0]

    peer = seconds_to_write(floor)
    ours = seconds_to_write(model.transform(frame).select("id", "embedding"))
    show(
        "× Spark reading it and writing as many floats",
        ours / peer,
        f"{ours:.2f} s against {peer:.2f} s",
        at_most=1.5,
    )
