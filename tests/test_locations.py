import os

import pytest

from nmfspark.errors import InputError
from nmfspark.locations import Location, literal, quote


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


def test_quoted_text_reaches_spark_unchanged(spark):
    texts = ["a.b", "a`b", "it's", "back\\slash", "'; --", "€\n"]
    row = spark.sql("SELECT " + ", ".join(f"{literal(t)} AS {quote(t)}" for t in texts)).first()
    assert row.asDict() == dict(zip(texts, texts))
