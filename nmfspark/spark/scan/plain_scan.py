"""Check, from Spark's plan, that a DataFrame is some columns of a list of local Parquet files.

This is the only part of reading that uses private API. It raises `DirectReadUnsupported` for
any other plan, and may raise anything where that API differs. A py4j call takes about 0.1 ms, so
lists of columns and of files are each fetched as one string.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from nmfspark.spark.runtime.session import is_connect
from nmfspark.spark.scan.parquet_files import DirectReadUnsupported, ParquetFile

_PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
_DELTA = "org.apache.spark.sql.delta.DeltaParquetFileFormat"
_DECRYPTION = "parquet.crypto.factory.class"
_TRANSPARENT_STEPS = {"Project", "SubqueryAlias", "View"}
_LISTINGS = {"InMemoryFileIndex", "CatalogFileIndex", "PreparedDeltaFileIndex"}
_HARMLESS_DELTA_FEATURES = {
    "columnMapping",  # the mode in use is checked apart
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}
# These shape the schema or the list of files, and Spark has applied them by the time we look.
_HARMLESS_OPTIONS = {
    *("path", "paths", "basepath", "pathglobfilter", "recursivefilelookup"),
    *("modifiedbefore", "modifiedafter", "versionasof", "timestampasof"),
    *("mergeschema", "compression", "serialization.format"),
}
_UNSUPPORTED_SETTINGS = {
    "spark.sql.files.ignoreCorruptFiles": "true",
    "spark.sql.files.ignoreMissingFiles": "true",
    "spark.sql.parquet.int96TimestampConversion": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "legacy",
    "spark.sql.parquet.int96RebaseModeInRead": "legacy",
}
_STEP_NAMES = {
    "Filter": "a filter",
    "GlobalLimit": "a limit",
    "Join": "a join",
    "Aggregate": "a grouping",
    "MapInArrow": "rows that are parsed or computed",
    "Sample": "a sample",
    "Repartition": "a repartition",
    "RepartitionByExpression": "a repartition",
}
_ATTRIBUTE = re.compile(r"(.*)#(\d+)L?", re.DOTALL)  # as Spark prints one: name#id
_FILE_STATUS = re.compile(r"\{path=(.*?); isDirectory=false; length=(\d+);", re.DOTALL)


def plain_scan(
    df: DataFrame, positions: Sequence[int], for_later: bool
) -> tuple[list[str], list[ParquetFile]]:
    """The table's names for the columns of `df` at `positions`, and the files that it holds now."""
    spark = df.sparkSession
    _check_session(spark)
    if df.isStreaming:
        raise DirectReadUnsupported("the input is a stream")
    # A new DataFrame is planned afresh, as by count(): Delta pins its newest snapshot, caches are
    # matched, and any rule that a platform adds for access control runs.
    query = df.alias("scan")._jdf.queryExecution()
    table = _only_table(query.analyzed())
    _check_format(table.relation(), spark)
    if for_later and not _has_fixed_files(table):
        raise DirectReadUnsupported("the table may change before it is read")
    top = query.sparkPlan()
    scan = top.child() if _kind(top) == "ProjectExec" else top
    if _kind(scan) == "InMemoryTableScanExec":
        raise DirectReadUnsupported("the input is cached")
    if _kind(scan) != "FileSourceScanExec" or scan.partitionFilters().nonEmpty():
        raise DirectReadUnsupported("Spark plans more than a scan")
    outputs = _strings(top.output() if top is scan else top.projectList())
    sources = _sources(outputs, df.columns, positions, _strings(table.output()))
    return sources, _files(scan, set(sources))


def _check_session(spark: SparkSession) -> None:
    if is_connect(spark):
        raise DirectReadUnsupported("the session uses Spark Connect")
    if "DATABRICKS_RUNTIME_VERSION" in os.environ:
        raise DirectReadUnsupported("Databricks controls access to the files")
    for key, value in _UNSUPPORTED_SETTINGS.items():
        if str(spark.conf.get(key)).lower() == value:
            raise DirectReadUnsupported(f"{key} is {value}")
    # A file with encrypted columns can have a plain footer, so look for the means to decrypt one.
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    if spark.conf.get(_DECRYPTION, None) or hadoop.get(_DECRYPTION):
        raise DirectReadUnsupported("the session can decrypt Parquet files")


def _only_table(plan: Any) -> Any:
    while (kind := _kind(plan)) in _TRANSPARENT_STEPS:
        plan = plan.child()
    if kind == "LogicalRelation":
        return plan
    if plan.children().isEmpty():
        raise DirectReadUnsupported("the input is not Parquet or Delta files")
    raise DirectReadUnsupported(f"the plan has {_STEP_NAMES.get(kind, f'a step of type {kind}')}")


