"""Where a table is, and how to name it safely in SQL and in logs."""

import os
import re
from dataclasses import dataclass

from nmfspark.errors import InputError

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_NAME_PART = r"`(?:[^`]|``)+`|[^.`]+"
_DELTA_PATH = re.compile(r"delta\.`((?:[^`]|``)*/(?:[^`]|``)*)`", re.IGNORECASE)
# A secret may hold an unescaped slash or @, so the user information runs to the last @.
_PASSWORD = re.compile(r"(?<=://)[^/@\s]*:(?!\d+/)\S*@")
# Azure writes container@account, which is no secret.
_USER = re.compile(r"\b(?!(?:abfss?|wasbs?):)([a-z][a-z0-9]*://)[^/@\s]+@", re.IGNORECASE)
# A ? alone is a wildcard; a query has a name and a value.
_QUERY = re.compile(r"((?:://|jdbc:)[^\s?;]*)[?;][^\s/=]*=\S*")
_FILE_SUFFIXES = re.compile(
    r"\.(csv|tsv|parquet|orc|json|jsonl|ndjson|txt|gz|bz2|xlsx?)$", re.IGNORECASE
)


def quote(name: str) -> str:
    """One identifier, as Spark SQL and `DataFrame.select` take it whatever it contains."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    """Text as a SQL expression: in hexadecimal unless plain, since settings change escapes."""
    if re.fullmatch(r"[\w .:/=+@,-]*", text):
        return f"'{text}'"
    return f"CAST(X'{text.encode().hex()}' AS STRING)"


def no_glob(path: str) -> str:
    """A path that Spark's file readers take literally, brackets and stars included."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", path)


def redact(text: str) -> str:
    """Text without the credentials that URLs in it may carry."""
    return _QUERY.sub(r"\1", _USER.sub(r"\1", _PASSWORD.sub("", text)))


@dataclass(frozen=True, repr=False)
class Location:
    """A path, or a name in the catalog. `text` is for Spark alone; `str()` is safe to show."""

    text: str
    is_path: bool

    @classmethod
    def parse(cls, text: "str | os.PathLike[str]", *, bare_is_table: bool = False) -> "Location":
        """A slash, a scheme or existence on disk makes a path, and a dotted name is a table.

        A bare name is a folder, unless `bare_is_table`. Local paths become absolute.
        """
        if not isinstance(text, str):
            return cls(os.path.abspath(text), is_path=True)
        if not text.strip():
            raise InputError("A location is empty. Give a path or a table name.")
        if in_sql_form := _DELTA_PATH.fullmatch(text):
            return cls.parse(in_sql_form[1].replace("``", "`"))
        if _SCHEME.match(text):
            return cls(re.sub(r"(?<=[^:/])/+$", "", text), is_path=True)
        is_name = re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", text)
        # No table is meant by sales.csv or part-*, even when there is no such file.
        is_file = re.search(r"[/*?]", text) or _FILE_SUFFIXES.search(text) or os.path.exists(text)
        if is_name and not is_file and ("." in text or bare_is_table):
            return cls(text, is_path=False)
        return cls(os.path.abspath(os.path.expanduser(text)), is_path=True)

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
        return redact(self.text)

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"
