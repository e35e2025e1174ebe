"""The headline: default fits of eight tables against scikit-learn's NMF, on three platforms."""

import secrets
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from benchmarks import cluster
from benchmarks.harness import (
    SCRATCH,
    emptied,
    faster,
    features_of,
    generated,
    in_new_process,
    show,
    slower,
    timed,
    warm_up,
)
from benchmarks.nmf_peer import ScaledTable
from benchmarks.tables import SUITE, Table
from nmfspark import Reducer
from nmfspark.methods import N2MFN2
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.session import spark_session

PLATFORMS = {
    "local": "One machine, Parquet",
    "cluster": "Two workers, Delta on S3, filtered, with deleted rows",
    "connect": "Spark Connect, rows through Spark",
}
_ROWS_LEFT = 0.98  # on the cluster, after the delete and the filter
Seconds = dict[str, dict[str, float]]  # by what was timed, and then by table


def suite() -> None:
    """Eight tables with a new seed, on one machine, on a cluster with S3, and over Connect"""
    seed = secrets.randbelow(10**6)
    print(f"  seed {seed}", flush=True)
    for table in SUITE:
        in_new_process(table.write, seed)
    seconds: Seconds = {}
    for platform in (_on_one_machine, _on_the_cluster, _over_connect):
        seconds |= in_new_process(platform)
    summarise(seconds)


def summarise(seconds: Seconds) -> None:
    gains = {name: _ratios(seconds["peer"], seconds[name]) for name in PLATFORMS}
    gains["cluster"] = {name: _ROWS_LEFT * gain for name, gain in gains["cluster"].items()}
    for name, goal in zip(PLATFORMS, (10, 4, None)):
        _show_mean(PLATFORMS[name], gains[name], at_least=goal)
    _show_mean("One machine, peer stopped at our error", _ratios(seconds["stop"], seconds["local"]))
    _show_mean("One machine, nmf", _ratios(seconds["peer"], seconds["nmf"]))
    _show_mean("N2MFN2 in memory", _ratios(seconds["peer"], seconds["class"]))
    _show_mean("Connect, × a bare scan", _ratios(seconds["connect"], seconds["scan"]), at_most=1.25)
    draw(gains)


def _ratios(above: dict[str, float], below: dict[str, float]) -> dict[str, float]:
    return {name: above[name] / below[name] for name in above}


def _show_mean(what: str, ratios: dict[str, float], **goal: float | None) -> None:
    spread = f"from {min(ratios.values()):.2f} to {max(ratios.values()):.2f}"
    show(what, geometric_mean(ratios.values()), spread, **goal)


def _fit(table: Table, frame: DataFrame, method: str = "n2mfn2") -> tuple[float, Any]:
    """The quicker of two fits, since the first may find its files out of the page cache."""
    fit = Reducer(method=method, k=table.k, inputCols=features_of(table.path)).fit
    return min((timed(partial(fit, frame)) for _ in range(2)), key=lambda run: run[0])


def _on_one_machine() -> Seconds:
    seconds: Seconds = defaultdict(dict)
    with spark_session("nmfspark benchmarks") as spark:
        warm_up(spark.read.parquet(str(generated(20_000, 30, 6))))
        for table in SUITE:
            for name, value in _race(spark, table).items():
                seconds[name][table.name] = value
    return dict(seconds)


def _race(spark: SparkSession, table: Table) -> dict[str, float]:
    frame, values = spark.read.parquet(str(table.path)), table.values()
    (ours, neural), (classic, nmf) = (_fit(table, frame, method) for method in ("n2mfn2", "nmf"))
    in_memory, _ = timed(partial(N2MFN2(table.k).fit, values))
    scaled = ScaledTable.of(neural.model, values)
    peer, peer_error, iterations = scaled.race(table.k)
    error, stopped = scaled.error_of(neural.model), peer
    if error > peer_error:
        stopped = min(scaled.seconds_to_reach(table.k, error, iterations), peer)
    print(f"  {table.name}: {table.shape}, k = {table.k}")
    faster("  n2mfn2", ours, peer, 3)
    show("  its error, × scikit-learn's", error / peer_error, at_most=1.01)
    faster("  against scikit-learn stopped at that error", ours, stopped)
    faster("  nmf", classic, peer)
    show("  its error, × scikit-learn's", scaled.error_of(nmf.model) / peer_error, at_most=1.01)
    faster("  N2MFN2.fit in memory", in_memory, peer)
    return {"local": ours, "nmf": classic, "class": in_memory, "peer": peer, "stop": stopped}


def _on_the_cluster() -> Seconds:
    seconds = {}
    with cluster.running(emptied("platform")) as platform, platform.session() as spark:

        def filtered(uri: str) -> DataFrame:
            return spark.read.load(cluster.with_deletes(spark, uri), "delta").where("id % 100 != 1")

        warm_up(filtered(platform.upload(spark, generated(20_000, 30, 6))))
        for table in SUITE:
            seconds[table.name], _ = _fit(table, filtered(platform.upload(spark, table.path)))
            show(f"{table.name} on the cluster, seconds", seconds[table.name])
    return {"cluster": seconds}


def _over_connect() -> Seconds:
    def count(batches: Batches) -> Batches:
        yield pa.record_batch([[sum(map(len, batches))]], ["rows"])

    def scan(frame: DataFrame) -> Callable[[], object]:
        return frame.drop("id").mapInArrow(count, "rows long").collect

    seconds: Seconds = {"connect": {}, "scan": {}}
    # The heap holds the cache, beside two row groups of 200 MB.
    with cluster.connect_session({"spark.driver.memory": "4g"}) as spark:
        warm_up(small := spark.read.parquet(str(generated(20_000, 30, 6))))
        scan(small)()
        for table in SUITE:
            for file in table.path.iterdir():
                file.read_bytes()  # into the page cache, for both
            frame = spark.read.parquet(str(table.path))
            fit = Reducer(k=table.k, inputCols=features_of(table.path)).fit
            floor, ours = timed(scan(frame))[0], timed(partial(fit, frame))[0]
            seconds["connect"][table.name], seconds["scan"][table.name] = ours, floor
            slower(f"{table.name} over Connect, × a bare mapInArrow scan", ours, floor)
    return seconds


def draw(gains: dict[str, dict[str, float]]) -> None:
    """A dot for each table on each platform, as speed.png in the scratch folder."""
    from matplotlib.figure import Figure

    figure = Figure((8, 4.6), dpi=110, layout="constrained")
    axes, rows = figure.subplots(), range(len(SUITE) + 1)
    styles = zip(PLATFORMS.items(), ("#1f5fa8", "#d9730d", "#6b6b6b"), "osD")
    for (name, label), colour, marker in styles:
        own = [gains[name][table.name] for table in SUITE]
        axes.plot([*own, geometric_mean(own)], rows, marker, color=colour, label=label, ms=7)
    axes.set_yticks(rows, [*(f"{t.name}, {t.shape}" for t in SUITE), "geometric mean"])
    axes.get_yticklabels()[-1].set_weight("bold")
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_xlabel("A default fit from files, × faster than scikit-learn's NMF in memory")
    axes.axvline(1, color="black", lw=0.8)
    axes.axhline(len(SUITE) - 0.5, color="0.6", lw=0.8)
    axes.invert_yaxis()
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", frameon=False)
    figure.savefig(SCRATCH / "speed.png")
