"""A sample that holds enough labelled rows of every class, however rare they are in the table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.blocks.sampling import Sample, label_groups

_SHARE = 0.25  # of a second sample, for the scarce classes together
_ENOUGH_OF_A_CLASS = 50
_ENOUGH_LABELLED = 1 / 8  # of the sample


def with_enough_labels(
    sample: Sample, data: Blocks, classes: int, draw: Callable[[tuple[float, ...]], Sample]
) -> Sample:
    """`sample`, or after two more passes one that favours scarce labels and weighs them less."""
    groups, size = max(classes, 1), len(sample.block)
    found = _counts(Block(sample.block.values, labels=sample.block.labels), groups)["rows"][1:]
    wanted = _SHARE * size / groups
    has_all = found.min() >= min(_ENOUGH_OF_A_CLASS, wanted / 2)
    if sample.whole or (has_all and found.sum() >= _ENOUGH_LABELLED * size):
        return sample
    rows = data.sum(partial(_counts, groups=groups))["rows"]
    expected = size * rows[1:] / rows.sum()
    favour = np.divide(wanted, expected, out=np.ones(groups), where=expected > 0)
    return draw((1.0, *np.maximum(favour, 1).tolist()))


def thinned(sample: Sample, size: int) -> Sample:
    """Up to `size` rows with a label and as many without. Each class keeps rows, and its weight."""
    block = sample.block
    assert block.labels is not None and block.weights is not None
    groups = label_groups(block.labels)
    kept = np.where(groups, np.cumsum(groups > 0), np.cumsum(groups == 0)) <= size
    for group in np.unique(groups):
        kept[np.flatnonzero(groups == group)[:_ENOUGH_OF_A_CLASS]] = True
    if kept.all():
        return sample
    before, after = (np.bincount(groups, each) for each in (block.weights, block.weights * kept))
    weights = block.weights[kept] * before[groups[kept]] / after[groups[kept]]
    block = replace(
        block[np.flatnonzero(kept)], weights=(weights / weights.mean()).astype(np.float32)
    )
    return replace(sample, block=block, whole=False)


def _counts(block: Block, groups: int) -> Arrays:
    """The unlabelled rows, and then those of each class."""
    assert block.labels is not None
    counts: Array = np.bincount(label_groups(block.labels), block.weights, groups + 1)
    return {"rows": counts}
