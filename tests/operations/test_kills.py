"""SIGKILL at each stage and between each pair of writes, then the same job again."""

import shutil
import time
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError, Store, load_estimator
from tests.operations.halting import Trap
from tests.operations.nights import (
    assert_one_copy,
    assert_output_is_current,
    assert_same_model,
    change_source,
    job,
    save_source,
)
from tests.operations.platforms import one_machine
from tests.tables import read_delta

pytestmark = pytest.mark.operations

AT_ONCE = ("folded", "embeddings", "factors", "metrics")  # they may commit in any order
TRAININGS = {
    "after the scan": {"before": ["checkpoints"]},
    "before the sample": {"before": ["pass"]},
    "before a checkpoint": {"before": ["checkpoints 3"]},
    "between epochs": {"before": ["pass 3"]},
    "after embedding": {"before": AT_ONCE},
    **{
        f"only {' and '.join(written)}": {"after": written, "before": {*AT_ONCE} - {*written}}
        for count in (1, 2, 3)
        for written in combinations(AT_ONCE, count)
    },
    "before the runs row": {"before": ["runs"]},
    "before tidying": {"before": ["-checkpoints"]},
    "before the output": {"before": ["out"]},
    "before its record": {"before": ["scorings"]},
    # These come last, because each leaves a task hanging on a core.
    "in the header": {"during": ["checkpoints"]},
    "in embeddings": {"during": ["embeddings"], "after": ["folded", "factors", "metrics"]},
    "in the runs row": {"during": ["runs"]},
    "in the output": {"during": ["out"]},
}


@pytest.fixture(scope="module")
def doomed(new_driver):
    return new_driver(lambda: one_machine(cores=6))  # a hung task keeps its core


def kill(driver, actions):
    """`actions` holds each trap, and the job that it halts."""
    for trap, action in actions:  # a call each, since a call has a time limit
        driver(lambda spark, trap=trap, action=action: trap.spring(action))
    driver.kill()


def assert_nothing_partial(folder, source):
    """Every reader gets a whole run, or is told that there is none."""
    store = Store(folder / "store")
    try:
        run_id = store.serving_run_id()
    except InputError as error:
        assert "no finished run" in str(error)
        with pytest.raises(InputError, match="finished run"):
            load_estimator(folder / "store")
    else:
        assert_one_copy(folder / "store", [run_id])
        assert store.folded().count() == store.embeddings().count() == 400
    if any(folder.glob("out/_delta_log/*.json")):
        assert_output_is_current(source, folder / "store", folder / "out")


@pytest.fixture(scope="module")
def killed_trainings(request, doomed, source, tmp_path_factory):
    """A folder for each point that a selected test needs. One driver and one kill serve all."""

    def training(folder):
        return lambda: nmfspark.train(source, **job(folder, checkpoint_seconds=0))

    root = tmp_path_factory.mktemp("killed")
    tests = (test for test in request.session.items if "killed_trainings" in test.fixturenames)
    points = [test.callspec.params["point"] for test in tests]
    traps = [Trap(root / point, **TRAININGS[point]) for point in points]
    kill(doomed, [(trap, training(trap.folder)) for trap in traps])
    return root


@pytest.mark.parametrize("point", TRAININGS)
def test_a_killed_training_is_finished_by_its_retry(killed_trainings, source, local_model, point):
    folder = killed_trainings / point
    store = folder / "store"
    assert_nothing_partial(folder, source)
    nmfspark.train(source, **job(folder))
    assert_one_copy(store, ["night"])
    assert read_delta(store / "folded")["rows"].sum() == 400
    assert read_delta(store / "checkpoints")["result"].isna().all()
    assert len(read_delta(store / "scorings")) == 1
    assert_same_model(load_estimator(store), local_model)
    assert_output_is_current(source, store, folder / "out")


