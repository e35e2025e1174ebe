import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nmfspark import InputError, report
from nmfspark.methods import N2MFN2, PCA, SVD, Isomap
from nmfspark.model.metric_row import MetricRow
from nmfspark.report.findings import amount, percent
from nmfspark.report.markup import breakable, phrases
from nmfspark.report.profile_grid import profile_grid
from nmfspark.report.segment_map import radial_positions
from nmfspark.report.segments import segments_of
from nmfspark.store.schemas import DriftRow
from tests.report.reported import NOON, ODD_NAMES, Parsed, fitted_run, made_run, scoring

GROUPS = np.repeat([0, 1, 2], [300, 180, 120])


def customers():
    """Three groups. Each spends 1,000 on two things of its own, and 10 on the other four."""
    spending = np.where(np.repeat(np.eye(3), 2, axis=1)[GROUPS], 1000.0, 10.0)
    table = pd.DataFrame(spending, columns=["milk", "bread", "flights", "hotels", "saws", "nails"])
    plan, region = np.array(["home", "away", "trade"])[GROUPS], np.arange(600) % 4 == 0
    return table.assign(plan=plan, region=np.where(region, "north", "south"))


def three(labels=None, table=None, **changes):
    estimator = N2MFN2(n_components=3, categorical=["plan", "region"])
    return fitted_run(estimator, customers() if table is None else table, labels, **changes)


def by_size(run):
    return sorted(segments_of(run), key=lambda segment: -segment.rows)


def text_of(run):
    return Parsed(report.as_html(run)).text


@pytest.fixture(scope="module")
def run():
    left = np.where((GROUPS == 1) & (np.arange(600) % 2 == 0), "Yes", "No")
    return three(pd.Series(left, name="left"), stabilities=np.full(3, 0.95))


def test_the_page_opens_with_segments_in_the_tables_units(run):
    text, traveller = text_of(run), by_size(run)[1].number
    assert "600 rows in 3 segments" in text
    assert f"to 50% in segment {traveller}. In all rows it is 15%." in text
    card = text[text.index("30% 180 rows") :].partition("Stable.")[0]
    for figures in ("left=Yes 50% 15%", "flights 1,000 307", "plan=away 100% 30%"):
        assert figures in card
    assert "Also mostly region=south (75%)" in card
    assert "Every segment is stable" in text
    order = ["50% 300 rows", "Where the rows lie", "Change over time", "made of", "How training"]
    assert sorted(order, key=text.index) == order
    assert "Columns were put on one scale" in text


def test_weights_that_sum_to_1_leave_no_segment_empty(run):
    explanations = run.model.explanations
    segments = replace(explanations.segments, rows=explanations.segments.rows / 600)
    model = replace(run.model, explanations=replace(explanations, segments=segments))
    weighted = replace(run, model=model, row=replace(run.row, settings='{"weight": "w"}'))
    assert [segment.rows for segment in by_size(weighted)] == [300, 180, 120]
    assert "weighted by w" in text_of(weighted)


def test_the_grid_has_a_row_for_each_column(run):
    grid = profile_grid(run.model, by_size(run))
    rows = dict(grid.rows)
    assert (list(rows), grid.left_out) == (list(customers()), 0)
    assert [cell.text for cell in rows["milk"]] == ["505", "1,000", "10", "10"]
    assert [cell.category for cell in rows["plan"]] == ["home", "home", "away", "trade"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 0], "The rate of y runs from 0% in"),
        ([20.5, 40.5, 30.5], "The mean y runs from 20.5 in"),
        (["a", "b", "c"], "y=c stands out most, at 100% in"),
    ],
)
def test_the_labels_figure_suits_its_kind(values, expected):
    assert expected in text_of(three(pd.Series(np.array(values)[GROUPS], name="y")))


def test_weak_segments_are_marked(run):
    owned = MetricRow("n2mfn2", 3, "share_holding_half", 0.004, "factor_3")
    weak = three(metrics=[owned], stabilities=np.array([0.8, 0.799, 0.9]))
    trusts = [segment.trust for segment in segments_of(weak)]
    assert [trust.headline for trust in trusts] == ["Stable", "Unstable", "Owned by a few rows"]
    assert "0.79" in trusts[1].detail
    assert re.search(r"Treat segments 2 and 3 \(\d+% of the rows\) with care", text_of(weak))
    assert "is stable" not in text_of(replace(run, model=replace(run.model, stabilities=None)))
    copied = replace(run, loadings=run.loadings * 0 + np.eye(*run.loadings.shape))
    assert "only repeats milk" in segments_of(copied)[0].trust.detail


