"""Whole jobs and growth, on two workers with Delta tables on S3."""

from functools import partial

from pyspark.ml.feature import PCA, StandardScaler, VectorAssembler
from pyspark.sql import SparkSession

import nmfspark
from benchmarks import cluster
from benchmarks.harness import (
    emptied,
    faster,
    features_of,
    generated,
    in_new_process,
    peak_memory,
    show,
    slower,
    timed,
)
from nmfspark import Reducer

_ROWS = 1_000_000


def cluster_jobs() -> None:
    """1,000,000 and 5,000,000 × 100, k = 20: train with --output against MLlib's PCA job"""
    in_new_process(_measure)


def _measure() -> None:
    paths = {rows: generated(rows) for rows in (_ROWS, 5 * _ROWS)}
    columns, tables = features_of(paths[_ROWS]), {}

    def fit(spark: SparkSession, rows: int, repeats: int) -> float:
        frame = spark.read.load(tables[rows], "delta")
        return min(
            timed(partial(Reducer(k=20, inputCols=columns).fit, frame))[0] for _ in range(repeats)
        )

    with cluster.running(emptied("platform")) as platform:
        with platform.session() as spark:
            seconds, peaks = {}, {}
            # Two of the first three jobs warm the session, for ours and for the peer.
            for (rows, path), goal, runs in zip(paths.items(), (1.5, 2), (3, 1)):
                tables[rows] = uri = platform.upload(spark, path)
                for run in range(runs):
                    places = {"store": f"{uri}-store-{run}", "output": f"{uri}-output-{run}"}
                    ours, _ = timed(partial(nmfspark.train, uri, id="id", k=20, **places))
                    peer, _ = timed(partial(_pca_job, spark, uri, columns, f"{uri}-pca-{run}"))
                faster(f"the job on {rows:,} rows", ours, peer, goal)
                with peak_memory() as peaks[rows]:
                    seconds[rows] = fit(spark, rows, runs)
        (short, long), (less, more) = seconds.values(), peaks.values()
        slower("a fit of 5× the rows, × the time", long, short, 5.5)
        show(
            "driver's Python, MiB", more["driver"], f"{less['driver']:.0f} for a fifth of the rows"
        )
        show("largest task, MiB", more["task"], at_most=1024)
        with platform.session(workers=1) as spark:
            faster("a fit on two workers, against one", short, fit(spark, _ROWS, 3), 1.7)


def _pca_job(spark: SparkSession, source: str, columns: list[str], output: str) -> None:
    assembler = VectorAssembler(inputCols=columns, outputCol="raw")
    rows = assembler.transform(spark.read.load(source, "delta")).select("id", "raw").cache()
    scaled = StandardScaler(inputCol="raw", outputCol="z", withMean=True).fit(rows).transform(rows)
    codes = PCA(k=20, inputCol="z", outputCol="codes").fit(scaled).transform(scaled)
    codes.select("id", "codes").write.save(output, "delta")
    rows.unpersist()
