"""Open a table's files with pyarrow, at the endpoint and with the keys that Hadoop uses."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

from pyarrow import fs

from nmfspark.spark.scan.file_table import DirectReadUnsupported

Settings: TypeAlias = Callable[[str], "str | None"]  # Hadoop's, by key

_S3 = ("s3a", "s3")
# pyarrow finds its own credentials for these, as the executor's host provides them.
_BY_URI = {"hdfs": "", "abfs": "", "abfss": "", "gs": "?retry_limit_seconds=10"}
_KEYS = {"access_key": "access.key", "secret_key": "secret.key", "session_token": "session.token"}
_GIVEN_KEYS = re.compile(r"\.(Simple|Temporary)AWSCredentialsProvider$")
_HOST_KEYS = re.compile(
    r"\.(EnvironmentVariable|IAMInstance|InstanceProfile|Container|WebIdentityToken(File)?"
    r"|Default(AWS)?)CredentialsProvider(Chain)?$"
)
_AWS_ENDPOINT = re.compile(r"(^|//)s3([.-][a-z]{2}-[a-z]+-\d)?\.amazonaws\.com/?$")
_UNTRANSLATED = ("proxy.host", "delegation.token.binding", "custom.signers", "accesspoint.arn")


@dataclass(frozen=True)
class FileSystem:
    """It holds credentials, and travels to the executors as Hadoop's settings do."""

    scheme: str = "file"
    authority: str = field(default="", repr=False)
    s3_options: tuple[tuple[str, Any], ...] = field(default=(), repr=False)

    @staticmethod
    def of(root: str, settings: Settings) -> FileSystem:
        scheme, authority = _place(root)
        if scheme in _S3:
            return FileSystem(scheme, authority, tuple(_s3_options(authority, settings).items()))
        if scheme not in _BY_URI and (scheme, authority) != ("file", ""):
            raise DirectReadUnsupported(f"pyarrow cannot open files on {scheme}")
        return FileSystem(scheme, authority)

    @property
    def is_local(self) -> bool:
        return self.scheme == "file"

    def locate(self, uri: str) -> tuple[fs.FileSystem, str]:
        """pyarrow's file system, and its path for a file's percent-encoded URI."""
        if _place(uri) != (self.scheme, self.authority):
            raise DirectReadUnsupported("the files are on several file systems")
        bucket = "" if self.scheme in ("file", "hdfs") else self.authority.partition("@")[0]
        return _connect(self), bucket + unquote(urlsplit(uri).path)


def _place(uri: str) -> tuple[str, str]:
    parts = urlsplit(uri)
    return parts.scheme or "file", parts.netloc


@lru_cache(maxsize=8)
def _connect(files: FileSystem) -> fs.FileSystem:
    if files.is_local:
        return fs.LocalFileSystem()
    if files.scheme in _BY_URI:
        return fs.FileSystem.from_uri(
            f"{files.scheme}://{files.authority}/{_BY_URI[files.scheme]}"
        )[0]
    options = dict(files.s3_options)
    options["region"] = options["region"] or fs.resolve_s3_region(files.authority)
    return fs.S3FileSystem(**options)


def _s3_options(bucket: str, settings: Settings) -> dict[str, Any]:
    def setting(name: str) -> str:
        own = settings(f"fs.s3a.bucket.{bucket}.{name}")
        return (own or settings(f"fs.s3a.{name}") or "").strip()

    if untranslated := next(filter(setting, _UNTRANSLATED), None):
        raise DirectReadUnsupported(f"fs.s3a.{untranslated} is set")
    endpoint = setting("endpoint") or None
    if endpoint and _AWS_ENDPOINT.search(endpoint):  # pyarrow finds it from the bucket's region
        endpoint = None
    options = {
        "endpoint_override": endpoint,
        "scheme": "http" if setting("connection.ssl.enabled") == "false" else "https",
        "region": setting("endpoint.region") or (endpoint and "us-east-1"),
    }
    keys = {option: setting(name) or None for option, name in _KEYS.items()}
    # Hadoop tries its providers in order. By default, the first take the keys above.
    for provider in re.split(r"[\s,]+", setting("aws.credentials.provider")):
        if provider.endswith(".AnonymousAWSCredentialsProvider"):
            return options | {"anonymous": True}
        if _HOST_KEYS.search(provider) and not settings("hadoop.security.credential.provider.path"):
            return options
        if provider and not _GIVEN_KEYS.search(provider):
            break
        if keys["access_key"] and keys["secret_key"]:
            return options | keys
    raise DirectReadUnsupported("only Hadoop has the means to sign in to S3")
