from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmfspark import InputError, report
from nmfspark.model.metric_row import MetricRow
from nmfspark.model.overview import as_html, largest_loadings
from nmfspark.report.embedding_map import project
from nmfspark.report.figure import as_text
from nmfspark.report.labels import label_links
from nmfspark.report.page import page
from nmfspark.report.run_findings import run_findings
from tests.report.reported import ODD_NAMES, Parsed, losses, made_run, scoring, texts_in


def legend_of(plot):
    return [text.get_text() for text in plot.legends[0].get_texts()]


def test_the_page_keeps_names_as_text_and_needs_nothing_outside_itself():
    curve = [MetricRow("n2mfn2", k, "rank_error", 1 / k, "rank", k) for k in (1, 2, 3)]
    run = made_run(3, ODD_NAMES * 40, ODD_NAMES[0], metrics=[*losses(3, 2, 1), *curve])
    runs = [replace(run.row, run_id="yesterday"), run.row]
    parsed = Parsed(page(replace(run, runs=runs, scorings=[scoring(1.1), scoring(1.0, 2)])))
    assert not parsed.tags & {"script", "iframe", "object"}
    assert all(link.startswith("data:") or link[1:] in parsed.ids for link in parsed.links)
    assert all(name in parsed.text for name in ODD_NAMES)
    assert "3 factors, the model keeps 75% of the variance of 8 features" in parsed.text
    assert "320 of the 1,000,000 rows, drawn at random with seed 0" in parsed.text
    assert len(parsed.plots) == 6
    assert {ODD_NAMES[0], "$a^{$ or $b", "_hidden", ODD_NAMES[6]} <= set(parsed.plots[0])
    assert "chosen: k = 3" in parsed.plots[-1]


def test_the_page_lists_every_one_of_many_factors():
    assert "factor_50" in Parsed(page(made_run(50, metrics=losses(1)))).text


def test_a_method_without_components_inverse_or_epochs_gets_only_a_map():
    run = made_run(2, method="isomap", relative_error=None, stop_reason="solved directly")
    parsed = Parsed(page(run))
    assert "isomap has no inverse" in parsed.text
    assert "nothing to converge" in parsed.text
    assert [plot for plot in parsed.plots if "Map of 200 rows" in plot] == parsed.plots != []
    for name in ("factors", "errors", "convergence", "history", "drift", "rank"):
        plot = getattr(report, f"plot_{name}")(run)
        assert not plot.axes
        assert plot.texts[0].get_text().endswith(".")


def test_one_row_that_is_rebuilt_exactly_has_a_page():
    run = made_run(3, ["only"], relative_error=0.0)
    sample = replace(run.sample, errors=np.zeros(1))
    run = replace(run, sample=sample, worst=[run.worst[0]._replace(error=0.0)])
    assert "rebuilt almost exactly" in Parsed(page(run)).text


def test_bars_show_the_largest_loadings_with_their_sign():
    names = ["a", "$x$", "_y", "tiny"]
    loadings = pd.DataFrame([[0.2, -0.9, 0.5, 1e-4], [0, 0, 0, 0]], ["f1", "f2"], names)
    plot = report.plot_factors(loadings)
    assert [bar.get_width() for bar in plot.axes[0].patches] == [-0.9, 0.5, 0.2]
    assert {"$x$", "_y", "dead"} <= set(texts_in(plot.as_svg()))
    with pytest.raises(InputError, match="from 1 to 2"):
        report.plot_factors(loadings, factors=[3])


def test_bars_leave_room_for_negative_loadings_only_if_there_are_some():
    loadings = pd.DataFrame([[0.2, -0.9], [0.5, 0.4]], ["f1", "f2"], ["a", "b"])
    assert all(axes.get_xlim()[0] < 0 for axes in report.plot_factors(loadings).axes)
    assert all(axes.get_xlim()[0] == 0 for axes in report.plot_factors(loadings.abs()).axes)


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=12), st.integers(1, 5))
def test_no_feature_left_out_is_larger_than_a_top_one(values, most):
    top = dict(largest_loadings(np.array(values), range(len(values)), most))
    rest = [abs(value) for place, value in enumerate(values) if place not in top]
    assert len(top) <= most
    assert all(abs(value) >= max(rest, default=0) for value in top.values())
    assert bool(top) == any(values)


