"""An evaluation's metrics as one ranked table."""

import json
from functools import cached_property

import pandas as pd

from nmfspark.errors import in_words
from nmfspark.evaluation.chance import USUAL_LEVELS
from nmfspark.evaluation.names import (
    CHANCE,
    CLUSTERING,
    FIT,
    OK,
    PREDICTION_SCORES,
    SPELT,
    STRUCTURE,
    UNREDUCED,
)

AS_GOOD = 0.005  # predictions that are this close count as equal
_STAGES = PREDICTION_SCORES | {
    "trustworthiness": STRUCTURE,
    "continuity": STRUCTURE,
    "ari": CLUSTERING,
    "relative_error": FIT,
    "seconds": FIT,
}
_BY_PLACE = ("trustworthiness", "continuity", "ari")
_KEYS = ["method", "k"]


class Ranking:
    """`table` has one row per method and k, best first.

    A score that nothing has is left out. The unreduced data, and a fit that failed, have no rank.
    """

    def __init__(self, metrics: pd.DataFrame) -> None:
        self.metrics = metrics
        self._scores = scores = _scores(metrics)
        self._reduced = scores[scores["method"] != UNREDUCED]
        self.prediction = next((name for name in PREDICTION_SCORES if name in scores), None)
        wanted = [name for name in (self.prediction, *_BY_PLACE) if name and name in scores]
        self.at_chance = [n for n in wanted if self._reduced[n].max() <= self.chance_level(n)]
        self._by_place = [n for n in _BY_PLACE if n in wanted and n not in self.at_chance]
        self._first = None if self.prediction in self.at_chance else self.prediction

    def chance_level(self, score: str) -> float:
        stored = self.metrics.loc[self.metrics["name"] == f"{CHANCE}_{score}", "value"]
        return float(next(iter(stored), USUAL_LEVELS.get(score, 0.0)))

    @cached_property
    def table(self) -> pd.DataFrame:
        fitted = self._reduced.dropna(how="all", subset=[n for n in _STAGES if n in self._scores])
        places = fitted[self._by_place].rank(ascending=False, na_option="bottom")
        order = places.mean(axis=1).fillna(0)
        if self._first:
            predictions = fitted[self._first]
            capped = predictions.clip(upper=predictions.max() - AS_GOOD)
            order += capped.rank(method="dense", ascending=False, na_option="bottom") * len(fitted)
        table = self._scores.copy()
        table.insert(0, "rank", order.rank(method="min").reindex(table.index).astype("Int64"))
        return table.sort_values(["rank", "k"], kind="stable", ignore_index=True)

    @property
    def rule(self) -> str:
        """How the rows were ordered, in words."""
        sentences, places = [], f"the mean of their places in {_listed(self._by_place)}"
        if self._first:
            sentences.append(f"Rows are ranked by {_listed([self._first])}.")
            if self._by_place:
                sentences.append(f"Those within {AS_GOOD} of the best are ordered by {places}.")
        elif self._by_place:
            sentences.append(f"Rows are ranked by {places}.")
        if self.at_chance:
            sentences.append(f"Not counted, as every row is at chance: {_listed(self.at_chance)}.")
        if best := [name for name in PREDICTION_SCORES if name in self._scores]:
            sentences.append(f"Each row has its best scorer's {_listed(best)}.")
        if "ari" in self._scores:
            sentences.append("ARI is the mean over the clusterers that worked in every row.")
        return " ".join(sentences)


def scale_note(settings: str) -> str:
    """A caution if an evaluation with these stored settings compares scales."""
    scales = json.loads(settings).get("scale")  # version 0.1.0 stored one, as text
    if not isinstance(scales, list) or len(set(scales)) == 1:
        return ""
    return (
        "Neighbours are compared with the table under the scale auto, which favours that scale. "
        "Relative errors are each in their own scale."
    )


def _scores(metrics: pd.DataFrame) -> pd.DataFrame:
    scores = metrics[metrics["stage"].isin(_STAGES.values())].astype({"k": int, "value": float})
    failed = (scores["status"] != OK).groupby([scores["method"], scores["k"]], sort=False).sum()
    table = pd.DataFrame(index=failed.index)
    for name, stage in _STAGES.items():
        rows = scores[(scores["name"] == name) & (scores["stage"] == stage)]
        if (rows := rows[rows["status"] == OK]).empty:
            continue
        by_scorer = rows.fillna({"scorer": ""}).pivot_table("value", _KEYS, "scorer")
        if name in PREDICTION_SCORES:
            table[name] = by_scorer.max(axis=1)
            if "scorer" not in table:
                table["scorer"] = by_scorer.idxmax(axis=1)
        else:  # only scorers that worked in every row, so that failing a hard one is no gain
            table[name] = by_scorer.dropna(axis=1).mean(axis=1)
    return table.assign(failed=failed).reset_index()


def _listed(scores: list[str]) -> str:
    return in_words(SPELT.get(name, name) for name in scores)
