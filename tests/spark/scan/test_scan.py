"""Both ways to read give the rows that Spark itself collects. The ordinary one is the fallback."""

import datetime as dt
import os
import shutil
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from pyspark.sql import types as T

from nmfspark.errors import InputError
from nmfspark.spark.runtime.arrow_types import BATCH_BYTES
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.spark.scan import direct
from nmfspark.spark.scan.plan import plan_scan, run_scan
from tests.spark.scanned import every_type, ordinary, read_both_ways, table_of, write_arrow

ODD_NAMES = ["a.b", "net sales (€)", "tick`", "a b", "a_b", "x#1 AS y"]
# Spark 3.5 refuses ancient dates until it is told their calendar.
PROLEPTIC = {
    f"spark.sql.parquet.{kind}RebaseModeIn{way}": "CORRECTED"
    for kind in ("datetime", "int96")
    for way in ("Read", "Write")
}


def test_every_type_is_read_directly_as_spark_gives_it(spark, tmp_path):
    with temporary_conf(spark, {**PROLEPTIC, "spark.sql.session.timeZone": "Asia/Tokyo"}):
        every_type(spark).write.parquet(str(tmp_path / "t"))
        df = spark.read.parquet(str(tmp_path / "t"))
        rows = read_both_ways(df)
        schema = plan_scan(df, df.columns).schema

        def describe(batches):
            for batch in batches:
                yield pa.RecordBatch.from_pydict({"same": [batch.schema.types == schema.types]})

        assert {row.same for row in df.mapInArrow(describe, "same boolean").collect()} == {True}
    assert rows["id"] == [1, 2, 2**53 + 1]
    assert rows["vector"][0] == {"type": 0, "size": 9, "indices": [1, 7], "values": [0.5, 2.0]}


def test_types_that_only_pyarrow_writes(spark, tmp_path):
    columns = {
        "id": pa.array([0, 255], pa.uint8()),
        "kind": pa.array(["a", None]).dictionary_encode(),
        "long text": pa.array(["a", "b"], pa.large_string()),
        "pair": pa.array([[1.0, 2.0], [3.0, 4.0]], pa.list_(pa.float64(), 2)),
        "moment": pa.array([1, None], pa.timestamp("ms", "Europe/Paris")),
    }
    df = spark.read.parquet(write_arrow(tmp_path / "t.parquet", columns))
    assert read_both_ways(df)["pair"] == [[1.0, 2.0], [3.0, 4.0]]


def test_names_are_literal_through_choices_renamings_and_views(spark, tmp_path):
    columns = {name: [i, i + 10] for i, name in enumerate(ODD_NAMES)}
    path = write_arrow(tmp_path / "t.parquet", {**columns, "a": [{"b": -1}, {"b": -2}]})
    df = spark.read.parquet(path)
    assert read_both_ways(df, ODD_NAMES[::-1]) == columns
    swapped = df.selectExpr("`a b` AS a_b", "A_B AS `a b`", "`a b` AS again", "a_b + 1 AS unused")
    swapped.createOrReplaceTempView("swapped")
    rows = read_both_ways(spark.table("swapped"), ["a b", "a_b", "again"])
    assert rows == {"a b": [4, 14], "a_b": [3, 13], "again": [3, 13]}


def test_columns_that_differ_only_in_case_are_told_apart(spark):
    df = spark.sql("SELECT 1 AS a, 2 AS A, 3 AS b, 4 AS b")
    assert table_of(plan_scan(df, ["A", "a"])).to_pydict() == {"A": [2], "a": [1]}
    with pytest.raises(InputError, match="2 columns are named 'b'"):
        plan_scan(df, ["b"])
    with pytest.raises(InputError, match="Unknown column 'c'"):
        plan_scan(df, ["c"])


