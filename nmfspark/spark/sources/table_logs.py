"""Recognise folders whose live files are listed in a log: Delta, Hudi, Iceberg, streaming sinks."""

import re
from contextlib import suppress
from urllib.parse import unquote

from pyspark.sql import SparkSession

from nmfspark.errors import InputError
from nmfspark.locations import Location, no_glob, redact
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.spark.sources.files import File, FileSet, list_files

_MAX_FOLDERS_PROBED = 20
_BY_PATH, _BY_NAME = "Give its own path", "Give the table's name in the catalog"
# The log, how many folders above the data it may be, and the remedy. Hudi's partitions may be
# named as 2027/01/02, and Iceberg's data/ may hold folders named by a hash.
_LOGS = {
    "Delta table": ("_delta_log", 1, _BY_PATH),
    "Hudi table": (".hoodie", 3, _BY_NAME),
    "Iceberg table": ("metadata/*.metadata.json*", 5, _BY_NAME),
    "streaming sink": ("_spark_metadata", 0, _BY_PATH),
}


def is_delta(spark: SparkSession, where: Location) -> bool:
    try:
        _probe(spark, where.text, "_delta_log")
    except SPARK_ERRORS as error:
        if "PATH_NOT_FOUND" in str(error) or _is_one_file(list_files(spark, where), where):
            return False  # HDFS denies access to any path below a file
        raise
    return True


def refuse_logged_files(files: FileSet) -> None:
    """Such a folder keeps replaced and uncommitted files, which only its log tells apart."""
    if _is_one_file(files.found, files.location):
        return
    is_columnar = any(file.suffix in ("parquet", "orc") for file in files.found)
    roots = sorted({file.root for file in files.found})[:_MAX_FOLDERS_PROBED]
    for kind in _LOGS if is_columnar else ["streaming sink"]:
        log, levels, remedy = _LOGS[kind]
        for folder in {root.rsplit("/", up)[0] for root in roots for up in range(levels + 1)}:
            if kind == "Iceberg table" and not any(f"{folder}/data/" in f"{r}/" for r in roots):
                continue
            if kind == "streaming sink" and folder.endswith(_without_scheme(files.location)):
                continue  # given the whole folder, Spark follows the log
            with suppress(*SPARK_ERRORS):  # not found, or above what the user may see
                _probe(files.spark, folder, log)
                raise InputError(
                    f"{files.location} has files of the {kind} {redact(folder)}, which may hold "
                    f"deleted rows. {remedy}, and choose rows with --where."
                )


def _probe(spark: SparkSession, folder: str, pattern: str) -> None:
    """Raise Spark's error unless something in the folder matches."""
    _ = spark.read.format("binaryFile").load(f"{no_glob(folder)}/{pattern}").columns


def _is_one_file(found: list[File], where: Location) -> bool:
    return unquote(found[0].uri).endswith(_without_scheme(where))


def _without_scheme(where: Location) -> str:
    """Spark spells a URL's scheme and host in its own way."""
    return re.sub(r"^[\w+.-]+:(//[^/]*)?", "", where.text)
