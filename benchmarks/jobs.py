"""Whole jobs: start-up, checks and every table included."""

import sys
from functools import partial
from pathlib import Path

import pandas as pd
from pyspark.sql import SparkSession
from sklearn.decomposition import NMF, PCA

import nmfspark
from benchmarks.harness import (
    DATA,
    SCRATCH,
    emptied,
    faster,
    fold,
    generated,
    seconds_of,
    slower,
    timed,
    values_of,
    z_scores,
)

_EMPTY_SESSION = "from pyspark.sql import SparkSession\nSparkSession.builder.getOrCreate().stop()\n"


def _train(source: Path, *spark_flags: str) -> float:
    flags = ["--input", source, "--id", "id", "--k", 20, "--store", emptied("store")]
    return seconds_of("spark-submit", *spark_flags, "jobs/train.py", *flags)


def demo() -> None:
    """What `make demo` runs"""
    table, empty = emptied("demo") / "table.parquet", SCRATCH / "empty.py"
    empty.write_text(_EMPTY_SESSION)
    seconds_of(sys.executable, "jobs/demo_data.py", table)
    job = ["spark-submit", "jobs/train.py", "--config", "conf/demo.yaml", "--input", table]
    floor = sorted(seconds_of("spark-submit", empty) for _ in range(3))[1]
    ours = sorted(seconds_of(*job, "--store", emptied("store")) for _ in range(3))[1]
    slower("× an empty Spark session", ours, floor, 5)


def _against_a_script(rows: int, goal: float) -> None:
    source = generated(rows)
    peer = seconds_of(sys.executable, "-m", "benchmarks.jobs", source, SCRATCH / "codes.parquet")
    faster("against a scikit-learn script", _train(source), peer, goal)


def job() -> None:
    """spark-submit jobs/train.py on 1,000,000 × 100, k = 20"""
    _against_a_script(1_000_000, 1.5)


def long_job() -> None:
    """spark-submit jobs/train.py on 5,000,000 × 100, k = 20"""
    _against_a_script(5_000_000, 3)


def beyond_memory() -> None:
    """spark-submit --driver-memory 2g on 20,000,000 × 100 (16 GB), k = 20"""
    short, long = (_train(generated(rows), "--driver-memory", "2g") for rows in (10**6, 2 * 10**7))
    slower("time per 1,000,000 rows, × a table of that many", long / 20, short, 1.5)


def evaluation(spark: SparkSession) -> None:
    """Evaluating n2mfn2, nmf and pca at k = 5 and 10 on covtype, with every score"""
    path, ks = DATA / "covtype.parquet", (5, 10)
    scaled = z_scores(values_of(path))
    peers = [(NMF(k, random_state=0), fold(scaled)) for k in ks] + [(PCA(k), scaled) for k in ks]
    peer, _ = timed(lambda: [model.fit(rows) for model, rows in peers])
    settings = {"label": "Cover_Type", "methods": "n2mfn2,nmf,pca", "k": ks}
    ours, _ = timed(partial(nmfspark.evaluate, path, store=emptied("store"), **settings))
    slower("× scikit-learn fitting NMF and PCA, without scoring", ours, peer)


if __name__ == "__main__":  # the peer: read, fit and write the codes
    codes = NMF(20, random_state=0).fit_transform(fold(z_scores(values_of(Path(sys.argv[1])))))
    pd.DataFrame(codes).add_prefix("factor_").to_parquet(sys.argv[2])
