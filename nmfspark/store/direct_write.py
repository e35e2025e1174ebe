"""The quick way to write many rows: pyarrow writes the files, and Delta's own log commits them.

The commit uses Delta's private API. Every write here replaces rows, so after any doubt or
failure, Spark can make the same write again.
"""

from __future__ import annotations

import json
import logging
import time
import uuid
from collections.abc import Mapping
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from nmfspark.locations import Location
from nmfspark.spark.runtime.arrow_types import arrow_schema, is_stored_plainly
from nmfspark.spark.runtime.frames import ArrowRows
from nmfspark.spark.runtime.session import is_connect, on_databricks
from nmfspark.spark.scan.file_systems import FileSystem
from nmfspark.spark.scan.spark_plan import hadoop_settings
from nmfspark.store.data_files import DataFiles

log = logging.getLogger(__name__)

_LEAST_BYTES = 8 << 20  # below this, the commit is most of a write
# None of these asks anything of a new file. Delta's commit enforces appendOnly.
_PLAIN_FEATURES = {
    *("appendOnly", "invariants", "deletionVectors", "timestampNtz", "v2Checkpoint"),
    "vacuumProtocolCheck",
}
_S3_WRITE_SETTINGS = (
    *("encryption.algorithm", "server-side-encryption-algorithm", "acl.default"),
    "create.storage.class",
)


def written_directly(
    location: Location, rows: ArrowRows, partition: Mapping[str, str], where: str, compression: str
) -> bool:
    """Make `rows` those of the table that meet `where`. If False, Spark must."""
    spark = rows.source.frame.sparkSession
    if (
        rows.size < _LEAST_BYTES
        or not location.is_path
        or is_connect(spark)
        or on_databricks(spark)
    ):
        return False
    try:
        return _write(spark, location, rows, partition, where, compression)
    except Exception as error:  # its text may quote a credential
        log.debug(
            "Spark writes %s, since a direct write raised %s.", location, type(error).__name__
        )
        return False


def _write(
    spark: SparkSession,
    location: Location,
    rows: ArrowRows,
    partition: Mapping[str, str],
    where: str,
    compression: str,
) -> bool:
    jvm: Any = spark._jvm
    delta, as_seq = jvm.org.apache.spark.sql.delta, jvm.PythonUtils.toSeq
    table, hadoop = (
        delta.DeltaLog.forTable(spark._jsparkSession, location.text),
        hadoop_settings(spark),
    )
    root, schema = table.dataPath().toUri().toString().rstrip("/"), arrow_schema(rows.schema)
    file_system = FileSystem.of(root, hadoop.get)
    if not (_is_plain_place(file_system, hadoop) and all(map(is_stored_plainly, schema.types))):
        return False
    fields = [*(StructField(name, StringType()) for name in partition), *rows.schema]
    transaction = table.startTransaction()
    if is_new := transaction.readVersion() < 0:
        metadata = delta.actions.Action.fromJson(_new_table(fields, partition))
        transaction.updateMetadataForNewTable(metadata)  # it adds the session's defaults
    if not _takes(transaction, fields, partition):
        return False
    condition = spark._jsparkSession.sessionState().sqlParser().parseExpression(where)
    replaced = [] if is_new else _listed(jvm, transaction.filterFiles(as_seq([condition]), False))
    # The log's folder comes first: it shows that the files of a killed job are a table's.
    table.logPath().getFileSystem(hadoop).mkdirs(table.logPath())
    files = DataFiles(root, file_system, schema, partition, compression)
    added = rows.source.map(files, "action string").collect()
    actions = [delta.actions.Action.fromJson(action) for (action,) in added]
    transaction.commit(as_seq([*actions, *(file.remove() for file in replaced)]), _overwrite(jvm))
    spark.catalog.refreshByPath(location.text)  # as Delta does, for DataFrames that are cached
    return True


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


def _takes(transaction: Any, fields: list[StructField], partition: Mapping[str, str]) -> bool:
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
    fits = all(column in has for column in needs) if partition else has == needs
    return fits and metadata.partitionColumns().mkString(" ").split() == list(partition)


def _overwrite(jvm: Any) -> Any:
    """What the table's history shows. Its optional fields vary with Delta's version."""
    name = "org.apache.spark.sql.delta.DeltaOperations$Write"
    fields = jvm.org.apache.spark.util.Utils.classForName(name, True, False).getConstructors()[0]
    unset = [jvm.scala.Option.empty()] * (fields.getParameterCount() - 1)
    return getattr(jvm, name)(jvm.org.apache.spark.sql.SaveMode.Overwrite, *unset)


def _listed(jvm: Any, sequence: Any) -> list[Any]:
    return list(jvm.scala.collection.JavaConverters.seqAsJavaList(sequence))
