"""The Spark session of a job: the active one, or a new one with Delta Lake and no Spark log."""

import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from nmfspark.errors import InputError
from nmfspark.spark.runtime import delta_jars
from nmfspark.spark.runtime.signals import cancelling_jobs

_OLDEST_JAVA = 8 if pyspark.__version__.startswith("3.") else 17
_CORES_OVER_CONNECT = 8
_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")


def get_spark(*, catalog: bool = False) -> SparkSession:
    """The active Spark session, or else a new one with Delta Lake, as a job would start.

    It stays open, and later jobs use it. With `catalog`, a new one keeps table names between
    processes.
    """
    return _existing_session() or _start("nmfspark", catalog, {})


@contextmanager
def spark_session(
    app_name: str, *, catalog: bool = False, settings: Mapping[str, str] | None = None
) -> Iterator[SparkSession]:
    """Use the active session as it is; otherwise start one, and stop it afterwards.

    In a session started here, `settings` override all others, and `catalog` keeps table names
    between processes. Without a metastore of the user's, that takes an embedded one, which is slow
    to start and serves one process at a time, so ask only when a job names a table.
    """
    existing = _existing_session()
    if existing is not None:
        yield existing
        return
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    spark = _start(app_name, catalog, dict(settings or {}))
    try:
        with cancelling_jobs(spark, handlers):
            yield spark
    finally:
        try:
            spark.stop()
        except (ConnectionError, Py4JError):
            raise InputError(
                "Spark's JVM has died, probably out of memory. Give it more, as in: "
                "spark-submit --driver-memory 4g jobs/train.py ..."
            ) from None


def require_delta(spark: SparkSession) -> None:
    """Refuse a session that cannot read and write Delta tables."""
    if on_databricks(spark):
        return
    extensions = spark.conf.get("spark.sql.extensions", None) or ""
    catalog = spark.conf.get("spark.sql.catalog.spark_catalog", None) or "builtin"
    if "delta" not in extensions.lower() or catalog == "builtin":
        scala = "2.12" if is_connect(spark) else delta_jars.scala_version(spark._jvm)
        raise InputError(
            "This Spark session has no Delta Lake. Stop it, so that nmfspark starts its own, or "
            f"start it with: --packages {delta_jars.coordinate(spark.version, scala)} "
            f"--conf spark.sql.extensions={delta_jars.EXTENSION} "
            f"--conf spark.sql.catalog.spark_catalog={delta_jars.CATALOG}"
        )


def is_local_master(master: str | None) -> bool:
    """Whether the driver's JVM is also the only executor."""
    return bool(re.fullmatch(r"local(\[.*\])?", master or ""))


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def core_count(spark: SparkSession) -> int:
    """A Connect client cannot ask, so there this is a guess."""
    return _CORES_OVER_CONNECT if is_connect(spark) else spark.sparkContext.defaultParallelism


def require_java() -> None:
    """Refuse a missing or old Java, for which Spark's launcher gives no clear error."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    remedy = (
        "Install Java 17 or later (apt install openjdk-17-jre-headless, or brew install "
        "openjdk@17), and put it on PATH or point JAVA_HOME at it."
    )
    banner = java and subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', banner or "")
    if version is None:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise InputError(f"Spark needs Java, and there is none that runs {where}. {remedy}")
    if int(version[1]) < _OLDEST_JAVA:
        raise InputError(f"Java {version[1]} is too old for Spark {pyspark.__version__}. {remedy}")


def on_databricks(spark: SparkSession) -> bool:
    # Databricks Connect runs on the user's machine, where that variable is not set.
    return "DATABRICKS_RUNTIME_VERSION" in os.environ or (
        "databricks.connect" in sys.modules and is_connect(spark)
    )


def _existing_session() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkException:
        provided = {"SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION"} & os.environ.keys()
        if provided or SparkContext._active_spark_context is not None:
            return SparkSession.builder.getOrCreate()
        return None


def _start(app_name: str, catalog: bool, settings: dict[str, str]) -> SparkSession:
    jvm = _jvm(settings)
    conf = SparkConf().setAll(list(settings.items()))  # on top of what spark-submit was given
    _silence(jvm, conf)
    master = conf.get("spark.master") or "local[*]"
    jars = delta_jars.add_delta(jvm, conf)
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if is_local_master(master):
        defaults = _one_machine_settings(master)  # its executor shares the driver's class loader
    else:
        defaults = {}
        _append(conf, "spark.jars", [Path(jar).as_uri() for jar in jars])
    defaults["spark.sql.catalog.spark_catalog"] = delta_jars.CATALOG
    # Otherwise every Column call walks the Python stack, to name its line in errors.
    defaults["spark.python.sql.dataFrameDebugging.enabled"] = "false"
    if catalog:
        defaults["spark.sql.catalogImplementation"] = "hive"
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    _append(conf, "spark.sql.extensions", [delta_jars.EXTENSION])
    if _has_default_name(conf):
        conf.setAppName(app_name)
    return SparkSession.builder.config(conf=conf.setMaster(master)).getOrCreate()


def _jvm(settings: dict[str, str]) -> Any:
    """The driver's JVM: spark-submit's, or one launched now."""
    launch = SparkConf(loadDefaults=False)
    if SparkContext._jvm is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
        require_java()
        launch.setAll(list(settings.items()))
        if _LOG_SETTINGS.is_file():  # not when the package is imported from a zip
            option = f"-Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()}"
            launch.setIfMissing("spark.driver.defaultJavaOptions", option)
    SparkContext._ensure_initialized(conf=launch)
    return SparkContext._jvm


def _silence(jvm: Any, conf: SparkConf) -> None:
    """Turn Spark's log off before it starts, unless the user has chosen a level."""
    conf.set("spark.ui.showConsoleProgress", "false")
    if conf.contains("spark.log.level"):
        return
    utils = getattr(getattr(jvm.org.apache.spark.util, "Utils$"), "MODULE$")
    # Left to its first message, Spark would install its default profile over the level set here.
    utils.initializeLogIfNecessary(False, True)
    utils.setLogLevel(jvm.org.apache.logging.log4j.Level.OFF)
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True  # they print each exception, even a handled one


def _one_machine_settings(master: str) -> dict[str, str]:
    threads = re.search(r"\d+|\*", master)
    cores = "1" if threads is None else threads[0].replace("*", str(os.cpu_count() or 1))
    return {
        # Spark's and Delta's defaults (200, 50, 10,000) suit a cluster.
        "spark.sql.shuffle.partitions": cores,
        "spark.databricks.delta.snapshotPartitions": cores,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": cores,
        # Blocks of megabytes pass between the JVM and Python, by default 64 KB at a time.
        "spark.buffer.size": str(1 << 20),
        # Nothing listens beyond this machine.
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
    }


def _append(conf: SparkConf, key: str, values: list[str]) -> None:
    present = [value.strip() for value in (conf.get(key) or "").split(",") if value.strip()]
    conf.set(key, ",".join(dict.fromkeys(present + values)))


def _has_default_name(conf: SparkConf) -> bool:
    name = conf.get("spark.app.name") or "pyspark-shell"
    return name == "pyspark-shell" or name.endswith(".py")