def test_old_files_may_lack_a_column_or_spell_it_in_another_case(spark, tmp_path):
    write_arrow(tmp_path / "old.parquet", {"X": [0.5], "ID": [1]})
    write_arrow(tmp_path / "new.parquet", {"id": [2], "x": [1.5], "y": [[7]]})
    df = spark.read.schema("id long, x double, y array<long>").parquet(str(tmp_path))
    assert read_both_ways(df) == {"id": [1, 2], "x": [0.5, 1.5], "y": [None, [7]]}
    assert table_of(plan_scan(df, ["y"])).num_rows == 2
    with temporary_conf(spark, {"spark.sql.caseSensitive": True}):
        assert read_both_ways(df)["x"] == [1.5, None]


def test_old_files_may_have_narrower_types(spark, tmp_path):
    if spark.version < "4":
        pytest.skip("Spark widens types on reading from 4.0")
    old = {"id": np.int32([1]), "x": np.float32([0.1]), "y": np.int32([3]), "z": [Decimal("1.5")]}
    write_arrow(tmp_path / "old.parquet", old)
    df = spark.read.schema("id long, x double, y double, z decimal(12,3)").parquet(str(tmp_path))
    assert read_both_ways(df)["x"] == [float(np.float32(0.1))]


@pytest.mark.parametrize("file_format", ["parquet", "delta"])
def test_partition_values_of_a_catalog_table_become_columns(spark, tmp_path, file_format):
    df = spark.createDataFrame(
        [
            (1, "a b/c=%20:é", dt.date(2024, 1, 2), Decimal("1.50"), 7),
            (2, None, None, None, None),
        ],
        "id long, text string, day date, money decimal(5,2), n int",
    )
    writer = df.write.format(file_format).partitionBy(df.columns[1:])
    writer.option("path", str(tmp_path / "a folder")).saveAsTable(f"by_{file_format}")
    rows = read_both_ways(spark.table(f"by_{file_format}"))
    spark.sql(f"DROP TABLE by_{file_format}")
    assert rows["text"] == ["a b/c=%20:é", None]
    assert rows["money"] == [Decimal("1.50"), None]


def test_files_that_spark_leaves_out_are_left_out(spark, tmp_path):
    for i, name in enumerate(["50%25 a.parquet", "b.other", "_hidden.parquet"]):
        write_arrow(tmp_path / name, {"id": [i]})
    df = spark.read.option("pathGlobFilter", "*.parquet").parquet(str(tmp_path))
    assert read_both_ways(df) == {"id": [0]}


def test_a_delta_table_is_read_at_the_snapshot_that_count_would_see(spark, tmp_path):
    path = str(tmp_path / "a table")
    spark.range(0, 3, 1, 1).write.format("delta").save(path)
    early = spark.read.format("delta").load(path)
    early.collect()  # fixes the plan that `early` holds
    pinned = plan_scan(early, ["id"])
    spark.range(3, 5, 1, 1).write.format("delta").mode("append").save(path)
    assert table_of(pinned)["id"].to_pylist() == [0, 1, 2]
    assert read_both_ways(early) == {"id": [0, 1, 2, 3, 4]}

    wider = spark.sql("SELECT 5L AS id, 0.5D AS x").write.format("delta").mode("append")
    wider.option("mergeSchema", True).save(path)
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 1")
    rows = read_both_ways(spark.read.format("delta").load(path))
    assert rows == {"id": [0, 2, 3, 4, 5], "x": [None] * 4 + [0.5]}
    first = spark.sql(f"SELECT * FROM delta.`{path}` VERSION AS OF 0")
    assert read_both_ways(first) == {"id": [0, 1, 2]}


def test_rows_behind_a_deletion_vector_stay_deleted(spark, tmp_path):
    path = str(tmp_path / "t")
    writer = spark.range(0, 4, 1, 1).write.format("delta")
    writer.option("delta.enableDeletionVectors", True).save(path)
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 1")
    assert list((tmp_path / "t").glob("deletion_vector*"))
    scan = plan_scan(spark.read.format("delta").load(path), ["id"])
    assert scan.direct
    assert table_of(scan)["id"].to_pylist() == [0, 2, 3]


