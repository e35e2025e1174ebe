"""Fit every method at every k, score each embedding on every fold, and gather the results."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from nmfspark.blocks.matrix import Array, Matrix
from nmfspark.data.scaled_table import scale_observed_cells
from nmfspark.data.table import ScannedTable
from nmfspark.evaluation.chance import chance_levels
from nmfspark.evaluation.names import CHANCE, FIT, OK, SCORERS, UNREDUCED, ScoreName
from nmfspark.evaluation.scores import Fold, Score
from nmfspark.evaluation.significance import Results, gains, significance
from nmfspark.evaluation.splits import FOLDS, SampledRows, as_rows, without_labels
from nmfspark.model.assessment import Assessment
from nmfspark.model.fitting import fit_model
from nmfspark.model.metric_row import MetricRow
from nmfspark.model.scoring import score_rows
from nmfspark.model.settings import FitSettings

log = logging.getLogger(__name__)

Task: TypeAlias = Callable[[], list[Score]]
Runner: TypeAlias = Callable[[Sequence[Task]], list[list[Score]]]
# Given a mask over the sample: the table without those rows, or any other row of their groups
TableWithout: TypeAlias = Callable[[Array], AbstractContextManager[ScannedTable]]
Candidate: TypeAlias = tuple[str, int]  # a method, with any settings that are compared, and k

_MAX_QUEUED_BYTES = 32 << 20  # of embeddings, which are sent to Spark inside their tasks


def in_this_process(tasks: Sequence[Task]) -> list[list[Score]]:
    return [task() for task in tasks]


@dataclass
class Comparison:
    fits: Mapping[Candidate, FitSettings]
    sample: SampledRows
    table_without: TableWithout
    run: Runner = in_this_process
    scorers: Sequence[str] = SCORERS
    as_thesis: bool = False
    with_unreduced: bool = True
    scale: str = "standard"  # of the unreduced table, whose neighbours every fit should keep
    seed: int = 0
    extra_labels: int = 0  # how many rows outside the sample have a label
    # Each candidate's scores, fold after fold
    found: dict[Candidate, list[Score]] = field(default_factory=lambda: defaultdict(list))
    _queued: list[tuple[Candidate, Task]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.folds = self.sample.folds()

    def metrics(self) -> list[MetricRow]:
        tables: Any = self._training_tables()
        with closing(tables):
            for table, folds in tables:
                self._fit_and_score(table, folds)
        return summarised(self.found, self.seed, self.as_thesis) + self._chance()

    def _chance(self) -> list[MetricRow]:
        tested = self.sample[np.flatnonzero(self.folds == 0)] if self.as_thesis else self.sample
        levels = {} if tested.labels is None else chance_levels(tested.labels, tested.weights)
        return [
            MetricRow(UNREDUCED, None, f"{CHANCE}_{name}", float(level), CHANCE, status=OK)
            for name, level in levels.items()
        ]

    def _training_tables(self) -> Iterator[tuple[ScannedTable, Sequence[int]]]:
        """Each table that reducers are fitted on, with the folds that those fits are scored on."""
        rows, count = self.sample.table_rows, self.folds.max() + 1
        nothing = np.zeros(len(self.sample), bool)
        if self.as_thesis:
            with self.table_without(nothing) as table:
                yield table, [0]
            return
        if FOLDS * len(self.sample) <= rows:  # hold out the whole sample, and fit only once
            with self.table_without(~nothing) as table:
                # Whole groups remove more rows.
                if FOLDS * (rows - _fitted_rows(table)) <= rows:
                    yield table, range(count)
                    return
        for fold in range(count):
            with self.table_without(self.folds == fold) as table:
                yield table, [fold]

    def _fit_and_score(self, table: ScannedTable, folds: Sequence[int]) -> None:
        which = f" for fold {folds[0] + 1}" if len(folds) == 1 and not self.as_thesis else ""
        log.info(
            "Fitting %d model(s) on %s rows%s.", len(self.fits), f"{_fitted_rows(table):,}", which
        )
        scaled = self._scaled(table, self.scale)
        original = self._scaled(table, "none") if self.as_thesis else scaled
        labels, weights, seed = self.sample.labels, self.sample.weights, self.seed
        test_folds = [
            Fold(original, labels, self.folds == fold, self.scorers, seed, self.as_thesis, weights)
            for fold in folds
        ]
        if self.with_unreduced:
            self._queue((UNREDUCED, table.layout.width), test_folds, scaled)
        queued_bytes, unlabelled = 0, without_labels(table)
        for candidate, fit in self.fits.items():
            try:
                has_label = table.layout.label and fit.method.label_to_read("label", "--label")
                own = table if has_label else unlabelled
                embedding, figures = self._embed(own, fit, np.isin(self.folds, folds))
            except Exception as error:  # one method's failure must not cost the others' results
                self.found[candidate] += [s for fold in test_folds for s in fold.failed(error)]
                continue
            self.found[candidate] += figures
            self._queue(candidate, test_folds, embedding)
            if (queued_bytes := queued_bytes + embedding.nbytes) > _MAX_QUEUED_BYTES:
                self._run_queued()
                queued_bytes = 0
        self._run_queued()

    def _scaled(self, table: ScannedTable, scale: str) -> Matrix:
        if table.layout.absent == "missing":  # an absent cell stands at its column's mean
            scaling = scale_observed_cells(table, scale).scaling
        else:
            _, scaling, _ = table.scaled(scale, centred=False)
        return scaling.apply(as_rows(self.sample.values, table.layout.absent)).values

    def _embed(
        self, table: ScannedTable, fit: FitSettings, is_test: Array
    ) -> tuple[Array, list[Score]]:
        started = time.perf_counter()
        model, _ = fit_model(table, fit)
        figures = [Score(FIT, "seconds", value=time.perf_counter() - started)]
        if table.layout.label:
            figures.append(Score(FIT, "extra_labels", value=self.extra_labels))
        embedding = np.empty((len(self.sample), model.k), np.float32)
        is_test = is_test | self.as_thesis
        # The test rows come last, so that the error below is theirs.
        for rows in filter(len, map(np.flatnonzero, (~is_test, is_test))):
            part = self.sample[rows]
            block = as_rows(part.values, table.layout.absent, weights=part.weights)
            scored = score_rows(model, block, errors=True, sums=True)
            embedding[rows] = scored.embedding
        if not np.isfinite(embedding).all():
            raise ValueError("its embedding is not finite")
        if (error := Assessment(model, scored.sums).figures().get("relative_error")) is not None:
            figures.append(Score(FIT, "relative_error", value=error))
        return embedding, figures

    def _queue(self, candidate: Candidate, folds: Sequence[Fold], embedding: Matrix) -> None:
        reduced = candidate[0] != UNREDUCED
        self._queued += [(candidate, partial(fold.scores, embedding, reduced)) for fold in folds]

    def _run_queued(self) -> None:
        queued, self._queued = self._queued, []
        results = self.run([task for _, task in queued]) if queued else []
        for (candidate, _), scores in zip(queued, results, strict=True):
            self.found[candidate] += scores


def _fitted_rows(table: ScannedTable) -> int:
    return int(table.stats.weighted_rows or table.stats.rows)


def summarised(found: dict[Candidate, list[Score]], seed: int, as_thesis: bool) -> list[MetricRow]:
    """Each score's mean over the folds, and the tests. One failed fold fails the score."""
    rows, split = [], "all" if as_thesis else "test"
    results: dict[str, Results] = defaultdict(lambda: defaultdict(dict))
    for (method, k), scores in found.items():
        by_score = defaultdict(list)
        for score in scores:
            by_score[score.stage, score.name, score.scorer, score.epoch].append(score)
        for (stage, name, scorer, epoch), folds in by_score.items():
            values = np.array([fold.value for fold in folds], float)
            row = MetricRow(
                method, k, name, float(values.mean()), stage, epoch, split, seed, scorer
            )
            status = next((fold.status for fold in folds if fold.status != OK), OK)
            rows.append(replace(row, value=row.value if status == OK else None, status=status))
            if stage != FIT and epoch is None:
                results[method][ScoreName(stage, scorer or "", name)][k] = values
    return (
        rows + significance(results, seed, as_thesis) + ([] if as_thesis else gains(results, seed))
    )
