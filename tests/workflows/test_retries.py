"""Retries, refits, promotion and pruning. `tests/operations` does the same with real kills."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest

import nmfspark
from nmfspark import InputError, Store, load_estimator
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.store import checkpoints
from nmfspark.store.delta import DeltaTable
from nmfspark.store.tables import run_concurrently
from tests.tables import QUICK, as_frame, cosines, planted, read_delta, with_ids

VALUES = planted()


class Killed(BaseException):
    pass


def dying(monkeypatch, owner, name, when):
    original = getattr(owner, name)

    def method(self, *arguments, **options):
        if when(self):
            raise Killed
        return original(self, *arguments, **options)

    monkeypatch.setattr(owner, name, method)


@pytest.mark.slow
@pytest.mark.compat
def test_a_job_that_keeps_dying_resumes_and_leaves_one_copy(spark, tmp_path, monkeypatch):
    source = str(tmp_path / "source")
    as_frame(spark, with_ids(VALUES)).write.format("delta").save(source)
    options = QUICK | {"max_epochs": 3, "tol": 0}
    job = {"store": tmp_path / "s", "output": tmp_path / "o", "id": "id", "k": 3, "run_id": "night"}
    job |= {"options": options, "checkpoint_seconds": 0}
    passes = []

    with monkeypatch.context() as patch, pytest.raises(Killed):
        dying(patch, CachedBlocks, "run", lambda _: passes.append(1) or len(passes) == 4)
        nmfspark.train(source, **job)
    with pytest.raises(InputError, match=r"other settings \(k\)"):
        nmfspark.train(source, **job | {"k": 2})

    passes.clear()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        dying(patch, CachedBlocks, "run", lambda _: passes.append(1))
        dying(patch, DeltaTable, "put", lambda table: table.location.text.endswith("/runs"))
        nmfspark.train(source, **job | {"checkpoint_seconds": 60})
    assert len(read_delta(tmp_path / "s/embeddings")) == 400
    with pytest.raises(InputError, match="no finished run"):
        Store(tmp_path / "s").embeddings()

    with monkeypatch.context() as patch, pytest.raises(Killed):
        dying(patch, DeltaTable, "replace", lambda _: True)
        nmfspark.train(source, **job | {"checkpoint_seconds": 60})
    run = nmfspark.train(source, **job)
    assert len(passes) == 1 + run.row.epochs - 3  # the sample and two epochs were replayed
    counts = [
        len(read_delta(tmp_path / name))
        for name in ("s/runs", "s/embeddings", "o", "s/checkpoints")
    ]
    assert counts == [1, 400, 400, 0]
    assert not read_delta(tmp_path / "s/factors").duplicated(["name", "position"]).any()
    assert run.row.source_version == 0
    unbroken = nmfspark.Reducer(k=3, inputCols=list(run.model.loadings), options=options)
    expected = unbroken.fit(spark.read.format("delta").load(source))
    np.testing.assert_allclose(run.model.components, expected.components, atol=1e-6)

    files = sorted(tmp_path.rglob("*"))
    nmfspark.train(source, **job)
    assert sorted(tmp_path.rglob("*")) == files
    spark.sql(f"DELETE FROM delta.`{source}` WHERE id = 0")
    with pytest.raises(InputError, match="input has changed"):
        nmfspark.train(source, **job)


def test_a_finished_run_does_not_stand_for_other_rows_of_the_same_snapshot(spark, tmp_path):
    with_ids(VALUES).to_parquet(tmp_path / "t.parquet")
    job = {"store": tmp_path / "s", "method": "pca", "run_id": "constant", "where": "rand() < 0.5"}
    nmfspark.train(tmp_path / "t.parquet", **job)
    with pytest.raises(InputError, match="input has changed"):
        nmfspark.train(tmp_path / "t.parquet", **job)


@pytest.mark.slow
@pytest.mark.compat
def test_two_jobs_refit_promote_and_prune(spark, tmp_path, monkeypatch):
    def train(run_id, values=VALUES, **settings):
        frame = as_frame(spark, with_ids(values))
        job = {"store": tmp_path / "s", "id": "id", "k": 3, "options": QUICK, "run_id": run_id}
        return nmfspark.train(frame, **job | settings)

    first, experiment = run_concurrently(lambda: train("first"), lambda: train("experiment", k=2))
    refit = train("refit", np.vstack([VALUES[8:], planted(8, seed=1)]))
    assert (refit.row.parent_run_id, experiment.row.parent_run_id) == ("first", None)
    assert cosines(first.model.components, refit.model.components).min() > 0.95
    assert "matches the parent" in str(refit)
    assert set(read_delta(tmp_path / "s/folded")["input_id"]) == {refit.row.input_id}

    store = Store(tmp_path / "s")
    assert store.serving_run_id() == "refit"
    store.promote("first")
    assert store.serving_run_id() == "first"
    np.testing.assert_array_equal(
        load_estimator(tmp_path / "s").components_, first.model.components
    )

    alive = checkpoints.Attempt("{}", "data", "input", None)
    for run_id, attempt in {"running": alive, "dead": replace(alive, pid=2**22 + 1)}.items():
        checkpoints.begin(store.tables, run_id, attempt)
        store.tables["embeddings"].put(store.embeddings().drop("run_id"), "run_id", run_id)
    # A job that loses the race to create a table leaves a file that no commit names. While another
    # job is running, such a file goes after a week.
    for path in [*tmp_path.glob("s/*/run_id=[fe]*/*.parquet"), *tmp_path.glob("s/folded/*/*")]:
        os.utime(path, (time.time() - 8 * 86400,) * 2)
    pruned = store.prune(keep=1)
    assert (pruned.removed, pruned.abandoned, pruned.running) == (
        ["experiment"],
        ["dead"],
        ["running"],
    )
    counts = read_delta(tmp_path / "s/embeddings")["run_id"].value_counts().to_dict()
    assert counts == {"first": 400, "refit": 400, "running": 400}
    on_disk = {path.parent.name for path in (tmp_path / "s").glob("*/*=*/*.parquet")}
    assert on_disk == {
        "run_id=first",
        "run_id=refit",
        "run_id=running",
        f"input_id={refit.row.input_id}",
    }
    np.testing.assert_array_equal(store.model("first").components, first.model.components)
