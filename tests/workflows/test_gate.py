from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmfspark.blocks.partitions import sum_arrays
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.methods.registry import make_method
from nmfspark.model.column_drift import TableDrift
from nmfspark.model.drift import Profile, drift, drift_sums
from nmfspark.model.explanations.fitting import explained, with_distributions
from nmfspark.model.fitting import fit_model
from nmfspark.model.scoring import score_rows
from nmfspark.model.settings import FitSettings
from nmfspark.spark.engine.explanations import explanation_arrays
from nmfspark.workflows.gate import objections
from tests.tables import planted

NUMBERS = [f"x{index}" for index in range(8)]
TERMS = tuple(f"t{index}" for index in range(200))


def table(rows=1000, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(10 * planted(rows, seed=seed) + 50, columns=NUMBERS)
    return frame.assign(
        plan=np.where(frame["x0"] > frame["x0"].median(), "gold", "free"),
        rare=(np.arange(rows) == 999) * 1.0,
        patchy=frame["x1"].where(random.random(rows) < 0.52),
    )


def documents(terms=TERMS, seed=0):
    random = np.random.default_rng(seed)
    rows = [[(t, 1.0) for t in random.choice(terms, 5, replace=False)] for _ in range(500)]
    return pa.record_batch([pa.array(rows, pa.map_(pa.string(), pa.float64()))], ["terms"])


class Gate:
    """Trains on a table, and gives the objections to another, as the jobs do."""

    def __init__(self, rows, inputs, method, has_profile, scale="standard"):
        self.layout = FeatureLayout(tuple(inputs))
        scanned = ScannedTable.in_memory(self.layout, [pack_with_stats(self.read(rows))])
        self.model, _ = fit_model(scanned, FitSettings(make_method(method, {}), 3, scale))
        if has_profile:
            self.model = with_distributions(explained(self.model, scanned), scanned)
        self.profile, _, errors = self.score(rows)
        self.error = None if errors is None else float(np.sqrt(np.mean(errors**2)))
        self.profile = Profile.from_json(self.profile.to_json())
        if not has_profile:
            self.profile = Profile.from_scaling(self.model, len(rows))

    def read(self, rows):
        is_pandas = isinstance(rows, pd.DataFrame)
        return self.layout.read(pa.RecordBatch.from_pandas(rows) if is_pandas else rows)

    def score(self, rows):
        raw = self.read(rows)
        scored = score_rows(
            self.model, raw, errors=True, sums=True, explain=bool(self.model.explanations)
        )
        with np.errstate(over="ignore"):
            scores = {"embedding": scored.embedding.astype(np.float32)}
            scores |= {} if scored.errors is None else {"error": scored.errors.astype(np.float32)}
        scores |= explanation_arrays(scored)
        sums = sum_arrays([scored.sums, drift_sums(self.model, raw, scores)])
        profile = Profile.from_sums(self.model, len(rows), sums, Counter(raw.quality_counts))
        return profile, sums, scored.errors

    def drift(self, rows):
        sums, counts = self.score(rows)[1], self.read(rows).quality_counts
        return TableDrift.of(self.model, len(rows), sums, counts, self.profile, self.error)

    def __call__(self, rows, **given):
        found = self.drift(rows)
        given = {"rows_before": len(rows), "rows_after": len(rows), "drift": found.overall} | given
        return " ".join(objections(found.profile, self.profile, columns=found.columns, **given))


@pytest.fixture(
    scope="module",
    params=[("pca", True), ("pca", False), ("mds", True), ("mds", False), ("n2mfn2", True, "auto")],
    ids=["pca", "pca of format 1", "no inverse", "no inverse of format 1", "defaults"],
)
def gate(request):
    plan = FeatureColumn("plan", "category", 2, ("free", "gold"))
    inputs = [*map(FeatureColumn, [*NUMBERS, "rare", "patchy"]), plan]
    return Gate(table(), inputs, *request.param)


@given(rows=st.sampled_from([1, 3, 40, 900]), seed=st.integers(1, 1000), wild=st.booleans())
def test_an_ordinary_night_passes_even_with_a_wild_row(gate, rows, seed, wild):
    night = table(rows, seed)
    night.loc[0, "x3"] *= 1e6 if wild else 1
    assert gate(night) == ""
    assert gate(night, rows_before=5000, rows_after=5000) == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x2": np.nan, "x5": np.nan}, "'x2' is 100% missing or unseen (0% in training); 'x5'"),
        ({"x2": lambda t: t["x2"].where(t.index % 5 < 2)}, "'x2' is 60% missing"),
        ({"plan": "GOLD"}, "'plan' is 100% missing or unseen"),
        ({"plan": "gold"}, "'plan' is constant"),
        ({"x2": 0.0}, "'x2' is constant in 1,000 rows"),
        ({"x2": lambda t: 100 * t["x2"]}, "past --max-drift 3"),
    ],
)
def test_a_broken_column_is_refused_unless_forced(gate, change, message):
    night = table(seed=1).assign(**change)
    assert message in gate(night)
    assert gate(night, force=True) == ""


def test_three_changed_rows_say_nothing_about_a_column(gate):
    night = table(3, seed=1).assign(x2=np.nan, x3=0.0, plan="new")
    assert gate(night, rows_before=1000, rows_after=1003) == ""


def test_the_output_keeps_at_least_half_its_rows(gate):
    assert gate(table(500), rows_before=1000) == ""
    assert gate(table(499), rows_before=1000) == "The output would go from 1,000 rows to 499."
    assert "0 rows" in objections(Profile(0, {}), None, rows_before=0, rows_after=0)[0]


def test_force_does_not_publish_infinity():
    gate, night = Gate(table(), map(FeatureColumn, NUMBERS), "pca", True), table()
    night.loc[7, "x0"] = 1e100
    assert "1 row(s) are not finite" in gate(night, force=True)


def test_drift_is_the_ratio_of_errors():
    gate = Gate(table(), map(FeatureColumn, NUMBERS), "pca", True)
    _, sums, errors = gate.score(
        table(seed=1)[NUMBERS] + np.random.default_rng(0).normal(size=(1000, 8))
    )
    expected = np.sqrt(np.mean(errors**2)) / gate.error
    assert drift(gate.model, sums, gate.profile, gate.error) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("has_profile", [True, False])
def test_terms_are_judged_together(has_profile):
    gate = Gate(documents(), [FeatureColumn("terms", "entries", 200, TERMS)], "svd", has_profile)
    assert gate(documents(TERMS[:150], seed=1)) == ""
    unseen = [f"new {term}" for term in TERMS]
    assert "'terms' is 100% missing or unseen" in gate(documents(unseen))
    assert "missing or unseen" in gate(documents([*unseen, *TERMS[:50]]))


def test_a_small_file_of_wild_rows_counts_for_its_share_of_the_table():
    gate = Gate(table(), map(FeatureColumn, NUMBERS), "pca", True)
    blocks = table(5000, seed=1), 1000 * table(20, seed=2)[NUMBERS]
    sums = sum_arrays(gate.score(block)[1] for block in blocks)
    assert drift(gate.model, sums, gate.profile, gate.error) == pytest.approx(1, abs=0.2)
