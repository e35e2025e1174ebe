import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import jensenshannon

from nmfspark.data.columns import FeatureColumn
from nmfspark.stored_model import from_records, to_records
from tests.workflows.test_gate import NUMBERS, TERMS, Gate, documents, table

PLAN = FeatureColumn("plan", "category", 2, ("free", "gold"))
INPUTS = [*map(FeatureColumn, [*NUMBERS, "patchy", "spend", "flat"]), PLAN]


def night(rows=1000, seed=0):
    """`spend` is mostly 0, with a long tail."""
    random = np.random.default_rng(seed)
    spend = random.lognormal(3, 2.5, rows) * (random.random(rows) < 0.2)
    return table(rows, seed).assign(spend=spend, flat=0.1)


@pytest.fixture(scope="module")
def gate():
    gate = Gate(night(3000), INPUTS, "n2mfn2", True, "auto")
    gate.model = from_records(to_records(gate.model))
    return gate


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("x2", np.nan, "is 100% missing (0% in training)"),
        ("patchy", lambda t: t["x1"], "is 0% missing (4"),
        ("spend", 0.0, "has a mean of 0 ("),
        ("spend", lambda t: t["spend"] / 100, "times their size in training"),
        ("x4", lambda t: t["x4"] + t["x4"].std(), "has a mean of"),
        ("flat", 0.2, "has a mean of 0.2 (0.1 in training)"),
        ("plan", lambda t: t["plan"].mask(t.index < 100, "new"), "is 10% unseen (0% in training)"),
        ("plan", "gold", "is 100% 'gold' (50% in training)"),
    ],
)
def test_the_broken_column_alone_raises_an_alarm(gate, name, cells, words):
    worst, *others = gate.drift(night(seed=1).assign(**{name: cells})).columns
    assert (worst.name, worst.rank, worst.alarm) == (name, 1, True)
    assert words in worst.change
    assert not any(other.alarm for other in others)


@pytest.mark.parametrize("rows", [1, 30, 200, 5000])
def test_clean_nights_raise_no_alarm_even_in_float32(gate, rows):
    for seed in range(1, 11):
        clean = night(rows, seed).astype(dict.fromkeys([*NUMBERS, "flat"], np.float32))
        clean["plan"] = np.random.default_rng(seed).choice(PLAN.names, rows)
        assert not any(each.alarm for each in gate.drift(clean).columns)


def test_a_rare_flag_that_is_never_set_raises_an_alarm_only_in_enough_rows():
    rows = table(4000).assign(rare=(np.arange(4000) % 64 == 0) * 1.0)
    gate = Gate(rows, map(FeatureColumn, [*NUMBERS, "rare"]), "pca", True)
    worst = gate.drift(rows.assign(rare=0.0)).columns[0]
    assert (worst.name, worst.alarm) == ("rare", True) and worst.distance < 0.1
    assert not any(each.alarm for each in gate.drift(rows[:300].assign(rare=0.0)).columns)


def test_the_distance_is_jensen_and_shannons(gate):
    rows = night(seed=1).assign(plan=["gold"] * 700 + ["free"] * 100 + ["new"] * 150 + [None] * 50)
    plan = gate.drift(rows).columns[0]
    expected = jensenshannon([0.7, 0.1, 0.15, 0.05], [0.5, 0.5, 0, 0], base=2)
    assert (plan.distance, plan.missing, plan.unseen) == pytest.approx((expected, 0.05, 0.15))


def test_a_segment_that_takes_over_is_named_first(gate):
    rows = night(seed=1)
    codes = gate.model.embed(gate.model.scaling.apply(gate.read(rows)))
    assert not any(each.alarm for each in gate.drift(rows).segments)
    worst = gate.drift(rows[codes.argmax(axis=1) == 1]).segments[0]
    assert (worst.name, worst.alarm, worst.mean) == ("factor_2", True, 1)


def test_other_units_are_refused_though_the_scaling_compresses_them(gate):
    rows = night(seed=1)
    assert "Changed most: 'spend' has values" in gate(rows.assign(spend=100 * rows["spend"]))
    assert gate(rows.assign(spend=100 * rows["spend"]), max_drift=1000) == ""
    assert gate(rows.assign(spend=rows["spend"].mask(rows.index == 0, 1e12))) == ""


def test_a_map_is_judged_by_its_keys_and_by_the_size_of_its_values():
    gate = Gate(documents(), [FeatureColumn("terms", "entries", 200, TERMS)], "nmf", True, "auto")
    assert not gate.drift(documents(seed=1)).columns[0].alarm
    assert gate.drift(documents(TERMS[:8], seed=1)).columns[0].alarm
    rows = [[(term, 100.0) for term, _ in row] for row in documents(seed=1)[0].to_pylist()]
    larger = pa.record_batch([pa.array(rows, documents()[0].type)], ["terms"])
    assert "'terms' has values 100 times their size" in gate(larger)


def test_a_model_of_format_1_is_compared_on_missing_values():
    gate = Gate(night(), INPUTS, "pca", False)
    drift = gate.drift(night(seed=1).assign(x1=lambda t: t["x1"].mask(t.index < 300)))
    assert [str(each) for each in drift.columns if each.alarm] == [
        "'x1' is 30% missing (0% in training)"
    ]
    assert not drift.segments
