"""Spark Connect as it is, and then with the refusals of Databricks serverless."""

import time
from contextlib import nullcontext, suppress
from functools import partial
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.clustering import KMeans

import nmfspark
from nmfspark import InputError, Reducer, ReducerModel, Store, load_estimator
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.limits import MAX_WEIGHTS
from nmfspark.spark.engine.packing import layout_of, packed_table
from nmfspark.spark.engine.storage import open_storage
from nmfspark.spark.runtime.frames import BatchSource, to_frame, to_table
from nmfspark.store.delta import DeltaTable
from tests.operations.halting import Trap
from tests.operations.nights import (
    VALUES,
    assert_one_copy,
    assert_output_is_current,
    assert_same_model,
    fitted,
    job,
    reducer,
    refit_and_prune,
    train_change_and_score,
)
from tests.operations.platforms import as_serverless
from tests.tables import as_frame, embedding_of, read_delta, with_ids


def test_a_model_is_local_sparks_and_survives_overwriting(connect, local_model, tmp_path):
    def fit_save_and_load(spark):
        frame, path = as_frame(spark, with_ids(VALUES)), str(tmp_path / "model")
        assert not hasattr(spark, "sparkContext")
        model = reducer().fit(frame)
        model.copy().setOutputCol("older").save(path)
        model.write().overwrite().save(path)
        return model.to_sklearn(), embedding_of(ReducerModel.load(path).transform(frame))

    model, embedding = connect(fit_save_and_load)
    assert_same_model(model, local_model)
    np.testing.assert_allclose(embedding, model.transform(VALUES), atol=1e-6)


def test_without_a_cache_a_reducer_needs_a_staging_path(connect, local_model, tmp_path):
    def fit(spark):
        frame = as_frame(spark, with_ids(VALUES))
        with as_serverless(spark):
            with pytest.raises(InputError, match="refuses to cache. Set stagingPath"):
                fitted(frame)
            return fitted(frame, stagingPath=str(tmp_path))

    assert_same_model(connect(fit), local_model)
    (staged,) = tmp_path.iterdir()
    assert sum(path.stat().st_size for path in staged.rglob("*.parquet")) < 1000  # no rows


def test_the_source_is_read_once(connect):
    """A second reading of these rows would differ, and fail the fit."""

    def noise(batches):
        for batch in batches:
            yield pa.record_batch(list(np.random.default_rng().random((2, len(batch)))), ["a", "b"])

    def fit(spark):
        frame = spark.range(400).mapInArrow(noise, "a double, b double")
        options = {"sample_size": 150, "max_epochs": 2, "tol": 0}
        return nmfspark.Reducer(k=1, inputCols=["a", "b"], options=options).fit(frame).getK()

    assert connect(fit) == 1


def test_a_fault_in_the_plan_is_not_taken_for_a_refusal_to_cache(connect):
    def cache(spark):
        rows = BatchSource(spark.range(1).select("absent"), iter)
        with (
            pytest.raises(PySparkException) as fault,
            open_storage(rows, staging=None),
        ):
            pass
        return str(fault.value)

    assert "UNRESOLVED_COLUMN" in connect(cache)


@pytest.mark.slow
def test_a_serverless_job_killed_between_two_writes(connect, source, local_model, tmp_path):
    def halt(spark):
        trap = Trap(tmp_path, before=["factors"], after=["embeddings", "folded", "metrics"])
        with as_serverless(spark):
            trap.spring(lambda: nmfspark.train(source, **job(tmp_path)))

    connect(halt)
    connect.kill()
    assert len(read_delta(tmp_path / "store/embeddings")) == 400
    with pytest.raises(InputError, match="no finished run"):
        Store(tmp_path / "store").embeddings()
    nmfspark.train(source, **job(tmp_path))
    assert_one_copy(tmp_path / "store", ["night"])
    assert_same_model(load_estimator(tmp_path / "store"), local_model)
    assert_output_is_current(source, tmp_path / "store", tmp_path / "out")


@pytest.mark.operations
def test_a_pipeline_saved_over_connect_predicts_the_same_in_another_process(
    connect, spark, tmp_path
):
    def predictions(model, spark):
        return sorted(
            model.transform(as_frame(spark, with_ids(VALUES))).select("id", "prediction").collect()
        )

    def fit_and_save(spark):
        pipeline = Pipeline(stages=[reducer(), KMeans(featuresCol="embedding", k=3, seed=0)])
        pipeline.save(str(tmp_path / "unfitted"))
        pipeline = Pipeline.load(str(tmp_path / "unfitted"))
        assert isinstance(pipeline.getStages()[0], Reducer)
        model = pipeline.fit(as_frame(spark, with_ids(VALUES)))
        for _ in range(2):
            model.write().overwrite().save(str(tmp_path / "fitted"))
        return predictions(PipelineModel.load(str(tmp_path / "fitted")), spark)

    there = connect(fit_and_save)
    assert {row.prediction for row in there} == {0, 1, 2}
    assert predictions(PipelineModel.load(str(tmp_path / "fitted")), spark) == there


