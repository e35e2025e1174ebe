"""See from Spark's plan that a DataFrame only filters and projects Parquet files.

This is the only part of reading that uses private API. It raises `DirectReadUnsupported` for
any other plan, and may raise anything where that API differs. A py4j call takes about 0.1 ms, so
lists of columns and of files are each fetched as one string.
"""

import json
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from nmfspark.spark.scan.file_table import (
    METADATA,
    DirectReadUnsupported,
    FileTable,
    require_known_features,
)

_PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
_DELTA_PACKAGE = "org.apache.spark.sql.delta"
_DELTA = f"{_DELTA_PACKAGE}.DeltaParquetFileFormat"
_ROW_BY_ROW = {"Project", "Filter", "SubqueryAlias", "View"}
# Spark applies these when it finds the schema and the files.
_FILE_FILTERS = {"pathglobfilter", "modifiedbefore", "modifiedafter"}
_KNOWN_OPTIONS = _FILE_FILTERS | {
    *("path", "paths", "basepath", "recursivefilelookup", "versionasof", "timestampasof"),
    *("mergeschema", "compression", "serialization.format"),
}
_REASONS = {
    "DeltaCDFRelation": "it is a change feed",
    "InMemoryRelation": "the input is cached",
    "GlobalLimit": "the plan has a limit",
    "Join": "the plan has a join",
    "Aggregate": "the plan has a grouping",
    "MapInArrow": "it is text, or computed in Python",
    "Sample": "the plan has a sample",
    "Repartition": "the plan has a repartition",
    "RepartitionByExpression": "the plan has a repartition",
}


def planned_table(df: DataFrame, for_later: bool) -> FileTable:
    """`for_later` means that the user keeps the result, so its files must not be able to change."""
    # A new DataFrame is planned afresh, as by count(): Delta pins its newest snapshot, caches are
    # matched, and any rule that a platform adds for access control runs.
    query = df.alias("scan")._jdf.queryExecution()
    written = _steps(query.analyzed().child())
    if for_later and not _has_fixed_files(written[-1]):
        raise DirectReadUnsupported("the table may change before it is read")
    steps = _steps(query.optimizedPlan())
    relation = steps[-1].relation()
    options = {key.lower() for key in _strings(relation.options().keys())}
    if unknown := options - _KNOWN_OPTIONS:
        raise DirectReadUnsupported(f"the reader has the option {min(unknown)}")
    partitions = set(relation.partitionSchema().fieldNames())
    if _is_delta(relation):
        features = _strings(relation.fileFormat().protocol().readerFeatureNames())
        require_known_features(features)
        names, hides_rows = _physical_names(relation.fileFormat()), "deletionVectors" in features
    else:
        names, hides_rows = _plain_names(relation), bool(partitions or options & _FILE_FILTERS)
    if METADATA in map(str.lower, [*names, *_names(steps[-1]).values(), *df.columns]):
        raise DirectReadUnsupported(f"a column is named {METADATA}")
    stored = {name: own for name, own in names.items() if name not in partitions}
    return FileTable(
        relation.location().rootPaths().head().toUri().toString(),
        [stored.get(name) for name in _traced(steps)],
        partial(_with_positions, df, written if for_later else steps),
        partial(_files, df.sparkSession, relation),
        is_whole=not hides_rows and all(_kind(step) != "Filter" for step in steps),
        is_random=not steps[0].deterministic(),
    )


def hadoop_settings(spark: SparkSession) -> Any:
    """Its `get(key)` gives what Spark's own readers would see."""
    return spark._jsparkSession.sessionState().newHadoopConf()


def _steps(plan: Any) -> list[Any]:
    """From the last step down to the scan of files."""
    if (kind := _kind(plan)) in _ROW_BY_ROW:
        return [plan, *_steps(plan.child())]
    if kind in _REASONS:
        raise DirectReadUnsupported(_REASONS[kind])
    if plan.children().nonEmpty():
        _steps(plan.children().head())  # a reason that lies deeper says more
        raise DirectReadUnsupported(f"the plan has a step of type {kind}")
    kind = _kind(plan.relation()) if kind == "LogicalRelation" else kind
    if kind != "HadoopFsRelation" or _format(plan.relation()) not in (_PARQUET, _DELTA):
        raise DirectReadUnsupported(_REASONS.get(kind, "the input is not Parquet or Delta files"))
    return [plan]


