"""A fitted model in numpy alone: the Spark and scikit-learn interfaces both wrap it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import (
    Array,
    Arrays,
    SparseRows,
)
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.data.folding import Folding, positive_part
from nmfspark.data.layout import FeatureLayout
from nmfspark.data.scaling import Scaling
from nmfspark.errors import InputError
from nmfspark.model.explanations.state import Explanations
from nmfspark.model.method import Method
from nmfspark.model.output_map import OutputMap

if TYPE_CHECKING:
    import pandas as pd

NEEDS_REFIT = (
    "This model was fitted by a version of nmfspark without segments, anomaly scores or reasons. "
    "Refit it to get them."
)
# Up to this many multiplications, OpenBLAS works in place rather than repack both matrices.
_SMALL_PRODUCT = 900_000
_MIN_TILE_ROWS = 128


def factor_names(k: int) -> list[str]:
    return [f"factor_{number}" for number in range(1, k + 1)]


@dataclass(frozen=True, eq=False)
class Model:
    method: Method
    seed: int
    scale: str
    layout: FeatureLayout
    scaling: Scaling
    unit: float  # what `scale="none"` divided by; results are multiplied by it again
    folding: Folding | None
    arrays: Arrays
    output: OutputMap
    explanations: Explanations | None = None
    names: tuple[str | None, ...] = ()  # those that the user gave: one for each factor, or none
    stabilities: Array | None = None  # how well each factor replicates, if that was measured

    def __getstate__(self) -> dict[str, object]:
        """Leave out the cached matrices, which would otherwise travel with every Spark task."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def absent(self) -> str:
        return self.layout.absent

    @property
    def k(self) -> int:
        return len(self.output.order)

    @cached_property
    def empty_columns(self) -> frozenset[str]:
        """The columns that were null throughout training."""
        observed = self.scaling.observed
        return frozenset(s.column for s, span in self.layout.spans() if not observed[span].any())

    def require_explanations(self) -> Explanations:
        if self.explanations is None:
            raise InputError(NEEDS_REFIT)
        return self.explanations

    @property
    def given_names(self) -> list[str | None]:
        """One for each factor, None where the user has given none."""
        return list(self.names or [None] * self.k)

    def named(self, names: Mapping[int, str | None]) -> Model:
        """This model with names for some factors, counted from 1. An empty name clears one."""
        given = self.given_names
        for number, name in names.items():
            if not 1 <= number <= self.k:
                raise InputError(f"There is no factor {number}. Give a number from 1 to {self.k}.")
            given[number - 1] = (name or "").strip() or None
        return replace(self, names=tuple(given) if any(given) else ())

    @property
    def code_unit(self) -> float:
        return self.unit if self.method.keeps_units else 1.0

    @cached_property
    def components(self) -> Array:
        """k × features, or k × [positive parts | negative parts] when the method folds."""
        components = self.method.components(self.arrays)
        if components is None:
            raise AttributeError(f"{self.method.name} has no components: it is not a linear map.")
        return self.output.components(components) * (self.unit / self.code_unit)

    @property
    def has_components(self) -> bool:
        return self.method.components(self.arrays) is not None

    @property
    def signed_components(self) -> Array:
        """k × features: positive parts less negative parts."""
        return self._unfolded(self.components)

    @property
    def loadings(self) -> pd.DataFrame:
        import pandas as pd  # executors load this module, and need no pandas

        table = pd.DataFrame(self.signed_components, factor_names(self.k), self.layout.features)
        if isinstance(self.scaling, AutoScaling):  # a two-valued category is one feature
            return table.loc[:, ~self.scaling.implied]
        return table

    @property
    def folded_features(self) -> list[str]:
        """The feature behind each column of `components`."""
        features = self.layout.features
        return [features[source] for source in self.folding.sources] if self.folding else features

    @property
    def folded_parts(self) -> list[str] | None:
        if self.folding is None:
            return None
        return ["positive"] * self.folding.width + ["negative"] * len(self.folding.signed)

    @cached_property
    def tile_rows(self) -> int:
        """How many dense rows to score at once."""
        rows = tile_rows(self.layout.width)
        if self._encoder is None:
            return rows
        small = _SMALL_PRODUCT // (self.layout.width * self.k)
        return min(max(min(small, rows // 2), _MIN_TILE_ROWS), rows)

    def embed(self, block: Block) -> Array:
        """rows × k, for a scaled block."""
        values = block.values
        # The encoder comes last, since a very wide table has no room to build it in vain.
        if block.missing is not None or isinstance(values, SparseRows) or self._encoder is None:
            block = self.folding(block) if self.folding else block
            if isinstance(self.scaling, AutoScaling):  # the other scales keep their released codes
                codes = self.method.encode_with_prior(self.arrays, block, self.layout.width)
            else:
                codes = self.method.encode(self.arrays, block)
            return self.output.apply(codes) * self.code_unit
        of_values, of_positive_parts = self._encoder
        embedding: Array = values @ of_values
        if of_positive_parts is None:
            return embedding
        embedding += positive_part(values) @ of_positive_parts
        return positive_part(embedding)

    @cached_property
    def _encoder(self) -> tuple[Array, Array | None] | None:
        """Folding, encoding and ordering as two features × k matrices, if the method allows it.

        The negative part of z is max(z, 0) - z, so a folded row times V is z·A + max(z, 0)·B,
        and no folded copy of the rows is needed. B is None if the method does not fold.
        """
        matrix = self.method.encoding_matrix(self.arrays)
        if matrix is None:
            return None
        matrix = np.ascontiguousarray(self.output.apply(matrix) * self.code_unit, np.float64)
        if self.folding is None:
            return matrix, None
        positive = matrix[: self.folding.width]
        negative = np.zeros_like(positive)
        negative[self.folding.signed] = matrix[self.folding.width :]
        return -negative, positive + negative

    @cached_property
    def decoder(self) -> tuple[Array, Array]:
        """D and o such that `rebuild` is embedding·D + o, for a method that decodes linearly."""
        origin = self.rebuild(np.zeros((1, self.k)))
        return (self.rebuild(np.eye(self.k) * self.code_unit) - origin) / self.code_unit, origin

    def invert(self, embedding: Array) -> Array:
        """Rows in the user's units."""
        return self.scaling.invert(self.rebuild(embedding))

    def rebuild(self, embedding: Array) -> Array:
        """Scaled, unfolded rows."""
        self.method.require_inverse()
        codes = self.output.undo(embedding / self.code_unit)
        return self._unfolded(self.method.decode(self.arrays, codes))

    def rebuild_cells(self, embedding: Array, rows: Array, features: Array) -> Array:
        """Only these cells of `rebuild`, for a method that decodes linearly."""
        decoder, origin = self.decoder
        products = np.einsum("ij,ji->i", embedding[rows], decoder[:, features])
        return np.asarray(products + origin[0, features])

    def _unfolded(self, rows: Array) -> Array:
        return self.folding.unfold(rows) if self.folding else rows
