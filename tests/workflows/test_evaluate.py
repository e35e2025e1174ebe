import shlex
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nmfspark
from nmfspark import InputError, Store, cli
from nmfspark.data.layout import FeatureLayout
from nmfspark.evaluation import on_spark
from nmfspark.spark.engine.packing import layout_of, packed_table
from tests.tables import as_frame, names_for, planted, read_delta, with_ids

VALUES = planted(600, 8, 3)
TABLE = with_ids(VALUES).assign(
    kind=np.where(VALUES[:, 0] > np.median(VALUES[:, 0]), "high", "low"),
    subject=np.arange(600) // 3,
    name=[f"row {number}" for number in range(600)],
)
SETTINGS = {"label": "kind", "methods": "pca,lda", "k": "1,3", "scorers": "knn,k-means"}


@pytest.fixture(scope="module")
def evaluated(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    TABLE.to_parquet(folder / "table.parquet")
    call = partial(
        nmfspark.evaluate,
        folder / "table.parquet",
        store=folder / "store",
        run_id="first",
        group="subject",
        sample=40,
        **SETTINGS,
    )
    return call(), call, folder / "store"


def test_the_store_holds_the_scores_and_no_model(evaluated):
    evaluation, _, store = evaluated
    (row,) = read_delta(store / "evaluations").itertuples()
    assert (row.run_id, row.rows, row.features, row.sample_rows) == ("first", 600, 8, 40)
    assert "paired" in row.test
    metrics = read_delta(store / "metrics")
    trust = metrics.query("name == 'trustworthiness'").set_index(["method", "k"])["value"]
    assert trust["pca", 1] < trust["pca", 3] <= trust["unreduced", 8] == 1
    assert np.isnan(trust["lda", 3])
    assert {"p_value", "significant_count", "co_ranking", "seconds"} <= set(metrics["name"])
    best = evaluation.ranking.iloc[0]
    assert best["auc"] >= evaluation.ranking.dropna(subset="rank")["auc"].max() - 0.005
    assert f"--method {best['method']} --k {best['k']}" in row.command
    assert str(evaluation).endswith(f"\n{row.command}")
    assert "lda, k = 3: failed: lda gives at most 1" in str(evaluation)
    assert sorted(path.name for path in store.iterdir()) == [
        "checkpoints",
        "evaluations",
        "metrics",
    ]


def test_a_retry_changes_nothing_and_the_id_is_no_one_elses(evaluated):
    evaluation, call, store = evaluated
    again = call()
    assert again.row == evaluation.row
    pd.testing.assert_frame_equal(again.ranking, evaluation.ranking)
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        call(seed=1)
    with pytest.raises(InputError, match="names an evaluation"):
        nmfspark.train(store.parent / "table.parquet", store=store, run_id="first")


def test_prune_keeps_a_finished_evaluation(evaluated, spark):
    evaluation, _, store = evaluated
    pruned = Store(store, spark).prune(keep=1)
    assert (pruned.running, pruned.abandoned) == ([], [])
    assert len(read_delta(store / "metrics")) == len(evaluation.metrics)


def test_the_sample_is_stratified_and_its_groups_never_reach_the_training_table(spark):
    table = TABLE.assign(kind=np.select([TABLE.id < 8, TABLE.id < 500], ["rare", "usual"], None))
    samples = []
    for partitions in (1, 3):
        frame = as_frame(spark, table, partitions)
        layout = layout_of(frame, names_for(VALUES))
        with packed_table(frame, layout, ["id", "kind", "subject"]) as (whole, cached):
            label, counts = on_spark.label_of(cached, "kind", pa.string())
            keys = on_spark.KeyColumns(["id"], label, "subject")
            samples.append(sample := on_spark.draw_sample(cached, keys, counts, whole, 50, seed=0))
            with on_spark.table_without(
                cached, keys, layout, sample, None, sample.labels == 1
            ) as rest:
                stats = rest.stats
    np.testing.assert_array_equal(samples[0].values, samples[1].values)
    assert np.bincount(sample.labels).tolist() == [5, 45]
    drawn = np.isin(VALUES[:, 0].astype("float32"), sample.values[sample.labels == 1, 0])
    others = VALUES[~table.subject.isin(table.subject[drawn])]
    assert stats.rows == len(others)
    np.testing.assert_allclose(stats.moments.mean, others.mean(axis=0), rtol=1e-6)


def test_a_fit_on_spark_gets_the_weights_and_labels_of_its_own_rows_and_no_others(spark):
    table = TABLE.assign(y=TABLE.id.where(TABLE.id % 7 > 0), w=TABLE.id % 3)  # y names its row
    frame = as_frame(spark, table, 2)
    layout = layout_of(frame, names_for(VALUES))
    with packed_table(frame, layout, ["y"], weight="w") as (whole, cached):
        label, counts = on_spark.label_of(cached, "y", pa.float64())
        keys, layout = on_spark.KeyColumns([], label, None), FeatureLayout(layout.inputs, label)
        sample = on_spark.draw_sample(cached, keys, counts, whole, 50, seed=0)
        with on_spark.table_without(cached, keys, layout, sample, None, np.ones(50, bool)) as rest:
            seen = rest.partitions.run(
                lambda blocks: {"y": np.concatenate([block.labels for block in blocks])},
                lambda parts: {"y": np.concatenate([part["y"] for part in parts])},
            )
    assert (label.kind, *counts) == ("number", len(table.query("w > 0").dropna()))
    assert sample.weights.min() > 0
    np.testing.assert_array_equal(sample.weights, sample.labels % 3)
    others = table[(table.w > 0) & ~table.y.isin(sample.labels)]
    np.testing.assert_array_equal(np.sort(seen["y"]), np.sort(others.y))
    assert rest.stats.rows == others.w.sum()


@pytest.mark.slow
def test_supervision_is_compared_on_a_number_and_the_command_trains_the_winner(spark, tmp_path):
    values = np.repeat(np.random.default_rng(0).gamma(2, size=(600, 3)), [1, 4, 4], axis=1)
    table = with_ids(values).assign(**{"it's $y": values[:, 0], "w": np.arange(600) % 3})
    table.to_csv(tmp_path / "a table.csv", index=False, float_format="%.3f")
    evaluation = nmfspark.evaluate(
        tmp_path / "a table.csv",
        store=tmp_path / "store",
        label="it's $y",
        weight="w",
        methods="n2mfn2",
        options={"supervision": [0, 1]},
        k=2,
        scorers="linear-regression",
    )
    first, second, raw = evaluation.ranking.itertuples()
    assert (first.method, raw.k, evaluation.row.sample_rows) == ("n2mfn2 supervision=1", 9, 400)
    assert first.r2 > second.r2 + 0.1
    cli.main(shlex.split(str(evaluation).splitlines()[-1])[1:])
    (run,) = read_delta(tmp_path / "store" / "runs").itertuples()
    assert (run.k, run.features) == (2, 9) and '"supervision": 1.0' in run.settings


@pytest.mark.slow
def test_ratings_are_evaluated_on_their_observed_cells(spark, tmp_path):
    cells = TABLE.melt(["id", "kind"], names_for(VALUES)).sample(frac=0.6, random_state=0)
    given = {"long": "id,variable,value", "label": "kind", "absent": "missing", "sample": 100}
    frame = as_frame(spark, cells)
    evaluation = nmfspark.evaluate(frame, store=tmp_path, k=3, scorers="svm", **given)
    assert set(evaluation.ranking["method"]) == {"n2mfn2", "nmf", "unreduced"}
    assert evaluation.ranking["auc"].min() > 0.85
    assert evaluation.ranking["relative_error"].max() < 0.3
    assert evaluation.row.command.startswith("nmfspark.train(df, ")
    assert evaluation.train_settings["absent"] == "missing"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"label": "name"}, "more than 100 distinct"),
        ({"label": "x0", "scorers": "qda"}, "a quantity.*qda cannot score"),
        ({"label": "x0", "methods": "lda"}, "lda learns from classes"),
        ({"label": "x0", "features": "x0,x1"}, "give the scorers the answer"),
        ({"group": "subjects"}, "Did you mean 'subject'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(spark, tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        nmfspark.evaluate(as_frame(spark, TABLE), store=tmp_path, k=1, **given)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.compat
def test_k_auto_stores_its_curve_and_a_refit_keeps_its_parent_only_at_the_same_k(spark, tmp_path):
    def train(values):
        frame = as_frame(spark, with_ids(values))
        return nmfspark.train(frame, store=tmp_path, method="pca", k="auto", scale="standard").row

    first, second, third = train(VALUES), train(VALUES[20:]), train(planted(600, 8, 1))
    assert [(run.k, run.parent_run_id) for run in (first, second, third)] == [
        (3, None), (3, first.run_id), (1, None)
    ]  # fmt: skip
    curve = read_delta(tmp_path / "metrics").query(
        "name == 'rank_error' and run_id == @first.run_id"
    )
    assert curve.set_index("k")["value"].idxmin() == 3
