import os
import re
from collections import Counter
from itertools import count, product

import numpy as np
import pytest
from pyspark.sql import functions as F
from threadpoolctl import threadpool_info

from nmfspark import InputError, Reducer
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.data.folding import Folding
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.methods.registry import METHODS, make_method
from nmfspark.numerics.network import Network
from nmfspark.sklearn.estimator import estimator_class
from nmfspark.spark.engine import merging
from nmfspark.spark.engine.packing import layout_of, packed_table
from tests.tables import QUICK, as_frame, cosines, embedding_of, names_for, planted, with_ids

VALUES = planted()
NAMES = names_for(VALUES)
GROUPS = count()


@pytest.fixture(params=["files", "cache"])
def storage(request, monkeypatch):
    """Off one machine blocks are cached, and local Spark can be made to do the same."""
    if request.param == "cache":
        monkeypatch.setattr("nmfspark.spark.engine.storage._uses_local_files", lambda _: False)
    return request.param


def column_sums(table):
    blocks, _, _ = table.scaled("none", centred=False)
    return blocks.sum(lambda block: {"sums": block.values.sum(axis=0), "rows": len(block)})


def test_ten_rows_in_64_partitions_fit_as_in_one(spark):
    table = with_ids(VALUES[:10])
    one, many = (
        Reducer(k=2, inputCols=NAMES).fit(as_frame(spark, table, partitions))
        for partitions in (1, 64)
    )
    assert cosines(one.components, many.components).min() > 0.999


def test_two_stages_give_the_sums_of_one(spark, storage, monkeypatch):
    frame = as_frame(spark, with_ids(VALUES), 5)
    with packed_table(frame, layout_of(frame, NAMES)) as (table, _):
        expected = column_sums(table)
        monkeypatch.setattr(merging, "_MAX_SUMMARIES", 1)
        staged = column_sums(table)
    assert staged["rows"] == expected["rows"] == len(VALUES)
    np.testing.assert_allclose(staged["sums"], expected["sums"], rtol=1e-12)
    np.testing.assert_allclose(
        staged["sums"], VALUES.sum(0) / np.sqrt((VALUES**2).mean()), rtol=1e-5
    )


def test_many_or_large_summaries_take_two_stages():
    assert merging.needs_two_stages(tasks=1000, summary_bytes=100)
    assert merging.needs_two_stages(tasks=8, summary_bytes=50 << 20)
    assert not merging.needs_two_stages(tasks=8, summary_bytes=1 << 20)


def test_a_random_frame_is_read_once_and_a_lost_cache_is_noticed(spark, storage):
    def noise(batches):
        import pyarrow as pa

        for batch in batches:
            yield pa.record_batch([np.random.default_rng().random(batch.num_rows)], ["x"])

    frame = spark.range(50).mapInArrow(noise, "x double")
    with packed_table(frame, layout_of(frame, ["x"])) as (table, cached):
        assert column_sums(table)["sums"] == column_sums(table)["sums"]
        if storage == "cache":
            cached.storage.frame.unpersist(blocking=True)
            with pytest.raises(InputError, match="changed during the fit"):
                column_sums(table)


def test_a_source_that_changes_during_a_fit_is_not_seen(spark, storage, tmp_path):
    path = str(tmp_path / "source")
    as_frame(spark, with_ids(VALUES)).write.format("delta").save(path)
    frame = spark.read.format("delta").load(path)
    with packed_table(frame, layout_of(frame, NAMES)) as (table, _):
        before = column_sums(table)
        spark.sql(f"DELETE FROM delta.`{path}` WHERE id < 100")
        np.testing.assert_array_equal(column_sums(table)["sums"], before["sums"])


def test_each_task_keeps_blas_to_its_own_cores_and_no_block_is_left(spark):
    def threads(_):
        return {"most": max(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")}

    frame = as_frame(spark, with_ids(VALUES), 1)
    with packed_table(frame, layout_of(frame, NAMES)) as (table, cached):
        assert (
            table.partitions.run(lambda items: sum_arrays(map(threads, items)), sum_arrays)["most"]
            == 1
        )
        path = cached.storage.files[0][0]
        assert os.path.exists(path)
    assert not os.path.exists(path)


def test_a_late_pass_has_the_plan_of_the_first(spark, storage):
    """Time per epoch stays flat because no lineage builds up, so no checkpoint folder is needed."""

    def plan(cached):
        frame = cached.map(lambda stored_blocks: iter(()), "x int")
        return re.sub(r"\d+", "", frame._jdf.queryExecution().optimizedPlan().toString())

    frame = as_frame(spark, with_ids(VALUES))
    with packed_table(frame, layout_of(frame, NAMES)) as (table, cached):
        first = plan(cached)
        for _ in range(3):
            column_sums(table)
        assert plan(cached) == first


def jobs_to_fit(spark, frame, **params):
    group = f"counted-{next(GROUPS)}"
    spark.sparkContext.setJobGroup(group, group)
    model = Reducer(k=2, **params).fit(frame)
    spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    return model, len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))


