"""Direct reads over Connect, which hides Spark's plan: a job knows the path that it has opened."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame, SparkSession

from nmfspark.locations import no_glob
from nmfspark.spark.scan.file_table import (
    METADATA,
    DirectReadUnsupported,
    FileTable,
    require_known_features,
)


@dataclass(frozen=True)
class PathSource:
    root: str
    partitions: Collection[str]
    detail: Mapping[str, Any] | None = None  # of a Delta table, from DESCRIBE DETAIL
    where: str = "true"


# Never a catalog's table: the catalog may filter its rows or mask its columns.
PATH_SOURCES: WeakKeyDictionary[DataFrame, PathSource] = WeakKeyDictionary()


def where(frame: DataFrame, condition: str) -> DataFrame:
    """`frame.where`, which keeps what is known of an unfiltered source."""
    rows = frame.where(condition)
    if (source := PATH_SOURCES.get(frame)) and source.where == "true":
        PATH_SOURCES[rows] = replace(source, where=condition)
    return rows


def opened_table(df: DataFrame) -> FileTable:
    if not (source := PATH_SOURCES.get(df)):
        raise DirectReadUnsupported("over Spark Connect, only a job's own path is read directly")
    if METADATA in map(str.lower, df.columns):
        raise DirectReadUnsupported(f"a column is named {METADATA}")
    rows = df if source.detail is None else _with_row_index(df, source, source.detail)
    stored = [None if name in source.partitions else name for name in df.columns]
    return FileTable(source.root, stored, lambda: rows.select("*", METADATA))


def visible_hadoop_settings(spark: SparkSession, root: str) -> dict[str, str]:
    """Those in Spark's own settings. A client cannot see the server's core-site.xml."""
    own = spark.conf.getAll
    settings = {key.removeprefix("spark.hadoop."): value for key, value in own.items()} | own
    names_service = {"fs.s3a.endpoint", "fs.s3a.endpoint.region"} & settings.keys()
    if not (root.startswith("file:") or (root.startswith("s3") and names_service)):
        raise DirectReadUnsupported("Spark Connect does not show how to reach the files")
    return settings


def _with_row_index(df: DataFrame, source: PathSource, detail: Mapping[str, Any]) -> DataFrame:
    require_known_features(detail["tableFeatures"])
    if detail["properties"].get("delta.columnMapping.mode", "none") != "none":
        raise DirectReadUnsupported("Spark Connect does not show how the columns are mapped")
    if "deletionVectors" in detail["tableFeatures"]:
        return df
    # Without them Delta hides row_index, but its files are then plain Parquet.
    if source.partitions:
        raise DirectReadUnsupported("over Spark Connect, partitions need deletion vectors enabled")
    files = [no_glob(unquote(uri)) for uri in df.inputFiles()]
    return df.sparkSession.read.schema(df.schema).parquet(*files).where(source.where)
