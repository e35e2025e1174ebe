"""The direct path: decide whether pyarrow may read a DataFrame's values from its files, and how."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from nmfspark.spark.runtime.arrow_types import is_stored_plainly
from nmfspark.spark.runtime.frames import BatchSource
from nmfspark.spark.runtime.session import is_connect, is_local_master, on_databricks
from nmfspark.spark.scan.file_systems import FileSystem, Settings
from nmfspark.spark.scan.file_table import METADATA, DirectReadUnsupported, FileTable
from nmfspark.spark.scan.ordinary import selected
from nmfspark.spark.scan.parquet_files import Request
from nmfspark.spark.scan.path_sources import opened_table, visible_hadoop_settings
from nmfspark.spark.scan.picked_rows import PickedRows
from nmfspark.spark.scan.spark_plan import hadoop_settings, planned_table
from nmfspark.spark.scan.whole_files import WholeFiles

_LENIENT_READING = ("spark.sql.files.ignoreCorruptFiles", "spark.sql.files.ignoreMissingFiles")
# A footer takes time in proportion to its columns. Past this many, the driver reads none.
_MAX_COLUMNS_INSPECTED = 50_000
_COLUMNS_THAT_OPENING_COSTS = 50


@dataclass(frozen=True)
class DirectRead:
    df: DataFrame
    positions: Sequence[int]
    table: FileTable
    reader: PickedRows

    @staticmethod
    def plan(
        df: DataFrame, positions: Sequence[int], schema: pa.Schema, for_later: bool = False
    ) -> DirectRead:
        """A task that finds a file unfit raises `DirectReadUnsupported` too, unless `for_later`.

        That means that the user keeps the result, so every file is checked now.
        """
        spark = df.sparkSession
        if df.isStreaming:
            raise DirectReadUnsupported("the input is a stream")
        if on_databricks(spark):
            raise DirectReadUnsupported("Databricks controls access to the files")
        if is_connect(spark):
            table = opened_table(df)
            settings: Settings = visible_hadoop_settings(spark, table.root).get
        else:
            table, settings = planned_table(df, for_later), hadoop_settings(spark).get
        _check_settings(spark, settings)
        names, is_plain = [table.stored[i] for i in positions], cache(is_stored_plainly)
        in_files = [bool(name) and is_plain(kind) for name, kind in zip(names, schema.types)]
        own, others = ([i for i, found in enumerate(in_files) if found == b] for b in (True, False))
        if not own:
            raise DirectReadUnsupported("every column is computed, or of a type that Spark reads")
        request = Request(
            pa.schema([schema.field(i) for i in own]) if others else schema,
            [str(names[i]) for i in own],
            _is_set(spark, "spark.sql.caseSensitive"),
            FileSystem.of(table.root, settings),
        )
        read = DirectRead(df, positions, table, PickedRows(schema, request, own, others))
        if for_later and not read._inspected():
            raise DirectReadUnsupported("the files are too many or too far to check now")
        return read

    def source(self) -> BatchSource:
        spark, reader = self.df.sparkSession, self.reader
        is_whole = self.table.is_whole and not reader.from_spark
        if (
            is_whole
            and is_local_master(spark.conf.get("spark.master"))
            and (files := self._inspected())
        ):
            return BatchSource(spark.range(0, len(files.tasks), 1, len(files.tasks)), files, True)
        rows = self.table.with_positions()
        if reader.from_spark:  # by position, since names may repeat
            rows = rows.toDF(*(f"c{i}" for i in range(len(self.table.stored))), METADATA)
        picks = selected(rows, reader.expressions([f"c{i}" for i in self.positions]))
        picks.schema  # noqa: B018 - Spark Connect analyses a plan only when asked
        return BatchSource(picks, reader, reader.sends_little)

    def _inspected(self) -> WholeFiles | None:
        """The files, if they are local and few enough for the driver to check their footers."""
        request = self.reader.request
        if not (self.table.files and request.file_system.is_local):
            return None
        uris = self.table.files()
        if (
            len(uris) * (len(self.table.stored) + _COLUMNS_THAT_OPENING_COSTS)
            > _MAX_COLUMNS_INSPECTED
        ):
            return None
        return WholeFiles.plan(uris, request, self.df.sparkSession.sparkContext.defaultParallelism)


@contextmanager
def doubting_failures() -> Iterator[None]:
    """Planning uses private API. Wherever that fails, Spark reads the rows."""
    try:
        yield
    except DirectReadUnsupported:
        raise
    except Exception as error:
        raise DirectReadUnsupported(f"checking the plan raised {type(error).__name__}") from error


def _check_settings(spark: SparkSession, hadoop: Settings) -> None:
    for key in _LENIENT_READING:
        if _is_set(spark, key):
            raise DirectReadUnsupported(f"{key} is true")
    # A file with encrypted columns can have a plain footer, so look for the means to decrypt one.
    if hadoop("parquet.crypto.factory.class"):
        raise DirectReadUnsupported("the session can decrypt Parquet files")


def _is_set(spark: SparkSession, key: str) -> bool:
    return str(spark.conf.get(key)).lower() == "true"
