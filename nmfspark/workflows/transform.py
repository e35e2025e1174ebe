"""The nightly job: score a table with a stored run, in full or only where it has changed."""

from __future__ import annotations

import json
import logging
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nmfspark.data.inference import resolve
from nmfspark.errors import InputError
from nmfspark.locations import Location
from nmfspark.model.fitted import Model
from nmfspark.model.method import Metric
from nmfspark.spark.engine.ids import require_unique
from nmfspark.spark.engine.scoring import Scores, score_frame
from nmfspark.spark.sources.source import Source
from nmfspark.store import changes
from nmfspark.store.changes import NeedsFullScoring
from nmfspark.store.delta import DeltaTable
from nmfspark.store.folded import staging_in_store
from nmfspark.store.output import output_rows, record_scoring
from nmfspark.store.runs import metric_rows, require_unreserved_names
from nmfspark.store.schemas import RunRow, ScoringRow
from nmfspark.store.tables import Tables, run_concurrently
from nmfspark.workflows.identity import new_id
from nmfspark.workflows.inputs import (
    Data,
    filtered,
    job_session,
    open_source,
    select_rows,
    settings_for,
)
from nmfspark.workflows.publishing import output_table, scorings_of, selection
from nmfspark.workflows.settings import TransformSettings

log = logging.getLogger(__name__)

_ROUNDING = 1e-4
_QUALITY_MESSAGES = {
    "unseen_categories": "value(s) that training never saw were left out of their rows.",
    "unseen_signs": "negative value(s), in features never negative in training, were read as 0.",
}


class DriftError(InputError):
    """The rows fit the model worse than `--max-drift` allows."""


def transform(data: Data = None, **settings: Any) -> ScoringRow:
    """Score `data`, a DataFrame, table name or path, as `nmfspark transform` does.

    The keyword arguments are that command's flags. It returns the row added to `scorings`.
    """
    chosen, frame = settings_for(TransformSettings, data, settings)
    with job_session(chosen, frame) as spark:
        tables = Tables(spark, chosen.store_location)
        run = tables.run(chosen.model or tables.promoted())
        model = tables.model(run.run_id)
        if chosen.max_drift is not None:
            model.method.require_inverse()
        chosen = _with_shape_of(run, chosen)
        numbers = {s.column.casefold() for s in model.layout.inputs if s.kind != "category"}
        source = open_source(spark, chosen, frame, lambda name: name.casefold() in numbers)
        ids = list(dict.fromkeys(resolve(chosen.ids, source.frame.columns, "id column")))
        require_unreserved_names(ids)
        output = output_table(tables, chosen, ids)
        assert output is not None
        scoring = _Job(tables, chosen, run, model, source, ids, output, new_id("score-")).run()
        log.info("%s", _summary(scoring))
        return scoring


def _with_shape_of(run: RunRow, settings: TransformSettings) -> TransformSettings:
    """The ids, and long form, default to the run's."""
    if settings.long:
        return settings
    if not (ids := settings.ids or tuple(run.id_columns)):
        raise InputError(f"Run {run.run_id} had no id. Give --id, so that rows can be joined back.")
    long = json.loads(run.settings)["long"]
    return replace(settings, id=ids, long=long and (*ids, *long[-2:]))


