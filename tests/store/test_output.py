"""What reaches `--output`, and what does not. The gate's own decisions are tested without Spark."""

import logging

import numpy as np
import pytest

from nmfspark import InputError, Store
from nmfspark.store import changes
from tests.store.night import ROWS, Night
from tests.tables import as_frame

pytestmark = pytest.mark.slow


@pytest.fixture
def night(spark, tmp_path):
    return Night(spark, tmp_path)


@pytest.fixture(scope="module")
def shared(spark, tmp_path_factory):
    """For tests that leave the source alone, and add nothing to the first run's lineage."""
    return Night(spark, tmp_path_factory.mktemp("shared"))


def test_incremental_nights(night):
    night.sql("DELETE FROM {source} WHERE id = 5")
    assert (night.score(incremental=True).mode, len(night.output())) == ("incremental", 399)

    night.sql("OPTIMIZE {source}")
    assert (night.score(incremental=True).mode, len(night.output())) == ("incremental", 399)

    night.sql("UPDATE {source} SET x1 = NULL WHERE id < 100")
    with night.refused("'x1' is 100% missing"):
        night.score(incremental=True)
    night.sql("UPDATE {source} SET x2 = x2 + 0.01 WHERE id < 100")
    night.sql("UPDATE {source} SET x1 = x0 WHERE id < 100")
    assert night.score(incremental=True, max_drift=100).mode == "incremental"

    night.sql("DELETE FROM {source} WHERE id > 100")
    with night.refused("from 399 rows to 100"):
        night.score(incremental=True)
    night.sql("DELETE FROM {source}")
    with night.refused("0 rows"):
        night.score(incremental=True)
    night.score(force=True)
    assert night.output().empty
    night.train("experiment", ROWS, k=2)
    assert night.score(ROWS).run_id == "first"


def test_a_change_outside_the_filter_leaves_the_output_as_it_is(night):
    first = night.score(where="id < 300")
    night.sql("UPDATE {source} SET x0 = 0 WHERE id > 350")
    scoring = night.score(where="id < 300", incremental=True)
    assert (scoring.mode, scoring.output_version) == ("incremental", first.output_version)


def test_ids_keep_their_type_and_columns_their_comments(night):
    night.sql("ALTER TABLE {out} ALTER COLUMN factor_1 COMMENT 'high spend'")
    night.score(ROWS.astype({"id": str}))
    assert night.output()["id"].dtype == np.int32
    with night.refused("'id' has values that its type in the output, int, cannot hold"):
        night.score(ROWS.assign(id="0" + ROWS["id"].astype(str)))
    night.score(ROWS.assign(id=ROWS["id"].astype("int64") + 2**40))
    assert night.output()["id"].min() == 2**40
    schema = night.spark.read.format("delta").load(str(night.out)).schema
    assert schema["factor_1"].metadata == {"comment": "high spend"}


def test_a_wider_id_turns_an_incremental_night_into_a_full_one(night):
    before, wide = night.output(), ROWS.assign(id=ROWS["id"].astype("int64") + 2**40)
    writer = as_frame(night.spark, wide).write.format("delta").mode("overwrite")
    writer.option("overwriteSchema", True).save(str(night.source))
    assert night.score(incremental=True).mode == "full"
    after = night.output()
    assert after["id"].tolist() == wide["id"].tolist()
    np.testing.assert_allclose(*(t.filter(like="factor_") for t in (after, before)), atol=1e-5)

    night.sql(f"DELETE FROM {{source}} WHERE id = {2**40}")
    assert night.score(incremental=True).mode == "incremental"
    assert night.output()["id"].tolist() == wide["id"].tolist()[1:]


def test_infinity_is_never_published_even_by_force(night):
    night.train("linear", scale="standard", output=night.out)
    night.sql("UPDATE {source} SET x1 = double('inf') WHERE id = 7")
    with night.refused("Infinity in 'x1': 1 cell"):
        night.score(incremental=True, force=True)
    night.sql("UPDATE {source} SET x1 = 1e60 WHERE id = 7")  # its factors overflow a float
    for incremental in (True, False):
        with night.refused("scores of 1 row.* are not finite"):
            night.score(incremental=incremental, force=True)


def test_a_trial_does_not_divert_a_schedule_that_trains_without_an_output(night):
    night.train("trial", scale="standard")
    assert night.train("monthly").row.parent_run_id == "first"
    assert night.score().run_id == "monthly"
    Store(night.store).promote("trial")
    assert night.train("chosen").row.parent_run_id == "trial"


def test_only_a_refit_or_a_choice_moves_the_output(night):
    with night.refused("'x0' is 100% missing"):
        night.train("refit", ROWS.assign(x0=np.nan), output=night.out)
    refit = night.train("refit", ROWS.assign(extra=ROWS["x1"] + ROWS["x4"]).drop(columns="x7"))
    assert refit.row.parent_run_id == "first"
    assert "New: 'extra'. Gone: 'x7'." in str(refit)
    night.train("experiment", k=2)
    assert Store(night.store).prune(keep=1).removed == ["first"]
    assert night.score(ROWS.assign(extra=ROWS["x1"] + ROWS["x4"])).run_id == "refit"

    Store(night.store).promote("refit")
    assert "left to the promoted run, refit" in str(night.train("later", output=night.out))
    assert set(night.output()["run_id"]) == {"refit"}


def test_a_refit_that_lands_just_before_a_merge_leaves_one_run(night, monkeypatch):
    def refit_then_merge(*arguments, merge=changes.merge):
        night.train("second", output=night.out)
        merge(*arguments)

    monkeypatch.setattr(changes, "merge", refit_then_merge)
    night.sql("UPDATE {source} SET x0 = x0 + 0.01 WHERE id < 3")
    assert night.score(incremental=True).run_id == "second"
    assert night.output()["run_id"].value_counts().to_dict() == {"second": 400}


def test_of_two_jobs_with_one_run_id_the_first_to_finish_stands(shared, monkeypatch):
    log = logging.getLogger("nmfspark.spark.engine.packing")

    def other_job(record):
        log.removeFilter(other_job)
        shared.train("same", k=2)

    monkeypatch.setattr(log, "filters", [other_job])
    with pytest.raises(InputError, match="Another job"):
        shared.train("same")
    assert Store(shared.store).model("same").components.shape[0] == 2


def test_a_fresh_fit_begins_a_lineage(shared):
    assert shared.train("anew", fresh=True).row.parent_run_id is None
    assert shared.score().run_id == "first"


def test_a_run_id_does_not_stand_for_rows_with_other_labels(shared):
    labelled = ROWS.assign(kind=np.where(ROWS["x0"] > 1, "a", "b"))
    shared.train("labelled", labelled, label="kind", k=2)
    with pytest.raises(InputError, match="input has changed"):
        shared.train(
            "labelled", labelled.assign(kind=np.roll(labelled["kind"], 1)), label="kind", k=2
        )
