"""What the linear methods share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.model.method import Method, Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.moments import MAX_EXACT_FEATURES, Axes, principal_axes, projected

_WIDE_AXES = 100
_ROWS_PER_AXIS = 20  # with fewer, chance alone gives high correlations


@dataclass(frozen=True)
class Linear(Method):
    """Codes are XV and rows are rebuilt as codes × W. Orthonormal methods keep W alone."""

    def encode(self, arrays: Arrays, block: Block) -> Array:
        return np.asarray(block.values @ encoder_of(arrays))

    def encoding_matrix(self, arrays: Arrays) -> Array | None:
        # Not for a subclass that encodes in its own way.
        return encoder_of(arrays) if type(self).encode is Linear.encode else None

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        return OutputMap.for_axes(arrays["W"])


def encoder_of(arrays: Arrays) -> Array:
    return arrays.get("V", arrays["W"].T)


def oriented(axes: Axes) -> Axes:
    """Each axis with its largest loading positive, as the eigensolver's signs are arbitrary."""
    return replace(axes, vectors=axes.vectors * OutputMap.for_axes(axes.vectors).scale[:, None])


def working_axes(data: Blocks, training: Training) -> Axes:
    """The subspace in which to solve: everything, or a very wide table's leading axes."""
    count = data.width
    if data.width > MAX_EXACT_FEATURES:
        count = min(max(2 * training.k, min(_WIDE_AXES, int(data.rows) // _ROWS_PER_AXIS)), count)
        training.notes.append(
            f"The table has over {MAX_EXACT_FEATURES:,} features, so the fit used its {count} "
            "leading principal axes."
        )
    return principal_axes(data, count, training.seed)


def narrowed(data: Blocks, basis: Array) -> Blocks:
    """The table's scores on the rows of `basis`."""
    return data.map(partial(projected, basis=basis.T.astype(np.float32, "C")), len(basis))


def widened(arrays: Arrays, basis: Array) -> Arrays:
    """Arrays that were fitted to `narrowed` scores, in terms of the table's own columns."""
    encoders = {name: basis.T @ array for name, array in arrays.items() if name.startswith("V")}
    return arrays | encoders | {"W": arrays["W"] @ basis}
