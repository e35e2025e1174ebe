import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmfspark.errors import InputError
from nmfspark.locations import Location, literal, quote, redact


@pytest.mark.parametrize("text", ["store", "a/b", "sales.csv", "part-*", "./a.b", "a.b/"])
def test_local_paths_become_absolute(text):
    assert Location.parse(text) == Location(os.path.abspath(text), is_path=True)


def test_a_dotted_name_is_a_table_unless_it_is_on_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Location.parse("prod.churn").child("runs").sql == "`prod`.`churn`.`runs`"
    (tmp_path / "prod.churn").mkdir()
    assert Location.parse("prod.churn").child("runs").sql == f"delta.`{tmp_path}/prod.churn/runs`"


def test_sql_cannot_be_escaped():
    assert Location.parse("a.`b.``c`.d; DROP").sql == "`a`.`b.``c`.`d; DROP`"
    assert Location.parse("s3a://b/x`y/").sql == "delta.`s3a://b/x``y`"
    assert Location.parse("delta.`/x``y`").text == "/x`y"


def test_an_empty_location_is_refused():
    with pytest.raises(InputError, match="empty"):
        Location.parse(" ")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3a://key:sec/ret@bucket/t", "s3a://bucket/t"),
        ("s3a://KEY:7/secret@bucket", "s3a://bucket"),
        ("ftp://user:a sec[ret@host:21/t", "ftp://host:21/t"),
        ("https://host:443/t?sig=a@secret", "https://host:443/t"),
        ("https://token@host/t?sig=secret&x=1", "https://host/t"),
        ("abfss://data@account.dfs.core.windows.net/t", None),
        ("hdfs://host:8020/a@b/part-?.csv", None),
        ("s3a://bucket/part-?/day=1", None),
    ],
)
def test_credentials_are_never_shown(text, shown):
    location = Location.parse(text)
    assert (location.text, str(location)) == (text, shown or text)
    assert "sec" not in repr(location) + str(location.child("runs"))


@given(st.text("ab7/@:?#;=[]%é", min_size=1))
def test_any_password_is_removed(password):
    text = f"Cannot open s3a://bucket/a,s3a://KEY:x{password}@bucket/t now"
    assert redact(text) == "Cannot open s3a://bucket/a,s3a://bucket/t now"


@pytest.mark.parametrize(
    "rest",
    [
        "postgresql://host:5432/db?user=u&password=secret",
        "oracle:thin:scott/secret@host:1521:db",
        "teradata://host/USER=u,PASSWORD=secret",
    ],
)
def test_a_jdbc_url_is_refused_and_never_shown(rest):
    assert redact(f"at jdbc:{rest} now") == f"at jdbc:{rest.split(':')[0]} now"
    with pytest.raises(InputError, match="A JDBC URL is not a location") as refusal:
        Location.parse(f"jdbc:{rest}")
    assert "secret" not in str(refusal.value)


def test_a_path_without_a_scheme_is_where_spark_puts_it(spark, tmp_path):
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.viewfs.mounttable.home.link./user", tmp_path.as_uri())
    hadoop.set("fs.defaultFS", "viewfs://home")
    try:
        spark.range(1).write.parquet("runs/churn")
        (written,) = tmp_path.glob("*/runs/churn")
        assert (
            str(Location.parse("runs/churn"))
            == f"viewfs://home/user/{written.relative_to(tmp_path)}"
        )
        assert str(Location.parse("/user/a b/")) == "viewfs://home/user/a b"
        assert Location.parse("runs/churn", local=True).text == os.path.abspath("runs/churn")
    finally:
        hadoop.set("fs.defaultFS", "file:///")


def test_quoted_text_reaches_spark_unchanged(spark):
    texts = ["a.b", "a`b", "it's", "back\\slash", "'; --", "€\n"]
    row = spark.sql("SELECT " + ", ".join(f"{literal(t)} AS {quote(t)}" for t in texts)).first()
    assert row.asDict() == dict(zip(texts, texts))
