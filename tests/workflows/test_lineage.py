"""Which run a new one follows. None of this needs Spark."""

from types import SimpleNamespace

from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.workflows.identity import settings_text
from nmfspark.workflows.lineage import find_parent
from nmfspark.workflows.settings import TrainSettings
from tests.workflows.run_rows import run_row


def layout(columns):
    return FeatureLayout(tuple(FeatureColumn(name, "number") for name in columns))


def parent_of(runs, columns="abcd", in_use=(), **given):
    """`runs` maps each earlier run, oldest first and with the features a to d, to its settings."""
    rows = [
        run_row(
            run_id=name,
            lineage=name,
            finished_at=order,
            k=2,
            settings=settings_text(TrainSettings(store="store", k=2, **own)),
        )
        for order, (name, own) in enumerate(runs.items())
    ]
    model = SimpleNamespace(layout=layout("abcd"))
    settings = TrainSettings(store="store", k=2, **given)
    found = find_parent(rows, settings, layout(columns), lambda _: model, "scale" in given, in_use)
    return found.run_id, found.settings.scale


def test_a_trial_does_not_take_over_the_schedule_whose_runs_are_in_use():
    runs = {"monthly": {}, "fresh": {"fresh": True}, "trial": {"scale": "standard"}}
    assert parent_of(runs, in_use=[{"monthly"}]) == ("monthly", "auto")
    assert parent_of(runs, in_use=[{"monthly"}], scale="standard") == ("trial", "standard")
    assert parent_of(runs) == ("trial", "standard")


def test_a_trial_with_an_output_of_its_own_does_not_take_over_either():
    runs = {"monthly": {}, "trial": {"fresh": True, "id": ("id",), "output": "trial"}}
    assert parent_of(runs, in_use=[{"monthly", "trial"}]) == ("monthly", "auto")


def test_a_run_that_takes_the_label_as_a_feature_is_no_refit():
    runs = {"monthly": {"label": "e"}}
    assert parent_of(runs, "abcde") == (None, "auto")
    assert parent_of(runs, "abcdf", label="e") == ("monthly", "auto")


def test_an_earlier_run_on_counts_does_not_stop_one_with_missing_cells():
    assert parent_of({"counts": {"scale": "counts"}}, absent="missing") == (None, "auto")