def test_mapped_columns_are_read_directly_and_the_change_feed_is_not(spark, tmp_path):
    path = str(tmp_path / "t")
    writer = spark.range(0, 2, 1, 1).write.format("delta")
    writer.option("delta.columnMapping.mode", "name").save(path)
    spark.sql(f"ALTER TABLE delta.`{path}` RENAME COLUMN id TO old")
    spark.sql(f"ALTER TABLE delta.`{path}` ADD COLUMN id long")
    df = spark.read.format("delta").load(path)
    assert read_both_ways(df) == {"old": [0, 1], "id": [None, None]}
    assert read_both_ways(df.where("old > 0")) == {"old": [1], "id": [None]}
    spark.sql(f"ALTER TABLE delta.`{path}` SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    feed = spark.read.format("delta").options(readChangeFeed=True, startingVersion=3).load(path)
    assert "change feed" in plan_scan(feed, ["id"]).reason


@pytest.mark.parametrize(
    "change",
    [
        lambda df: df.where("id > 4"),
        lambda df: df.where("x < 0"),
        lambda df: df.where("rand(1) < 0.5").withColumn("x", -df.x),
        lambda df: df.selectExpr("id", "x AS y", "x * 2 AS x").where("x != 4").drop("x"),
    ],
)
def test_spark_picks_the_rows_behind_a_filter(spark, numbers, change):
    df = change(spark.read.parquet(numbers))
    df.createOrReplaceTempView("chosen")
    expected = {name: [row[name] for row in sorted(df.collect())] for name in df.columns}
    assert read_both_ways(df) == read_both_ways(spark.table("chosen")) == expected


def test_a_file_that_a_task_cannot_read_is_read_through_spark(spark, tmp_path):
    write_arrow(tmp_path / "t.parquet", {"id": [1, 2], "x": pa.array([b"a", b"b"])})
    df, reasons = spark.read.schema("id long, x string").parquet(str(tmp_path)), []

    def collect(scan):
        reasons.append(scan.reason)
        return table_of(scan).to_pydict()

    assert run_scan(df.where("id > 1"), ["id", "x"], collect) == {"id": [2], "x": ["b"]}
    assert reasons == [None, "a file stores 'x' as binary"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda df: df.limit(3), "a limit"),
        (lambda df: df.sample(0.5, seed=1), "a sample"),
        (lambda df: df.repartition(2), "a repartition"),
        (lambda df: df.join(df.select("id"), "id"), "a join"),
        (lambda df: df.union(df), "Union"),
        (lambda df: df.withColumn("x", -df.x), "is computed"),
        (lambda df: df.withColumn("x", F.col("_metadata.file_size")), "_metadata"),
    ],
)
def test_anything_but_filters_and_projections_is_left_to_spark(spark, numbers, change, reason):
    df = change(spark.read.parquet(numbers))
    scan = plan_scan(df, ["x"])
    assert not scan.direct
    assert reason in scan.reason
    assert sorted(table_of(scan)["x"].to_pylist()) == sorted(row.x for row in df.collect())


def test_other_causes_of_an_ordinary_scan(spark, numbers, monkeypatch):
    def reason(df):
        scan = plan_scan(df, ["id"])
        assert not scan.direct
        return scan.reason

    df = spark.read.parquet(numbers)
    assert "ignorecorruptfiles" in reason(
        spark.read.option("ignoreCorruptFiles", True).parquet(numbers)
    )
    assert "stores 'id' as int64" in reason(spark.read.schema("id string").parquet(numbers))
    assert "not Parquet" in reason(spark.read.schema("id long").csv(numbers))
    assert "not Parquet" in reason(spark.range(3))
    by_id = T.StructType().add("id", "long", metadata={"parquet.field.id": 1})
    assert "field id" in reason(spark.read.schema(by_id).parquet(numbers))
    with temporary_conf(spark, {"parquet.crypto.factory.class": "some.Factory"}):
        assert "decrypt" in reason(df)
    df.cache()
    assert "cached" in reason(spark.read.parquet(numbers))
    df.unpersist()
    monkeypatch.setattr(direct, "planned_table", lambda df, *_: df._jdf.noSuchMethod())
    assert "Py4JError" in reason(df)
    monkeypatch.undo()
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    assert "Databricks" in reason(df)


