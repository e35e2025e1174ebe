"""Scan time per cell of wide tables, against a plain `mapInArrow` scan of 100 columns.

Run `python -m benchmarks.wide`. It uses local[2] and Spark's default heap, and writes about 2.5 GB
to a temporary folder. Times include planning, and are the best of `--repeats` runs.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from nmfspark.spark.runtime.session import spark_session
from nmfspark.spark.runtime.settings import overridden
from nmfspark.spark.scan.plan import plan_scan

ROWS_BY_WIDTH = {100: 500_000, 500: 100_000, 5_000: 20_000}
TARGETS = {500: 1.5, 5_000: 5.0}  # for the ordinary path


def random_batch(rows: int, width: int, seed: int) -> pa.RecordBatch:
    columns = np.random.default_rng(seed).random((width, rows))
    return pa.RecordBatch.from_pydict({f"x{i}": column for i, column in enumerate(columns)})


def write_with_spark(spark: SparkSession, path: Path, width: int) -> DataFrame:
    batches = 20
    rows = ROWS_BY_WIDTH[width] // batches

    def generate(seeds: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in seeds:
            yield from (random_batch(rows, width, seed) for seed in batch["id"].to_pylist())

    schema = ", ".join(f"x{i} double" for i in range(width))
    table = spark.range(0, batches, 1, 2).mapInArrow(generate, schema)
    # Spark abandons dictionaries for such values anyway, but trying them takes time and heap.
    with overridden(spark, {"spark.sql.codegen.factoryMode": "NO_CODEGEN"}):
        table.write.option("parquet.enable.dictionary", False).parquet(str(path))
    return spark.read.parquet(str(path))


def write_one_row_group(spark: SparkSession, path: Path, width: int) -> DataFrame:
    pq.write_table(pa.Table.from_batches([random_batch(ROWS_BY_WIDTH[width], width, 0)]), path)
    return spark.read.parquet(str(path))


def count_cells(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    cells = sum(batch.num_rows * batch.num_columns for batch in batches)
    yield pa.RecordBatch.from_pydict({"cells": [cells]})


def plain_scan(df: DataFrame) -> int:
    return sum(row.cells for row in df.mapInArrow(count_cells, "cells long").collect())


def our_scan(df: DataFrame, direct: bool) -> int:
    scan = plan_scan(df if direct else df.where("x0 >= 0"), df.columns)
    assert scan.direct == direct, scan.reason
    with scan.tuned():
        return sum(row.cells for row in scan.map(count_cells, "cells long").collect())


def measure(spark: SparkSession, scan: Callable[[], int], repeats: int) -> tuple[float, float, int]:
    """Seconds, seconds per cell, and the number of Spark jobs."""
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    times = []
    for _ in range(repeats):
        before, start = len(jobs()), time.perf_counter()
        cells = scan()
        times.append(time.perf_counter() - start)
    return min(times), min(times) / cells, len(jobs()) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with (
        tempfile.TemporaryDirectory() as folder,
        spark_session("wide tables", settings={"spark.master": "local[2]"}) as spark,
    ):
        tables = {w: write_with_spark(spark, Path(folder, str(w)), w) for w in ROWS_BY_WIDTH}
        one_group = write_one_row_group(spark, Path(folder, "one.parquet"), 5_000)
        seconds, base, _ = measure(spark, partial(plain_scan, tables[100]), repeats)
        print(f"{'plain mapInArrow, 100 columns':<40}{seconds:6.2f} s")

        def report(name: str, df: DataFrame, direct: bool, target: float | None = None) -> None:
            seconds, per_cell, jobs = measure(spark, partial(our_scan, df, direct), repeats)
            line = f"{name:<40}{seconds:6.2f} s{per_cell / base:7.2f}x per cell  {jobs} job(s)"
            print(line + (f"  target {target}x" if target else ""), flush=True)

        for width, df in tables.items():
            report(f"ordinary, {width:,} columns", df, False, TARGETS.get(width))
        for width, df in tables.items():
            report(f"direct, {width:,} columns", df, True)
        report("direct, 5,000 columns in one row group", one_group, True)


if __name__ == "__main__":
    main()
