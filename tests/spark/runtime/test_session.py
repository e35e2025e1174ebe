import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyspark import SparkConf

from nmfspark.errors import InputError
from nmfspark.spark.runtime import delta_jars
from nmfspark.spark.runtime.session import get_spark, require_delta, require_java, spark_session


def test_a_session_that_is_there_is_used_untouched_and_left_running(spark):
    with spark_session("other", settings={"spark.sql.session.timeZone": "Asia/Tokyo"}) as used:
        assert used is spark is get_spark()
    assert spark.sql("SELECT current_timezone()").first()[0] == "UTC"


@pytest.mark.slow
def test_a_store_opened_without_a_session_starts_one_that_stays(tmp_path):
    script = (
        "import nmfspark\n"
        "store = nmfspark.Store('store')\n"
        "assert store.tables.spark is nmfspark.get_spark()\n"
        "print(nmfspark.get_spark().range(3).count())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split()[-1:] == [b"3"], done.stderr


def test_a_session_started_here_suits_one_machine(spark):
    require_delta(spark)
    assert spark.conf.get("spark.sql.shuffle.partitions") == "2"


def test_a_session_without_delta_is_refused(spark):
    plain = spark.newSession()
    plain.conf.set("spark.sql.catalog.spark_catalog", "builtin")
    with pytest.raises(InputError, match=r"--packages io\.delta:"):
        require_delta(plain)


@pytest.mark.parametrize(
    ("spark_version", "scala", "installed", "artifact"),
    [
        ("3.5.10", "2.12", "3.2.1", "2.12:3.2.1"),
        ("3.5.10", "2.13", "4.4.1", "2.13:3.3.3"),
        ("4.0.5", "2.13", "0.0", "2.13:4.0.1"),
        ("4.0.5", "2.13", "4.4.1", "4.0_2.13:4.4.1"),
        ("4.1.1", "2.13", "4.0.1", "4.1_2.13:4.5.0"),
        ("4.2.0", "2.13", "4.3.1", "4.2_2.13:4.5.0"),
        ("4.3.0", "2.13", "4.4.1", "4.3_2.13:4.5.0"),
        ("4.0.5", "2.13", "4.5.0", "2.13:4.0.1"),
    ],
)
def test_maven_coordinates(spark_version, scala, installed, artifact, monkeypatch):
    monkeypatch.setattr(delta_jars, "_installed_delta", lambda: installed)
    assert delta_jars.coordinate(spark_version, scala) == f"io.delta:delta-spark_{artifact}"


def test_a_spark_that_no_known_delta_suits_is_refused(monkeypatch):
    monkeypatch.setattr(delta_jars, "_installed_delta", lambda: "4.4.1")
    with pytest.raises(InputError, match="No Delta Lake is known for Spark 4.4"):
        delta_jars.coordinate("4.4.0", "2.13")


def test_jars_are_fetched_without_a_writable_home(spark, tmp_path, monkeypatch):
    """The only repository is a folder, and the home is below a file, where nobody can write."""
    jvm, home = spark._jvm, tmp_path / "file/home"
    home.parent.touch()
    package = delta_jars.coordinate(spark.version, delta_jars.scala_version(jvm))
    name = "-".join(package.split(":")[1:]) + ".jar"
    zipfile.ZipFile(tmp_path / name, "w").close()
    (tmp_path / "ivy.xml").write_text(
        '<ivysettings><settings defaultResolver="folder"/><resolvers><filesystem name="folder">'
        f'<artifact pattern="{tmp_path}/[module]-[revision].[ext]"/>'
        "</filesystem></resolvers></ivysettings>"
    )
    conf = SparkConf(loadDefaults=False).set("spark.jars.ivySettings", str(tmp_path / "ivy.xml"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    before = jvm.System.setProperty("user.home", str(home))
    try:
        (jar,) = delta_jars.delta_jars(jvm, conf)
    finally:
        jvm.System.setProperty("user.home", before)
    assert Path(jar).read_bytes() == (tmp_path / name).read_bytes()


def test_missing_or_old_java_gives_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"none that runs in JAVA_HOME.*Install Java 17"):
        require_java()
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'java version \"1.7.0_80\"' >&2\n")
    java.chmod(0o755)
    with pytest.raises(InputError, match="Java 7 is too old"):
        require_java()


def test_jobs_that_start_together_fetch_one_at_a_time(tmp_path, monkeypatch):
    fetching, seen = [], []

    def resolve(*_):
        fetching.append(1)
        time.sleep(0.05)
        seen.append(len(fetching))
        fetching.pop()
        return []

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(delta_jars, "_resolve", resolve)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda package: delta_jars.jars_of(None, None, package), "abc"))
    assert seen == [1, 1, 1]
