import os
import time

import pytest
from pyspark.errors import AnalysisException

from nmfspark import InputError, Store
from nmfspark.store.delta import DeltaTable
from tests.tables import read_delta

ABANDONED = "SELECT 'dead' run_id, 0L step, '' key, X'00' result, current_timestamp() written_at"


@pytest.fixture
def tables(spark, tmp_path):
    """Only the tables that these tests need, since every commit and vacuum takes seconds."""
    tables = Store(tmp_path, spark).tables
    tables["checkpoints"].append(spark.sql(ABANDONED), "dead")
    return tables


def test_models_are_not_pruned_when_runs_reads_as_absent(spark, tmp_path, tables):
    tables["embeddings"].put(spark.sql("SELECT array(1F) embedding"), "run_id", "precious")
    with pytest.raises(InputError, match="`runs` is missing"):
        Store(tmp_path, spark).prune(keep=1)
    assert len(read_delta(tmp_path / "embeddings")) == 1


def test_uncommitted_files_go_after_an_hour(spark, tmp_path, tables):
    folder = tmp_path / "checkpoints"
    for name, hours in {"old.parquet": 2, "new.parquet": 0.5}.items():
        (folder / name).touch()
        os.utime(folder / name, (time.time() - 3600 * hours,) * 2)
    pruned = Store(tmp_path, spark).prune(keep=1)
    assert pruned.abandoned == ["dead"]
    assert [path.name for path in folder.glob("*.parquet")] == ["new.parquet"]
    # Before Delta 3.3 there is no VACUUM LITE, so the removed rows' file stays.
    assert bool(list(folder.glob("*/*.parquet"))) == bool(pruned.not_freed)


def test_prune_finishes_where_vacuum_is_refused(spark, tmp_path, tables, monkeypatch):
    def execute(table, statement, execute=DeltaTable.execute):
        if statement.startswith("VACUUM"):
            raise AnalysisException("VACUUM is blocked on catalog-managed tables")
        execute(table, statement)

    monkeypatch.setattr(DeltaTable, "execute", execute)
    assert "would not free the files of checkpoints" in str(Store(tmp_path, spark).prune(keep=1))
    assert read_delta(tmp_path / "checkpoints").empty