@given(st.text(max_size=80))
def test_any_name_is_short_and_never_mathematics(name):
    text = as_text(name)
    assert text.count("$") == text.count(r"\$")
    assert len(text.replace(r"\$", "$")) <= 28
    assert not set(text) & {*map(chr, range(32))}


def test_a_notebook_summary_escapes_names():
    parsed = Parsed(as_html({ODD_NAMES[0]: ODD_NAMES[1], "absent": None}, [ODD_NAMES[0]]))
    assert parsed.tags == {"table", "tr", "th", "td", "p"}
    assert "absent" not in parsed.text


@pytest.mark.parametrize("k", [1, 3])
def test_the_map_suits_the_label(k):
    assert not report.plot_embedding(made_run(k)).legends
    assert legend_of(report.plot_embedding(made_run(k, [10, 9, None] * 9))) == [
        "9",
        "10",
        "no label",
    ]
    many = legend_of(report.plot_embedding(made_run(k, [f"c{i}" for i in [*range(90), 77]])))
    assert "c77" in many
    assert many[8:] == ["82 others"]
    amounts = report.plot_embedding(made_run(k, [*range(100), None, float("inf")], "$ and $"))
    assert not amounts.legends
    assert "$ and $, by rank" in texts_in(amounts.as_svg())


def test_a_far_row_neither_turns_the_map_nor_shrinks_it():
    embedding = np.random.default_rng(0).uniform(-1, 1, (1000, 3)) * [1, 5, 0.01]
    embedding[0] = 1e6
    points, _, share, outside = project(embedding)
    assert outside == 1
    assert share > 0.99
    assert np.abs(points).max() < 10
    assert np.corrcoef(points[1:, 0], embedding[1:, 1])[0, 1] > 0.99
    np.testing.assert_allclose(project(embedding, [3, 1]).points[1:], embedding[1:, [2, 0]])


def test_stages_of_the_loss_follow_one_another():
    metrics = [*losses(9, 5, stage="warm start", split="sample"), *losses(4, 3)]
    plot = report.plot_convergence(made_run(metrics=metrics))
    assert [line.get_xydata().tolist() for line in plot.axes[0].lines] == [
        [[0, 9], [1, 5]],
        [[2, 4], [3, 3]],
    ]


def test_drift_and_history_leave_out_runs_with_other_settings():
    run = made_run()
    other = replace(run.row, run_id="other", lineage="other", relative_error=0.9)
    scorings = [scoring(2.0, 2), scoring(1.0, 1), scoring(7.0, 3, "other")]
    run = replace(run, runs=[other, run.row], scorings=scorings)
    assert list(report.plot_drift(run).axes[0].lines[1].get_ydata()) == [1, 2]
    assert list(report.plot_history(run).axes[0].lines[0].get_ydata()) == [0.5]


def test_cautions_are_raised_only_when_due():
    def cautions(cosine, last_loss, drift, worst, dead):
        metrics = [MetricRow("n2mfn2", 3, "parent_similarity", cosine, "factor_2")]
        run = made_run(
            metrics=[*metrics, *losses(2, 1, last_loss)], stop_reason="reached max_epochs"
        )
        run.loadings.iloc[0] *= not dead
        run = replace(run, scorings=[scoring(drift)], worst=[run.worst[0]._replace(error=worst)])
        return {section for section, finding in run_findings(run).items() if finding.caution}

    assert cautions(0.95, 0.9999, 1.2, 1.0, dead=False) == set()
    assert cautions(0.8, 0.9, 1.3, 9.0, dead=True) == {
        *["refits", "training", "drift", "rows", "factors"]
    }


def test_a_label_is_linked_to_the_embedding_only_if_it_is():
    run = made_run(3, ["no", "yes"] * 200)
    assert "100% of these rows" in run_findings(run)["labels"].detail
    assert label_links(run.sample) == ["Higher where “kind” is yes (correlation 0.87).", "", ""]
    shuffled = run.sample.labels.sample(frac=1, random_state=0, ignore_index=True)
    run = replace(run, sample=replace(run.sample, labels=shuffled))
    assert "little more alike" in run_findings(run)["labels"].headline
    assert label_links(run.sample) == ["", "", ""]
