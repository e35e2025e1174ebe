"""Files that pyarrow writes and Delta's log commits are the table that Spark would write."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql.pandas.types import from_arrow_schema

from nmfspark.locations import Location
from nmfspark.spark.runtime.frames import ArrowRows, BatchSource
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store import data_files
from nmfspark.store.delta import DeltaTable
from nmfspark.store.direct_write import EVERY_ROW, Write, written_directly
from nmfspark.store.schemas import CheckpointRow, as_table
from nmfspark.store.tables import Tables
from tests.tables import read_delta

SCHEMA = pa.schema({"id": pa.int64(), "name": pa.string(), "codes": pa.list_(pa.float32())})


def rows(spark, start, stop):
    def batches(numbers):
        for ids in (batch["id"].to_pylist() for batch in numbers):
            names = [f"é{i}" * (1 if i < 8 else 40) if i % 3 else None for i in ids]
            yield pa.record_batch([ids, names, [[i / 2, None] for i in ids]], schema=SCHEMA)

    source = BatchSource(spark.range(start, stop, 1, 3), batches)
    return ArrowRows(source, from_arrow_schema(SCHEMA), stop - start)


@pytest.fixture
def table(spark, tmp_path):
    return DeltaTable(spark, Location.parse(tmp_path / "a table %20"))


def replaces(table, start, stop):
    write = Write({}, EVERY_ROW)
    return written_directly(table.spark, table.location, rows(table.spark, start, stop), write)


def test_a_table_is_replaced_in_one_commit_and_lookups_find_their_rows(spark, table):
    assert replaces(table, 100, 103) and replaces(table, 0, 12)
    assert [commit.operation for commit in table.history().collect()] == ["WRITE", "WRITE"]
    expected = rows(spark, 0, 12).frame().collect()
    assert sorted(table.read().collect()) == expected
    assert table.read(versionAsOf=0).count() == 3
    assert len(table.read().where("id = 5").inputFiles()) == 1
    for condition, ids in {"name = 'é7'": [7], "name > 'é10' AND id > 9": [10, 11]}.items():
        assert sorted(row.id for row in table.read().where(condition).collect()) == ids
    assert table.read().where("name IS NULL").count() == 4


def test_a_partition_is_replaced_and_the_others_stay(spark, tmp_path):
    table, odd = DeltaTable(spark, Location.parse(tmp_path / "t")), "a b/c=%20:é"
    table.put(rows(spark, 0, 2).frame().selectExpr("*", "'x' AS label"), "run_id", "old")
    for start in 10, 20:
        table.put(rows(spark, start, start + 3), "run_id", odd)
    assert not table.history(1).first().operationMetrics  # only Spark's own writer has them
    stored = read_delta(tmp_path / "t").sort_values("id")
    assert stored["id"].tolist() == [0, 1, 20, 21, 22]
    assert stored["run_id"].tolist() == ["old"] * 2 + [odd] * 3
    assert table.read().where("label IS NULL").count() == 3


def test_a_table_with_rules_is_left_to_spark(spark, table):
    with temporary_conf(
        spark, {"spark.databricks.delta.properties.defaults.enableChangeDataFeed": True}
    ):
        assert not replaces(table, 0, 3)
    assert replaces(table, 0, 3)
    table.execute(f"ALTER TABLE {table.location.sql} ADD CONSTRAINT small CHECK (id < 5)")
    with pytest.raises(Exception, match="small"):
        table.replace(rows(spark, 0, 9))
    assert table.read().count() == 3


def test_a_task_starts_a_new_file_after_some_row_groups_and_others_can_read_it(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(data_files, "_ROW_GROUP_BYTES", 1)
    ids = pa.table({"id": np.arange(25)})
    files = data_files.DataFiles(
        tmp_path.as_uri(), data_files.FileSystem(), ids.schema, {"p": "a"}, "none"
    )
    umask = os.umask(0o077)
    try:
        assert len(list(files(iter(ids.to_batches(1))))) == 3
    finally:
        os.umask(umask)
    assert pq.read_table(tmp_path, columns=["id"]).sort_by("id").equals(ids)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o755, 0o644}


def test_the_drivers_own_rows_are_written_without_spark_and_read_back_the_same(spark, tmp_path):
    tables = Tables(spark, Location.parse(tmp_path))
    saved = [CheckpointRow("a b/c", step, "é" * 99, bytes([step])) for step in range(3)]
    tables["checkpoints"].append(as_table(CheckpointRow, saved[:2]), "a b/c")
    tables["checkpoints"].append(as_table(CheckpointRow, saved[2:]), "a b/c")
    commits = tables["checkpoints"].history().collect()
    assert [(c.isBlindAppend, c.operationMetrics or None) for c in commits] == [(True, None)] * 2
    assert sorted(tables.records("checkpoints", CheckpointRow), key=lambda row: row.step) == saved
    assert sorted(read_delta(tmp_path / "checkpoints")["step"]) == [0, 1, 2]


def test_a_table_that_lacks_a_column_gains_it(table):
    table.append(pa.table({"a": [1]}))
    table.append(pa.table({"a": [2], "b": ["new"]}))
    table.append(pa.table({"a": [3]}))
    assert sorted(map(tuple, table.read().collect())) == [(1, None), (2, "new"), (3, None)]


def test_an_append_that_fails_after_its_commit_is_not_made_again(spark, table, monkeypatch):
    monkeypatch.setattr(spark.catalog, "refreshByPath", lambda _: spark.sql("SELECT absent"))
    with pytest.raises(Exception, match="absent"):
        table.append(pa.table({"a": [1]}))
    assert table.read().count() == 1
