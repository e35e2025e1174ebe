import logging

import numpy as np
import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError, load_estimator
from nmfspark.workflows.settings import TransformSettings
from nmfspark.workflows.transform import _with_shape_of
from tests.tables import QUICK, as_frame, planted, read_delta, with_ids
from tests.workflows.run_rows import run_row


def table(values, first=0):
    return with_ids(values, first).assign(plan=np.where(values[:, 0] > 1, "gold", "free"))


def save(spark, rows, path, mode="append"):
    writer = as_frame(spark, rows).write.format("delta").mode(mode)
    writer.option("delta.enableChangeDataFeed", "true").save(str(path))


@pytest.fixture(scope="module")
def night(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    source = folder / "source"
    save(spark, table(planted()), source)
    place = {"store": folder / "store", "output": folder / "out", "where": "x1 < 1000"}
    nmfspark.train(source, id="id", k=3, categorical="plan", options=QUICK, **place)

    class Night:
        path, store = source, folder / "store"

        @staticmethod
        def score(**settings):
            return nmfspark.transform(source, **place | {"incremental": True} | settings)

        @staticmethod
        def sql(statement):
            spark.sql(
                statement.replace("SOURCE", f"delta.`{source}`").replace(
                    "OUT", f"delta.`{folder}/out`"
                )
            )

        @staticmethod
        def output():
            return read_delta(folder / "out").sort_values("id", ignore_index=True)

        @classmethod
        def assert_current(cls):
            rows, output = read_delta(source).query("x1 < 1000").sort_values("id"), cls.output()
            assert output["id"].tolist() == rows["id"].tolist()
            expected = load_estimator(cls.store).transform(rows)
            np.testing.assert_allclose(output.filter(like="factor_"), expected, atol=1e-4)
            expected = load_estimator(cls.store).anomaly_scores(rows)
            np.testing.assert_allclose(output["anomaly_score"], expected, atol=1e-3)

    return Night


def test_incremental_scoring_equals_full_and_happens_once(spark, night):
    save(spark, table(planted(10, seed=2), first=1000).assign(plan="new"), night.path)
    night.sql("UPDATE SOURCE SET x0 = x0 + 1, x1 = IF(id = 3, 5000, x1) WHERE id < 5 OR id = 1000")
    night.sql("DELETE FROM SOURCE WHERE id IN (4, 20, 1001)")
    scoring = night.score()
    assert (scoring.mode, scoring.rows_scored, scoring.source_version) == ("incremental", 15, 3)
    night.assert_current()
    metrics = read_delta(night.store / "metrics").query("run_id == @scoring.scoring_id")
    assert metrics.set_index("name")["value"]["unseen_categories"] == 11
    drift = read_delta(night.store / "drift").set_index("name")
    assert drift.loc["plan", "change"] == "is 73% unseen (0% in training)"
    assert drift.query("kind == 'segment'")["mean"].sum() == pytest.approx(1)
    again = night.score()
    assert (again.mode, again.rows_scored, again.output_version) == (
        "incremental",
        0,
        scoring.output_version,
    )


def test_drift_and_repeated_ids_publish_nothing(spark, night, caplog):
    before = night.output()
    save(spark, table(planted(5, noise=30), first=399), night.path)  # id 399 is there already
    with pytest.raises(InputError, match="--max-drift"):
        night.score(max_drift=2)
    with pytest.raises(InputError, match="repeats.*399"):
        night.score(force=True)
    pd.testing.assert_frame_equal(night.output(), before)
    assert "refused" in set(read_delta(night.store / "scorings")["status"])

    night.sql("ALTER TABLE SOURCE SET TBLPROPERTIES (delta.enableChangeDataFeed = false)")
    night.sql("DELETE FROM SOURCE WHERE id = 399")
    with caplog.at_level(logging.INFO, "nmfspark"):
        assert night.score().mode == "full"
    assert "change history is not available" in caplog.text
    night.assert_current()


def test_an_output_that_someone_has_changed_is_scored_in_full(night, caplog):
    night.sql("DELETE FROM OUT WHERE id = 7")
    with caplog.at_level(logging.INFO, "nmfspark"):
        assert night.score().mode == "full"
    assert "written to since" in caplog.text
    night.assert_current()


@pytest.mark.operations
def test_an_output_may_be_given_deletion_vectors(night):
    night.sql("ALTER TABLE OUT SET TBLPROPERTIES (delta.enableDeletionVectors = true)")
    night.sql("UPDATE SOURCE SET x0 = x0 + 1 WHERE id IN (30, 31)")
    night.sql("DELETE FROM SOURCE WHERE id = 32")
    assert night.score().mode == "incremental"
    assert list((night.store.parent / "out").glob("deletion_vector*"))
    night.assert_current()


def test_an_id_cannot_take_the_name_of_a_column_of_the_output(spark, night, tmp_path):
    rows = as_frame(spark, table(planted()).rename(columns={"id": "run_id"}))
    with pytest.raises(InputError, match="column of its own named 'run_id'"):
        nmfspark.transform(rows, store=night.store, output=tmp_path / "o", id="run_id")


def test_long_form_defaults_to_the_runs_even_if_the_id_is_given():
    run = run_row(ids='["doc"]', settings='{"long": ["doc", "term", "n"]}')
    given = TransformSettings(store="s", output="o", id=("page",))
    assert _with_shape_of(run, given).long == ("page", "term", "n")


def test_a_column_named_current_does_not_make_a_filter_unstable():
    def is_unstable(where):
        return TransformSettings(store="s", output="o", where=where).has_unstable_filter

    assert is_unstable("day = current_date") and not is_unstable("current_balance > 0")
