"""How an evaluation's results are named in `metrics`. docs/evaluation.md lists the rows."""

from typing import NamedTuple

UNREDUCED = "unreduced"  # the baseline, listed as a method whose k is the number of features
OK, FAILED = "ok", "failed: "  # statuses; FAILED is followed by the reason, and has a null value

# Stages
FIT = "fit"  # seconds, relative_error, extra_labels
STRUCTURE = "structure"  # trustworthiness, continuity, co_ranking (neighbourhood size in `epoch`)
CLASSIFICATION = "classification"
REGRESSION = "regression"
CLUSTERING = "clustering"
CHANCE = "chance"  # chance_auc and so on: how high luck alone may take that score
HEADLINE = "headline"  # gain_p_value: of the best scorer here against the best on the raw features
# These rows span all k, so their k is null. `scorer` is the other method, and both orders of a
# pair are stored. A `p_value` names its score in `split`, as a ScoreName. Each pair has one
# `significant_count`, and one `significant_wins`: how many of those favour `method`.
SIGNIFICANCE = "significance"
LEVEL = 0.05

CLASSIFIERS = (
    "logistic-regression", "gradient-boosting", "knn", "mlp", "naive-bayes", "qda", "svm",
    "random-forest",
)  # fmt: skip
REGRESSORS = ("linear-regression", "gradient-boosting", "knn", "svm", "random-forest")
STRONGEST_FACTOR = "strongest-factor"
CLUSTERERS = ("k-means", "birch", "gaussian-mixture", "fuzzy-c-means", STRONGEST_FACTOR)
SCORERS = tuple(dict.fromkeys([*CLASSIFIERS, *REGRESSORS, *CLUSTERERS]))

# The scores that say how well the label is predicted. The first that an evaluation has is used.
PREDICTION_SCORES = {"auc": CLASSIFICATION, "r2": REGRESSION, "accuracy": CLASSIFICATION}
SPELT = {"auc": "AUC", "r2": "R²", "ari": "ARI"}


class ScoreName(NamedTuple):
    stage: str
    scorer: str  # a classifier, regressor or clusterer; empty for a score of structure
    name: str

    def __str__(self) -> str:
        return "/".join(self)