@pytest.fixture
def changed(spark, tmp_path):
    """Makes copies of a store and its output, whose source has changed since."""
    source = save_source(spark, tmp_path / "source")
    nmfspark.train(source, **job(tmp_path / "first"))
    change_source(spark, f"delta.`{source}`")
    return source, lambda name: shutil.copytree(tmp_path / "first", tmp_path / name)


def test_a_killed_refit_or_prune_leaves_readers_a_whole_run(doomed, changed):
    source, copy = changed

    def refit(folder):
        return lambda: nmfspark.train(source, **job(folder, run_id="refit"))

    unfinished, untidy, pruning = folders = [copy(name) for name in "abc"]
    before = read_delta(unfinished / "out").sort_values("id", ignore_index=True)
    refit(pruning)()
    actions = [
        (Trap(unfinished, before=["runs"]), refit(unfinished)),
        (Trap(untidy, before=["-folded"]), refit(untidy)),
        (Trap(pruning, before=["-embeddings"]), lambda: Store(pruning / "store").prune(keep=1)),
    ]
    kill(doomed, actions)

    store = Store(unfinished / "store")
    assert (store.serving_run_id(), store.embeddings().count()) == ("night", 400)
    after = read_delta(unfinished / "out").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(after, before)
    with pytest.raises(InputError, match="Unknown run 'night'"):
        Store(pruning / "store").model("night")

    for folder in folders:
        assert refit(folder)().row.parent_run_id == "night"
        assert read_delta(folder / "store/folded")["rows"].sum() == 398
        Store(folder / "store").prune(keep=1)
        assert_one_copy(folder / "store", ["refit"])
        assert_output_is_current(source, folder / "store", folder / "out")


def test_a_scoring_killed_before_its_record_is_finished_by_its_retry(spark, doomed, tmp_path):
    source = save_source(spark, tmp_path / "source")
    folders = [tmp_path / "full", tmp_path / "incremental"]
    for folder in folders:
        nmfspark.train(source, **job(folder))
    change_source(spark, f"delta.`{source}`")

    def scoring(folder):
        places = {"store": folder / "store", "output": folder / "out"}
        return lambda: nmfspark.transform(source, **places, incremental=folder == folders[1])

    kill(doomed, [(Trap(f, before=["scorings"], after=["metrics"]), scoring(f)) for f in folders])
    for folder in folders:
        assert_output_is_current(source, folder / "store", folder / "out")
    # A row that the lost scoring removed comes back, so that replaying the changes is not enough.
    spark.sql(f"INSERT INTO delta.`{source}` SELECT * FROM delta.`{source}@v0` WHERE id = 10")
    for folder in folders:
        assert scoring(folder)().source_version == 3
        assert_output_is_current(source, folder / "store", folder / "out")


def test_two_processes_train_into_one_new_store_beside_a_prune(
    new_driver, source, local_model, tmp_path
):
    def training(run_id, k):
        settings = job(tmp_path, run_id=run_id, k=k, checkpoint_seconds=0)
        return lambda spark: nmfspark.train(source, **settings).model.components

    drivers = [new_driver(), new_driver()]
    warm = [
        d.submit(lambda spark: spark.read.format("delta").load(source).count()) for d in drivers
    ]
    assert [result() for result in warm] == [400, 400]  # so that they start together
    results = [d.submit(training(*run)) for d, run in zip(drivers, [("three", 3), ("two", 2)])]
    store = Store(tmp_path / "store")
    while not any(tmp_path.glob("store/embeddings/_delta_log/*.json")):
        assert not any(driver.has_answered() for driver in drivers), [r() for r in results]
        time.sleep(0.1)
    assert store.prune(keep=2).abandoned == []

    for run_id, result in zip(["three", "two"], results):
        components = result()
        np.testing.assert_array_equal(store.model(run_id).components, components)
        assert store.folded(run_id).count() == 400
    assert_one_copy(tmp_path / "store", ["three", "two"])
    assert_same_model(load_estimator(tmp_path / "store", "three"), local_model)
    output = read_delta(tmp_path / "out")
    assert sorted(output["id"]) == list(range(400)) and output["run_id"].nunique() == 1
