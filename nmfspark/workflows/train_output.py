"""`train --output`: publish a run's own scores, through the same gate as any scoring."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from nmfspark.data.inference import is_row_label
from nmfspark.errors import InputError
from nmfspark.model.drift import ColumnProfile, Profile
from nmfspark.model.fitted import Model
from nmfspark.spark.engine.scoring import Scores, score_frame
from nmfspark.spark.sources.source import Source
from nmfspark.store.folded import staging_in_store
from nmfspark.store.output import Output, output_rows, record_scoring
from nmfspark.store.schemas import Mode, RunRow, ScoringRow
from nmfspark.store.tables import Tables
from nmfspark.workflows.gate import objections
from nmfspark.workflows.identity import changed_settings, new_id
from nmfspark.workflows.lineage import SELECTION
from nmfspark.workflows.publishing import Refused, refusal, selection, training_profile
from nmfspark.workflows.settings import TrainSettings


@dataclass
class TrainOutput:
    """It does nothing if there is no `output`, or if another run is promoted."""

    tables: Tables
    settings: TrainSettings
    source: Source
    run_id: str
    ids: Sequence[str]
    output: Output | None
    promoted: str | None = None  # another run

    def __post_init__(self) -> None:
        self.scoring = ScoringRow(
            scoring_id=new_id("score-"),
            run_id=self.run_id,
            mode=Mode.TRAINING,
            source=self.source.name,
            source_version=self.source.version,
            source_table_id=self.source.table_id,
            selection=selection(self.settings, self.ids),
            output=str(self.output),
        )

    @contextmanager
    def recording_refusals(self) -> Iterator[None]:
        """A first job that is refused writes nothing, so only an existing output has a record."""
        try:
            yield
        except InputError as error:
            if self.output and self.output.ids:
                record_scoring(self.tables, refusal(self.scoring, error), self.output)
            raise

    def check(self, run: RunRow, profile: Profile, runs: Sequence[RunRow]) -> None:
        """Compare the run's rows with those of the run that the output holds."""
        if self.output and (promoted := self.tables.promoted()) not in (None, run.run_id):
            self.output, self.promoted = None, promoted
        if not (output := self.output):
            return
        self.scoring = replace(
            self.scoring,
            rows_scored=run.rows,
            rms_error=run.rms_error,
            training_rms_error=run.rms_error,
            lineage=run.lineage,
        )
        before = None
        if old := next((each for each in runs if each.run_id == output.run_id), None):
            before = training_profile(old, lambda: self.tables.model(old.run_id))
            if not SELECTION.intersection(changed_settings(old.settings, run.settings)):
                # A column that is null throughout may have no numeric type, and so be left out.
                # pandas' row labels, which version 0.1.0 took, are left out on purpose.
                names = (name for name in self.source.frame.columns if not is_row_label(name))
                left_out = dict.fromkeys(names, ColumnProfile(0, 0))
                profile = replace(profile, columns=left_out | profile.columns)
            elif self.settings.long:
                before = None  # other terms were chosen
        found = objections(
            profile, before, rows_before=output.rows, rows_after=run.rows, force=self.settings.force
        )
        Refused.raise_for(found, can_force=not profile.not_finite)

    def publish(self, scores: Scores) -> None:
        if output := self.output:
            explanations = output.explanations_for(scores.model, self.ids, self.settings.reasons)
            output.table.replace(output_rows(scores, self.ids, self.run_id, explanations))
            output.show_names(scores.model)
            record_scoring(self.tables, self.scoring, output)

    def publish_if_pending(
        self, run: RunRow, model: Model, runs: Sequence[RunRow], rows: DataFrame
    ) -> None:
        """For a retry of a finished run on the same `rows`. It must not undo a later scoring."""
        last = self.output and self.tables.publications().get(str(self.output))
        if not self.output or (last and last.scored_at > run.finished_at):
            return
        self.check(run, training_profile(run, lambda: model), runs)
        if self.output:  # `embeddings` lacks the explanations, so the rows are scored again
            staging = staging_in_store(self.tables, self.scoring.scoring_id)
            with score_frame(model, rows, self.ids, staging, self.settings.reasons) as scores:
                scores.cached.verify()
                self.publish(scores)
