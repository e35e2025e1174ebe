"""A fitted model in numpy alone: the Spark and scikit-learn interfaces both wrap it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import Array, Arrays, SparseRows, row_energy
from nmfspark.data.folding import Folding
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.scaling import Scaling
from nmfspark.model.linear_encoder import LinearEncoder
from nmfspark.model.method import Method
from nmfspark.model.output_map import OutputMap

if TYPE_CHECKING:
    import pandas as pd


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

    @property
    def k(self) -> int:
        return len(self.output.order)

    @property
    def _code_unit(self) -> float:
        return self.unit if self.method.keeps_units else 1.0

    @cached_property
    def components(self) -> Array:
        """k × features, or k × [positive parts | negative parts] when the method folds."""
        components = self.method.components(self.arrays)
        if components is None:
            raise AttributeError(f"{self.method.name} has no components: it is not a linear map.")
        return self.output.components(components) * (self.unit / self._code_unit)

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

        return pd.DataFrame(self.signed_components, factor_names(self.k), self.layout.features)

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

    def embed(self, block: Block) -> Array:
        """rows × k, for a scaled block."""
        codes = self.method.encode(self.arrays, self.folding(block) if self.folding else block)
        return self.output.apply(codes) * self._code_unit

    def score(self, rows: RawBlock, with_errors: bool = False) -> tuple[Array, Array | None]:
        """The embedding of rows in the user's units, and each row's error if asked.

        This works in float64, so that a row's result does not depend on its batch.
        """
        self.layout.raise_if_invalid(rows.quality_counts)
        is_plain = rows.complete and isinstance(rows.values, np.ndarray)
        if is_plain and not with_errors and self._linear_encoder:
            return self._linear_encoder(rows.values), None
        embeddings, errors = [], []
        for tile in self.scaling.exact_tiles(rows):
            embeddings.append(self.embed(tile))
            if with_errors:
                errors.append(self.row_errors(tile, embeddings[-1]))
        return np.concatenate(embeddings), np.concatenate(errors) if with_errors else None

    @cached_property
    def _linear_encoder(self) -> LinearEncoder | None:
        matrix = self.method.encoding_matrix(self.arrays)
        if matrix is None:
            return None
        ordered = self.output.apply(matrix.astype(np.float64)) * self._code_unit
        return LinearEncoder.of(ordered, self.scaling, self.folding)

    def invert(self, embedding: Array) -> Array:
        """Rows in the user's units."""
        return self.scaling.invert(self.rebuild(embedding))

    def rebuild(self, embedding: Array) -> Array:
        """Scaled, unfolded rows."""
        self.method.require_inverse()
        codes = self.output.undo(embedding / self._code_unit)
        return self._unfolded(self.method.decode(self.arrays, codes))

    def row_errors(self, block: Block, embedding: Array) -> Array:
        """Each row's root mean square error over its observed cells, on the scaled table."""
        observed = np.maximum(block.observed_per_row, 1)
        return np.asarray(np.sqrt(self.squared_errors(block, embedding) / observed))

    def squared_errors(self, block: Block, embedding: Array) -> Array:
        """Each row's sum of squared errors over its observed cells."""
        if not isinstance(block.values, SparseRows):
            residual = self.rebuild(embedding) - block.values
            if block.missing is not None:
                residual *= ~block.missing
            return row_energy(residual) * self.unit**2
        errors = np.empty(len(block))
        by_tile = np.ones(len(block), bool)
        if self.method.decodes_linearly:
            errors = self._linear_errors(block.values, embedding)
            by_tile = block.observed_per_row < block.width
        rows, step = np.flatnonzero(by_tile), tile_rows(block.width)
        for start in range(0, len(rows), step):
            tile = rows[start : start + step]
            errors[tile] = self.squared_errors(block[tile].densified(), embedding[tile])
        return errors

    def _linear_errors(self, values: SparseRows, embedding: Array) -> Array:
        """‖s - cD‖² = ‖s‖² - 2 c·(sDᵀ) + c(DDᵀ)cᵀ, at the cost of the non-zeros s."""
        origin = self.rebuild(np.zeros((1, self.k)))
        decoder = np.vstack([self.rebuild(np.eye(self.k)) - origin, origin - values.fill])
        codes = np.hstack([embedding, np.ones((len(embedding), 1))])
        stored = SparseRows(values.stored.astype(np.float64), np.zeros(values.shape[1]))
        cross = codes @ (decoder @ decoder.T) - 2 * (stored @ decoder.T)
        errors = row_energy(stored) + np.einsum("ij,ij->i", codes, cross)
        return np.asarray(np.maximum(errors, 0) * self.unit**2)

    def _unfolded(self, rows: Array) -> Array:
        return self.folding.unfold(rows) if self.folding else rows
