"""Every score of one embedding on one fold. This is the work of one Spark task."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from nmfspark.blocks.matrix import Array, Matrix, SparseRows, dense
from nmfspark.data.moments import Moments, Raw
from nmfspark.evaluation import names
from nmfspark.evaluation.neighbourhoods import curve_sizes, neighbourhood_scores
from nmfspark.evaluation.scorers import MAX_DENSE_COLUMNS, class_scores, regressor, scorer, trained
from nmfspark.evaluation.splits import are_numbers
from nmfspark.locations import redact

_CLASSIFIER_SCORES = ("accuracy", "f1", "kappa", "mcc", "auc")
_CLUSTERER_SCORES = ("ari", "jaccard", "nmi", "ami", "accuracy")
_LINEAR = ("logistic-regression", "linear-regression")
_MAX_REASON = 300  # characters


class Score(NamedTuple):
    stage: str
    name: str
    scorer: str | None = None
    epoch: int | None = None
    value: float | None = None
    status: str = names.OK


def _failed(scores: Iterable[Score], error: Exception) -> list[Score]:
    reason = redact(" ".join(str(error).split()))[:_MAX_REASON] or type(error).__name__
    return [score._replace(status=names.FAILED + reason) for score in scores]


def classification_scores(
    truth: Array, predicted: Array, weights: Array | None = None
) -> list[float]:
    return [
        metrics.accuracy_score(truth, predicted, sample_weight=weights),
        metrics.f1_score(truth, predicted, average="macro", zero_division=0, sample_weight=weights),
        metrics.cohen_kappa_score(truth, predicted, sample_weight=weights),
        metrics.matthews_corrcoef(truth, predicted, sample_weight=weights),
    ]


def auc(truth: Array, scores: Array, weights: Array | None = None) -> float:
    """The mean, over the classes in `truth`, of each one's AUC against the rest."""
    if len(present := np.unique(truth)) < 2:
        return np.nan
    weights = np.ones(len(truth)) if weights is None else weights
    areas = []
    for each in present:  # roc_auc_score's checks would take longer than some scorers' fits
        _, level = np.unique(scores[:, each], return_inverse=True)
        own, rest = (np.bincount(level, weights * side) for side in (truth == each, truth != each))
        areas.append(own @ (np.cumsum(rest) - rest / 2) / (own.sum() * rest.sum()))
    return float(np.mean(areas))