@dataclass(frozen=True)
class _Job:
    tables: Tables
    settings: TransformSettings
    training: RunRow
    model: Model
    source: Source
    ids: list[str]
    output: DeltaTable
    scoring_id: str

    def run(self) -> ScoringRow:
        if self.settings.incremental:
            try:
                return self._score_changes()
            except NeedsFullScoring as reason:
                log.info("Scoring in full, because %s.", reason)
        with self._scores(select_rows(self.source.frame, self.settings), self.ids) as scores:
            if not scores.cached.rows:
                raise InputError("The table has 0 rows, so the output was left as it was.")
            require_unique(scores.cached, scores.keys)
            self._require_little_drift("full", scores)
            scores.cached.verify()
            self.output.replace(self._rows(scores, self.ids))
            return self._record("full", scores)

    def _score_changes(self) -> ScoringRow:
        since, until = self._last_version(), self.source.version
        assert until is not None and self.settings.input is not None
        if since == until:
            return self._record("incremental", None)
        table = DeltaTable(
            self.tables.spark, Location.parse(self.settings.input, bare_is_table=True)
        )
        key_columns = [*self.ids, changes.VERSION]
        with ExitStack() as stack:
            try:
                feed = filtered(changes.between(table, since, until), self.settings.where)
                scores = stack.enter_context(self._scores(changes.new_rows(feed), key_columns))
                departed = changes.removed_rows(feed, self.ids)
                self._require_little_drift("incremental", scores)
                changes.merge(self.output, self._rows(scores, key_columns), departed, self.ids)
            except DriftError:
                raise
            except InputError:  # such as an infinity that a later change has mended
                raise NeedsFullScoring("a changed row could not be scored") from None
            except Exception as error:  # a JVM error's Python class depends on the platform
                changes.raise_if_explained(error)
                raise
            return self._record("incremental", scores)

    def _last_version(self) -> int:
        """The source version that the output reflects, if changes since then are enough."""
        if self.source.version is None:
            raise NeedsFullScoring("the source is not a Delta table")
        if self.settings.long:
            raise NeedsFullScoring("in long form a changed line is only part of a row")
        if self.settings.has_unstable_filter:
            raise NeedsFullScoring("--where depends on the time, on chance or on another table")
        if not (earlier := scorings_of(self.tables, self.output)):
            raise NeedsFullScoring("this output has no earlier scoring")
        last = earlier[-1]
        if last.run_id != self.training.run_id or last.scored_at < self.training.finished_at:
            raise NeedsFullScoring(f"the model has changed: the output came from run {last.run_id}")
        since = last.source_version
        if (
            last.source_table_id != self.source.table_id
            or since is None
            or since > self.source.version
        ):
            raise NeedsFullScoring("the output came from another source")
        if last.selection != selection(self.settings, self.ids):
            raise NeedsFullScoring("--id or --where has changed")
        changes.require_unchanged(self.output, last)
        return since

    def _scores(self, frame: DataFrame, key_columns: list[str]) -> AbstractContextManager[Scores]:
        return score_frame(
            self.model, frame, key_columns, staging_in_store(self.tables, self.scoring_id)
        )

    def _rows(self, scores: Scores, keys: list[str]) -> DataFrame:
        return output_rows(scores.frame(as_columns=True), keys, self.model.k, self.training.run_id)

    def _require_little_drift(self, mode: str, scores: Scores) -> None:
        limit, drift = self.settings.max_drift, self._drift(_figures(scores))
        if limit is not None and drift is not None and drift > limit:
            self._record(mode, scores, status="refused")
            raise DriftError(
                f"The rows' error is {drift:.3g} times the training error, past --max-drift "
                f"{limit:g}. Nothing was published. Check the source, or train again."
            )

    def _drift(self, figures: dict[str, float]) -> float | None:
        if "rms_error" not in figures or self.training.rms_error is None:
            return None
        # An exact fit leaves only rounding, and a ratio of roundings is noise.
        floor = _ROUNDING * self.model.unit
        return max(figures["rms_error"], floor) / max(self.training.rms_error, floor)

    def _record(self, mode: str, scores: Scores | None, status: str = "published") -> ScoringRow:
        figures = _figures(scores)
        drift = self._drift(figures)
        scoring = ScoringRow(
            scoring_id=self.scoring_id,
            run_id=self.training.run_id,
            mode=mode,
            source=self.source.name,
            source_version=self.source.version,
            source_table_id=self.source.table_id,
            selection=selection(self.settings, self.ids),
            output=str(self.output.location),
            rows_scored=int(figures["rows"]),
            rms_error=figures.get("rms_error"),
            training_rms_error=self.training.rms_error,
            drift=drift,
            status=status,
        )
        for name, meaning in _QUALITY_MESSAGES.items():
            if figures.get(name):
                log.info("%s %s", f"{figures[name]:,.0f}", meaning)
        figures |= {} if drift is None else {"drift": drift}
        metrics = [Metric(name, value, "scoring") for name, value in figures.items()]
        rows = metric_rows(self.tables, self.model, metrics)
        keyed = rows.select(F.lit(self.scoring_id).alias("run_id"), "*")
        recorded: ScoringRow = run_concurrently(
            lambda: record_scoring(self.tables, scoring, self.output),
            lambda: self.tables["metrics"].append(keyed, "run_id"),
        )[0]
        return recorded


def _figures(scores: Scores | None) -> dict[str, float]:
    if scores is None or not scores.cached.rows:
        return {"rows": 0}
    unseen = sum(count for (what, _), count in scores.quality_counts.items() if what == "unseen")
    return scores.assessment.figures() | {"rows": scores.cached.rows, "unseen_categories": unseen}


def _summary(scoring: ScoringRow) -> str:
    kind = "changed rows" if scoring.mode == "incremental" else "rows"
    text = f"Scored {scoring.rows_scored:,} {kind} with run {scoring.run_id} into {scoring.output}."
    if scoring.drift is None:
        return text
    return (
        f"{text}\nError {scoring.rms_error:.4g}, against {scoring.training_rms_error:.4g} in "
        f"training: drift {scoring.drift:.3g}."
    )
