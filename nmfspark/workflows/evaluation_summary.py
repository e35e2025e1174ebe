"""A finished evaluation, and the summary of it that a person reads."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nmfspark.evaluation.headline import headline
from nmfspark.evaluation.names import LEVEL, OK, SIGNIFICANCE
from nmfspark.evaluation.ranking import Ranking, scale_note
from nmfspark.model.metric_row import MetricRow
from nmfspark.store.schemas import EvaluationRow, as_table
from nmfspark.workflows.evaluate_settings import EvaluateSettings

_MAX_FAILURES = 8
_PROTOCOLS = {
    "held-out": "each by models that were fitted without it",
    "thesis": "as the thesis does, by reducers that were fitted on them too",
}


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """What `evaluate` returns. `row` and `metrics` are what it stored."""

    row: EvaluationRow
    metrics: pd.DataFrame
    settings: EvaluateSettings

    @staticmethod
    def of(row: EvaluationRow, rows: Iterable[MetricRow], settings: EvaluateSettings) -> Evaluation:
        return Evaluation(row, as_table(MetricRow, rows).to_pandas(), settings)

    @property
    def run_id(self) -> str:
        return self.row.run_id

    @property
    def ranking(self) -> pd.DataFrame:
        return Ranking(self.metrics).table

    @property
    def train_settings(self) -> dict[str, Any]:
        """The keywords with which `nmfspark.train` fits the first row of the ranking."""
        best = self.ranking.iloc[0]
        return self.settings.train_settings(best["method"], int(best["k"]))

    def __repr__(self) -> str:
        return f"Evaluation({self.run_id!r}, methods={self.row.methods}, k={self.row.ks})"

    def __str__(self) -> str:
        row, ranking = self.row, Ranking(self.metrics)
        table = ranking.table.astype({"rank": "string"}).fillna({"rank": ""})
        sections = [
            f"Evaluation {row.run_id}: {row.rows:,} rows × {row.features:,} features.\n"
            f"Scored {row.sample_rows:,} rows, {_PROTOCOLS[row.protocol]}.",
            "\n".join(headline(ranking, row.label) or ()),
            table.to_string(index=False, na_rep="", float_format="{:.3f}".format),
            textwrap.fill(f"{ranking.rule} {scale_note(row.settings)}", 100),
            self._wins(),
            self._failures(),
            f"Store  {self.settings.store_location} (evaluations, metrics)",
            self._command(),
        ]
        return "\n\n".join(filter(None, sections))

    def _command(self) -> str:
        has_secret = any(str(place) != place.text for place in self.settings.locations())
        note = ", with the credentials in Spark's configuration" if has_secret else ""
        return f"To train the winner{note}:\n{self.row.command}" if self.row.command else ""

    def _wins(self) -> str:
        wins = self.metrics[self.metrics["name"] == "significant_wins"]
        if wins.empty:
            return ""
        table = wins.pivot(index="method", columns="scorer", values="value")
        numbers = range(1, len(table) + 1)  # names may be too long to head the columns
        table = table.set_axis(numbers, axis=1)
        table = table.set_axis([f"{n} {name}" for n, name in zip(numbers, table.index)])
        text = table.to_string(na_rep="", float_format="{:.0f}".format)
        return (
            f"Scores in which the row's method beats the column's at p < {LEVEL}, scorer for "
            f"scorer, by the {self.row.test}:\n{text}"
        )

    def _failures(self) -> str:
        rows = self.metrics
        rows = rows[(rows["status"] != OK) & (rows["stage"] != SIGNIFICANCE)]
        lines = [
            f"{row.method}, k = {row.k:.0f}{f', {row.scorer}' if pd.notna(row.scorer) else ''}: "
            f"{row.status}"
            for row in rows.drop_duplicates(["method", "k", "status"]).itertuples()
        ]
        if (more := len(lines) - _MAX_FAILURES) > 0:
            lines[_MAX_FAILURES:] = [f"... and {more} more, in the metrics table."]
        return "\n".join(lines)
