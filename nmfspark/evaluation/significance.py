"""Which differences between methods are more than chance."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import stats

from nmfspark.blocks.matrix import Array
from nmfspark.evaluation.names import (
    FAILED,
    HEADLINE,
    LEVEL,
    OK,
    PREDICTION_SCORES,
    SIGNIFICANCE,
    UNREDUCED,
    ScoreName,
)
from nmfspark.model.metric_row import MetricRow

PAIRED_TEST = (
    "corrected resampled paired t-test over the folds (Nadeau and Bengio), with the "
    "Benjamini-Hochberg correction"
)
THESIS_TEST = "two-sample t-test over the values of k, uncorrected"
LOWEST = {"kappa": -1.0, "mcc": -1.0, "ari": -0.5, "ami": -1.0}  # every other score's minimum is 0

# score → k → its value in each fold, NaN where it failed
Results: TypeAlias = dict[ScoreName, dict[int, Array]]


class _Test(NamedTuple):
    method: str
    other: str
    score: ScoreName
    difference: float
    p_value: float  # NaN if there was nothing to compare


def corrected_t_test(differences: Array) -> float:
    """The two-sided p-value for one difference per fold.

    Folds share most of their training rows, so a plain t-test would understate the variance.
    """
    folds, mean = len(differences), differences.mean()
    variance = differences.var(ddof=1) * (1 / folds + 1 / (folds - 1))
    if abs(mean) < 1e-9:  # rounding between two equal embeddings
        return 1.0
    return float(2 * stats.t.sf(abs(mean) / np.sqrt(max(variance, 1e-300)), folds - 1))


def significance(results: Mapping[str, Results], seed: int, as_thesis: bool) -> list[MetricRow]:
    """For every pair of methods, each score's p-value and the count of significant ones."""
    tests = list(_tests(results, as_thesis))
    p_values = np.array([test.p_value for test in tests])
    made = np.isfinite(p_values)
    if made.any() and not as_thesis:
        p_values[made] = stats.false_discovery_control(p_values[made])
    why = "it needs two values of k" if as_thesis else "at no k do both methods have this score"

    def row(pair: tuple[str, str], name: str, value: float | None) -> MetricRow:
        return MetricRow(pair[0], None, name, value, SIGNIFICANCE, None, None, seed, pair[1], OK)

    rows, signs = [], defaultdict(list)
    for test, p_value in zip(tests, p_values.tolist()):
        value, status = (None, FAILED + why) if np.isnan(p_value) else (p_value, OK)
        for pair, sign in (((test.method, test.other), 1), ((test.other, test.method), -1)):
            rows.append(replace(row(pair, "p_value", value), split=str(test.score), status=status))
            signs[pair].append(np.sign(sign * test.difference) if p_value < LEVEL else 0)
    for pair, found in signs.items():
        rows.append(row(pair, "significant_count", float(np.count_nonzero(found))))
        rows.append(row(pair, "significant_wins", float(found.count(1))))
    return rows


def gains(results: Mapping[str, Results], seed: int) -> list[MetricRow]:
    """For each method and k, the p-value of its best scorer against the unreduced table's best."""
    for name, stage in PREDICTION_SCORES.items():
        found = [
            (method, k, values)
            for method, scores in results.items()
            for score, by_k in scores.items()
            for k, values in by_k.items()
            if (score.stage, score.name) == (stage, name) and np.isfinite(values).all()
        ]
        if found:
            break
    found.sort(key=lambda each: each[2].mean())  # so that the best is the one kept below
    best = {(method, k): values for method, k, values in found if method != UNREDUCED}
    raw = [values for method, _, values in found if method == UNREDUCED]
    if not (best and raw):
        return []
    p_values = stats.false_discovery_control([corrected_t_test(v - raw[-1]) for v in best.values()])
    return [
        MetricRow(method, k, "gain_p_value", p_value, HEADLINE, None, "test", seed, None, OK)
        for (method, k), p_value in zip(best, np.atleast_1d(p_values).tolist())
    ]


def _tests(results: Mapping[str, Results], as_thesis: bool) -> Iterator[_Test]:
    for method, other in combinations(sorted(results, key=lambda name: name == UNREDUCED), 2):
        for score, by_k in results[method].items():
            theirs = results[other].get(score)
            # The thesis tests only reducers, and the unreduced data has perfect structure scores.
            if theirs is None or (other == UNREDUCED and (as_thesis or not score.scorer)):
                continue
            first = np.array(list(by_k.values()))  # k × folds
            second = np.array([theirs.get(k, next(iter(theirs.values()))) for k in by_k])
            if as_thesis:
                lowest = LOWEST.get(score.name, 0.0)
                found = _over_k(*(np.nan_to_num(s[:, 0], nan=lowest) for s in (first, second)))
            else:
                found = _over_folds(first - second)
            yield _Test(method, other, score, *found)


def _over_folds(differences: Array) -> tuple[float, float]:
    complete = differences[np.isfinite(differences).all(axis=1)]
    if not len(complete):
        return np.nan, np.nan
    return float(complete.mean()), corrected_t_test(complete.mean(axis=0))


def _over_k(first: Array, second: Array) -> tuple[float, float]:
    if len(first) < 2:
        return np.nan, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # equal, constant scores give NaN
        p_value = stats.ttest_ind(first, second).pvalue
    return float(first.mean() - second.mean()), float(np.nan_to_num(p_value, nan=1.0))