@pytest.mark.operations
@pytest.mark.parametrize("serverless", [False, True], ids=["plain", "serverless"])
def test_a_stores_life(connect, local_model, tmp_path, serverless):
    def run(days):
        def there(spark):
            with as_serverless(spark) if serverless else nullcontext():
                days(spark, tmp_path)

        connect(there)
        assert_output_is_current(*(tmp_path / name for name in ("source", "store", "out")))

    run(train_change_and_score)
    assert_same_model(load_estimator(tmp_path / "store"), local_model)
    run(refit_and_prune)
    assert_one_copy(tmp_path / "store", ["refit"])
    staging = tmp_path / "store/staging"
    assert read_delta(staging).empty if serverless else not staging.exists()


@pytest.mark.operations
def test_pruning_spares_the_staged_blocks_of_running_jobs(connect, source, tmp_path):
    """A training stages its blocks before it writes its header, and a scoring has none."""
    put, pruned = DeltaTable.put, []

    def put_then_prune(table, *arguments, **options):
        put(table, *arguments, **options)
        if table.location.text.endswith("/staging"):
            pruned.append(Store(tmp_path / "store").prune(keep=5))

    def work(spark):
        with as_serverless(spark), patch.object(DeltaTable, "put", put_then_prune):
            nmfspark.train(source, **job(tmp_path, output=None))
            nmfspark.transform(source, store=tmp_path / "store", output=tmp_path / "out")
        return len(pruned)

    assert connect(work) == 3
    assert_one_copy(tmp_path / "store", ["night"])
    assert_output_is_current(source, tmp_path / "store", tmp_path / "out")


def largest_worker_bytes(driver):
    sizes = [0]
    for process in driver.process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "pyspark.daemon" in process.cmdline():
                sizes.append(process.memory_info().rss)
    return max(sizes)


@pytest.mark.operations
def test_with_default_batch_settings_a_task_stays_under_1_gib(connect):
    """Serverless refuses those settings, and allows 1 GiB. This one partition holds more."""

    def scan_and_pass(spark):
        rows = spark.range(0, 60_000, 1, 1).selectExpr("array_repeat(float(id / 7), 5000) AS x")

        def size(blocks):
            return {"bytes": np.array(sum(block.values.nbytes for block in blocks))}

        with (
            as_serverless(spark, caches=True),
            packed_table(rows, layout_of(rows, ["x"])) as (table, _),
        ):
            return table.partitions.run(size, sum_arrays)["bytes"]

    result, peak = connect.submit(scan_and_pass), 0
    while not connect.has_answered():
        peak = max(peak, largest_worker_bytes(connect))
        time.sleep(0.05)
    print(f"Largest worker: {peak >> 20} MiB")
    assert 0 < peak < 1 << 30 < result()


@pytest.mark.operations
def test_the_largest_weights_pass_both_ways_although_they_exceed_a_message(connect):
    """As in each epoch, where weights go to the tasks and their gradient comes back."""

    def gradient(weights, blocks):
        return sum_arrays({"w": 2 * weights} for _ in blocks)

    def doubled(spark):
        weights, frame = np.arange(MAX_WEIGHTS, dtype=float), as_frame(spark, with_ids(VALUES), 1)
        assert weights.nbytes > 128 << 20
        with packed_table(frame, layout_of(frame, ["x0"])) as (table, _):
            for _ in range(2):  # a function that was uploaded before
                sums = table.partitions.run(partial(gradient, weights), sum_arrays)
                np.testing.assert_array_equal(sums["w"], 2 * weights)
        cell = pa.table({"values": pa.ListArray.from_arrays([0, len(weights)], weights)})
        return to_table(to_frame(spark, cell))["values"][0].values.equals(pa.array(weights))

    assert connect(doubled)


@pytest.mark.operations
def test_a_model_larger_than_a_message_is_trained_stored_and_used(connect, tmp_path):
    def train(spark):
        values = "transform(sequence(1, 20000), i -> float(hash(id, i))) AS x"
        rows = spark.range(0, 600, 1, 1).selectExpr("id", values)
        settings = {"store": tmp_path, "id": "id", "k": 500, "method": "random-projection"}
        run = nmfspark.train(rows, **settings)
        assert sum(array.nbytes for array in run.fitted.arrays.values()) > 128 << 20
        scored = Store(tmp_path).model().transform(rows.where("id < 3"))
        return embedding_of(scored), embedding_of(run.store.embeddings().where("id < 3"))

    np.testing.assert_allclose(*connect(train), atol=1e-3)
