"""Linear discriminant analysis (Fisher, 1936; Rao, 1948).

Maximises the variance between classes over the variance within them, which is scaled to 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.gram import covariance_of, moment_sums
from nmfspark.blocks.matrix import Arrays, SparseRows, dense
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError
from nmfspark.methods.linear.base import Linear, narrowed, widened, working_axes
from nmfspark.model.method import Training
from nmfspark.numerics.moments import MAX_EXACT_FEATURES, axes_of, row_weights, whitening_of

_LEAST_WITHIN = 1e-6  # share of variance; a direction that separates perfectly stays finite


@dataclass(frozen=True)
class LDA(Linear):
    """The directions that best separate the label's classes. Unlabelled rows are only embedded."""

    name = "lda"
    centres = True
    supervised = True
    keeps_units = False

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        if classes < 2:
            raise InputError(
                f"lda needs a label with at least 2 classes, and got {classes} class(es). "
                "Name such a label, or choose pca."
            )
        return min(len(features), classes - 1)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        if data.width <= MAX_EXACT_FEATURES:
            return _discriminants(data, training)
        basis = working_axes(data, training).vectors
        return widened(_discriminants(narrowed(data, basis), training), basis)


def _discriminants(data: Blocks, training: Training) -> Arrays:
    totals = data.sum(_class_sums)
    covariance = covariance_of(totals)
    classes = np.array([totals[name] for name in sorted(totals) if name.startswith("class")])
    counts, sums = classes[:, :1], classes[:, 1:]
    offsets = (sums / counts - totals["sums"] / totals["rows"]) * np.sqrt(counts / totals["rows"])
    # Against the total variance, unlike that within classes, the ratio is always bounded.
    whitening = whitening_of(covariance)
    between = offsets @ whitening
    axes = axes_of(between.T @ between, training.k)
    unit = whitening @ axes.vectors.T
    within = np.sqrt(np.maximum(1 - axes.variances, _LEAST_WITHIN))
    return {"V": unit / within, "W": within[:, None] * (unit.T @ covariance)}


def _class_sums(block: Block) -> Arrays:
    """The labelled rows' moments, and each class's count followed by its column sums."""
    assert block.labels is not None
    labelled = block.labels >= 0
    classes, members = np.unique(block.labels[labelled], return_inverse=True)
    block = block if labelled.all() else block[np.flatnonzero(labelled)]
    weights = row_weights(block).astype(np.float64)
    cells = (weights, (members, np.arange(len(block))))
    membership = sparse.csr_array(cells, shape=(len(classes), len(block)))
    counts, values = np.bincount(members, weights), block.values
    if isinstance(values, SparseRows):
        sums = dense(membership @ values.stored) + np.outer(counts, values.fill)
    else:
        sums = membership @ values
    by_class = zip(classes, np.column_stack([counts, sums]), strict=True)
    return moment_sums(block) | {f"class{number}": row for number, row in by_class}
