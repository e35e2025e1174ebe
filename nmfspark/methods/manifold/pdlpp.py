"""Probabilistic distance locality preserving projections: a reconstruction.

Only the paper's first pages were available. They name its parts, NMF, a probabilistic distance
on the neighbour graph and discriminative weights, and give none of its equations. Here each
landmark's NMF codes are normalised to a distribution, neighbours are found by Hellinger distance,
heat-kernel weights favour edges within a class, and LPP's eigenproblem gives the map.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import reciprocal
from nmfspark.methods.manifold.lpp import LPP, heat
from nmfspark.model.method import Training
from nmfspark.numerics import nmf
from nmfspark.numerics.neighbours import Landmarks
from nmfspark.numerics.spectrum import spectrum
from nmfspark.options import option

_NMF_ITERATIONS = 50
_STEPS = 1 << 10  # rounding the roots keeps the last digits of the NMF out of the graph


@dataclass(frozen=True)
class PDLPP(LPP):
    """LPP in which neighbours are rows with a like mix of topics. It uses labels if given."""

    name = "pdlpp"
    folds = True
    centres = False
    uses_labels = True

    topics: int | None = option(None, "Rank of the NMF; if unset, 2k.", kind=int, low=2, high=4_000)
    class_weight: float = option(
        10.0, "How many times an edge within a class outweighs any other.", low=1
    )

    def similarity(self, block: Block, training: Training) -> sparse.csr_array:
        topics = min(self.topics or 2 * training.k, block.width)
        axes = spectrum(block, topics, training.seed)
        parts = nmf.starting_parts(block, topics, axes, training.seed)
        codes, parts = nmf.factorise(block, parts, _NMF_ITERATIONS)
        masses = codes * parts.sum(axis=1, dtype=np.float64)  # each part as a distribution
        roots = np.sqrt(masses * reciprocal(masses.sum(axis=1, keepdims=True)))
        # Euclidean distance between the roots of distributions is Hellinger's, times √2.
        near = Landmarks(np.rint(roots * _STEPS)).neighbours(self.neighbours)
        weights = heat(near)
        if block.labels is not None:
            own = block.labels[:, None]
            weights[(block.labels[near.indices] == own) & (own >= 0)] *= self.class_weight
        return near.graph(weights)