def _check_format(relation: Any, spark: SparkSession) -> None:
    if _kind(relation) != "HadoopFsRelation":
        raise DirectReadUnsupported("the input is not a snapshot of Parquet or Delta files")
    file_format = relation.fileFormat()
    name = file_format.getClass().getName()
    if name == _DELTA:
        _check_delta(file_format)
    elif name != _PARQUET:
        raise DirectReadUnsupported("the input is not Parquet or Delta files")
    elif not str(spark.sparkContext.master).startswith("local"):
        # Delta needs shared storage, but plain files may have been copied to each host.
        raise DirectReadUnsupported("the executors may not share the driver's files")
    if not all(root.startswith("file:") for root in _strings(relation.location().rootPaths())):
        raise DirectReadUnsupported("the files are not on a local file system")
    if options := {key.lower() for key in _strings(relation.options().keys())} - _HARMLESS_OPTIONS:
        raise DirectReadUnsupported(f"the reader has the option {min(options)}")
    schema = relation.dataSchema().json()
    if "EXISTS_DEFAULT" in schema:
        raise DirectReadUnsupported("a column has a default value")
    if "parquet.field.id" in schema:
        raise DirectReadUnsupported("columns are matched by field id")


def _has_fixed_files(table: Any) -> bool:
    """Spark lists a path's Parquet files once, but follows changes to a catalog or Delta table."""
    relation = table.relation()
    if relation.fileFormat().getClass().getName() == _PARQUET:
        return bool(table.catalogTable().isEmpty())
    return bool(relation.location().isTimeTravelQuery())


def _check_delta(file_format: Any) -> None:
    if file_format.columnMappingMode().name() != "none":
        raise DirectReadUnsupported("the table uses column mapping")
    features = set(_strings(file_format.protocol().readerFeatureNames()))
    if features := features - _HARMLESS_DELTA_FEATURES:
        raise DirectReadUnsupported(f"the table uses the Delta feature {min(features)}")


def _sources(
    outputs: Sequence[str], names: Sequence[str], positions: Sequence[int], stored: Sequence[str]
) -> list[str]:
    """Trace each output, printed as `a#1` or `a#1 AS b#2`, to a column of the table by its id."""
    by_id = {match[2]: match[1] for match in map(_ATTRIBUTE.fullmatch, stored) if match}
    if len(outputs) != len(names):
        raise DirectReadUnsupported("the plan's columns could not be traced")
    sources = []
    for i in positions:
        head = outputs[i].rpartition("#")[0]
        alias = f" AS {names[i]}"
        match = _ATTRIBUTE.fullmatch(
            head.removesuffix(alias) if head.endswith(alias) else outputs[i]
        )
        if not match or match[2] not in by_id or by_id[match[2]].lower() != match[1].lower():
            raise DirectReadUnsupported(f"column {names[i]!r} is computed")
        sources.append(by_id[match[2]])
    return sources


def _files(scan: Any, sources: set[str]) -> list[ParquetFile]:
    relation, no_filters = scan.relation(), scan.partitionFilters()
    if _kind(relation.location()) not in _LISTINGS:
        raise DirectReadUnsupported("the files are listed in an unknown way")
    # Not inputFiles(), which ignores options such as pathGlobFilter.
    folders = relation.location().listFiles(no_filters, no_filters).toIndexedSeq()
    listings = _strings(folders)
    if len(listings) != folders.size():
        raise DirectReadUnsupported("the files are listed in an unknown way")
    keys = [
        (field.name(), i, field.dataType())
        for i, field in enumerate(relation.partitionSchema().fields())
        if field.name() in sources
    ]
    files = []
    for number, listing in enumerate(listings):
        row: Any = folders.apply(number).values() if keys else None
        partition = {name: _value(row.get(i, kind)) for name, i, kind in keys}
        found = _FILE_STATUS.findall(listing)
        if len(found) != listing.count("FileStatusWithMetadata("):
            raise DirectReadUnsupported("the files are listed in an unknown way")
        files += [_file(location, int(size), partition) for location, size in found]
    if not files:
        raise DirectReadUnsupported("the table has no files")
    return sorted(files, key=lambda file: file.path)


def _file(location: str, size: int, partition: dict[str, Any]) -> ParquetFile:
    # Hadoop prints a path decoded, so a % here is a % on disk.
    if not re.match("file:/[^/]", location):
        raise DirectReadUnsupported("the files are not on a local file system")
    path = location.removeprefix("file:")
    if not os.path.isfile(path) or (now := os.stat(path)).st_size != size:
        raise DirectReadUnsupported("a file has changed since Spark listed it")
    return ParquetFile(path, size, now.st_mtime_ns, partition)


def _value(internal: Any) -> Any:
    """A partition value as pyarrow takes it. Dates and timestamps are integers in both."""
    if not hasattr(internal, "getClass"):
        return internal
    return internal.toString() if _kind(internal) == "UTF8String" else internal.toJavaBigDecimal()


def _kind(java_object: Any) -> str:
    kind = java_object.getClass()
    return kind.getSimpleName() or kind.getSuperclass().getSimpleName()  # Delta's is anonymous


def _strings(collection: Any) -> list[str]:
    joined = collection.mkString("\0")
    return joined.split("\0") if joined else []