def test_names_of_columns_values_and_segments_stay_text():
    table = customers().rename(columns=dict(zip(customers(), ODD_NAMES[2:])))
    table["plan"] = np.array(ODD_NAMES)[GROUPS]
    labels = pd.Series(np.array(ODD_NAMES)[GROUPS % 2], name=ODD_NAMES[0])
    odd = three(labels, table, names=(*ODD_NAMES[:2], "$a^{$"))
    parsed = Parsed(report.as_html(replace(odd, worst=[])))
    assert not parsed.tags & {"script", "iframe", "object"}
    assert all(link.startswith("data:") or link[1:] in parsed.ids for link in parsed.links)
    assert all(name in parsed.text for name in ODD_NAMES)
    report.plot_segments(odd).draw_without_rendering()


@given(st.text("ab_=-/.,<&\"' 1語", max_size=60))
def test_markup_keeps_the_text_and_breaks_only_after_punctuation(name):
    for marked in (breakable(name), phrases(name)):
        assert Parsed(marked).text == " ".join(name.split())
        assert Parsed(marked).tags <= {"span", "wbr"}
        assert not re.search(r"[^_=/.,]<wbr>", marked)


@pytest.mark.parametrize(
    ("value", "overall", "expected"),
    [
        (4520.1, 978.9, "4,520"),
        (0.8112, 0.364, "0.811"),
        (2019.62, 2019.31, "2,019.62"),
        (-1.234, 1e-17, "−1.234"),
        (3e-9, 1e-9, "3e−09"),
        (np.nan, np.nan, "–"),
    ],
)
def test_an_amount_has_the_digits_that_tell_it_from_the_overall_one(value, overall, expected):
    assert amount(value, overall, value - overall) == expected


def test_the_map_is_coloured_by_segment(run):
    for plot in (report.plot_segments(run), report.plot_embedding(run)):
        colours = plot.axes[0].collections[0].get_facecolors()
        assert sorted(np.unique(colours, axis=0, return_counts=True)[1]) == [120, 180, 300]
        assert [text.get_text() for text in plot.axes[0].texts] == ["1", "2", "3"]
    assert report.plot_embedding(run, by="label").legends[0].get_title().get_text() == "left"
    with pytest.raises(InputError, match="by must be"):
        report.plot_embedding(run, by="plan")


def test_a_row_lies_at_its_factors_corner_and_related_factors_are_neighbours():
    codes = np.vstack([np.eye(6), np.zeros(6), np.tile([1, 0, 0, 1, 0, 0], (9, 1))])
    points, corners = radial_positions(codes)
    np.testing.assert_allclose(points[:7], [*corners, [0, 0]])
    assert np.linalg.norm(corners[0] - corners[3]) == pytest.approx(1)


def test_drift_names_the_columns_that_raised_an_alarm(run):
    def change(name, alarm, kind="column"):
        figures = {"rank": 1, "distance": 0.5, "alarm": alarm, "change": "is <100%> missing"}
        return DriftRow(
            kind=kind, name=name, **figures, scoring_id="s", run_id="today", scored_at=NOON
        )

    calm = replace(run, scorings=[scoring(1.0)], changes=[change("saws", False)])
    assert "still fit the model" in text_of(calm)
    changes = [change("milk", True), change("factor_2", True, "segment"), *calm.changes]
    text = text_of(replace(calm, changes=changes))
    assert "have drifted, most of all in “milk”." in text
    assert "milk is <100%> missing 0.50 Segment 2 is" in text
    assert "saws is" not in text
    refused = replace(scoring(1.0, 2, status="refused"), drift=None, reason="No rows.")
    assert "was refused" in text_of(replace(run, scorings=[scoring(1.0), refused]))


def test_a_run_of_format_1_is_told_to_refit(run):
    for old in (replace(run, model=replace(run.model, explanations=None)), made_run()):
        assert "no segments: they need a refit" in text_of(old)
        assert "Map of" in report.plot_segments(old).axes[0].get_title("left")


@pytest.mark.parametrize("estimator", [PCA(n_components=1), PCA(n_components=4), Isomap(2)])
def test_signed_methods_state_their_rule(estimator):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6)))
    signed = fitted_run(estimator, table)
    assert sum(segment.rows for segment in segments_of(signed)) == 200
    assert "the one that is furthest above its average" in text_of(signed)


def test_many_factors_of_a_wide_table_give_a_short_page():
    random = np.random.default_rng(0)
    cells = random.gamma(2, size=6000), random.integers(0, [[400], [2000]], (2, 6000))
    wide_cells = sparse.csr_array(cells)
    wide = fitted_run(SVD(n_components=110), wide_cells)
    html, segments = report.as_html(wide), by_size(wide)
    assert html.count('class="segment"') == 12
    assert all(segment.is_featured for segment in segments[:12])
    assert "98 smaller segments" in Parsed(html).text
    assert "1,960 columns that differ less" in Parsed(html).text
    name, (overall, *_) = profile_grid(wide.model, segments[:12]).rows[0]
    having = (wide_cells[:, [wide.model.layout.features.index(name)]] > 0).sum()
    assert overall.text == percent(having / 400)
    assert len(html) < 1_000_000
