"""The Spark sessions that a `Driver` can hold. This code runs in the driver's process."""

import os
import socket
import sys
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from nmfspark.spark.runtime import delta_jars
from nmfspark.spark.runtime.session import spark_session
from tests.tables import QUICK_JVM

CLUSTER = "local-cluster[2,1,2048]"
SMALL = {
    "spark.sql.shuffle.partitions": "2",
    "spark.databricks.delta.snapshotPartitions": "2",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
    "spark.ui.enabled": "false",
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
}
SERVERLESS_SETTINGS = {
    "spark.databricks.execution.timeout",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}


def one_machine(cores=2, settings=None):
    own = SMALL | {"spark.master": f"local[{cores}]"}
    return spark_session("driver", settings=own | (settings or {}))


@contextmanager
def two_executors(py_files):
    settings = SMALL | {"spark.master": CLUSTER, "spark.submit.pyFiles": str(py_files)}
    with spark_session("cluster", settings=settings) as spark:
        while len(executors(spark)) < 2:
            time.sleep(0.1)
        yield spark


def executors(spark):
    return set(spark.sparkContext._jsc.sc().getExecutorIds().mkString(",").split(",")) - {""}


@contextmanager
def connect_server(jars):
    """A server with Delta on its class path, on a free port of the loopback address."""
    from pyspark.sql.connect.client.core import DefaultChannelBuilder

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = SMALL | {
        "spark.driver.memory": "3g",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
        "spark.driver.extraClassPath": os.pathsep.join(jars),
        "spark.sql.extensions": delta_jars.EXTENSION,
        "spark.sql.catalog.spark_catalog": delta_jars.CATALOG,
    }
    with patch.object(DefaultChannelBuilder, "default_port", staticmethod(lambda: port)):
        yield SparkSession.builder.remote("local[2]").config(map=settings).getOrCreate()


@contextmanager
def as_serverless(spark, caches=False):
    """Make a Connect session refuse what Databricks serverless is documented to refuse."""

    def refuse(*arguments, **options):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] This is not supported.")

    def guarded(allowed):
        def method(self, key, *rest):
            by_pyspark = sys._getframe(1).f_globals["__name__"].startswith("pyspark.")
            if key not in SERVERLESS_SETTINGS and not by_pyspark:  # even a read with a default
                raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] {key} is not available.")
            return allowed(self, key, *rest)

        return method

    frame, conf = type(spark.range(0)), type(spark.conf)
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, DATABRICKS_RUNTIME_VERSION="client.5.0"))
        caching = () if caches else ("cache", "persist", "unpersist")
        for name in (*caching, "checkpoint", "localCheckpoint"):
            stack.enter_context(patch.object(frame, name, refuse))
        for name in ("get", "set", "unset"):
            stack.enter_context(patch.object(conf, name, guarded(getattr(conf, name))))
        yield
