"""The classifiers, regressors and clusterers that judge an embedding."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from sklearn.cluster import Birch, MiniBatchKMeans, kmeans_plusplus
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, SVR
from sklearn.utils.validation import has_fit_parameter

from nmfspark.blocks.matrix import Array
from nmfspark.data.moments import Raw
from nmfspark.errors import InputError

MAX_DENSE_COLUMNS = 2_000
_NEED_DENSE = ("gradient-boosting", "mlp", "naive-bayes", "qda", "birch", "gaussian-mixture")
_MAX_BIRCH_ROWS = 2_000  # its last step compares every pair of leaves, and a leaf may be one row
_MLP_ROWS_SEEN = 80_000  # 400 steps of Adam


def trained(name: str, model: Any, rows: Raw, labels: Array, weights: Array | None = None) -> Any:
    """Clusterers ignore the labels, and a model that takes no weights counts each row once."""
    if name in _NEED_DENSE and rows.shape[1] > MAX_DENSE_COLUMNS:
        raise InputError(f"{name} takes at most {MAX_DENSE_COLUMNS:,} columns")
    if name == "birch":
        rows = rows[:_MAX_BIRCH_ROWS]
    if weights is not None and has_fit_parameter(model, "sample_weight"):
        return model.fit(rows, labels, sample_weight=weights / weights.mean())
    return model.fit(rows, labels)


def class_scores(model: Any, rows: Raw, classes: int) -> Array:
    """rows × classes, higher where a class is likelier. A class that it never saw gets 0."""
    scores = np.zeros((rows.shape[0], classes))
    if hasattr(model, "predict_proba"):
        scores[:, model.classes_] = model.predict_proba(rows)
    else:
        margins = model.decision_function(rows)
        scores[:, model.classes_] = margins if margins.ndim == 2 else np.outer(margins, [-1, 1])
    return scores


def scorer(name: str, rows: int, classes: int, seed: int) -> Any:
    """A classifier or clusterer. docs/evaluation.md lists the departures from the defaults."""
    epochs = int(np.clip(_MLP_ROWS_SEEN // rows, 10, 200))
    return {
        "logistic-regression": LogisticRegression(max_iter=300),
        "gradient-boosting": ensemble.HistGradientBoostingClassifier(**_boosting(rows, seed)),
        "knn": KNeighborsClassifier(),
        "mlp": MLPClassifier(learning_rate_init=0.01, max_iter=epochs, random_state=seed),
        "naive-bayes": GaussianNB(),
        "qda": QuadraticDiscriminantAnalysis(reg_param=0.01),
        "svm": SVC(),
        "random-forest": ensemble.RandomForestClassifier(random_state=seed),
        "k-means": MiniBatchKMeans(classes, n_init=3, random_state=seed),
        "birch": Birch(n_clusters=classes, compute_labels=False),
        "gaussian-mixture": GaussianMixture(classes, random_state=seed),
        "fuzzy-c-means": FuzzyCMeans(classes, seed),
    }[name]


def regressor(name: str, rows: Raw, seed: int) -> Any:
    return {
        # Without a tuned ridge, many raw features would overfit and flatter the embedding.
        "linear-regression": Ridge() if sparse.issparse(rows) else RidgeCV(np.logspace(-2, 4, 7)),
        "gradient-boosting": ensemble.HistGradientBoostingRegressor(
            **_boosting(rows.shape[0], seed)
        ),
        "knn": KNeighborsRegressor(),
        "svm": SVR(),
        "random-forest": ensemble.RandomForestRegressor(
            max_features="sqrt", min_samples_leaf=5, random_state=seed
        ),
    }[name]


def _boosting(rows: int, seed: int) -> dict[str, Any]:
    """The trees grow with the sample. The default ones overfit a small one, and are slow."""
    trees = int(np.clip(rows // 50, 30, 100))
    return {
        "max_iter": trees,
        "learning_rate": max(5 / trees, 0.1),
        "max_leaf_nodes": int(np.clip(rows // 200, 4, 31)),
        "min_samples_leaf": int(np.clip(rows // 20, 2, 20)),
        "max_bins": 64,
        "l2_regularization": 1.0,  # or a rare class's leaves take huge steps
        "early_stopping": False,
        "random_state": seed,
    }


class FuzzyCMeans:
    """Bezdek (1981), with the usual fuzzifier of 2. scikit-learn has none."""

    def __init__(self, clusters: int, seed: int) -> None:
        self.clusters, self.seed = clusters, seed

    def fit(self, rows: Raw, labels: Array | None = None) -> FuzzyCMeans:
        self.centres = kmeans_plusplus(rows, self.clusters, random_state=self.seed)[0]
        shares = self.memberships(rows)
        for _ in range(150):
            weights = np.square(shares)
            self.centres = (rows.T @ (weights / weights.sum(axis=0))).T
            before, shares = shares, self.memberships(rows)
            if np.abs(shares - before).max() < 1e-4:
                break
        return self

    def memberships(self, rows: Raw) -> Array:
        """rows × clusters, in inverse proportion to the squared distances."""
        squared = euclidean_distances(rows, self.centres, squared=True)
        return np.asarray(softmax(-np.log(np.maximum(squared, 1e-30)), axis=1))

    def predict(self, rows: Raw) -> Array:
        return np.asarray(self.memberships(rows).argmax(axis=1))
