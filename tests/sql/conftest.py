"""The three databases that run the exported SQL. Each loads an Arrow table, and answers a query."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import pg8000.native
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlglot import exp

TIME_ZONE = "Asia/Kolkata"  # not UTC, in which a model names its timestamps
POSTGRES_TYPES = {
    pa.bool_(): "boolean",
    pa.int64(): "bigint",
    pa.float32(): "real",
    pa.float64(): "float8",
    pa.decimal128(9, 2): "numeric(9, 2)",
    pa.string(): "text",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
    pa.list_(pa.float64()): "float8[]",
}


class DuckDB:
    dialect = "duckdb"

    def __init__(self):
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.execute(f"SET TimeZone = '{TIME_ZONE}'")

    def load(self, rows):
        self.connection.register("t", rows)

    def query(self, sql):
        self.connection.execute(f"CREATE OR REPLACE VIEW scored AS {sql}")
        return self.rows("SELECT * FROM scored")

    def rows(self, sql):
        return self.connection.execute(sql).df()


class Postgres:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection
        connection.run(f"SET TimeZone = '{TIME_ZONE}'")

    def load(self, rows):
        columns = ", ".join(
            f"{exp.to_identifier(f.name, True).sql('postgres')} {POSTGRES_TYPES[f.type]}"
            for f in rows.schema
        )
        self.connection.run(f"DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t ({columns})")
        records = json.loads(json.dumps(rows.to_pylist(), default=str), parse_constant=str)
        insert = "INSERT INTO t SELECT * FROM json_populate_recordset(NULL::t, :records)"
        self.connection.run(insert, records=json.dumps(records))

    def query(self, sql):
        self.connection.run(f"DROP VIEW IF EXISTS scored; CREATE VIEW scored AS {sql}")
        return self.rows("SELECT * FROM scored")

    def rows(self, sql):
        rows = self.connection.run(sql)
        return pd.DataFrame(rows, columns=[column["name"] for column in self.connection.columns])


class Spark:
    dialect = "spark"

    def __init__(self, session, folder):
        self.session, self.folder = session, folder

    def load(self, rows):
        # From a file, so that Spark compiles the query. It would only interpret one on local rows.
        pq.write_table(rows, path := self.folder / f"{secrets.token_hex(4)}.parquet")
        self.session.read.parquet(str(path)).createOrReplaceTempView("t")

    def query(self, sql):
        self.session.sql(f"CREATE OR REPLACE TEMPORARY VIEW scored AS {sql}")
        return self.rows("SELECT * FROM scored")

    def rows(self, sql):
        frame = self.session.sql(sql)
        return pd.DataFrame(map(tuple, frame.collect()), columns=frame.columns)


@pytest.fixture(scope="session")
def duck():
    return DuckDB()


@pytest.fixture(scope="session")
def postgres():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("install PostgreSQL, as with: apt install postgresql")
    programs, password = Path(found).resolve().parent, secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="nmfspark-postgres-") as folder:
        user = "nobody" if os.geteuid() == 0 else None
        shutil.chown(folder, user or os.geteuid())
        Path(folder, "password").write_text(password)
        shutil.chown(Path(folder, "password"), user or os.geteuid())
        place = {"user": user, "cwd": folder, "env": {"LC_ALL": "C"}}
        setup = "-D data -U tests --pwfile password -A scram-sha-256 -E UTF8 --no-sync"
        subprocess.run([programs / "initdb", *setup.split()], check=True, **place)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port)]
        command += ["-k", "", "-F", "-c", "log_min_error_statement=panic"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **place) as server:
            try:
                assert any("ready to accept connections" in line for line in server.stderr)
                with pg8000.native.Connection(
                    "tests", "127.0.0.1", "postgres", port, password
                ) as connection:
                    yield Postgres(connection)
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture(params=["duck", "postgres"])
def database(request):
    """Those that need no JVM."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def spark_sql(spark, tmp_path):
    from nmfspark.spark.runtime.settings import temporary_conf

    with temporary_conf(spark, {"spark.sql.session.timeZone": TIME_ZONE}):
        yield Spark(spark, tmp_path)
    for view in ("scored", "t"):
        spark.catalog.dropTempView(view)