def test_5000_columns_take_as_many_spark_jobs_as_8(spark, tmp_path):
    counts = []
    for width in (8, 5000):
        values = planted(300, width)
        with_ids(values).to_parquet(tmp_path / f"{width}.parquet")
        frame = spark.read.parquet(str(tmp_path / f"{width}.parquet")).where("id >= 0")
        options = QUICK | {"tol": 0}
        model, jobs = jobs_to_fit(spark, frame, inputCols=names_for(values), options=options)
        assert model.components.shape == (2, 2 * width)
        counts.append(jobs)
    assert counts[0] == counts[1]


def test_a_wide_sparse_table_stays_sparse(spark):
    entries = "transform(sequence(0, 29), i -> struct(i * 2333 + pmod(hash(id, i), 2333), 1d))"
    maps = spark.range(2000).select("id", F.expr(f"map_from_entries({entries})").alias("m"))
    layout = layout_of(maps, ["m"])
    assert layout.width > 40_000
    with packed_table(maps, layout) as (table, _):
        assert table.stats.cells == 2000 * 30
    model = Reducer(k=3, inputCol="m", errorCol="e", options=QUICK).fit(maps)
    assert model.transform(maps).where("e > 0 AND NOT isnan(e)").count() == 2000


def test_every_wiring_gives_the_same_sums_on_spark_and_in_memory(spark):
    values = VALUES.copy()
    values[::9, 2] = np.nan
    frame = as_frame(spark, with_ids(values), 3)
    with packed_table(frame, layout_of(frame, NAMES)) as (table, _):
        in_memory = [pack_with_stats(table.layout.checked(values, Counter()))]
        tables = table, ScannedTable.in_memory(table.layout, in_memory)
        fold = Folding(8, np.arange(8))
        both = [each.scaled("standard", centred=False)[0].map(fold, 16) for each in tables]
        neural = [name for name, (module, _) in METHODS.items() if module.startswith("neural.")]
        for name, recipe in product(neural, ["default", "paper"]):
            wiring, random = make_method(name, {"recipe": recipe}).wiring, np.random.default_rng(0)
            shapes = wiring.shapes(16, [5] * (len(wiring.encoder) - 1), 3)
            weights = {key: random.random(shape, np.float32) / 4 for key, shape in shapes.items()}
            on_spark, expected = (blocks.sum(Network(wiring, weights).sums) for blocks in both)
            assert on_spark.keys() == expected.keys() >= {"loss", *weights}
            for key, total in expected.items():
                np.testing.assert_allclose(on_spark[key], total, atol=1e-4 * np.abs(total).max())


def test_every_method_fits_and_embeds_on_executors_as_in_memory(spark):
    """The closures of one method from each family must reach the executors."""
    table = with_ids(VALUES).assign(label=(VALUES[:, 0] > 1) * 1 + (VALUES[:, 1] > 1))
    frame = as_frame(spark, table).cache()
    for name in METHODS.keys() & {"pca", "lda", "nmf", "ig-mdsr-rnmf", "cur", "isomap"}:
        options = {"sample_size": 150}
        options |= {"max_epochs": 2} if "max_epochs" in estimator_class(name)().get_params() else {}
        model = Reducer(method=name, k=2, inputCols=NAMES, labelCol="label", options=options).fit(
            frame
        )
        expected = estimator_class(name)(2, **options).fit_transform(VALUES, table["label"])
        assert cosines(embedding_of(model.transform(frame)).T, expected.T).min() > 0.999, name


@pytest.mark.parametrize("name", ["dn3mf", "ig-mdsr-nmf"])
def test_the_paper_recipe_has_the_same_stages_and_losses_on_spark(spark, name):
    options = QUICK | {"recipe": "paper"}
    reducer = Reducer(method=name, k=2, inputCols=NAMES, options=options)
    metrics = reducer.fit(as_frame(spark, with_ids(VALUES))).training.metrics
    losses = [metric for metric in metrics if metric.name == "loss"]
    expected = estimator_class(name)(2, **options).fit(VALUES).history_.query("name == 'loss'")
    assert [loss.stage for loss in losses] == expected["stage"].tolist()
    assert expected["stage"].nunique() > 1
    np.testing.assert_allclose([loss.value for loss in losses], expected["value"], rtol=1e-3)


@pytest.mark.parametrize(
    "fields", ["0Y, 6, array(1), array(2d)", "1Y, NULL, NULL, array_repeat(1d, 6)"]
)
def test_a_vector_that_has_lost_its_type_keeps_its_width(spark, fields):
    kind = "struct<type: tinyint, size: int, indices: array<int>, values: array<double>>"
    assert layout_of(spark.sql(f"SELECT CAST(struct({fields}) AS {kind}) v"), ["v"]).width == 6
