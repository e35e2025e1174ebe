"""scikit-learn's NMF, with its defaults, on the matrix that one of our models was fitted to."""

import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import timed
from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import SparseRows
from nmfspark.model.fitted import Model

warnings.simplefilter("ignore", ConvergenceWarning)
_CELLS = 5_000_000  # scaled at once


@dataclass
class ScaledTable:
    """Scaled and folded, in float32. A missing cell holds its column's mean, and has no error."""

    tiles: list[Block]
    matrix: np.ndarray | sparse.csr_array

    @staticmethod
    def of(model: Model, values: np.ndarray | sparse.csr_array) -> "ScaledTable":
        step, tiles = _CELLS * values.shape[0] // values.size, []
        for start in range(0, values.shape[0], step):
            rows = model.layout.checked(values[start : start + step], Counter())
            tiles.append(model.folding(model.scaling.apply(rows)))
        if isinstance(tiles[0].values, SparseRows):
            assert not tiles[0].values.fill.any()
            stored = sparse.vstack([tile.values.stored for tile in tiles], "csr", np.float32)
            return ScaledTable(tiles, sparse.csr_array(stored))
        return ScaledTable(tiles, np.concatenate([t.values for t in tiles], dtype=np.float32))

    def error_of(self, model: Model) -> float:
        codes = np.concatenate([model.method.encode(model.arrays, tile) for tile in self.tiles])
        return self.error(codes, model.method.components(model.arrays))

    def error(self, codes: np.ndarray, components: np.ndarray) -> float:
        """The norm of the residual."""
        squares, start, components = 0.0, 0, components.astype(float)
        for tile in self.tiles:
            own, values = codes[start : start + len(tile)].astype(float), tile.values
            start += len(tile)
            if tile.missing is not None:
                squares += np.square(np.where(tile.missing, 0, values - own @ components)).sum()
                continue
            cells = values.stored.data if isinstance(values, SparseRows) else values.ravel("K")
            cross = own @ (components @ components.T) - 2 * (values @ components.T)
            squares += cells @ cells + np.vdot(own, cross)
        return float(np.sqrt(squares))

    def race(self, k: int) -> tuple[float, float, int]:
        """The peer's seconds, error and iterations."""
        peer = NMF(k, random_state=0)
        seconds, codes = timed(partial(peer.fit_transform, self.matrix))
        return seconds, self.error(codes, peer.components_), peer.n_iter_

    def seconds_to_reach(self, k: int, error: float, most: int) -> float:
        """The peer's time if it stopped at `error`, checked at iterations a fifth apart."""
        first = NMF(k, random_state=0, max_iter=1)
        seconds, codes = timed(partial(first.fit_transform, self.matrix))
        components, done = first.components_, 1
        while done < most and self.error(codes, components) > error:
            steps = max(done // 5, 3)
            more = partial(non_negative_factorization, init="custom", max_iter=steps, tol=0)
            spent, (codes, components, _) = timed(partial(more, self.matrix, codes, components, k))
            seconds, done = seconds + spent, done + steps
        return seconds
