"""Reading text files, beside Spark's own reader."""

import pyarrow.parquet as pq
from pyarrow.csv import CSVWriter
from pyspark.sql import DataFrame, SparkSession

from benchmarks.harness import SCRATCH, generated, slower, timed
from nmfspark.spark.sources.source import read_source


def csv(spark: SparkSession) -> None:
    """Finding the types of a 1,000,000 × 50 CSV file, and reading every cell"""
    path = SCRATCH / "1000000x50.csv"
    if not path.exists():
        parts = sorted(generated(1_000_000, 50).glob("*.parquet"))
        unfinished = path.with_suffix(".part")
        with CSVWriter(unfinished, pq.read_schema(parts[0])) as writer:
            for part in parts:
                writer.write_table(pq.read_table(part))
        unfinished.rename(path)

    def consume(frame: DataFrame) -> None:
        frame.write.format("noop").mode("overwrite").save()

    ours, _ = timed(lambda: consume(read_source(spark, str(path), verbatim="id".__eq__).frame))
    peer, _ = timed(lambda: consume(spark.read.csv(str(path), header=True, inferSchema=True)))
    slower("× Spark's reader, with inferSchema", ours, peer, 1.5)
