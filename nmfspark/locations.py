"""Where a table is, and how to name it safely in SQL and in logs."""

import os
import posixpath
import re
import sys
from dataclasses import dataclass
from urllib import parse

from nmfspark.errors import InputError

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_NAME_PART = r"`(?:[^`]|``)+`|[^.`]+"
_DELTA_PATH = re.compile(r"delta\.`((?:[^`]|``)*/(?:[^`]|``)*)`", re.IGNORECASE)
_URL = re.compile(r"\bjdbc:\S+|\b[a-z][a-z0-9]*://(?:(?!\b[a-z][a-z0-9]*://)\S)+", re.IGNORECASE)
_HDFS_SCHEMES = ("hdfs", "webhdfs", "swebhdfs")
_AZURE_SCHEMES = ("abfs", "abfss", "wasb", "wasbs")  # their container@account is no secret
_FILE_SUFFIXES = re.compile(
    r"\.(csv|tsv|parquet|orc|json|jsonl|ndjson|txt|gz|bz2|xlsx?)$", re.IGNORECASE
)


def quote(name: str) -> str:
    """One identifier, as Spark SQL and `DataFrame.select` take it whatever it contains."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    """Text as a SQL expression. Unless plain it is hexadecimal, since escapes vary by setting."""
    if re.fullmatch(r"[\w .:/=+@,-]*", text):
        return f"'{text}'"
    return f"CAST(X'{text.encode().hex()}' AS STRING)"


def no_glob(path: str) -> str:
    """A path that Spark's file readers take literally, brackets and stars included."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def redact(text: str) -> str:
    """Text without the credentials that URLs in it may carry."""
    return _URL.sub(lambda url: _redact_url(url[0]), text)


def _redact_url(url: str) -> str:
    if url.lower().startswith("jdbc:"):  # each driver has its own syntax for a password
        return ":".join(url.split(":")[:2])
    scheme, slashes, rest = url.partition("://")
    parts = parse.urlsplit(parse.quote(url, safe=":/?@"))
    has_port = re.fullmatch(r"[^:@]*:\d+", parts.netloc) and (
        parts.scheme in _HDFS_SCHEMES or "@" not in parts.path
    )
    if ":" in parts.netloc and not has_port:
        rest = rest.rpartition("@")[2]  # a password may hold an unescaped slash or @
    elif parts.scheme not in _AZURE_SCHEMES:
        rest = rest.split("@", parts.netloc.count("@"))[-1]
    return scheme + slashes + re.sub(r"[?;][^/=]*=.*", "", rest)  # a ? alone is a wildcard


def _absolute(path: str, local: bool) -> str:
    """A path in full, on the default file system of the Spark that runs in this process, if any."""
    spark = getattr(sys.modules.get("pyspark"), "SparkContext", None)
    context = None if local or spark is None else spark._active_spark_context
    if context is not None and "DATABRICKS_RUNTIME_VERSION" not in os.environ:
        files = context._jvm.org.apache.hadoop.fs.FileSystem.get(context._jsc.hadoopConfiguration())
        home = parse.urlsplit(files.getWorkingDirectory().toString())
        if home.scheme != "file":
            full = posixpath.normpath(posixpath.join(home.path, path))
            return f"{home.scheme}://{home.netloc}{full}"
    return os.path.abspath(path)


@dataclass(frozen=True, repr=False)
class Location:
    """A path, or a name in the catalog. `text` may hold credentials; `str()` is safe to show."""

    text: str
    is_path: bool

    @classmethod
    def parse(
        cls, text: "str | os.PathLike[str]", *, bare_is_table: bool = False, local: bool = False
    ) -> "Location":
        """Text is a path if it has a slash or a scheme, or exists. A dotted name is a table.

        A bare name is a folder, unless `bare_is_table`. A path without a scheme is made absolute
        as Spark would, or on this machine if `local`.
        """
        if not isinstance(text, str):
            return cls(_absolute(os.fspath(text), local), is_path=True)
        if not text.strip():
            raise InputError("A location is empty. Give a path or a table name.")
        if text.lower().startswith("jdbc:"):
            raise InputError(
                "A JDBC URL is not a location. Give a path or a table name; to read from a "
                "database, register its table in the catalog, or pass a DataFrame."
            )
        if in_sql_form := _DELTA_PATH.fullmatch(text):
            return cls.parse(in_sql_form[1].replace("``", "`"), local=local)
        if _SCHEME.match(text):
            return cls(re.sub(r"(?<=[^:/])/+$", "", text), is_path=True)
        is_name = re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", text)
        # sales.csv and part-* are paths, even when there is no such file.
        is_file = re.search(r"[/*?]", text) or _FILE_SUFFIXES.search(text) or os.path.exists(text)
        if is_name and not is_file and ("." in text or bare_is_table):
            return cls(text, is_path=False)
        return cls(_absolute(os.path.expanduser(text), local), is_path=True)

    @property
    def parts(self) -> list[str]:
        """Catalog, schema and table, as far as a name gives them, unquoted."""
        return [
            part[1:-1].replace("``", "`") if part.startswith("`") else part
            for part in re.findall(_NAME_PART, self.text)
        ]

    @property
    def sql(self) -> str:
        """The table in a SQL statement, taking a path to be a Delta table."""
        return f"delta.{quote(self.text)}" if self.is_path else ".".join(map(quote, self.parts))

    def child(self, name: str) -> "Location":
        """The table `name` in this folder or schema."""
        if self.is_path:
            return Location(f"{self.text.removesuffix('/')}/{name}", is_path=True)
        return Location(f"{self.text}.{name if name.isidentifier() else quote(name)}", False)

    def __str__(self) -> str:
        return _redact_url(self.text) if "://" in self.text else self.text

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"
