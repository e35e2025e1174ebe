"""Score rows with a fitted model. The estimators, the jobs and the evaluation all come here."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.data.layout import RawBlock
from nmfspark.data.table import quality_counts_to_arrays
from nmfspark.model.assessment import assessment_sums
from nmfspark.model.explanations.measuring import anomaly_scores
from nmfspark.model.explanations.reasons import reasons_for
from nmfspark.model.fitted import Model
from nmfspark.model.row_errors import squared_errors


@dataclass(frozen=True, eq=False)
class ScoredRows:
    embedding: Array  # rows × k
    errors: Array | None  # each row's root mean square error over its observed, scaled cells
    sums: Arrays  # these add up over blocks, and `Assessment` reads the totals
    top_factors: Array | None = None  # each row's segment, from 1
    anomaly_scores: Array | None = None  # the share of training rows that are less unusual
    reasons: pa.Array | None = None  # for each row, a list of (feature, value, expected)


def score_rows(
    model: Model,
    rows: RawBlock,
    *,
    errors: bool = False,
    sums: bool = False,
    explain: bool = False,
    reasons: int = 0,
) -> ScoredRows:
    """Embed rows that are in the user's units. A method without an inverse gives no errors.

    `explain` adds segments and anomaly scores, and `reasons` that many reasons for each row.
    This works in float64, so that a row's result does not depend on its batch. Invalid
    cells raise, except with `sums`, which counts them so that a scan can report them all at once.
    """
    if not sums:
        model.layout.raise_if_invalid(rows.quality_counts)
    errors = errors or (explain and model.require_explanations().projection is None)
    count = rows.values.shape[0]
    embedding = np.empty((count, model.k))
    row_errors = np.empty(count) if errors and model.method.invertible else None
    totals = quality_counts_to_arrays(rows.quality_counts) if sums else {}
    step = model.tile_rows if isinstance(rows.values, np.ndarray) else max(count, 1)
    for start in range(0, count, step):
        span = slice(start, start + step)
        tile = model.scaling.apply(RawBlock(rows.values[span, :], rows.complete))
        embedding[span] = codes = model.embed(tile)
        squares = None
        if row_errors is not None:
            squares = squared_errors(model, tile, codes)
            row_errors[span] = np.sqrt(squares / np.maximum(tile.observed_per_row, 1))
        if sums:
            tile = tile if rows.weights is None else replace(tile, weights=rows.weights[span])
            totals = sum_arrays([totals, assessment_sums(model, tile, squares)])
    top_factors = scores = None
    if explain:
        top_factors = model.require_explanations().segments.top_factors(embedding)
        scores = anomaly_scores(model, rows, embedding, row_errors)
    found = reasons_for(model, rows, embedding, reasons) if reasons else None
    return ScoredRows(embedding, row_errors, totals, top_factors, scores, found)
