"""Putting Delta Lake into a JVM that is already running, as it is under plain `spark-submit`."""

import json
import logging
import os
from importlib import metadata
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JError

from nmfspark.errors import InputError

log = logging.getLogger(__name__)

EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"

_DELTA_FOR_SPARK = {"3.5": "3.3.3", "4.0": "4.0.1"}
_NEWEST_DELTA = "4.4.1"
# Delta depends on these too, but every Spark has them: 70 MB not to fetch or ship.
_GROUPS_IN_SPARK = (
    "com.fasterxml.jackson.core",
    "com.google.code.findbugs",
    "org.antlr",
    "org.apache.hadoop",
    "org.apache.logging.log4j",
    "org.apache.parquet",
    "org.roaringbitmap",
    "org.slf4j",
)


def coordinate(spark_version: str = pyspark.__version__, delta_version: str | None = None) -> str:
    """Delta's Maven coordinate, by default at the version of the installed delta-spark."""
    series = ".".join(spark_version.split(".")[:2])
    version = delta_version or _installed_delta() or _DELTA_FOR_SPARK.get(series, _NEWEST_DELTA)
    if version.startswith("3."):
        return f"io.delta:delta-spark_2.12:{version}"
    if version.startswith("4.0."):
        return f"io.delta:delta-spark_2.13:{version}"
    return f"io.delta:delta-spark_{series}_2.13:{version}"


def add_delta(jvm: Any, conf: pyspark.SparkConf) -> list[str]:
    """Make Delta loadable on the driver. Returns the JARs added, which executors need too."""
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(EXTENSION.replace(".", "/") + ".class") is not None:
        return []
    try:
        jars = _remembered_jars() or _remember(_resolve(jvm, conf))
        for jar in jars:
            loader.addURL(jvm.java.io.File(jar).toURI().toURL())
    except Py4JError as error:
        raise InputError(
            "Could not fetch Delta Lake's JARs from Maven Central. Check the network, or start "
            f"the job with: spark-submit --packages {coordinate()} (add --repositories URL for a "
            "mirror, or use --jars with copies of the JARs)."
        ) from error
    return jars


def _resolve(jvm: Any, conf: pyspark.SparkConf) -> list[str]:
    """Do what --packages does, without its report. This is Spark's private API."""
    log.info("Fetching %s (first run only)", coordinate())
    submit = getattr(getattr(jvm.org.apache.spark.deploy, "SparkSubmit$"), "MODULE$")
    print_to = getattr(submit, "printStream_$eq")
    stderr = jvm.System.err
    nowhere = jvm.java.io.PrintStream(jvm.java.io.ByteArrayOutputStream())
    print_to(nowhere)
    jvm.System.setErr(nowhere)
    try:
        jars = jvm.org.apache.spark.util.DependencyUtils.resolveMavenDependencies(
            True,
            ",".join(f"{group}:*" for group in _GROUPS_IN_SPARK),
            coordinate(),
            conf.get("spark.jars.repositories"),
            conf.get("spark.jars.ivy"),
            jvm.scala.Option.apply(conf.get("spark.jars.ivySettings")),
        )
    finally:
        jvm.System.setErr(stderr)
        print_to(stderr)
    return jars.mkString("\n").splitlines()


def _installed_delta() -> str | None:
    try:
        return metadata.version("delta-spark")
    except metadata.PackageNotFoundError:
        return None


def _list_file() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "nmfspark", coordinate().replace(":", "_") + ".json")


def _remembered_jars() -> list[str]:
    try:
        jars = json.loads(_list_file().read_text())
    except (OSError, ValueError):
        return []
    return jars if all(map(os.path.isfile, jars)) else []


def _remember(jars: list[str]) -> list[str]:
    try:
        _list_file().parent.mkdir(parents=True, exist_ok=True)
        _list_file().write_text(json.dumps(jars))
    except OSError as error:  # a read-only home only costs resolving again
        log.debug("Could not record Delta's JARs: %s", error)
    return jars
