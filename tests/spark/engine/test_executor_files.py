"""Blocks on an executor's disk. Local Spark can be made to keep them as a cluster does."""

import json
import os

import numpy as np
import pytest

from nmfspark import InputError
from nmfspark.spark.engine.packing import layout_of, packed_table
from nmfspark.spark.runtime.failures import plain_errors
from tests.tables import names_for, planted, with_ids

VALUES = planted()


def sums(table):
    blocks, _, _ = table.scaled("standard", centred=False)
    return blocks.sum(lambda block: {"cubes": (block.values**3).sum(axis=0)})["cubes"]


def files_of(cached):
    handles = cached.storage.frame.where("rows > 0").collect()
    return [json.loads(handle.carried)[0] for handle in handles]


@pytest.fixture
def rows(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("nmfspark.spark.engine.storage._uses_local_files", lambda _: False)
    with_ids(VALUES).to_parquet(tmp_path / "t.parquet")
    return spark.read.parquet(str(tmp_path / "t.parquet")).where("id % 3 > 0")


def test_a_task_without_its_file_makes_the_blocks_again_unless_the_rows_differ(rows, tmp_path):
    with packed_table(rows, layout_of(rows, names_for(VALUES)), ["id"]) as (table, cached):
        before = sums(table)
        os.remove(*files_of(cached))
        np.testing.assert_array_equal(sums(table), before)
        with_ids(VALUES + 1).to_parquet(tmp_path / "t.parquet")
        with pytest.raises(InputError, match="changed during the fit"), plain_errors():
            sums(table)


def test_the_files_end_with_the_fit(rows):
    with packed_table(rows, layout_of(rows, names_for(VALUES))) as (_, cached):
        (path,) = files_of(cached)
        assert os.path.getsize(path) > 4 * VALUES.size / 2
        assert cached.rows == 266
        cached.verify()
    assert not os.path.exists(os.path.dirname(path))
