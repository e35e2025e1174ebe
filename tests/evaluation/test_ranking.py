import numpy as np
import pandas as pd
import pytest

from nmfspark.evaluation.chance import chance_levels
from nmfspark.evaluation.comparison import summarised
from nmfspark.evaluation.headline import headline
from nmfspark.evaluation.ranking import Ranking
from nmfspark.evaluation.scores import Score, auc
from nmfspark.model.metric_row import MetricRow


def ranked(noise=0.001, extra_labels=0, **methods):
    """Each method has its AUCs by knn and svm, its trustworthiness and its ARI."""
    random, found = np.random.default_rng(0), {}
    blanks = [Score("classification", "auc", scorer) for scorer in ("knn", "svm")]
    blanks += [Score("structure", "trustworthiness"), Score("clustering", "ari", "birch")]
    for method, levels in methods.items():
        found[method, 30 if method == "unreduced" else 5] = [
            blank._replace(value=level + error)
            for blank, level in zip(blanks, levels)
            for error in noise * random.permutation([-2, -1, 0, 1, 2])
        ] + [Score("fit", "extra_labels", value=extra_labels)]
    chance = MetricRow("unreduced", None, "chance_auc", 0.55, "chance", status="ok")
    return Ranking(pd.DataFrame([*summarised(found, 0, False), chance]))


@pytest.mark.parametrize(
    ("aucs", "given", "verdict"),
    [
        ((0.84, 0.84), {}, "about as well as"),  # better on average, and not at its best
        ((0.80, 0.80), {}, "worse than"),
        ((0.88, 0.60), {}, "“y” better than the 30"),
        ((0.86, 0.60), {"noise": 0.03}, "not provably better than"),
        ((0.88, 0.60), {"extra_labels": 5000}, "but with more labels than"),
    ],
)
def test_the_headline_sets_the_best_scorer_against_the_best(aucs, given, verdict):
    ranking = ranked(pca=(*aucs, 0.9, 0), unreduced=(0.6, 0.843, 1, 0), **given)
    said, evidence = headline(ranking, "y")
    assert verdict in said
    assert f"AUC {aucs[0]:.3f} by" in evidence and "against 0.843 by svm" in evidence


def test_prediction_ranks_first_and_neighbours_part_those_that_predict_alike():
    ranking = ranked(a=(0.8, 0.5, 0.99, 0), b=(0.9, 0.5, 0.7, 0), c=(0.5, 0.898, 0.8, 0))
    assert list(ranking.table["method"]) == ["c", "b", "a"]
    assert list(ranking.table["scorer"]) == ["svm", "knn", "knn"]


def test_scores_that_are_all_at_chance_do_not_count():
    ranking = ranked(a=(0.54, 0.5, 0.8, 0.01), b=(0.5, 0.5, 0.9, -0.05), unreduced=(0.5, 0.5, 1, 0))
    assert list(ranking.table["method"]) == ["b", "a", "unreduced"]
    assert "every row is at chance: AUC and ARI" in ranking.rule
    assert headline(ranking, "y")[0].startswith("Nothing predicts")
    nothing = ranked(a=(0.5, 0.5, 0.5, 0), b=(0.52, 0.5, 0.51, 0))
    assert list(nothing.table["rank"]) == [1, 1]


@pytest.mark.parametrize(("counts", "spread"), [((150, 50), 0), ((100, 60, 40), 0), ((99, 99), 1)])
def test_the_chance_level_of_auc_is_three_and_a_half_of_its_deviations(counts, spread):
    random, labels = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    weights = random.lognormal(0, spread, len(labels))
    guesses = random.dirichlet(np.ones(len(counts)), (300, len(labels)))
    deviation = np.std([auc(labels, guess, weights) for guess in guesses])
    assert chance_levels(labels, weights)["auc"] - 0.5 == pytest.approx(3.5 * deviation, rel=0.15)
