"""One Delta table, by path or by name, through SQL and writer options, which work everywhere."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from nmfspark.locations import Location, literal, no_glob, quote
from nmfspark.spark.runtime.frames import Rows, collect, to_frame
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store.direct_write import EVERY_ROW, Write, written_directly

T = TypeVar("T")

_ATTEMPTS = 8
_CONFLICT = re.compile(
    r"DELTA_CONCURRENT|DELTA_PROTOCOL_CHANGED|DELTA_METADATA_CHANGED|Concurrent\w+Exception"
    r"|(Protocol|Metadata)ChangedException|DELTA_PATH_EXISTS|DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS"
    r"|ALREADY_EXISTS"
)
_ABSENT = re.compile(r"NOT_FOUND|DOES_NOT_EXIST|MISSING_DELTA_TABLE|MISSING_TRANSACTION_LOG")
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")
_MAPPING = "delta.columnMapping.mode"
BULK_WRITES: dict[str, str | int | bool] = {
    # Otherwise Spark sorts every row by the partition column, although that has one value.
    "spark.sql.maxConcurrentOutputFileWriters": 8,
    # Floats and blocks never repeat, and each block would be copied again as a minimum or maximum.
    "parquet.enable.dictionary": False,
    "parquet.enable.dictionary#run_id": True,
    "parquet.column.statistics.enabled#block": False,
    # No reader skips by these, and they cost a call for every float.
    "parquet.column.statistics.enabled#embedding.list.element": False,
    "parquet.size.statistics.enabled": False,
    # A merge of many columns makes a method that is too long for the JVM to compile.
    "spark.sql.codegen.hugeMethodLimit": 8000,
}


def is_in(column: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{quote(column)} IN ({listed})" if listed else "false"


def is_within(column: str, age: timedelta) -> str:
    return f"unix_seconds({quote(column)}) > {time.time() - age.total_seconds():.0f}"


@dataclass(frozen=True)
class DeltaTable:
    spark: SparkSession
    location: Location

    def read(self, **options: Any) -> DataFrame:
        reader = self.spark.read.options(**options)
        if self.location.is_path:
            return reader.format("delta").load(self.location.text)
        return reader.table(self.location.sql)

    def read_if_present(self) -> DataFrame | None:
        try:
            rows = self.read()
            return rows if rows.schema else None
        except AnalysisException as error:
            if _ABSENT.search(str(error)):
                return None
            raise

    def schema(self) -> StructType | None:
        """None if there is no such table."""
        return None if (rows := self.read_if_present()) is None else rows.schema

    def values(self, column: str, where: str = "true") -> set[str]:
        if (rows := self.read_if_present()) is None:
            return set()
        return {value for (value,) in collect(rows.where(where).select(column).distinct())}

    def append(self, rows: Rows, run_id: str | None = None) -> None:
        """With a `run_id`, the table is partitioned by that column."""
        self._write(rows, {"run_id": run_id} if run_id else {}, None, {})

    def put(self, rows: Rows, partition: str, value: str, **options: Any) -> None:
        """Make `rows` those where `partition` is `value`. Doing it twice leaves one copy."""
        self._write(rows, {partition: value}, is_in(partition, [value]), options)

    def replace(self, rows: Rows) -> None:
        """Swap every row in one commit. Columns keep their comments."""
        self._write(rows, {}, EVERY_ROW, {})

    def set_comment(self, column: str, text: str) -> None:
        # COMMENT takes no expression, so whatever could end the text or be substituted is escaped.
        escaped = re.sub(r"[\x00-\x1f'\\$]", lambda found: f"\\u{ord(found[0]):04x}", text)
        self.execute(
            f"ALTER TABLE {self.location.sql} ALTER COLUMN {quote(column)} COMMENT '{escaped}'"
        )

    def delete(self, where: str) -> None:
        self.execute(f"DELETE FROM {self.location.sql} WHERE {where}")

    def properties(self) -> dict[str, str]:
        rows = self.spark.sql(f"SHOW TBLPROPERTIES {self.location.sql}").collect()
        return {key: value.lower() for key, value in rows}

    def history(self, limit: int | None = None) -> DataFrame:
        return self.spark.sql(
            f"DESCRIBE HISTORY {self.location.sql}" + (f" LIMIT {limit}" if limit else "")
        )

    def execute(self, statement: str) -> None:
        _retrying(lambda: self.spark.sql(statement))

    def _write(
        self, rows: Rows, partition: dict[str, str], replaced: str | None, options: dict[str, Any]
    ) -> None:
        """Add `rows` to a partition, in place of those that meet the condition `replaced`."""
        write = Write(partition, replaced, options.get("compression", "snappy"))
        if _retrying(lambda: written_directly(self.spark, self.location, rows, write)):
            return
        frame = _with_plain_strings(to_frame(self.spark, rows))
        keys = [F.lit(value).alias(name) for name, value in partition.items()]
        frame = (
            frame.select(*keys, *(quote(n) for n in frame.columns if n not in partition))
            if keys
            else frame
        )
        if replaced == EVERY_ROW:
            self._overwrite(frame)
        elif replaced:
            options = options | {"replaceWhere": replaced, "mergeSchema": True}
            self._save(frame, "overwrite", [*partition], options)
        else:
            self._save(frame, "append", [*partition], {"mergeSchema": True})

    def _overwrite(self, frame: DataFrame) -> None:
        before = self.schema() or StructType()
        # Replacing the schema also replaces a catalog's entry, so it is done only when needed.
        same = before.simpleString() == frame.schema.simpleString()
        if notes := {
            f.name: {"comment": f.metadata["comment"]} for f in before if "comment" in f.metadata
        }:
            columns = (F.col(quote(n)).alias(n, metadata=notes.get(n, {})) for n in frame.columns)
            frame = frame.select(*columns)
        with temporary_conf(self.spark, BULK_WRITES):
            self._save(frame, "overwrite", [], {} if same else {"overwriteSchema": True})

    def _save(
        self, frame: DataFrame, mode: str, partitions: list[str], options: dict[str, Any]
    ) -> None:
        def save(rows: DataFrame, mode: str, options: dict[str, Any]) -> None:
            # A session set to dynamic overwrite would keep rows that are meant to go.
            options = options | {"partitionOverwriteMode": "static"}
            writer = (
                rows.write.format("delta").mode(mode).options(**options).partitionBy(*partitions)
            )
            if self.location.is_path:
                writer.save(self.location.text)
            elif mode == "overwrite" and "overwriteSchema" not in options:
                where = options.pop("replaceWhere", "true")
                # saveAsTable would also replace the catalog's entry, which fails the second time.
                rows.writeTo(self.location.sql).options(**options).overwrite(F.expr(where))
            else:
                writer.saveAsTable(self.location.sql)

        def attempt() -> None:
            odd_names = any(_NEEDS_COLUMN_MAPPING.search(name) for name in frame.columns)
            existing = self.schema() if odd_names or not self.location.is_path else None
            at_creation = {_MAPPING: "name"} if odd_names and existing is None else {}
            if existing is None and not self.location.is_path:
                # Killed while writing rows, a new table would leave files that block its name.
                self._create_schema()
                save(frame.limit(0), "append", at_creation)
            elif odd_names and existing and not set(frame.columns) <= set(existing.names):
                properties = f"TBLPROPERTIES ('{_MAPPING}' = 'name')"
                self.spark.sql(f"ALTER TABLE {self.location.sql} SET {properties}")
            save(frame, mode, options | at_creation)

        _retrying(attempt)

    def _create_schema(self) -> None:
        schema = ".".join(map(quote, self.location.parts[:-1]))
        # Asking first spares users who may write to a schema, but not create one.
        if schema and not self.spark.catalog.databaseExists(schema):
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")


def _with_plain_strings(frame: DataFrame) -> DataFrame:
    """Over Connect, a task's strings name their collation, which other Delta readers refuse."""
    columns = []
    for field in frame.schema:
        name, kind = quote(field.name), field.dataType.simpleString()
        has_text = "string" in kind and re.fullmatch(r"[\w<>:,]+", kind)
        columns.append(f"CAST({name} AS {kind}) AS {name}" if has_text else name)
    return frame.selectExpr(*columns)


def files_under(spark: SparkSession, folder: Location) -> list[str] | None:
    """Files at any depth on any file system, hidden ones aside; None if there is no such path."""
    reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
    try:
        return reader.load(no_glob(folder.text)).inputFiles()
    except AnalysisException as error:
        if _ABSENT.search(str(error)):
            return None
        raise


def _retrying(commit: Callable[[], T]) -> T:
    """Delta refuses the later of two conflicting commits. Ours are safe to make again."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return commit()
        except Exception as error:  # a JVM error's Python class depends on the platform
            if not _CONFLICT.search(f"{type(error).__name__} {error}"):
                raise
            time.sleep(random.uniform(0, 0.3 * attempt))
    return commit()
