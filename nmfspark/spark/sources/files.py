"""The files under a path and their format, through Spark alone so that any file system serves."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from nmfspark.errors import InputError, quoted_list
from nmfspark.locations import Location, no_glob, redact
from nmfspark.spark.sources.csv.options import FORMATS

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["csv", "tsv", "tab", "psv", "txt", "data", "dat"], "csv"),
    "orc": "orc",
}
_COMPRESSION = re.compile(r"\.(gz|bz2|deflate|snappy|lz4|zstd?)$")
_CONVERT_FIRST = {
    **dict.fromkeys(["xls", "xlsx", "xlsm", "ods"], "Save the sheet as CSV."),
    **dict.fromkeys(["zip", "xz", "7z", "tar", "tgz"], "Unpack it, or compress it with gzip."),
}
_PARTITION_FOLDERS = re.compile(r"(/[^/=]+=[^/]*)*/[^/]*$")
_MAX_FOLDERS_PROBED = 20


@dataclass(frozen=True)
class File:
    uri: str
    size: int
    modified: int  # microseconds

    @property
    def name(self) -> str:
        return unquote(self.uri.rsplit("/", 1)[-1])

    @property
    def suffix(self) -> str:
        return os.path.splitext(_COMPRESSION.sub("", self.name.lower()))[1][1:]


def spark_path(location: Location) -> str:
    """The path for Spark's file readers, to which brackets in a real name would be a glob."""
    return no_glob(location.text) if os.path.exists(location.text) else location.text


def is_delta(spark: SparkSession, folder: str) -> bool:
    try:
        return bool(spark.read.format("binaryFile").load(no_glob(folder) + "/_delta_log").columns)
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return False
        raise


def list_files(spark: SparkSession, location: Location) -> list[File]:
    """The files that hold data, largest first. Spark hides those that start with _ or a dot."""
    try:
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        rows = (
            reader.load(spark_path(location))
            .selectExpr("_metadata.file_path", "length", "unix_micros(modificationTime)")
            .collect()
        )
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        raise InputError(f"There is no file or folder at {location}. Check the path.") from None
    files = [file for row in rows if (file := File(*row)).size and not file.name.startswith("_")]
    if not files:
        raise InputError(
            f"{location} is empty. Check the export that wrote it, and that file names do not "
            "start with _ or a dot, which hides them from Spark."
        )
    return sorted(files, key=lambda file: (-file.size, file.uri))


def format_of(files: list[File], location: Location) -> str:
    examples = {_FORMAT_OF_SUFFIX.get(file.suffix): file for file in files}
    if len(examples) > 1:
        raise InputError(
            f"{location} holds files of several kinds: "
            f"{quoted_list(f.name for f in examples.values())}"
            ". Choose with a glob, such as '*.csv' in that folder, or give --format."
        )
    ((name, file),) = examples.items()
    if name is None:
        remedy = _CONVERT_FIRST.get(file.suffix, "If it is one of those, give --format.")
        raise InputError(
            f"Cannot read {file.name!r}: the formats are {', '.join(FORMATS)}. {remedy}"
        )
    return name


def refuse_parts_of_delta(spark: SparkSession, files: list[File], location: Location) -> None:
    """A Delta table's folder keeps deleted and replaced rows, which only its log tells apart."""
    if unquote(files[0].uri).endswith(location.text):
        return  # one file, asked for by name
    folders = sorted({_PARTITION_FOLDERS.sub("", unquote(file.uri), count=1) for file in files})
    for folder in folders[:_MAX_FOLDERS_PROBED]:
        if is_delta(spark, folder):
            raise InputError(
                f"{location} has files of the Delta table {redact(folder)}, which may hold deleted "
                "rows. Give that table's own path, and choose rows with --where."
            )
