import pytest

from nmfspark.errors import InputError
from nmfspark.spark.runtime.delta_jars import coordinate
from nmfspark.spark.runtime.session import require_delta, require_java, spark_session


def test_a_session_that_is_there_is_used_untouched_and_left_running(spark):
    with spark_session("other", settings={"spark.sql.session.timeZone": "Asia/Tokyo"}) as used:
        assert used is spark
    assert spark.sql("SELECT current_timezone()").first()[0] == "UTC"


def test_a_session_started_here_suits_one_machine(spark):
    require_delta(spark)
    assert spark.conf.get("spark.databricks.delta.snapshotPartitions") == "2"


def test_a_session_without_delta_is_refused(spark):
    plain = spark.newSession()
    plain.conf.set("spark.sql.catalog.spark_catalog", "builtin")
    with pytest.raises(InputError, match=r"--packages io\.delta:"):
        require_delta(plain)


@pytest.mark.parametrize(
    ("spark_version", "delta", "artifact"),
    [("3.5.10", "3.3.3", "2.12"), ("4.0.5", "4.0.1", "2.13"), ("4.2.0", "4.4.1", "4.2_2.13")],
)
def test_maven_coordinates(spark_version, delta, artifact):
    assert coordinate(spark_version, delta) == f"io.delta:delta-spark_{artifact}:{delta}"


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
