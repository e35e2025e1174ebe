"""What a report shows, held on the driver. Its size does not grow with the table's rows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from nmfspark.blocks.matrix import Array
from nmfspark.evaluation.names import LEVEL, UNREDUCED, ScoreName
from nmfspark.evaluation.ranking import Ranking
from nmfspark.model.auto_k import RANK_ERROR
from nmfspark.model.fitted import Model
from nmfspark.store.schemas import DriftRow, EvaluationRow, RunRow, ScoringRow, Status


def named(metrics: pd.DataFrame, name: str) -> pd.DataFrame:
    """The metrics of one name that have a value."""
    return metrics[(metrics["name"] == name) & metrics["value"].notna()]


def rank_curve(metrics: pd.DataFrame) -> pd.Series:
    """The error on held-out cells, for k = 1, 2, ...; empty unless k was "auto"."""
    return named(metrics, RANK_ERROR).groupby("k")["value"].mean()


@dataclass(frozen=True, eq=False, repr=False)
class EmbeddingSample:
    """Rows drawn uniformly, by a seeded hash of their ids."""

    embedding: Array
    errors: Array | None  # None for a method without an inverse
    labels: pd.Series | None  # text, named after the column
    labels_are_numbers: bool = False
    seed: int = 0


class WorstRow(NamedTuple):
    keys: list[str | None]  # as text
    error: float
    feature: str | None = None  # with the largest residual; None once the run's input is gone
    share: float = 0.0  # its share of the squared error; negative if the model overestimates it


@dataclass(frozen=True, eq=False, repr=False)
class RunData:
    row: RunRow
    loadings: pd.DataFrame | None  # None for a method without components
    metrics: pd.DataFrame
    sample: EmbeddingSample
    keys: list[str]  # the id and label columns
    worst: Sequence[WorstRow]
    runs: Sequence[RunRow] = ()  # the store's, oldest first
    scorings: Sequence[ScoringRow] = ()
    model: Model | None = None
    changes: Sequence[DriftRow] = ()  # of `last_scoring`: its worst columns and segments, by rank

    @property
    def losses(self) -> pd.DataFrame:
        losses = named(self.metrics, "loss").dropna(subset="epoch")
        return losses.fillna({"stage": "epochs", "split": "all"})

    @property
    def same_lineage(self) -> list[RunRow]:
        """This run, its parents and its refits. Only their errors are comparable."""
        return [run for run in self.runs or [self.row] if run.lineage == self.row.lineage]

    @property
    def drifts(self) -> list[ScoringRow]:
        """The scorings by those runs that measured a drift, oldest first."""
        run_ids = {run.run_id for run in self.same_lineage}
        measured = (row for row in self.scorings if row.run_id in run_ids and row.drift is not None)
        return sorted(measured, key=lambda row: row.scored_at)

    @property
    def last_scoring(self) -> ScoringRow | None:
        """This run's latest scoring that measured a drift, or was refused."""
        own = (row for row in self.scorings if row.run_id == self.row.run_id)
        judged = (row for row in own if row.drift is not None or row.status == Status.REFUSED)
        return max(judged, key=lambda row: row.scored_at, default=None)

    def __repr__(self) -> str:
        return f"RunData({self.row.run_id!r})"


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationData:
    row: EvaluationRow
    metrics: pd.DataFrame

    @property
    def methods(self) -> list[str]:
        return list(json.loads(self.row.methods))

    @cached_property
    def order(self) -> Ranking:
        return Ranking(self.metrics)

    @property
    def ranking(self) -> pd.DataFrame:
        return self.order.table

    @property
    def ranked(self) -> pd.DataFrame:
        """The ranking without the unreduced data and the fits that failed."""
        return self.ranking.dropna(subset="rank")

    def unreduced(self, score: str) -> float | None:
        values = self.ranking.loc[self.ranking["method"] == UNREDUCED, score].dropna()
        return float(values.iloc[0]) if len(values) else None

    def against_k(self, score: str) -> pd.DataFrame:
        """k × methods, in the order in which they were given."""
        table = self.ranked.pivot(index="k", columns="method", values=score)
        return table.reindex(columns=self.methods).dropna(axis=1, how="all")

    @cached_property
    def wins(self) -> pd.DataFrame:
        """In how many scores the row's method is significantly better than the column's."""
        tested = named(self.metrics, "p_value")
        order = dict.fromkeys([*self.ranked["method"], *self.methods, UNREDUCED])
        methods = [name for name in order if name in set(tested["method"])]
        wins = named(self.metrics, "significant_wins").merge(
            tested[["method", "scorer"]].drop_duplicates()
        )
        table = wins.pivot(index="method", columns="scorer", values="value")
        return table.reindex(index=methods, columns=methods)

    def p_values(self, method: str, other: str) -> pd.DataFrame:
        tested = named(self.metrics, "p_value")
        return tested[(tested["method"] == method) & (tested["scorer"] == other)]

    def differing_scores(self, method: str, other: str) -> list[ScoreName]:
        """The scores in which the two methods differ significantly."""
        scores = self.metrics[list(ScoreName._fields)].fillna("").to_numpy()
        by_text = {str(score): score for score in map(ScoreName._make, scores)}
        tests = self.p_values(method, other)
        return [by_text[text] for text in tests.loc[tests["value"] < LEVEL, "split"]]

    def __repr__(self) -> str:
        return f"EvaluationData({self.row.run_id!r})"
