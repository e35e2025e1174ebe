"""Kernel PCA (Schölkopf, Smola and Müller, 1998), on Nyström features (Williams and Seeger, 2001).

PCA of every row's image in the kernel's space, projected onto the leading axes of the sample's
images. It is exact when the sample holds the table.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.gram import covariance_of, moment_sums
from nmfspark.blocks.matrix import Array, Arrays, dense
from nmfspark.blocks.partitions import sum_arrays
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError
from nmfspark.limits import MAX_WEIGHTS
from nmfspark.model.method import Method, Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.kernels import KERNELS, Kernel
from nmfspark.numerics.moments import axes_of, projected
from nmfspark.options import option

_LANDMARKS = 1_000
_MAX_LANDMARKS = 5_000  # the driver decomposes a landmarks × landmarks matrix
_MIN_FEATURES = 200  # of the landmarks' leading axes; a pass costs in proportion
_TILE_ROWS = 1_024
_NEGLIGIBLE = 1e-10  # share of the kernel's largest eigenvalue; inverting less amplifies rounding


@dataclass(frozen=True)
class KernelPCA(Method):
    """The directions of most variance in a kernel's space. The sample's rows are its landmarks."""

    name = "kernel-pca"
    invertible = False
    keeps_units = False

    kernel: str = option("rbf", "How alike two rows are.", choices=KERNELS)
    gamma: float | None = option(
        None, "Scale of the rbf and poly kernels; 1 / features if unset.", kind=float, low=1e-12
    )
    degree: int = option(3, "Degree of the poly kernel.", low=1, high=10)

    def max_factors(self, features: Sequence[str], classes: int) -> int:
        landmarks = self.sample_size or _LANDMARKS
        most = min(_MAX_LANDMARKS, MAX_WEIGHTS // len(features))
        if landmarks > most:
            raise InputError(
                f"kernel-pca can hold {most:,} landmarks of {len(features):,} features, not "
                f"{landmarks:,}. Lower the option sample_size, or reduce with svd first."
            )
        return min(len(features), landmarks)

    def fit(self, data: Blocks, training: Training) -> Arrays:
        sample = self.draw(data, training, _LANDMARKS, by_energy=False)
        landmarks = dense(sample.block.values)
        kernel = self._kernel(landmarks)
        count = None if sample.whole else max(_MIN_FEATURES, 4 * training.k)
        span = axes_of(kernel(sample.block.values), count)
        features = span.whitening[:, span.variances > _NEGLIGIBLE * span.variances[0]]
        coefficients, offset = np.zeros((len(landmarks), training.k)), np.zeros(training.k)
        if features.size:
            rows = Blocks.of(sample.block) if sample.whole else data
            totals = rows.sum(partial(_feature_sums, kernel=kernel, features=features))
            axes = axes_of(covariance_of(totals), training.k)
            real = axes.variances > 100 * _NEGLIGIBLE * span.variances[0] / len(landmarks)
            coefficients[:, : len(real)] = features @ axes.vectors.T * real
            offset[: len(real)] = totals["sums"] / totals["rows"] @ axes.vectors.T * real
        return {"landmarks": landmarks, "coefficients": coefficients, "offset": offset}

    def encode(self, arrays: Arrays, block: Block) -> Array:
        tiles = _kernel_tiles(block, self._kernel(arrays["landmarks"]))
        codes = np.vstack([tile.values @ arrays["coefficients"] for tile in tiles])
        return np.asarray(codes - arrays["offset"])

    @property
    def decodes_linearly(self) -> bool:
        return False

    def stored_rows(self, arrays: Arrays) -> int:
        return len(arrays["landmarks"])

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        return {"landmarks": 1}

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        return OutputMap.for_axes(self.encode(arrays, Block(arrays["landmarks"])).T)

    def _kernel(self, landmarks: Array) -> Kernel:
        return Kernel(self.kernel, landmarks, self.gamma or 1 / landmarks.shape[1], self.degree)


def _kernel_tiles(block: Block, kernel: Kernel) -> Iterator[Block]:
    return (Block(kernel(tile.values), weights=tile.weights) for tile in block.tiles(_TILE_ROWS))


def _feature_sums(block: Block, kernel: Kernel, features: Array) -> Arrays:
    return sum_arrays(
        moment_sums(projected(tile, features)) for tile in _kernel_tiles(block, kernel)
    )
