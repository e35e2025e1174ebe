"""A finished run, and the summary of it that a person reads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nmfspark.data.table import TableStats
from nmfspark.errors import quoted_list
from nmfspark.model.column_drift import figure_text
from nmfspark.model.explanations.descriptions import descriptions
from nmfspark.model.explanations.effects import MEANING, effect_texts
from nmfspark.model.explanations.labels import labels_to_show
from nmfspark.model.fitted import NEEDS_REFIT, Model, factor_names
from nmfspark.model.method import Metric, Training
from nmfspark.model.overview import as_html, factor_lines
from nmfspark.spark.engine.scoring import Scores
from nmfspark.spark.model import ReducerModel
from nmfspark.store.schemas import RunRow
from nmfspark.store.store import Store
from nmfspark.workflows.settings import TrainSettings

_MAX_CHOSEN_ROWS = 12
_MAX_SEGMENTS = 30


@dataclass(frozen=True, repr=False)
class Run:
    """What `train` returns. `row` is its row of the `runs` table."""

    row: RunRow
    fitted: Model
    settings: TrainSettings
    notes: Sequence[str] = ()
    metrics: Sequence[Metric] = ()
    promoted: str | None = None  # another run, to which the output was left

    @property
    def run_id(self) -> str:
        return self.row.run_id

    @property
    def model(self) -> ReducerModel:
        return ReducerModel.of(self.fitted)

    @property
    def store(self) -> Store:
        return Store(self.settings.store)

    def __repr__(self) -> str:
        return f"Run({self.run_id!r}, method={self.row.method!r}, k={self.row.k})"

    def __str__(self) -> str:
        sections = [
            _aligned(self._segments()),
            _aligned(self._effects()),
            "\n".join(self.notes),
            _aligned(self._facts()),
            _aligned(self._places()),
        ]
        return "\n\n".join(filter(None, sections))

    def _repr_html_(self) -> str:
        effects = as_html(self._effects()) if self._effects() else ""
        facts = as_html({**self._facts(), **self._places()}, self.notes)
        return as_html(self._segments()) + effects + facts

    def _effects(self) -> dict[str, str]:
        texts = effect_texts(self.fitted)[:_MAX_SEGMENTS]
        made_of = factor_lines(self.fitted).items() if texts else ()
        lines = {name: f"{text} ({loadings})" for (name, loadings), text in zip(made_of, texts)}
        return {"Effects": f"of {MEANING}:"} | lines if lines else {}

    def _segments(self) -> dict[str, str]:
        return segment_lines(self.fitted, self.row.label)

    def _facts(self) -> dict[str, object]:
        row = self.row
        epochs = f" after epoch {row.epochs} on all rows" if row.epochs else ""
        return {
            "Run": f"{row.run_id} ({row.method}, k = {row.k})",
            "Rows": f"{row.rows:,}, with {row.features:,} features",
            "Error": row.relative_error is not None and self._error(row.relative_error),
            "Stopped": f"{row.stop_reason}{epochs}",
            "Parent": row.parent_run_id and f"{row.parent_run_id}{self._match()}",
        }

    def _error(self, error: float) -> str:
        whole = "sum of squares" if self.fitted.scale == "none" else "variance"
        kept = max(0, 1 - error**2)
        return f"{error:.4f}, relative: the factors keep {kept:.1%} of the scaled table's {whole}"

    def _places(self) -> dict[str, object]:
        store, *tables = self.settings.locations()
        left = f" was left to the promoted run, {self.promoted}. Promote this one to use it."
        return {
            "Store": f"{store} (runs, folded, factors, embeddings, profiles, metrics)",
            "Output": self.settings.output and f"{tables[-1]}{left if self.promoted else ''}",
        }

    def _match(self) -> str:
        cosines = [metric.value for metric in self.metrics if metric.name == "parent_similarity"]
        return (
            f"; each factor matches the parent's with cosine ≥ {min(cosines):.3f}"
            if cosines
            else ""
        )


def segment_lines(model: Model, label: str | None) -> dict[str, str]:
    """For each factor: its name and description, its share of the rows, stability and label."""
    if model.explanations is None:
        return factor_lines(model) | {"Segments": NEEDS_REFIT}
    shares, lines = model.explanations.segments.shares, {}
    labels = _label_figures(model, label)
    for at, (factor, text) in enumerate(zip(factor_names(_MAX_SEGMENTS), descriptions(model))):
        stability = "" if model.stabilities is None else f", stability {model.stabilities[at]:.2f}"
        name = f"{given}: " if (given := model.given_names[at]) else ""
        lines[factor] = f"{name}{text} ({shares[at]:.1%} of rows{stability}){labels[at]}"
    if model.k > _MAX_SEGMENTS:
        lines["..."] = f"{model.k - _MAX_SEGMENTS} more, in the table profiles"
    return lines


def _label_figures(model: Model, label: str | None) -> list[str]:
    explanations, texts = model.require_explanations(), [""] * model.k
    if (means := explanations.label_means) is not None:
        for segment, at in enumerate(labels_to_show(label, explanations.labels, means)):
            name, mean = explanations.labels[at], means[segment, at]
            text = f"mean {name} {figure_text(mean)}" if name == label else f"{mean:.0%} {name}"
            if not math.isnan(mean):  # a segment may have no labelled row
                texts[segment] = f"; {text}"
    return texts


def notes_on(training: Training, scores: Scores) -> list[str]:
    notes = list(training.notes)
    if skewed := scores.assessment.skewed_features(scores.cached.rows):
        notes.append(
            f"A handful of rows give most of the variance of {quoted_list(skewed)}. For "
            "amounts and counts, try --scale auto."
        )
    if chosen := scores.chosen_rows():
        notes.append(f"Rows chosen: {quoted_list(chosen, _MAX_CHOSEN_ROWS)}.")
    return notes


def notes_on_weights(weight: str | None, stats: TableStats, rows: int) -> list[str]:
    if stats.weighted_rows is None:
        return []
    note = f"The fit, its error and the segments weigh each row by {weight!r}."
    unfitted = rows - stats.weighted_rows
    return [f"{note} {unfitted:,} row(s) of weight 0 were only scored." if unfitted else note]


def _aligned(pairs: Mapping[str, object]) -> str:
    width = max(map(len, pairs), default=0) + 2
    return "\n".join(f"{name:<{width}}{text}" for name, text in pairs.items() if text)
