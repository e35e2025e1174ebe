"""A location as a DataFrame, with enough about it to tell later whether it has changed."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType

from nmfspark.errors import InputError, unknown_name
from nmfspark.locations import Location, quote, redact
from nmfspark.spark.runtime.session import require_delta
from nmfspark.spark.sources import files
from nmfspark.spark.sources.csv.inference import stray_word
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.csv.read import read_csv

_NOT_FOUND = re.compile("TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|REQUIRES_SINGLE_PART_NAMESPACE")
_REMEDIES = {
    "NANOS": "Write timestamps in microseconds (in pandas: coerce_timestamps='us').",
    "MALFORMED_RECORD|Malformed records": "JSON input needs one whole object on each line.",
    "MERGE": "Give each column one type in all the files.",
    "No FileSystem|ClassNotFound": "Add that file system's connector with spark-submit --packages.",
}
_ALL_DETECTED = CsvOptions()


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    name: str  # absolute, and without credentials
    format: str  # delta, parquet, orc, json, csv, or table for any other in the catalog
    version: int | None = None  # of a Delta table; `frame` stays at it
    table_id: str | None = None  # of a Delta table; new when it is deleted and made again
    fingerprint: str | None = (
        None  # changes whenever the rows may have; None if there is no telling
    )


def read_source(
    spark: SparkSession,
    location: str,
    *,
    csv: CsvOptions = _ALL_DETECTED,
    verbatim: Callable[[str], bool] = lambda name: False,
    version: int | None = None,
) -> Source:
    """Open a table, a view, a file, a folder or a glob.

    `verbatim` names the columns that are not numeric features. In text files they may hold any
    word, and become numbers only where the number gives the text back.
    """
    where = Location.parse(location, bare_is_table=True)
    try:
        if not where.is_path:
            source = _read_table(spark, where, version)
        elif csv.format == "delta" or files.is_delta(spark, where.text):
            require_delta(spark)
            source = _read_delta(spark, where, version)
        else:
            source = _read_files(spark, where, csv, verbatim)
    except (PySparkException, Py4JJavaError) as error:
        raise _unreadable(where, error) from None  # the original may quote credentials
    if version is not None and source.version is None:
        raise InputError(f"{where} is not a Delta table, so it has no version {version}.")
    return source


def _read_delta(spark: SparkSession, where: Location, version: int | None) -> Source:
    table_id = spark.sql(f"DESCRIBE DETAIL {where.sql}").collect()[0]["id"]
    if version is None:
        version = spark.sql(f"DESCRIBE HISTORY {where.sql} LIMIT 1").collect()[0]["version"]
    reader = spark.read.format("delta").option("versionAsOf", version)
    frame = reader.load(where.text) if where.is_path else reader.table(where.sql)
    frame.schema  # noqa: B018 - Spark Connect reports a missing version only now
    return Source(frame, str(where), "delta", version, table_id, f"{table_id}@{version}")


def _read_table(spark: SparkSession, where: Location, version: int | None) -> Source:
    try:
        described = spark.sql(f"DESCRIBE TABLE EXTENDED {where.sql}").collect()
    except AnalysisException as error:
        if _NOT_FOUND.search(str(error)):
            raise _no_table(spark, where) from None
        raise
    details = {row[0]: row[1] for row in described}
    if details.get("Provider", "").lower() == "delta" and "VIEW" not in details.get("Type", ""):
        return _read_delta(spark, where, version)
    return Source(spark.table(where.sql), str(where), "table")


def _no_table(spark: SparkSession, where: Location) -> InputError:
    *schema, name = where.parts
    within = f" IN {'.'.join(map(quote, schema))}" if schema else ""
    try:
        tables = [row["tableName"] for row in spark.sql(f"SHOW TABLES{within}").collect()]
    except AnalysisException:
        tables = []
    advice = unknown_name("table", name, tables) if tables else "Check the name."
    return InputError(f"There is no table, view or file {str(where)!r}. {advice}")


def _read_files(
    spark: SparkSession, where: Location, options: CsvOptions, verbatim: Callable[[str], bool]
) -> Source:
    found = files.list_files(spark, where)
    format = options.format or files.format_of(found, where)
    if format == "tsv":
        format, options = "csv", replace(options, separator=options.separator or "\t")
    if format == "parquet":
        files.refuse_parts_of_delta(spark, found, where)
    path = files.spark_path(where)
    if len(found) > 1:
        _refuse_skipped_files(spark, path, found, where)
    if format == "csv":
        frame = read_csv(spark, path, [file.uri for file in found], options, verbatim)
    elif format == "json":
        frame = spark.read.json(path, mode="FAILFAST")
        _refuse_stray_words(frame, verbatim)
    else:  # otherwise one file's columns would stand for all
        frame = spark.read.format(format).option("mergeSchema", True).load(path)
    digest = hashlib.sha256(repr((found, options, frame.schema.json())).encode()).hexdigest()
    return Source(frame, str(where), format, fingerprint=digest)


def _refuse_skipped_files(
    spark: SparkSession, path: str, found: list[files.File], where: Location
) -> None:
    """Spark passes over subfolders that are not named as partitions, without a word."""
    if len({file.uri.rsplit("/", 1)[0] for file in found}) == 1:
        return
    seen = spark.read.format("binaryFile").load(path).where("length > 0").count()
    if seen < len(found):
        raise InputError(
            f"{len(found) - seen:,} of the {len(found):,} files in {where} are in subfolders that "
            "are not partitions (name=value). Choose the files with a glob, such as '*/*' there."
        )


def _refuse_stray_words(frame: DataFrame, verbatim: Callable[[str], bool]) -> None:
    """One word among JSON numbers makes the column text, and so no longer a feature."""
    texts = [c.name for c in frame.schema if c.dataType == StringType() and not verbatim(c.name)]
    if not texts:
        return
    summary = (
        "struct(count({0}), count(try_cast({0} AS double)), "
        "min(if(try_cast({0} AS double) IS NULL, {0}, NULL)))"
    )
    summaries = frame.selectExpr(*(summary.format(quote(name)) for name in texts)).collect()[0]
    for name, (cells, numbers, word) in zip(texts, summaries):
        if 0 < cells - numbers <= numbers:
            hint = "In JSON, an empty cell is null."
            raise stray_word(name, "numbers", cells - numbers, repr(word[:60]), hint)


def _unreadable(where: Location, error: Exception) -> InputError:
    text = str(error.java_exception if isinstance(error, Py4JJavaError) else error).strip()
    cause = re.sub(r"^([\w.$]+(Exception|Error): )+| SQLSTATE: \w+", "", text.split("\n")[0])
    remedy = next(
        (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, cause)),
        "Check that it is complete, readable and in the format expected (--format).",
    )
    return InputError(f"Cannot read {where}: {redact(cause)[:400].rstrip('.')}. {remedy}")
