"""Give a fitted model its explanations, from the sample that the scan kept."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nmfspark.blocks.matrix import Array, Arrays, dense, row_energy
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.layout import RawBlock
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import ScannedTable, TableStats
from nmfspark.model.explanations.anomalies import AnomalyScale
from nmfspark.model.explanations.distributions import Distributions
from nmfspark.model.explanations.expectations import Expectations
from nmfspark.model.explanations.labels import label_means
from nmfspark.model.explanations.measuring import position_of
from nmfspark.model.explanations.novelty import Novelty
from nmfspark.model.explanations.projection import Projection
from nmfspark.model.explanations.segments import Segments
from nmfspark.model.explanations.state import Explanations
from nmfspark.model.fitted import Model
from nmfspark.model.method import Completing
from nmfspark.model.scoring import score_rows

_MAX_COVARIANCE_FEATURES = 500  # the model keeps a square matrix of this side
_MAX_DENSE_CELLS = 1 << 20  # of the sample, which holds more only if it is mostly zeros
_CHEAP_PASS_CELLS = 1 << 24  # a pass over this many takes a fraction of a second
_CHEAP_SOLVED_CELLS = 1 << 19  # where codes take a solver, a search or several layers
_MAX_SOLVER_WORK, _MIN_ROWS = 1 << 30, 256


def explained(model: Model, table: ScannedTable, *, will_be_scored: bool = False) -> Model:
    """`model` with segments, a scale for anomalies, and what it needs for reasons.

    If the table `will_be_scored`, that pass counts the segments: see `with_segment_sums`.
    Otherwise a small table gets a pass of its own, and a large one the sample's estimates.
    """
    stats, sample = table.stats, table.stats.sample
    assert sample is not None
    weights = sample.weights * (stats.rows / sample.weights.sum())
    values, most = sample.values, _CHEAP_PASS_CELLS
    if model.method.encoding_matrix(model.arrays) is None:
        affordable = _MAX_SOLVER_WORK // model.k**2  # a solver can spend k² on each cell
        most = min(_CHEAP_SOLVED_CELLS, affordable)
        if (cells := sample.cells.sum()) > affordable:
            count = max(int(len(weights) * affordable / cells), _MIN_ROWS)
            some, shares = _thinned(weights / stats.rows, count)
            values, weights = values[some, :], shares * stats.rows
    rows = model.layout.checked(values, Counter())
    model = replace(model, explanations=_from_sample(model, rows, weights, stats))
    is_cheap = stats.cross_products is None and stats.cells <= most
    if is_cheap and not (sample.whole or will_be_scored):
        sums = table.partitions.run(partial(_segment_sums, model), sum_arrays)
        return with_segment_sums(model, sums)
    return model


def with_segment_sums(model: Model, sums: Arrays, label: str | None = None) -> Model:
    """`model` with the sizes, profiles and label's rates that `sums` holds."""
    explanations = model.require_explanations()
    labels, means = label_means(label, sums) if label else ((), None)
    segments = explanations.segments.with_sums(sums)
    explanations = replace(explanations, segments=segments, labels=labels, label_means=means)
    return replace(model, explanations=explanations)


def with_distributions(model: Model, table: ScannedTable) -> Model:
    """`model` with the distribution of each column, which scoring then compares rows with."""
    if model.explanations is None or table.stats.sample is None:
        return model
    found = Distributions.fit(model.layout, table.stats.sample)
    return replace(model, explanations=replace(model.explanations, distributions=found))


def _from_sample(model: Model, rows: RawBlock, weights: Array, stats: TableStats) -> Explanations:
    scaled, shares = model.scaling.apply(rows), weights / weights.sum()
    narrow = scaled.width <= _MAX_COVARIANCE_FEATURES and not isinstance(model.method, Completing)
    scored = score_rows(model, rows, errors=not narrow)
    embedding = scored.embedding
    counts = isinstance(model.scaling, AutoScaling) and model.scaling.is_counts
    baseline = _baseline(model, embedding, shares)
    segments = Segments.fit(baseline, embedding, scaled.values, weights, counts)
    for source, span in model.layout.categories:
        places = np.flatnonzero((segments.features >= span.start) & (segments.features < span.stop))
        if source.width == len(places) == 2:  # the scaling may let the second stand for both
            segments.contrast[:, places[0]] = -segments.contrast[:, places[1]]
    segments = segments.with_sums(segments.sums(rows, segments.top_factors(embedding), weights))

    projection = expectations = variance = None
    if narrow:
        some, own_shares = _thinned(shares, _MAX_DENSE_CELLS // scaled.width)
        raw, constant = dense(rows.values[some, :]), model.scaling.constant
        projection = Projection.fit(model.layout, stats.moments, constant, raw, own_shares)
        expectations = Expectations.fit(raw, dense(scaled.values[some]), own_shares)
    else:
        mean = shares @ scaled.values
        variance = max(float(shares @ row_energy(scaled.values) - mean @ mean), 0)
    position = position_of(model, projection, rows, embedding, scored.errors)
    anomalies = AnomalyScale.fit(position, shares, variance)
    novelty = Novelty.fit(model.layout, rows, weights, stats.rows)
    return Explanations(segments, anomalies, novelty, projection, expectations)


def _thinned(shares: Array, most: int) -> tuple[Array, Array]:
    """The common rows and the first `most` of the others, with shares that still add up to 1."""
    common = shares >= 1 / most
    kept = ~common & (np.cumsum(~common) <= most)
    stands_for = shares[~common].sum() / shares[kept].sum() if kept.any() else 1.0
    rows = np.flatnonzero(common | kept)
    return rows, np.where(common, shares, shares * stands_for)[rows]


def _baseline(model: Model, embedding: Array, shares: Array) -> Array:
    """0 for codes that are amounts of parts. Other codes only compare about their means."""
    are_amounts = model.has_components and not model.method.lifts_codes and embedding.min() >= 0
    baseline = np.zeros(model.k) if are_amounts else shares @ embedding
    baseline[model.output.dead] = np.inf
    return baseline


def _segment_sums(model: Model, partition: Iterator[PackedBlock]) -> Arrays:
    segments = model.require_explanations().segments
    blocks = (packed.as_rows(model.absent) for packed in partition)
    return sum_arrays(
        segments.sums(rows, segments.top_factors(score_rows(model, rows).embedding), rows.weights)
        for rows in blocks
    )
