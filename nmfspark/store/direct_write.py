"""The quick way to write rows: pyarrow writes the files, and Delta's own log commits them.

The commit uses Delta's private API. After any doubt or failure, Spark makes the same write instead.
"""

from __future__ import annotations

import json
import logging
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StringType, StructField, StructType

from nmfspark.data.arrow import is_vector
from nmfspark.locations import Location
from nmfspark.spark.runtime.arrow_types import arrow_schema, is_stored_plainly
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.spark.runtime.frames import ArrowRows, Rows, collect
from nmfspark.spark.runtime.session import is_connect, on_databricks
from nmfspark.spark.scan.file_systems import FileSystem
from nmfspark.spark.scan.spark_plan import hadoop_settings
from nmfspark.store.data_files import DataFiles

log = logging.getLogger(__name__)

EVERY_ROW = "true"
_BATCH_ROWS = 1_000  # of the driver's tables, whose rows can be long
# None of these asks anything of a new file. Delta's commit enforces appendOnly.
_PLAIN_FEATURES = {
    *("appendOnly", "invariants", "deletionVectors", "timestampNtz", "v2Checkpoint"),
    "vacuumProtocolCheck",
}
_S3_WRITE_SETTINGS = (
    *("encryption.algorithm", "server-side-encryption-algorithm", "acl.default"),
    "create.storage.class",
)


class Write(NamedTuple):
    partition: Mapping[str, str]
    replaced: str | None  # a condition on the partition, or EVERY_ROW; None to append
    compression: str = "snappy"


def written_directly(spark: SparkSession, location: Location, rows: Rows, write: Write) -> bool:
    """If False, Spark must make the write. A `pa.Table` is written by the driver, with no job."""
    if isinstance(rows, ArrowRows):
        types = _schema(rows).types
        suits = rows.count > 0 and all(is_stored_plainly(t) and not is_vector(t) for t in types)
    else:
        suits = isinstance(rows, pa.Table)
    if not suits or not location.is_path or is_connect(spark) or on_databricks(spark):
        return False
    commit = None
    try:
        if commit := _prepared(spark, location, rows, write):
            commit()
        return commit is not None
    except Exception as error:  # its text may quote a credential
        if commit and not write.replaced and isinstance(error, SPARK_ERRORS):
            raise  # the rows may be in the table, and appending them again would double them
        log.debug(
            "Spark writes %s, since a direct write raised %s.", location, type(error).__name__
        )
        return False


def _schema(rows: ArrowRows | pa.Table) -> pa.Schema:
    return arrow_schema(rows.schema) if isinstance(rows, ArrowRows) else rows.schema


def _prepared(
    spark: SparkSession, location: Location, rows: ArrowRows | pa.Table, write: Write
) -> Callable[[], None] | None:
    """Write the files, and give the function that commits them. None if the table is unsuited."""
    jvm: Any = spark._jvm
    delta, as_seq = jvm.org.apache.spark.sql.delta, jvm.PythonUtils.toSeq
    table = delta.DeltaLog.forTable(spark._jsparkSession, location.text)
    hadoop, root = hadoop_settings(spark), table.dataPath().toUri().toString().rstrip("/")
    file_system = FileSystem.of(root, hadoop.get)
    if not _is_plain_place(file_system, hadoop):
        return None
    if isinstance(rows, pa.Table):
        rows = rows.select([name for name in rows.column_names if name not in write.partition])
    schema = _schema(rows)
    fields = [*(StructField(n, StringType()) for n in write.partition), *from_arrow_schema(schema)]
    transaction, replaced = table.startTransaction(), []
    if is_new := transaction.readVersion() < 0:
        metadata = delta.actions.Action.fromJson(_new_table(fields, write.partition))
        transaction.updateMetadataForNewTable(metadata)  # it adds the session's defaults
    if not _takes(transaction, fields, write):
        return None
    if write.replaced and not is_new:
        condition = spark._jsparkSession.sessionState().sqlParser().parseExpression(write.replaced)
        replaced = _listed(jvm, transaction.filterFiles(as_seq([condition]), False))

    # The log's folder comes first: it shows that the files of a killed job are a table's.
    table.logPath().getFileSystem(hadoop).mkdirs(table.logPath())
    files = DataFiles(root, file_system, schema, write.partition, write.compression)
    if isinstance(rows, ArrowRows):
        added = [action for (action,) in collect(rows.source.map(files, "action string"))]
    else:
        added = [row["action"][0].as_py() for row in files(iter(rows.to_batches(_BATCH_ROWS)))]
    actions = [*map(delta.actions.Action.fromJson, added), *(file.remove() for file in replaced)]
    operation = _operation(jvm, "Overwrite" if write.replaced else "Append")

    def commit() -> None:
        transaction.commit(as_seq(actions), operation)
        spark.catalog.refreshByPath(location.text)  # as Delta does, for DataFrames that are cached

    return commit


def _is_plain_place(file_system: FileSystem, hadoop: Any) -> bool:
    """Whether pyarrow would give new files the owner, access and encryption that Hadoop does."""
    if hadoop.get("parquet.crypto.factory.class"):
        return False
    if file_system.is_local:
        return bool(hadoop.get("fs.permissions.umask-mode") == "022")
    prefixes = ("fs.s3a", f"fs.s3a.bucket.{file_system.authority}")
    keys = (f"{prefix}.{name}" for prefix in prefixes for name in _S3_WRITE_SETTINGS)
    return file_system.scheme == "s3a" and not any(map(hadoop.get, keys))


def _new_table(fields: list[StructField], partition: Mapping[str, str]) -> str:
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": StructType(fields).json(),
        "partitionColumns": list(partition),
        "configuration": {},
        "createdTime": int(1000 * time.time()),
    }
    return json.dumps({"metaData": metadata})


def _takes(transaction: Any, fields: list[StructField], write: Write) -> bool:
    """Whether the table has these columns, and no rule that Spark would check the rows against."""
    protocol, metadata = transaction.protocol(), transaction.metadata()
    features = set(protocol.writerFeatureNames().mkString(" ").split())
    if protocol.minWriterVersion() not in (1, 2, 7) or features - _PLAIN_FEATURES:
        return False
    own = StructType.fromJson(json.loads(metadata.schemaString())).fields
    if any(not field.nullable or field.metadata.keys() - {"comment"} for field in own):
        return False
    has, needs = ([(f.name, f.dataType) for f in each] for each in (own, fields))
    # Other partitions may have other columns, such as another run's label.
    fits = has == needs if write.replaced == EVERY_ROW else all(c in has for c in needs)
    return fits and metadata.partitionColumns().mkString(" ").split() == list(write.partition)


def _operation(jvm: Any, mode: str) -> Any:
    """What the table's history shows. Its optional fields vary with Delta's version."""
    name = "org.apache.spark.sql.delta.DeltaOperations$Write"
    fields = jvm.org.apache.spark.util.Utils.classForName(name, True, False).getConstructors()[0]
    unset = [jvm.scala.Option.empty()] * (fields.getParameterCount() - 1)
    return getattr(jvm, name)(jvm.org.apache.spark.sql.SaveMode.valueOf(mode), *unset)


def _listed(jvm: Any, sequence: Any) -> list[Any]:
    return list(jvm.scala.collection.JavaConverters.seqAsJavaList(sequence))
