"""The classifiers and clusterers that judge an embedding. Each learns from the training rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.cluster import Birch, MiniBatchKMeans, kmeans_plusplus
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from nmfspark.blocks.matrix import Array
from nmfspark.data.moments import Raw
from nmfspark.errors import InputError

MAX_DENSE_COLUMNS = 2_000
_NEED_DENSE = ("mlp", "naive-bayes", "qda", "birch", "gaussian-mixture")
_MAX_BIRCH_ROWS = 2_000  # its last step compares every pair of leaves, and a leaf may be one row
_MLP_ROWS_SEEN = 80_000  # 400 steps of Adam


def predictions(name: str, train: Raw, labels: Array, test: Raw, classes: int, seed: int) -> Array:
    """The classes or clusters of the `test` rows. Clusterers ignore the labels."""
    if name in _NEED_DENSE and train.shape[1] > MAX_DENSE_COLUMNS:
        raise InputError(f"{name} takes at most {MAX_DENSE_COLUMNS:,} columns")
    if name == "birch":
        train = train[:_MAX_BIRCH_ROWS]
    return np.asarray(scorer(name, len(labels), classes, seed).fit(train, labels).predict(test))


def scorer(name: str, rows: int, classes: int, seed: int) -> Any:
    """scikit-learn's defaults, except that the MLP trains for less time and QDA is regularised."""
    epochs = int(np.clip(_MLP_ROWS_SEEN // rows, 10, 200))
    return {
        "knn": KNeighborsClassifier(),
        "mlp": MLPClassifier(learning_rate_init=0.01, max_iter=epochs, random_state=seed),
        "naive-bayes": GaussianNB(),
        "qda": QuadraticDiscriminantAnalysis(reg_param=0.01),
        "svm": SVC(),
        "random-forest": RandomForestClassifier(random_state=seed),
        "k-means": MiniBatchKMeans(classes, n_init=3, random_state=seed),
        "birch": Birch(n_clusters=classes, compute_labels=False),
        "gaussian-mixture": GaussianMixture(classes, random_state=seed),
        "fuzzy-c-means": FuzzyCMeans(classes, seed),
    }[name]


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
