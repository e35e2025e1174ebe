"""Fits on one machine: a small table, one epoch, PCA beside MLlib's, and growth."""

from functools import partial

import numpy as np
from pyspark.ml.feature import PCA, VectorAssembler
from pyspark.sql import SparkSession

from benchmarks.harness import (
    faster,
    features_of,
    fold,
    generated,
    peak_memory,
    show,
    slower,
    timed,
    values_of,
    with_room,
    z_scores,
)
from benchmarks.nmf_peer import ScaledTable
from nmfspark import Reducer
from nmfspark.blocks.partitions import cores, map_in_threads
from nmfspark.methods import N2MFN2


def small(spark: SparkSession) -> None:
    """20,000 × 30, k = 6, against scikit-learn's NMF"""
    path = generated(20_000, 30, 6)
    fit, values = Reducer(k=6, inputCols=features_of(path)).fit, values_of(path)
    seconds, model = timed(partial(fit, spark.read.parquet(str(path))), 3)
    peer, _, _ = ScaledTable.of(model.model, values).race(6)
    faster("Reducer", seconds, peer)
    faster("N2MFN2.fit in memory", timed(partial(N2MFN2(6).fit, values), 3)[0], peer)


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
