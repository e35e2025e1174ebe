"""A real platform on the loopback address: a standalone Spark cluster, and SeaweedFS as S3.

The benchmarks and `make test-cluster` share it. The Makefile puts `weed` on PATH.
"""

import json
import os
import secrets
import shutil
import socket
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyspark
from pyarrow.fs import S3FileSystem, copy_files
from pyspark.sql import SparkSession

from benchmarks.harness import ROOT, in_new_process
from nmfspark.spark.runtime import delta_jars
from nmfspark.spark.runtime.session import spark_session

HOST, REGION, BUCKET = "127.0.0.1", "us-east-1", "tables"
_SPARK_HOME = Path(pyspark.__file__).parent
_PATIENCE = 120  # seconds for a server to start
_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",  # or S3 clients ask a cloud's metadata address for keys
    "PYSPARK_PYTHON": sys.executable,
    "PYTHONPATH": str(ROOT),
    "SPARK_HOME": str(_SPARK_HOME),
    "SPARK_LOCAL_IP": HOST,
    "SPARK_SCALA_VERSION": "2.13",
}


@dataclass(frozen=True)
class Platform:
    master: str
    endpoint: str
    access_key: str
    secret_key: str
    jars: list[str]  # Delta's and S3A's

    def s3(self) -> S3FileSystem:
        keys = {"access_key": self.access_key, "secret_key": self.secret_key}
        return S3FileSystem(
            **keys, endpoint_override=self.endpoint, region=REGION, allow_bucket_creation=True
        )

    def upload(self, spark: SparkSession, parquet: Path) -> str:
        """The URI of a Delta table of the same files."""
        folder = f"{BUCKET}/{parquet.name}"
        copy_files(str(parquet), folder, destination_filesystem=self.s3())
        spark.sql(f"CONVERT TO DELTA parquet.`s3a://{folder}` NO STATISTICS")
        return f"s3a://{folder}"

    def settings(self, workers: int = 2) -> dict[str, str]:
        """For a session, or a Connect server, that uses this cluster and this S3."""
        s3a = {
            "endpoint": self.endpoint,
            "endpoint.region": REGION,
            "path.style.access": "true",
            "access.key": self.access_key,
            "secret.key": self.secret_key,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        }
        class_path = os.pathsep.join(self.jars)
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()} | {
            "spark.master": self.master,
            "spark.cores.max": str(workers),
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.executor.memory": "3g",
            "spark.driver.memory": "2g",
            "spark.driver.host": HOST,
            "spark.ui.enabled": "false",
            "spark.driver.extraClassPath": class_path,
            "spark.executor.extraClassPath": class_path,
            "spark.sql.extensions": delta_jars.EXTENSION,
            "spark.sql.catalog.spark_catalog": delta_jars.CATALOG,
            # The defaults, 200 and 50, suit hundreds of cores.
            "spark.sql.shuffle.partitions": "2",
            "spark.databricks.delta.snapshotPartitions": "2",
        }

    @contextmanager
    def session(self, workers: int = 2, **more: str) -> Iterator[SparkSession]:
        os.environ.update(_ENVIRONMENT)
        with spark_session(
            "nmfspark on a cluster", settings=self.settings(workers) | more
        ) as spark:
            yield spark


@contextmanager
def running(folder: Path) -> Iterator[Platform]:
    """Start the servers, with their files and logs in `folder`, and stop them at the exit."""
    if not shutil.which("weed"):
        raise FileNotFoundError("SeaweedFS's weed on PATH, which `make` installs")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    folder.mkdir(parents=True, exist_ok=True)
    keys = secrets.token_hex(10), secrets.token_hex(20)
    s3_port, master_port = free_port(), free_port()
    master = f"spark://{HOST}:{master_port}"
    with ExitStack() as servers:
        servers.enter_context(_server(folder, "s3", _seaweedfs(folder, s3_port, *keys)))
        command = _spark_daemon("master.Master", master_port)
        servers.enter_context(_server(folder, "master", command))
        jars = in_new_process(_jars)
        _wait_for(master_port)
        for name in ("worker-1", "worker-2"):
            size = ["--cores", "1", "--memory", "4g", "--work-dir", str(folder / name), master]
            command = _spark_daemon("worker.Worker", free_port()) + size
            servers.enter_context(_server(folder, name, command))
        _wait_for(s3_port)
        platform = Platform(master, f"http://{HOST}:{s3_port}", *keys, jars)
        platform.s3().create_dir(BUCKET)
        yield platform


@contextmanager
def connect_session(settings: Mapping[str, str]) -> Iterator[SparkSession]:
    """A Connect server with these settings, and a client of it. It takes the process's one JVM."""
    os.environ.update(_ENVIRONMENT)
    port = free_port()
    server = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": str(port),
    }
    with spark_session("nmfspark Connect server", settings={**settings, **server}):
        from pyspark.sql.connect.session import SparkSession as Client

        os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"  # pyspark's functions then build its plans
        client = Client.builder.remote(f"sc://{HOST}:{port}").getOrCreate()
        try:
            yield client
        finally:
            client.stop()


def with_deletes(spark: SparkSession, uri: str) -> str:
    """Put every hundredth row of a Delta table behind a deletion vector."""
    spark.sql(f"ALTER TABLE delta.`{uri}` SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    spark.sql(f"DELETE FROM delta.`{uri}` WHERE id % 100 = 0")
    return uri


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def _seaweedfs(folder: Path, port: int, access_key: str, secret_key: str) -> list[str]:
    user = {
        "name": "nmfspark",
        "credentials": [{"accessKey": access_key, "secretKey": secret_key}],
        "actions": ["Admin", "Read", "List", "Tagging", "Write"],
    }
    (folder / "keys.json").write_text(json.dumps({"identities": [user]}))
    (folder / "s3").mkdir(exist_ok=True)
    listeners = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    flags = {name: free_port() for name in listeners} | {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": folder / "s3",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 60,
        "s3": "true",
        "s3.port": port,
        "s3.port.iceberg": 0,
        "s3.config": folder / "keys.json",
    }
    return ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]


def _spark_daemon(name: str, port: int) -> list[str]:
    address = ["--host", HOST, "--port", str(port), "--webui-port", str(free_port())]
    return [str(_SPARK_HOME / "bin/spark-class"), f"org.apache.spark.deploy.{name}", *address]


@contextmanager
def _server(folder: Path, name: str, command: list[str]) -> Iterator[None]:
    daemon = {
        "SPARK_LOCAL_DIRS": str(folder / f"{name}-scratch"),
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
    }
    with open(folder / f"{name}.log", "wb") as log:
        environment = {**os.environ, **_ENVIRONMENT, **daemon}
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def _wait_for(port: int) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.2)
    raise TimeoutError(f"Nothing listens on port {port}. The servers' logs say why.")


def _jars() -> list[str]:
    """Fetched once, into Ivy's cache. S3A brings an SDK of 690 MB."""
    (hadoop,) = _SPARK_HOME.glob("jars/hadoop-client-api-*.jar")
    s3a = f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rsplit('-', 1)[1]}"
    with spark_session("jars") as spark:
        conf = spark.sparkContext.getConf()
        return [
            *delta_jars.delta_jars(spark._jvm, conf),
            *delta_jars.jars_of(spark._jvm, conf, s3a),
        ]
