"""The one small job that these tests run everywhere, and what must be true after it."""

import numpy as np
import pytest

import nmfspark
from nmfspark import Reducer, load_estimator
from tests.tables import QUICK, as_frame, cosines, names_for, planted, read_delta, with_ids

VALUES = planted()
NAMES = names_for(VALUES)
OPTIONS = QUICK | {"max_epochs": 3, "tol": 0}


def save_source(spark, path):
    writer = as_frame(spark, with_ids(VALUES)).write.format("delta")
    writer.option("delta.enableChangeDataFeed", "true").save(str(path))
    return str(path)


def change_source(spark, table):
    """Three rows updated and two deleted."""
    spark.sql(f"UPDATE {table} SET x0 = x0 + 0.1 WHERE id < 3")
    spark.sql(f"DELETE FROM {table} WHERE id IN (10, 11)")


def reducer(**params):
    return Reducer(k=3, inputCols=NAMES, options=OPTIONS).setParams(**params)


def fitted(frame, **params):
    """The model in the form that crosses between processes."""
    return reducer(**params).fit(frame).to_sklearn()


def job(folder, **settings):
    places = {"store": f"{folder}/store", "output": f"{folder}/out"}
    return places | {"id": "id", "k": 3, "options": OPTIONS, "run_id": "night"} | settings


def train_change_and_score(spark, folder):
    """A store's first days: train, change the source, and score the changes."""
    source = save_source(spark, f"{folder}/source")
    nmfspark.train(source, **job(folder))
    change_source(spark, f"delta.`{source}`")
    scoring = nmfspark.transform(
        source, store=f"{folder}/store", output=f"{folder}/out", incremental=True
    )
    assert (scoring.mode, scoring.rows_scored) == ("incremental", 3)


def refit_and_prune(spark, folder):
    refit = nmfspark.train(f"{folder}/source", **job(folder, run_id="refit"))
    assert refit.row.parent_run_id == "night"
    assert refit.store.prune(keep=1).removed == ["night"]


def assert_same_model(model, expected):
    """The same loss within 0.1%, and each factor with a cosine of 0.999 or more."""
    losses = [np.mean(each.row_errors(VALUES) ** 2) for each in (model, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert cosines(model.components_, expected.components_).min() >= 0.999


def assert_output_is_current(source, store, output):
    rows, published = (read_delta(table).sort_values("id") for table in (source, output))
    assert published["id"].tolist() == rows["id"].tolist()
    expected = load_estimator(store).transform(rows)
    np.testing.assert_allclose(published.filter(like="factor_"), expected, atol=1e-4)


def assert_one_copy(store, run_ids):
    """Each table holds each of these runs whole and once, and nothing else."""
    assert sorted(read_delta(store / "runs")["run_id"]) == sorted(run_ids)
    for table, key in [
        ("embeddings", ["id"]),
        ("factors", ["name", "position"]),
        ("profiles", ["factor", "feature"]),
        ("metrics", ["name", "stage", "epoch", "split"]),
    ]:
        rows = read_delta(store / table).query("not run_id.str.startswith('score-')")
        assert set(rows["run_id"]) == set(run_ids), table
        assert not rows.duplicated(["run_id", *key]).any(), table
    counts = read_delta(store / "embeddings")["run_id"].value_counts().to_dict()
    assert counts == read_delta(store / "runs").set_index("run_id")["rows"].to_dict()
