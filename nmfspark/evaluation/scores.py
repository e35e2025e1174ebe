"""Every score of one embedding on one fold. This is the work of one Spark task."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from nmfspark.blocks.matrix import Array, Matrix, SparseRows, dense
from nmfspark.data.moments import Moments, Raw
from nmfspark.evaluation.names import (
    CLASSIFICATION,
    CLASSIFIERS,
    CLUSTERING,
    OK,
    STRONGEST_FACTOR,
    STRUCTURE,
)
from nmfspark.evaluation.neighbourhoods import curve_sizes, neighbourhood_scores
from nmfspark.evaluation.scorers import MAX_DENSE_COLUMNS, predictions
from nmfspark.locations import redact

_CLASSIFICATION_SCORES = ("accuracy", "f1", "kappa", "mcc")
_CLUSTERING_SCORES = ("ari", "jaccard", "nmi", "ami", "accuracy")
_MAX_REASON = 300  # characters


class Score(NamedTuple):
    stage: str
    name: str
    scorer: str | None = None
    epoch: int | None = None
    value: float | None = None
    status: str = OK


def failure(error: Exception) -> str:
    """The status of what `error` stopped."""
    return f"failed: {redact(' '.join(str(error).split()))[:_MAX_REASON] or type(error).__name__}"


def classification_scores(truth: Array, predicted: Array) -> list[float]:
    return [
        metrics.accuracy_score(truth, predicted),
        metrics.f1_score(truth, predicted, average="macro", zero_division=0),
        metrics.cohen_kappa_score(truth, predicted),
        metrics.matthews_corrcoef(truth, predicted),
    ]


def clustering_scores(truth: Array, clusters: Array, match: bool = True) -> list[float]:
    """Without `match`, Jaccard takes a cluster's arbitrary number for a class."""
    matched, present = matched_classes(truth, clusters), np.unique(truth)
    return [
        metrics.adjusted_rand_score(truth, clusters),
        metrics.jaccard_score(
            truth, matched if match else clusters, labels=present, average="macro"
        ),
        metrics.normalized_mutual_info_score(truth, clusters),
        metrics.adjusted_mutual_info_score(truth, clusters),
        metrics.accuracy_score(truth, matched),
    ]


def matched_classes(truth: Array, clusters: Array) -> Array:
    """Each row's class under the one-to-one matching that agrees most; -1 for a spare cluster."""
    counts = metrics.cluster.contingency_matrix(truth, clusters)
    rows, columns = linear_sum_assignment(counts, maximize=True)
    class_of = np.full(counts.shape[1], -1)
    class_of[columns] = np.unique(truth)[rows]
    return np.asarray(class_of[np.unique(clusters, return_inverse=True)[1]])


@dataclass(frozen=True, eq=False)
class Trial:
    """One fold of the sample, on which embeddings of the whole sample are scored."""

    original: Matrix  # whose neighbours an embedding should keep
    labels: Array | None
    is_test: Array
    scorers: Sequence[str]
    seed: int
    as_thesis: bool = False  # only classifiers hold rows out, and Jaccard is not matched

    def scores(self, embedding: Matrix, reduced: bool) -> list[Score]:
        found = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about convergence and absent classes, by the hundred
            for blanks, compute in self._parts(reduced):
                found += _filled(blanks, partial(compute, embedding))
        return found

    def failed(self, status: str) -> list[Score]:
        """The scores of an embedding that could not be made."""
        return [blank._replace(status=status) for part, _ in self._parts(True) for blank in part]

    def _parts(self, reduced: bool) -> Iterator[tuple[list[Score], Callable[..., list[float]]]]:
        """Scores that are computed, and so fail, together."""
        sizes = curve_sizes(len(self.original))
        structure = [Score(STRUCTURE, "trustworthiness"), Score(STRUCTURE, "continuity")]
        yield structure + [Score(STRUCTURE, "co_ranking", epoch=n) for n in sizes], self._structure
        for scorer in self.scorers if self.labels is not None else ():
            if scorer in CLASSIFIERS:
                blanks = [Score(CLASSIFICATION, name, scorer) for name in _CLASSIFICATION_SCORES]
                yield blanks, partial(self._classification, scorer)
            elif reduced or scorer != STRONGEST_FACTOR:
                blanks = [Score(CLUSTERING, name, scorer) for name in _CLUSTERING_SCORES]
                yield blanks, partial(self._clustering, scorer)

    def _structure(self, embedding: Matrix) -> list[float]:
        queries = np.flatnonzero(self.is_test | self.as_thesis)
        trustworthiness, continuity, curve = neighbourhood_scores(self.original, embedding, queries)
        return [trustworthiness, continuity, *curve]

    def _classification(self, scorer: str, embedding: Matrix) -> list[float]:
        assert self.labels is not None
        predicted = self._predictions(scorer, embedding, ~self.is_test, self.is_test)
        return classification_scores(self.labels[self.is_test], predicted)

    def _clustering(self, scorer: str, embedding: Matrix) -> list[float]:
        assert self.labels is not None
        train, test = ~self.is_test | self.as_thesis, self.is_test | self.as_thesis
        if scorer == STRONGEST_FACTOR:
            clusters = np.abs(dense(embedding)[test]).argmax(axis=1)
        else:
            clusters = self._predictions(scorer, embedding, train, test)
        return clustering_scores(self.labels[test], clusters, match=not self.as_thesis)

    def _predictions(self, scorer: str, embedding: Matrix, train: Array, test: Array) -> Array:
        assert self.labels is not None
        classes = len(np.unique(self.labels))
        rows = _normalised(embedding, train)
        learnt, asked = rows[np.flatnonzero(train), :], rows[np.flatnonzero(test), :]
        return predictions(scorer, learnt, self.labels[train], asked, classes, self.seed % 2**32)


def _filled(blanks: list[Score], compute: Callable[[], list[float]]) -> list[Score]:
    try:
        values = compute()
    except Exception as error:  # whatever a scorer raises, the others still count
        return [blank._replace(status=failure(error)) for blank in blanks]
    return [
        blank._replace(value=float(value))
        if np.isfinite(value)
        else blank._replace(status="failed: it is undefined on these rows")
        for blank, value in zip(blanks, values, strict=True)
    ]


def _normalised(embedding: Matrix, train: Array) -> Raw:
    """Centred, and divided by one number, so that no method gains or loses by its units."""
    if isinstance(embedding, SparseRows) and embedding.shape[1] > MAX_DENSE_COLUMNS:
        stored = embedding.stored  # dropping the fill moves every row alike
        parts = stored.data, stored.indices.astype(np.int32), stored.indptr.astype(np.int32)
        rows: Raw = sparse.csr_array(parts, shape=stored.shape)
    else:
        rows = dense(embedding).astype(np.float64)
        rows -= rows[train].mean(axis=0)
    return rows / (np.sqrt(Moments.of(rows[np.flatnonzero(train), :]).variance.mean()) or 1)
