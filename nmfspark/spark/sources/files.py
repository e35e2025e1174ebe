"""The files under a path, found through Spark alone so that any file system serves."""

import os
import pickle
import re
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import NumericType, StringType, StructField, StructType

from nmfspark.errors import InputError, quoted_list
from nmfspark.locations import Location, no_glob
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.runtime.frames import collect
from nmfspark.spark.sources.cells import verbatim_type
from nmfspark.spark.sources.csv.options import FORMATS

T = TypeVar("T")

FORMAT_OF_SUFFIX = {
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
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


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

    @property
    def root(self) -> str:
        """The folder above the file's partition folders."""
        return unquote(_PARTITION_FOLDERS.sub("", self.uri, count=1))


@dataclass(frozen=True)
class FileSet:
    """The files at a location, and how their columns will be used. See `read_source`."""

    spark: SparkSession
    location: Location
    found: list[File]  # largest first
    verbatim: Callable[[str], bool]
    is_text: Callable[[str], bool]

    def load(self, format: str, **options: Any) -> DataFrame:
        reader = self.spark.read.format(format).options(**self._base_path, **options)
        frame = reader.load(spark_path(self.location))
        own = {column.name: column for column in self.partitions}
        schema = StructType([own.get(column.name, column) for column in frame.schema])
        if schema == frame.schema:
            return frame
        return reader.schema(schema).load(spark_path(self.location))

    @cached_property
    def partitions(self) -> list[StructField]:
        """The columns that folders named name=value give. Keys such as shop=007 stay text."""
        values: dict[str, set[str]] = defaultdict(set)
        for file in self.found:
            for name, value in re.findall(r"([^/=]+)=([^/]*)(?=/)", unquote(file.uri)):
                values[unquote(name)] |= {unquote(value)} - {_NULL_FOLDER}
        if not values:
            return []

        def stays_text(column: StructField) -> bool:
            is_plain = verbatim_type(values[column.name]) in (pa.int64(), pa.float64())
            is_altered = isinstance(column.dataType, NumericType) and not is_plain
            return self.is_text(column.name) or (is_altered and self.verbatim(column.name))

        lines = self.spark.read.options(**self._base_path).text(spark_path(self.location))
        columns = lines.schema.fields[1:]
        return [StructField(c.name, StringType()) if stays_text(c) else c for c in columns]

    @cached_property
    def _base_path(self) -> dict[str, str]:
        """Spark makes columns of the folders that a glob matches only if told where they start."""
        before_glob = re.match(r"([^*?[{]*)/[^/]*[*?[{]", self.location.text)
        is_one_table = len({file.root for file in self.found}) == 1
        if before_glob and is_one_table and not os.path.exists(self.location.text):
            return {"basePath": before_glob[1] + "/"}
        return {}

    def refuse_skipped(self) -> None:
        """Spark silently skips subfolders that are not named as partitions."""
        if len({file.uri.rsplit("/", 1)[0] for file in self.found}) == 1:
            return
        read = self.spark.read.format("binaryFile").load(spark_path(self.location))
        if (skipped := len(self.found) - read.where("length > 0").count()) > 0:
            raise InputError(
                f"{skipped:,} of the {len(self.found):,} files in {self.location} are in "
                "subfolders that are not partitions (name=value). Choose the files with a glob, "
                "such as '*/*' there."
            )


def spark_path(location: Location) -> str:
    """The path for Spark's file readers, to which brackets in a real name would be a glob."""
    return no_glob(location.text) if os.path.exists(location.text) else location.text


def list_files(spark: SparkSession, location: Location) -> list[File]:
    """The files that hold data, largest first. Spark hides those that start with _ or a dot."""
    try:
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        listed = reader.load(spark_path(location))
        rows = collect(
            listed.selectExpr("_metadata.file_path", "length", "unix_micros(modificationTime)")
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
    examples = {FORMAT_OF_SUFFIX.get(file.suffix): file for file in files}
    if len(examples) > 1:
        names = quoted_list(file.name for file in examples.values())
        raise InputError(
            f"{location} holds files of several kinds: {names}. Choose with a glob, such as "
            "'*.csv' in that folder, or give --format."
        )
    ((name, file),) = examples.items()
    if name is None:
        remedy = _CONVERT_FIRST.get(file.suffix, "If it is one of those, give --format.")
        raise InputError(
            f"Cannot read {file.name!r}: the formats are {', '.join(FORMATS)}. {remedy}"
        )
    return name


def on_executors(frame: DataFrame, task: Callable[[Batches], T]) -> list[T]:
    """Each partition's result. Bad input travels back as a value, to be raised without a trace."""

    def run(batches: Batches) -> Batches:
        result: T | InputError
        try:
            result = task(batches)
        except InputError as error:
            result = error
            deque(batches, maxlen=0)  # input left unread ends the worker, which prints a trace
        yield pa.RecordBatch.from_pydict({"result": [pickle.dumps(result)]})

    results = [pickle.loads(data) for (data,) in collect(frame.mapInArrow(run, "result binary"))]
    if errors := [result for result in results if isinstance(result, InputError)]:
        # A subclass comes first: the caller may recover from it, and it may have caused the rest.
        raise min(errors, key=lambda error: type(error) is InputError)
    return results
