"""Names and explanations, through the nights of a schedule."""

import logging

import pytest

from nmfspark import InputError, Store, load_estimator
from nmfspark.cli import main
from tests.store.night import ROWS, Night
from tests.tables import read_delta

pytestmark = pytest.mark.slow

ODD = "it's \\ ${env:HOME} `é` <b>;--"


def comments(night):
    schema = night.spark.read.format("delta").load(str(night.out)).schema
    return [schema[f"factor_{number}"].metadata.get("comment", "") for number in (1, 2, 3)]


def test_names_follow_their_factors_and_spare_a_users_comments(spark, tmp_path):
    night = Night(spark, tmp_path)
    store = Store(night.store)
    night.sql("ALTER TABLE {out} ALTER COLUMN factor_1 COMMENT 'mine'")
    night.train("second")
    main(["name", "--store", str(night.store), "--run-id", "first", "1=big", f"2={ODD}", "3=small"])
    assert comments(night) == ["mine", f"{ODD} (nmfspark name)", "small (nmfspark name)"]
    assert night.score(incremental=True, model="first").mode == "incremental"

    assert store.name({3: ""}) == ["second"]
    third = night.train("third", output=night.out)
    assert str(third).startswith("factor_1  big: ")
    assert comments(night) == ["mine", f"{ODD} (nmfspark name)", ""]
    names = ["big", ODD, "factor_3"]
    assert [row.name for row in store.segments().collect()] == names
    store.name({1: "large"})
    assert list(store.model().factors["name"]) == ["large", *names[1:]]
    assert list(load_estimator(night.store).factors_["name"]) == ["large", *names[1:]]
    with pytest.raises(InputError, match="no factor 4"):
        store.name({4: "none"})

    store.prune(keep=1)
    assert set(read_delta(night.store / "profiles")["run_id"]) == {"third"}


def test_an_output_gains_columns_in_a_full_scoring_and_merges_them(spark, tmp_path, caplog):
    night = Night(spark, tmp_path)
    assert night.score(incremental=True, reasons=2).mode == "full"
    night.sql("UPDATE {source} SET x3 = 40 WHERE id = 7")
    assert night.score(incremental=True, reasons=2).mode == "incremental"
    output = night.output()
    assert output["anomaly_score"].idxmax() == 7
    assert [len(reasons) for reasons in output["reasons"]] == [2] * 400
    assert (output["reasons"][7][0]["feature"], output["reasons"][7][0]["value"]) == ("x3", 40)

    with caplog.at_level(logging.INFO, "nmfspark"):
        night.score(ROWS.assign(x5=ROWS["x5"] + ROWS["x5"].std()), force=True)
    assert "worst first:\n  'x5' has a mean of" in caplog.text
    with night.refused("Changed most: 'x2' has values 100 times their size"):
        night.score(ROWS.assign(x2=100 * ROWS["x2"]))
    worst = Store(night.store).drift().first()
    assert (worst.name, worst.alarm, worst.scale) == ("x2", True, pytest.approx(100))


def test_an_id_and_a_label_may_have_the_names_of_the_explanations(spark, tmp_path):
    night = Night(spark, tmp_path)
    night.store, night.out = tmp_path / "other store", tmp_path / "other out"
    rows = ROWS.rename(columns={"id": "Top_Factor"}).assign(anomaly_score=ROWS["id"] % 2)
    night.train("a", rows, id="Top_Factor", label="anomaly_score", output=night.out, reasons=1)
    trained = read_delta(night.out).sort_values("Top_Factor", ignore_index=True)
    assert list(trained)[-3:] == ["nmfspark_top_factor", "anomaly_score", "reasons"]
    assert list(trained["Top_Factor"]) == list(range(400))
    assert trained["anomaly_score"].nunique() > 300
    night.score(rows)
    scored = read_delta(night.out).sort_values("Top_Factor", ignore_index=True)
    assert scored["nmfspark_top_factor"].equals(trained["nmfspark_top_factor"])