def clustering_scores(truth: Array, clusters: Array, match: bool = True) -> list[float]:
    """Without `match`, Jaccard compares cluster numbers with class numbers, as the thesis does."""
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
class Fold:
    """One fold of the sample, on which embeddings of the whole sample are scored."""

    original: Matrix  # the rows before reduction, whose neighbours an embedding should keep
    labels: Array | None  # class numbers, or floats to predict
    is_test: Array
    scorers: Sequence[str]
    seed: int
    as_thesis: bool = False  # only classifiers hold rows out, and Jaccard is not matched
    weights: Array | None = None  # for classifiers and regressors, and their scores

    def scores(self, embedding: Matrix, reduced: bool) -> list[Score]:
        found = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # scorers warn often of convergence and absent classes
            for blanks, compute in self._groups(reduced):
                found += _computed(blanks, partial(compute, embedding))
        return found

    def failed(self, error: Exception) -> list[Score]:
        """The scores of an embedding that could not be made."""
        return _failed((blank for blanks, _ in self._groups(True) for blank in blanks), error)

    def _groups(self, reduced: bool) -> Iterator[tuple[list[Score], Callable[..., list[float]]]]:
        """Groups of scores without values yet, each with the function that computes them."""
        sizes = curve_sizes(len(self.original))
        blanks = [Score(names.STRUCTURE, name) for name in ("trustworthiness", "continuity")]
        blanks += [Score(names.STRUCTURE, "co_ranking", epoch=size) for size in sizes]
        yield blanks, self._structure
        for name in self.scorers if self.labels is not None else ():
            if are_numbers(self.labels):
                if name in names.REGRESSORS:
                    yield [Score(names.REGRESSION, "r2", name)], partial(self._regression, name)
            elif name in names.CLASSIFIERS:
                blanks = [Score(names.CLASSIFICATION, score, name) for score in _CLASSIFIER_SCORES]
                yield blanks, partial(self._classification, name)
            elif name in names.CLUSTERERS and (reduced or name != names.STRONGEST_FACTOR):
                blanks = [Score(names.CLUSTERING, score, name) for score in _CLUSTERER_SCORES]
                yield blanks, partial(self._clustering, name)

    def _structure(self, embedding: Matrix) -> list[float]:
        queries = np.flatnonzero(self.is_test | self.as_thesis)
        trustworthiness, continuity, curve = neighbourhood_scores(self.original, embedding, queries)
        return [trustworthiness, continuity, *curve]

    def _classification(self, name: str, embedding: Matrix) -> list[float]:
        assert self.labels is not None
        train, test = self._rows(name, embedding, ~self.is_test, self.is_test)
        (known, truth), weights = self._split(self.labels), self._split(self.weights)
        classes = self.labels.max() + 1
        model = scorer(name, len(known), classes, self.seed % 2**32)
        trained(name, model, train, known, weights[0])
        area = auc(truth, class_scores(model, test, classes), weights[1])
        return [*classification_scores(truth, model.predict(test), weights[1]), area]

    def _regression(self, name: str, embedding: Matrix) -> list[float]:
        train, test = self._rows(name, embedding, ~self.is_test, self.is_test)
        (known, truth), weights = self._split(self.labels), self._split(self.weights)
        mean, spread = known.mean(), known.std() or 1  # the SVM depends on the label's units
        model = regressor(name, train, self.seed % 2**32)
        trained(name, model, train, (known - mean) / spread, weights[0])
        predicted = model.predict(test) * spread + mean
        return [metrics.r2_score(truth, predicted, sample_weight=weights[1], force_finite=False)]

    def _clustering(self, name: str, embedding: Matrix) -> list[float]:
        assert self.labels is not None
        is_train, is_test = ~self.is_test | self.as_thesis, self.is_test | self.as_thesis
        if name == names.STRONGEST_FACTOR:
            clusters = np.abs(dense(embedding)[is_test]).argmax(axis=1)
        else:
            train, test = self._rows(name, embedding, is_train, is_test)
            model = scorer(
                name, int(is_train.sum()), len(np.unique(self.labels)), self.seed % 2**32
            )
            clusters = trained(name, model, train, self.labels[is_train]).predict(test)
        return clustering_scores(self.labels[is_test], clusters, match=not self.as_thesis)

    def _split(self, column: Array | None) -> tuple[Any, Any]:
        """Its training rows and its test rows."""
        return (None, None) if column is None else (column[~self.is_test], column[self.is_test])

    def _rows(self, name: str, embedding: Matrix, train: Array, test: Array) -> tuple[Raw, Raw]:
        rows = _normalised(embedding, train, by_column=name in _LINEAR)
        return rows[np.flatnonzero(train), :], rows[np.flatnonzero(test), :]


def _computed(blanks: list[Score], compute: Callable[[], list[float]]) -> list[Score]:
    try:
        values = compute()
    except Exception as error:  # whatever a scorer raises, the others still count
        return _failed(blanks, error)
    return [
        blank._replace(value=float(value))
        if np.isfinite(value)
        else blank._replace(status=names.FAILED + "it is undefined on these rows")
        for blank, value in zip(blanks, values, strict=True)
    ]


def _normalised(embedding: Matrix, train: Array, by_column: bool) -> Raw:
    """Centred, and divided by one number, so that scores do not depend on a method's units.

    `by_column` gives z-scores of dense rows, so that a penalty does not silence small columns.
    """
    if isinstance(embedding, SparseRows) and embedding.shape[1] > MAX_DENSE_COLUMNS:
        stored = embedding.stored  # leaving out the constant fill shifts all rows equally
        parts = stored.data, stored.indices.astype(np.int32), stored.indptr.astype(np.int32)
        rows: Raw = sparse.csr_array(parts, shape=stored.shape)
    else:
        rows = dense(embedding).astype(np.float64)
        rows -= rows[train].mean(axis=0)
        if by_column:
            varies = np.ptp(rows[train], axis=0) > 0
            return np.asarray(rows / np.where(varies, rows[train].std(axis=0), np.inf))
    return rows / (np.sqrt(Moments.of(rows[np.flatnonzero(train), :]).variance.mean()) or 1)
