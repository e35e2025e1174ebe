"""What the landmark methods share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, elementwise
from nmfspark.blocks.passes import Blocks
from nmfspark.model.method import Method, Training
from nmfspark.model.output_map import OutputMap
from nmfspark.numerics.coordinates import principal_coordinates
from nmfspark.numerics.neighbours import Landmarks, landmarks_to_arrays
from nmfspark.numerics.placement import attracted, interpolated
from nmfspark.options import option

MAX_LANDMARKS = 10_000  # a matrix of their distances takes 800 MB
MAX_NEIGHBOURS = 250
_GRID = 256  # steps per standard deviation, as in the hash that tells rows apart


@dataclass(frozen=True)
class OnLandmarks(Method):
    """Sees only landmarks: distinct rows, drawn uniformly so that they lie as the table does."""

    centres = True
    counts_copies = False

    sample_size: int | None = option(
        None, "Landmarks to fit on; if unset, as many as the method solves in seconds.",
        kind=int, low=2, high=MAX_LANDMARKS,
    )  # fmt: skip

    def landmarks(self, data: Blocks, training: Training, count: int) -> Block:
        block = self.draw(data, training, count, by_energy=False).block
        training.record("landmarks", len(block))
        return block

    def stored_rows(self, arrays: Arrays) -> int:
        return len(arrays.get("places", ()))  # a linear map needs no landmarks once it is fitted

    def feature_axes(self, arrays: Arrays) -> dict[str, int]:
        rows = {"landmarks.fill": 0} if "landmarks.fill" in arrays else {"landmarks.values": 1}
        return super().feature_axes(arrays) | rows | {"mean": 0}


@dataclass(frozen=True)
class Manifold(OnLandmarks):
    """Gives each landmark a place, and puts other rows between their nearest landmarks' places."""

    invertible = False
    keeps_units = False
    default_landmarks: ClassVar[int] = 3_000  # with 2,000, edges can cross a Swiss roll's layers

    def fewest_landmarks(self, k: int) -> int:
        return k + 2

    @abstractmethod
    def embed(self, landmarks: Landmarks, training: Training) -> Array:
        """landmarks × k."""

    def fit(self, data: Blocks, training: Training) -> Arrays:
        values = self.landmarks(data, training, self.default_landmarks).values
        if len(values) >= (fewest := self.fewest_landmarks(training.k)):
            places = self.embed(Landmarks(values), training)
        else:
            places = principal_coordinates(values, training.k, training.seed)
            training.notes.append(
                f"{self.name} needs {fewest} distinct rows for this k and has {len(values)}, "
                "so the factors are their principal components."
            )
        return landmarks_to_arrays(values) | {"places": places - places.mean(axis=0)}

    def encode(self, arrays: Arrays, block: Block) -> Array:
        return interpolated(Landmarks.from_arrays(arrays), arrays["places"], block.values)

    def output_map(self, arrays: Arrays, data: Blocks, training: Training) -> OutputMap:
        return OutputMap.for_axes(arrays["places"].T)


@dataclass(frozen=True)
class NeighbourEmbedding(Manifold):
    """Moves landmarks by attraction and repulsion, starting from their principal components."""

    @abstractmethod
    def arrange(self, landmarks: Landmarks, start: Array, training: Training) -> Array:
        """landmarks × k. The first column of `start` has deviation 1."""

    def embed(self, landmarks: Landmarks, training: Training) -> Array:
        # The descent magnifies the last digit of its input, which depends on the partitioning.
        # An outlier squeezes the other rows together, and they then need a finer grid.
        gap = np.sqrt(np.median(landmarks.neighbours(1).squared))
        zoom = 2.0 ** np.ceil(-np.log2(np.clip(gap * _GRID / 2, 1e-9, 1)))
        steps = _GRID * zoom
        values = elementwise(landmarks.values, lambda cells: np.rint(cells * steps) / steps)
        start = principal_coordinates(values, training.k, training.seed)
        start = OutputMap.for_axes(start.T).apply(start) / start[:, 0].std()
        places = self.arrange(Landmarks(values), np.round(start * zoom, 4) / zoom, training)
        return places.astype(np.float64)

    def encode(self, arrays: Arrays, block: Block) -> Array:
        return attracted(Landmarks.from_arrays(arrays), arrays["places"], block.values)


def solver_seed(training: Training) -> int:
    """The libraries take seeds of 32 bits."""
    return int(np.random.default_rng(training.seed).integers(2**31))
