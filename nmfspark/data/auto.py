"""Build the `auto` and `counts` scalings from what the scan gathered, and say what was decided."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import (
    Array,
    SparseRows,
    cells_of,
    elementwise,
    per_cell,
    reciprocal,
    row_energy,
    with_data,
)
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.column_rules import Decisions
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Moments, mean_of
from nmfspark.data.row_sample import RowSample
from nmfspark.data.scaling import Scaling, constant_columns
from nmfspark.errors import quoted_list

_OUTGROWN = 5.0  # a refit decides anew for a column whose scaled size is off by this factor


def auto_scaling(
    decided: Decisions,
    counts: bool,
    centred: bool,
    moments: Moments,
    sample: RowSample,
    layout: FeatureLayout,
) -> AutoScaling:
    constant, implied = constant_columns(moments), np.zeros(layout.width, bool)
    for source, span in layout.categories:
        if source.width == 2 and not counts:
            implied[span.start] = True
    scaling = AutoScaling(
        moments.mean,
        decided.origin,
        np.where(constant | implied, 0, decided.spread),
        constant,
        moments.count,
        origin=decided.origin,
        tail=np.where(constant, 0, decided.tail),
        weight=decided.weight,
        lowest=np.nan_to_num(moments.lowest),
        highest=np.nan_to_num(moments.highest),
        implied=implied,
        counts=np.full(layout.width, counts),
    )
    if not scaling.is_linear:  # the scan has the mean of x, and only the sample that of g(x)
        mean = scaling.origin + _column_means(scaling, sample, power=1) * scaling.spread
        scaling = replace(scaling, mean=np.where(scaling.tail > 0, mean, moments.mean))
    return replace(scaling, shift=scaling.mean) if centred else scaling


def inherited(
    parent: AutoScaling,
    parent_features: list[str],
    fresh: AutoScaling,
    features: list[str],
    sample: RowSample,
) -> tuple[Decisions, list[str]]:
    """The parent's decisions where they still suit the column, and the columns where they do not.

    Features that are new, or were constant, take the `fresh` decisions.
    """
    position = {name: index for index, name in enumerate(parent_features)}
    places = np.array([position.get(name, -1) for name in features])
    before = parent.select(places)
    known = (places >= 0) & (before.spread > 0) & (fresh.spread > 0)
    old, new = (_column_means(each, sample, power=2) for each in (before, fresh))
    outgrown = known & ((old > _OUTGROWN**2 * new) | (new > _OUTGROWN**2 * old))
    kept = known & ~outgrown
    decided = (np.where(kept, getattr(before, n), getattr(fresh, n)) for n in Decisions._fields)
    return Decisions(*decided), [features[index] for index in np.flatnonzero(outgrown)]


def sample_block(scaling: Scaling, sample: RowSample, dtype: type = np.float64) -> Block:
    complete = not np.isnan(cells_of(sample.values)).any()
    return replace(scaling.apply(RawBlock(sample.values, complete), dtype), weights=sample.weights)


def with_even_rows(block: Block) -> Block:
    """Rows of similar length, so that no large customer or long text gets a factor to itself.

    A row keeps the cube root of its length, as a longer row is a little more reliable.
    """
    values = elementwise(block.values, lambda cells: np.maximum(cells, 0))
    gain = reciprocal(np.cbrt(row_energy(values)))  # length to the power of -2/3
    if isinstance(block.values, np.ndarray):
        return replace(block, values=block.values * gain[:, None])
    stored = block.values.stored  # counts are not centred here, so the fill is 0
    scaled = with_data(stored, stored.data * per_cell(stored, gain))
    return replace(block, values=SparseRows(scaled, block.values.fill))


def scaling_notes(scaling: AutoScaling, features: list[str]) -> list[str]:
    """The decisions as sentences, for the summary."""
    names, used = np.array(features, object), scaling.spread > 0
    if scaling.is_counts:
        return ["Scaled as counts: large values are damped, and rare features weigh more (idf)."]
    groups = {
        "Long tail compressed": scaling.tail > 0,
        "Mostly one value, so given less weight": scaling.weight < np.sqrt(0.5),
    }
    listed = ((title, names[used & marked]) for title, marked in groups.items())
    return [f"{title}: {quoted_list(some)}." for title, some in listed if len(some)]


def _column_means(scaling: AutoScaling, sample: RowSample, power: int) -> Array:
    """The mean of z or z² about the origin, over the sample's observed cells."""
    block = sample_block(replace(scaling, mean=scaling.origin, shift=scaling.origin), sample)
    total = sample.weights @ elementwise(block.values, lambda cells: cells**power)
    missing = 0 if block.missing is None else block.missing.T @ sample.weights
    return mean_of(total, sample.weights.sum() - missing)
