from dataclasses import replace

import numpy as np
import pytest

from nmfspark import InputError, report
from nmfspark.report.evaluation_findings import evaluation_findings
from nmfspark.report.page import page
from tests.report.reported import ODD_NAMES, Parsed, made_evaluation, texts_in

LEVELS = {"nmf": 0.7, "pca": 0.9, "ica": 0.8}


def test_the_page_says_which_method_which_k_and_what_failed():
    parsed = Parsed(page(made_evaluation(LEVELS | {"lda": 0.9}, broken=["lda"])))
    assert "pca with k = 4 is enough" in parsed.text
    assert "pca is significantly better than ica, the next method, in 4 of 4 scores" in parsed.text
    assert "lda2, 4, 8all<b>singular</b>" in parsed.text
    assert ODD_NAMES[0] in parsed.text
    assert "script" not in parsed.tags
    assert all(link.startswith("data:") or link[1:] in parsed.ids for link in parsed.links)
    assert len(parsed.plots) == 9
    assert "worse than the 30 raw features" in parsed.text


def test_the_page_shows_the_command_as_text():
    made, command = made_evaluation(LEVELS, (2,)), "nmfspark train --label '<script>&'"
    parsed = Parsed(page(replace(made, row=replace(made.row, command=command))))
    assert command in parsed.text and "script" not in parsed.tags


def test_one_method_at_one_k_without_a_label_has_a_page():
    parsed = Parsed(page(made_evaluation({"pca": 0.9}, (2,), labelled=False, thesis=True)))
    assert "pca with k = 2 ranks first" in parsed.text
    assert "No pair could be tested" in parsed.text
    assert "scores are optimistic" in parsed.text


def test_equal_methods_are_not_told_apart():
    findings = evaluation_findings(made_evaluation({"nmf": 0.8, "pca": 0.8}, ks=(2, 4)))
    assert "cannot tell" in findings["significance"].headline
    assert "still rising at k = 4" in findings["scores"].headline
    assert "failures" not in findings


def test_plots_hold_the_stored_scores():
    evaluation = made_evaluation(LEVELS)
    *lines, unreduced = report.plot_scores(evaluation, "accuracy").axes[0].lines
    expected = np.add.outer(list(LEVELS.values()), [0, 0.02, 0.02])
    np.testing.assert_allclose([line.get_ydata() for line in lines], expected, atol=0.005)
    np.testing.assert_allclose(unreduced.get_ydata(), 0.95, atol=0.005)
    radar = [line.get_ydata() for line in report.plot_radar(evaluation).axes[0].lines]
    np.testing.assert_allclose(radar, expected[:, [0, 1, 2, 0]], atol=0.005)
    curves = report.plot_co_ranking(evaluation, k=2).axes[0].lines
    np.testing.assert_allclose([c.get_ydata()[0] for c in curves], expected[:, 0], atol=0.005)
    assert list(evaluation.wins.index) == ["pca", "ica", "nmf", "unreduced"]
    cells = [text.get_text() for text in report.plot_significance(evaluation).axes[0].texts]
    assert "".join(cells) == "440" + "040" + "000" + "222"


def test_with_few_values_of_k_the_radar_has_a_spoke_for_each_method():
    plot = report.plot_radar(made_evaluation(LEVELS, ks=(2,)))
    assert [label.get_text() for label in plot.axes[0].get_xticklabels()] == list(LEVELS)
    assert "k = 2" in texts_in(plot.as_svg())


def test_unknown_scores_and_sizes_are_refused():
    evaluation = made_evaluation(LEVELS)
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        report.plot_scores(evaluation, "acuracy")
    with pytest.raises(InputError, match="2, 4, 8"):
        report.plot_co_ranking(evaluation, k=3)