def _has_fixed_files(scan: Any) -> bool:
    """Spark lists a path's Parquet files once, but follows changes to a catalog or Delta table."""
    if _is_delta(scan.relation()):
        return bool(scan.relation().location().isTimeTravelQuery())
    return bool(scan.catalogTable().isEmpty())


def _plain_names(relation: Any) -> dict[str, str]:
    schema = relation.dataSchema().json()
    if "EXISTS_DEFAULT" in schema:
        raise DirectReadUnsupported("a column has a default value")
    if "parquet.field.id" in schema:
        raise DirectReadUnsupported("columns are matched by field id")
    return {field["name"]: field["name"] for field in json.loads(schema)["fields"]}


def _physical_names(delta: Any) -> dict[str, str]:
    if (mode := delta.columnMappingMode().name()) == "id":
        raise DirectReadUnsupported("columns are matched by field id")
    fields = json.loads(delta.metadata().schemaString())["fields"]
    key = "delta.columnMapping.physicalName"
    return {f["name"]: f["metadata"][key] if mode == "name" else f["name"] for f in fields}


def _traced(steps: list[Any]) -> list[str]:
    """The table's column that each output is, or "". Spark prints a#1, or a#1 AS b#2 if renamed."""
    top, outputs = steps[0], _strings(steps[0].output())
    if _kind(top) == "Project":
        expressions = zip(_strings(top.projectList()), outputs, strict=True)
        outputs = [expression.removesuffix(f" AS {output}") for expression, output in expressions]
    names = _names(steps[-1])
    return [names.get(output.lower(), "") for output in outputs]


def _names(scan: Any) -> dict[str, str]:
    """Each column's name, by its printed form in lower case: a query may spell it in any case."""
    return {column.lower(): column.rpartition("#")[0] for column in _strings(scan.output())}


def _with_positions(df: DataFrame, steps: list[Any]) -> DataFrame:
    """Pass METADATA up through the plan, since a view hides it."""
    spark = df.sparkSession
    jvm: Any = spark._jvm
    column = getattr(jvm, _PARQUET)().createFileMetadataCol()

    def with_column(columns: Any) -> Any:
        longer = jvm.java.util.ArrayList(jvm.scala.collection.JavaConverters.seqAsJavaList(columns))
        longer.add(column)
        return jvm.PythonUtils.toSeq(longer)

    relation, output, *rest = _fields(steps[-1])
    if _is_delta(relation):
        relation = _with_row_index(jvm, relation)
    plan = steps[-1].copy(relation, with_column(output), *rest)
    for step in reversed(steps[:-1]):
        if _kind(step) == "Project":
            plan = step.copy(with_column(step.projectList()), plan)
        else:
            plan = step.withNewChildren(jvm.PythonUtils.toSeq([plan]))
    dataset = getattr(jvm, df._jdf.getClass().getName())
    return DataFrame(dataset.ofRows(spark._jsparkSession, plan), spark)


def _with_row_index(jvm: Any, relation: Any) -> Any:
    """Delta's reader hides row_index, unless told that the table may have deletion vectors."""
    *before, delta, options = _fields(relation)
    protocol, *rest = _fields(delta)
    feature = getattr(getattr(jvm, f"{_DELTA_PACKAGE}.DeletionVectorsTableFeature$"), "MODULE$")
    vectors = getattr(jvm, f"{_DELTA_PACKAGE}.actions.Protocol").forTableFeature(feature)
    delta = delta.copy(protocol.merge(jvm.PythonUtils.toSeq([vectors])), *rest)
    return relation.copy(*before, delta, options, relation.sparkSession())


def _fields(case_class: Any) -> list[Any]:
    return [case_class.productElement(i) for i in range(case_class.productArity())]


def _files(spark: SparkSession, relation: Any) -> list[str]:
    jvm: Any = spark._jvm
    uris = _strings(jvm.scala.Predef.genericWrapArray(relation.inputFiles()))
    return sorted(uri for uri in uris if not uri.endswith("_metadata"))  # Parquet's summaries


def _is_delta(relation: Any) -> bool:
    return _format(relation) == _DELTA


def _format(relation: Any) -> str:
    return str(relation.fileFormat().getClass().getName())


def _kind(java_object: Any) -> str:
    kind = java_object.getClass()
    return kind.getSimpleName() or kind.getSuperclass().getSimpleName()  # Delta's is anonymous


def _strings(collection: Any) -> list[str]:
    joined = collection.mkString("\0")
    return joined.split("\0") if joined else []
