"""Putting Delta Lake into a JVM that is already running, as it is under plain `spark-submit`."""

import atexit
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JError

from nmfspark.errors import InputError

log = logging.getLogger(__name__)

EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"

# For each Spark: the Delta to fetch by default, and the other series that are built for it.
_DELTA_FOR_SPARK = {
    "3.5": ("3.3.3", ("3.",)),
    "4.0": ("4.0.1", ("4.0.", "4.1.", "4.2.", "4.3.", "4.4.")),
    "4.1": ("4.5.0", ("4.1.", "4.2.", "4.3.", "4.4.", "4.5.")),
    "4.2": ("4.5.0", ("4.4.", "4.5.")),
    "4.3": ("4.5.0", ("4.5.",)),
}
_NEWEST_KNOWN_DELTA = (4, 5)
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


def coordinate(spark_version: str, scala_version: str) -> str:
    """Delta's Maven coordinate, at the installed delta-spark's version if that suits this Spark."""
    series = ".".join(spark_version.split(".")[:2])
    version, suitable = _DELTA_FOR_SPARK.get(series, ("", ()))
    installed = _installed_delta()
    is_newer = tuple(map(int, installed.split(".")[:2])) > _NEWEST_KNOWN_DELTA
    if installed.startswith(suitable) or (is_newer and not version):
        version = installed
    if not version:
        raise InputError(
            f"No Delta Lake is known for Spark {series}. Use Spark 3.5 to 4.3, or install a "
            "delta-spark that is built for this one."
        )
    if version.startswith("3."):
        return f"io.delta:delta-spark_{scala_version}:{version}"
    if version.startswith("4.0."):
        return f"io.delta:delta-spark_2.13:{version}"
    return f"io.delta:delta-spark_{series}_2.13:{version}"


def scala_version(jvm: Any) -> str:
    return ".".join(jvm.scala.util.Properties.versionNumberString().split(".")[:2])


def add_delta(jvm: Any, conf: pyspark.SparkConf) -> list[str]:
    """Make Delta loadable on the driver. Returns the JARs added, which executors need too."""
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(EXTENSION.replace(".", "/") + ".class") is not None:
        return []
    jars = delta_jars(jvm, conf)
    for jar in jars:
        loader.addURL(jvm.java.io.File(jar).toURI().toURL())
    return jars


def delta_jars(jvm: Any, conf: pyspark.SparkConf) -> list[str]:
    """Delta's JARs for the Spark in this JVM."""
    version = jvm.org.apache.spark.package.SPARK_VERSION()
    return jars_of(jvm, conf, coordinate(version, scala_version(jvm)))


def jars_of(jvm: Any, conf: pyspark.SparkConf, package: str) -> list[str]:
    """A Maven package's JARs. Their list is kept, since resolving takes seconds."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    listing = Path(cache, "nmfspark", package.replace(":", "_") + ".json")
    with suppress(OSError, ValueError):
        if (jars := json.loads(listing.read_text())) and all(map(os.path.isfile, jars)):
            return list(jars)
    with _alone_in(listing.parent):
        jars = _resolve(jvm, conf, package)
    with suppress(OSError):
        listing.write_text(json.dumps(jars))
    return list(jars)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Wait for other jobs: Ivy does not lock its cache, and one of two that fill it will fail."""
    with ExitStack() as stack:
        with suppress(OSError, ImportError):  # a home that cannot be written, or Windows
            folder.mkdir(parents=True, exist_ok=True)
            import fcntl

            fcntl.flock(stack.enter_context(open(folder / "lock", "w")), fcntl.LOCK_EX)
        yield


def _resolve(jvm: Any, conf: pyspark.SparkConf, package: str) -> list[str]:
    """Do what --packages does, without its report. This is Spark's private API."""
    log.info("Fetching %s (first run only)", package)
    ivy = conf.get("spark.jars.ivy")
    if ivy is None and not os.access(jvm.System.getProperty("user.home"), os.W_OK):
        ivy = tempfile.mkdtemp(prefix="nmfspark-ivy-")  # private, since it holds code to run
        atexit.register(shutil.rmtree, ivy, ignore_errors=True)
    submit = getattr(getattr(jvm.org.apache.spark.deploy, "SparkSubmit$"), "MODULE$")
    print_to = getattr(submit, "printStream_$eq")
    stderr = jvm.System.err
    nowhere = jvm.java.io.PrintStream(jvm.java.io.ByteArrayOutputStream())
    print_to(nowhere)
    jvm.System.setErr(nowhere)
    try:
        jars = jvm.org.apache.spark.util.DependencyUtils.resolveMavenDependencies(
            True,
            ",".join(f"{g}:*" for g in _GROUPS_IN_SPARK if not package.startswith(f"{g}:")),
            package,
            conf.get("spark.jars.repositories"),
            ivy,
            jvm.scala.Option.apply(conf.get("spark.jars.ivySettings")),
        )
    except Py4JError:
        raise InputError(
            "Could not fetch Delta Lake's JARs from Maven Central. Check the network, or start "
            f"the job with: spark-submit --packages {package} (add --repositories URL for a "
            "mirror, or use --jars with copies of the JARs)."
        ) from None  # the original may quote a mirror's credentials
    finally:
        jvm.System.setErr(stderr)
        print_to(stderr)
    return jars.mkString("\n").splitlines()


def _installed_delta() -> str:
    try:
        return metadata.version("delta-spark")
    except metadata.PackageNotFoundError:
        return "0.0"
