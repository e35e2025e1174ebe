"""How an evaluation's results are named in `metrics`. docs/evaluation.md lists the rows."""

from typing import NamedTuple

UNREDUCED = "unreduced"  # the baseline, listed as a method whose k is the number of features
OK, FAILED = "ok", "failed: "  # statuses; FAILED is followed by the reason, and has a null value

# Stages
FIT = "fit"  # seconds, relative_error
STRUCTURE = "structure"  # trustworthiness, continuity, co_ranking (neighbourhood size in `epoch`)
CLASSIFICATION = "classification"
CLUSTERING = "clustering"
# These rows span all k, so their k is null. `scorer` is the other method, and both orders of a
# pair are stored. A `p_value` names its score in `split`, as a ScoreName. Each pair has one
# `significant_count`, and one `significant_wins`: how many of those favour `method`.
SIGNIFICANCE = "significance"
LEVEL = 0.05

CLASSIFIERS = ("knn", "mlp", "naive-bayes", "qda", "svm", "random-forest")
STRONGEST_FACTOR = "strongest-factor"
CLUSTERERS = ("k-means", "birch", "gaussian-mixture", "fuzzy-c-means", STRONGEST_FACTOR)


class ScoreName(NamedTuple):
    stage: str
    scorer: str  # a classifier or clusterer; empty for a score of structure
    name: str

    def __str__(self) -> str:
        return "/".join(self)
