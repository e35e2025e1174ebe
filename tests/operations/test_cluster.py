"""Two executors in processes of their own, whose Python has nmfspark only from `make dist`."""

import os
import subprocess
import time
from unittest.mock import patch

import pyarrow as pa
import pytest

import nmfspark
from nmfspark import load_estimator
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from tests.operations.drivers import environment_for
from tests.operations.halting import at_pass, killing_its_executor
from tests.operations.nights import (
    OPTIONS,
    VALUES,
    assert_one_copy,
    assert_output_is_current,
    assert_same_model,
    fitted,
    job,
    reducer,
    refit_and_prune,
    save_source,
    train_change_and_score,
)
from tests.operations.platforms import executors
from tests.tables import as_frame, read_delta, with_ids


def test_executors_import_the_package_from_the_zip(cluster, bare_python, tmp_path):
    def origin(batches):
        import nmfspark

        yield pa.record_batch([[os.path.abspath(nmfspark.__file__)]], ["path"])

    paths = cluster(lambda spark: spark.range(2).mapInArrow(origin, "path string").collect())
    assert paths and all("/work/app-" in path and "nmfspark.zip/" in path for (path,) in paths)
    command = [bare_python, "-c", "import nmfspark"]
    alone = subprocess.run(
        command, cwd=tmp_path, env=environment_for(bare_python), capture_output=True
    )
    assert b"No module named 'nmfspark'" in alone.stderr


def test_the_model_is_local_sparks_even_if_an_executor_is_killed(cluster, local_model, tmp_path):
    def fit_twice(spark):
        frame, before = as_frame(spark, with_ids(VALUES), 4), executors(spark)
        calm = fitted(frame)
        with at_pass(3, killing_its_executor(tmp_path / "killed")):  # the second epoch
            shaken = fitted(frame)
        return calm, shaken, before - executors(spark)

    calm, shaken, lost = cluster(fit_twice)
    assert len(lost) == 1
    assert_same_model(calm, local_model)
    assert_same_model(shaken, local_model)


@pytest.mark.operations
def test_a_stores_life(cluster, local_model, tmp_path):
    places = [tmp_path / name for name in ("source", "store", "out")]
    cluster(lambda spark: train_change_and_score(spark, tmp_path))
    assert_same_model(load_estimator(tmp_path / "store"), local_model)
    assert_output_is_current(*places)
    cluster(lambda spark: refit_and_prune(spark, tmp_path))
    assert_one_copy(tmp_path / "store", ["refit"])
    assert_output_is_current(*places)


@pytest.mark.operations
@pytest.mark.parametrize("where", [None, "id >= 0"], ids=["direct", "through Spark"])
@pytest.mark.parametrize("given", ["path", "DataFrame", "Reducer"])
def test_one_snapshot_serves_a_fit_whose_session_changes_the_source(
    cluster, local_model, tmp_path, given, where
):
    """Delta's writes drop the session's caches of that table, and cached blocks are one."""

    def fit(spark):
        source = save_source(spark, tmp_path / "source")
        frame = spark.read.format("delta").load(source)

        def delete_rows(summarise):
            spark.sql(f"DELETE FROM delta.`{source}` WHERE id < 100")
            return summarise

        with at_pass(2, delete_rows):
            if given == "Reducer":
                return fitted(frame.where(where) if where else frame)
            run = nmfspark.train(source if given == "path" else frame, **job(tmp_path, where=where))
            return run.model.to_sklearn()

    assert_same_model(cluster(fit), local_model)
    assert len(read_delta(tmp_path / "source")) == 300
    if given != "Reducer":
        assert sorted(read_delta(tmp_path / "out")["id"]) == list(range(400))


@pytest.mark.operations
def test_300_epochs_need_no_checkpoint_folder(cluster):
    """Run with -s for the times."""

    def fit(spark):
        times = []
        options = OPTIONS | {"max_epochs": 300}
        run = CachedBlocks.run

        def timed(*arguments):
            started = time.perf_counter()
            result = run(*arguments)
            times.append(time.perf_counter() - started)
            return result

        with patch.object(CachedBlocks, "run", timed):
            model = reducer(options=options).fit(as_frame(spark, with_ids(VALUES)))
        losses = [m.value for m in model.training.metrics if (m.name, m.split) == ("loss", "all")]
        return losses, times[-300:], spark.sparkContext.getCheckpointDir()

    losses, times, checkpoint_folder = cluster(fit)
    assert (len(losses), checkpoint_folder) == (300, None)
    assert min(losses[-10:]) <= losses[0]
    print(
        f"Seconds an epoch: first 20, {sum(times[:20]) / 20:.3f}; last, {sum(times[-20:]) / 20:.3f}"
    )
