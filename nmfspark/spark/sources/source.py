"""A location as a DataFrame, with a version or fingerprint that shows when it has changed."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from nmfspark.errors import InputError, unknown_name
from nmfspark.locations import Location, quote, redact
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.spark.runtime.session import require_delta
from nmfspark.spark.scan.path_sources import PATH_SOURCES, PathSource
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.csv.read import read_csv
from nmfspark.spark.sources.files import FORMAT_OF_SUFFIX, FileSet, format_of, list_files
from nmfspark.spark.sources.json_lines import read_json
from nmfspark.spark.sources.parquet import read_parquet
from nmfspark.spark.sources.table_logs import is_delta, refuse_logged_files

_NOT_FOUND = re.compile("TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND|REQUIRES_SINGLE_PART_NAMESPACE")
_ACCESS_POLICY = re.compile(r"row.(filter|level.security|column.access)|column.mask", re.IGNORECASE)
_REMEDIES = {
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
    fingerprint: str | None = None  # changes whenever the rows may have; None if unknown


def read_source(
    spark: SparkSession,
    location: str,
    *,
    csv: CsvOptions = _ALL_DETECTED,
    verbatim: Callable[[str], bool] = lambda name: False,
    is_text: Callable[[str], bool] = lambda name: False,
) -> Source:
    """Open a table, a view, a file, a folder or a glob.

    `verbatim` names the columns that are not numeric features. In text files and folder names they
    may hold any word, and become numbers only where the number gives the text back. `is_text`
    names those that stay text whatever they hold.
    """
    where = Location.parse(location, bare_is_table=True)
    try:
        if not where.is_path:
            return _read_table(spark, where)
        if (csv.format or "").lower() == "delta" or is_delta(spark, where):
            require_delta(spark)
            return _read_delta(spark, where)
        return _read_files(FileSet(spark, where, list_files(spark, where), verbatim, is_text), csv)
    except SPARK_ERRORS as error:
        raise _unreadable(where, error) from None  # the original may quote credentials


def _read_delta(spark: SparkSession, where: Location) -> Source:
    detail = spark.sql(f"DESCRIBE DETAIL {where.sql}").collect()[0].asDict()
    table_id = detail["id"]
    version = spark.sql(f"DESCRIBE HISTORY {where.sql} LIMIT 1").collect()[0]["version"]
    reader = spark.read.format("delta").option("versionAsOf", version)
    frame = reader.load(where.text) if where.is_path else reader.table(where.sql)
    frame.schema  # noqa: B018 - Spark Connect reports a refusal only now
    if where.is_path:
        PATH_SOURCES[frame] = PathSource(detail["location"], detail["partitionColumns"], detail)
    return Source(frame, str(where), "delta", version, table_id, f"{table_id}@{version}")


def _read_table(spark: SparkSession, where: Location) -> Source:
    try:
        described = spark.sql(f"DESCRIBE TABLE EXTENDED {where.sql}").collect()
    except AnalysisException as error:
        if _NOT_FOUND.search(str(error)):
            raise _no_table(spark, where) from None
        raise
    details = {row[0]: row[1] for row in described}
    if details.get("Provider", "").lower() == "delta" and "VIEW" not in details.get("Type", ""):
        try:
            return _read_delta(spark, where)
        except SPARK_ERRORS as error:
            # Unity Catalog has no history or time travel under a row filter or a column mask.
            if not _ACCESS_POLICY.search(str(error)):
                raise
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


def _read_files(files: FileSet, options: CsvOptions) -> Source:
    refuse_logged_files(files)
    format = (options.format or format_of(files.found, files.location)).lower()
    if format == "tsv":
        options = replace(options, separator=options.separator or "\t")
    format = FORMAT_OF_SUFFIX[format]
    files.refuse_skipped()
    if format == "csv":
        frame = read_csv(files, options)
    elif format == "json":
        frame = read_json(files, options.decimal)
    elif format == "parquet":
        frame = read_parquet(files)
        PATH_SOURCES[frame] = PathSource(files.found[0].uri, [c.name for c in files.partitions])
    else:
        frame = files.load(format, mergeSchema=True)
    digest = hashlib.sha256(repr((files.found, options, frame.schema.json())).encode()).hexdigest()
    return Source(frame, str(files.location), format, fingerprint=digest)


def _unreadable(where: Location, error: Exception) -> InputError:
    text = str(error.java_exception if isinstance(error, Py4JJavaError) else error).strip()
    cause = re.sub(r"^([\w.$]+(Exception|Error): )+| SQLSTATE: \w+", "", text.split("\n")[0])
    remedy = next(
        (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, cause)),
        "Check that it is complete, readable and in the format expected (--format).",
    )
    return InputError(f"Cannot read {where}: {redact(cause)[:400].rstrip('.')}. {remedy}")