def test_dates_in_the_legacy_calendar_come_from_spark(spark, tmp_path):
    write_arrow(tmp_path / "a.parquet", {"id": [0], "day": [dt.date(2000, 1, 1)]})
    with temporary_conf(spark, {"spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY"}):
        spark.sql("SELECT 1L id, DATE'1000-01-01' day").write.mode("append").parquet(str(tmp_path))
    rows = read_both_ways(spark.read.parquet(str(tmp_path)))
    assert rows == {"id": [0, 1], "day": [dt.date(2000, 1, 1), dt.date(1000, 1, 1)]}


@pytest.mark.parametrize("harm", [os.remove, lambda path: shutil.copy(f"{path}.other", path)])
def test_a_file_that_changes_after_planning_fails_the_job(spark, tmp_path, harm):
    path = write_arrow(tmp_path / "t.parquet", {"id": [1]})
    other = write_arrow(tmp_path / "t.parquet.other", {"id": [2]})
    assert os.path.getsize(other) == os.path.getsize(path)
    scan = plan_scan(spark.read.parquet(path), ["id"])
    harm(path)
    with pytest.raises(Exception, match="changed or removed"):
        table_of(scan)


def test_a_file_without_rows_gives_no_batches(spark, tmp_path):
    df = spark.read.parquet(write_arrow(tmp_path / "t.parquet", {"id": np.arange(0)}))
    assert read_both_ways(df) == {"id": []}


@pytest.mark.parametrize("row_group_size", [None, 7_000])
def test_one_file_is_shared_among_tasks_and_keeps_its_order(spark, tmp_path, row_group_size):
    ids = np.arange(300_000)
    path = write_arrow(tmp_path / "t.parquet", {"id": ids}, row_group_size=row_group_size)
    df = spark.read.parquet(path)
    with temporary_conf(spark, {"spark.sql.files.openCostInBytes": 1}):
        for scan in plan_scan(df, ["id"]), ordinary(df, ["id"]):
            assert scan.map(lambda batches: batches, "id long").rdd.getNumPartitions() >= 2
            np.testing.assert_array_equal(table_of(scan)["id"], ids)


def test_batches_of_long_rows_are_sized_in_bytes(spark, tmp_path):
    width, rows = 4_000, 1_200
    lists = pa.FixedSizeListArray.from_arrays(np.zeros(width * rows), width)
    df = spark.read.parquet(write_arrow(tmp_path / "t.parquet", {"list": lists}))

    def sizes(batches):
        yield pa.RecordBatch.from_pydict({"n": pa.array([b.nbytes for b in batches], pa.int64())})

    for scan in plan_scan(df, ["list"]), ordinary(df, ["list"]):
        with scan.tuned():
            found = [row.n for row in scan.map(sizes, "n long").collect()]
        assert sum(found) >= width * rows * 8
        assert BATCH_BYTES / 2 < max(found) < BATCH_BYTES * 1.1


def test_a_wide_table_of_mixed_types_keeps_its_columns_and_nulls(spark, tmp_path):
    kinds = [pa.float64()] * 8 + [pa.int64(), pa.string(), pa.bool_(), pa.decimal128(22, 2)]
    columns = {"id": pa.array([0, 1, 2], pa.int16())}
    for i in range(1_020):
        columns[f"x{i}"] = pa.array(np.roll([i, None, 0], i).tolist()).cast(kinds[i % len(kinds)])
    df = spark.read.parquet(write_arrow(tmp_path / "t.parquet", columns))
    assert read_both_ways(df) == pa.table(columns).to_pydict()
