"""Where the default recipe starts: a shallow solution, and a deep network that computes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, Arrays, SparseRows, elementwise, row_energy
from nmfspark.data.folding import Folding
from nmfspark.numerics import nmf
from nmfspark.numerics.filling import filled
from nmfspark.numerics.network import Layer, Network, Wiring
from nmfspark.numerics.spectrum import Spectrum, row_shares, spectrum

Factors: TypeAlias = tuple[Array, Array]  # codes and unit parts

SHALLOW = Wiring((Layer("V", "relu"),), (Layer("W", "linear", non_negative=True),))
_NMF_ITERATIONS = 30
_NMF_TOL = 1e-4
_EXTRA_PARTS, _EXTRA_ITERATIONS = 8, 8  # of a wider NMF, from which k parts are picked
_MAX_BROADENED_WIDTH = 256  # columns; a second NMF of more would slow the start
_FEW_ROWS = 0.1  # mean² / mean square of a code, which is about the share of rows that use it
_STRONGER = 1.25  # a part with this many times the k-th energy keeps its place
_NEARLY = 1.01  # times the squared error
_REDUNDANT = 0.5  # a part's own energy, as a share of the worst column's error
_TINY = 1e-6  # above float32 rounding
RIDGE = 0.01
_SPARE_ITERATIONS = 5
_FAINT = 0.1  # scales the starting weights into a decoder's spare units
_DEAD_BELOW = 1e-5  # share of the table's energy


def from_nmf(
    sample: Block, axes: Spectrum, k: int, seed: int, tie: float, swaps: int = 0
) -> tuple[Network, Block]:
    """W from a short NMF and V from its ridge inverse; and the sample as that NMF fills it."""
    parts = nmf.starting_parts(sample, k, axes, seed)
    found = nmf.factorise(sample, parts, _NMF_ITERATIONS, _NMF_TOL)
    found = without_redundant_parts(sample, axes, found, swaps)
    codes, parts = broadened(sample, axes, found, seed)
    network = Network(SHALLOW, {"V": nmf.ridge_inverse(parts, RIDGE + tie), "W": parts})
    return network, replace(sample, values=filled(sample, codes, parts))


def without_redundant_parts(sample: Block, axes: Spectrum, found: Factors, swaps: int) -> Factors:
    """The NMF `found`, with up to `swaps` parts that the others can do without put to better use.

    NMF can settle with two near copies of one part, and leave a whole column unexplained.
    """
    for _ in range(swaps if len(axes.energies) > len(found[1]) else 0):
        codes, parts = found
        errors = _column_errors(sample, codes, parts)
        grams = (codes.T * row_shares(sample)) @ codes, parts @ parts.T
        inverses = (np.linalg.inv(g + _TINY * np.trace(g) * np.eye(len(g))) for g in grams)
        own_energies = 1 / np.prod([inverse.diagonal() for inverse in inverses], axis=0)
        if own_energies.min() > _REDUNDANT * errors.max():
            break
        parts = parts.copy()
        parts[own_energies.argmin()] = np.arange(sample.width) == errors.argmax()
        other = nmf.factorise(sample, parts, _NMF_ITERATIONS, _NMF_TOL)
        if _NEARLY * _column_errors(sample, *other).sum() > errors.sum():
            break
        found = other
    return found


def _column_errors(sample: Block, codes: Array, parts: Array) -> Array:
    """Each column's mean squared error."""
    shares, values = row_shares(sample), filled(sample, codes, parts)
    weighted = codes.T * shares
    change = parts * ((weighted @ codes) @ parts - 2 * (weighted @ values))
    return np.asarray(shares @ elementwise(values, np.square) + change.sum(axis=0))


def broadened(sample: Block, axes: Spectrum, found: Factors, seed: int) -> Factors:
    """The NMF `found`, or one of nearly the same error whose parts more rows use.

    Z-scores give a rare indicator the energy of a common column, so many choices of parts fit
    equally well. A part that few rows use does little to tell the others apart.
    """
    shares, k = row_shares(sample), len(found[1])
    count = min(k + _EXTRA_PARTS, len(axes.energies))
    if count <= k or sample.width > _MAX_BROADENED_WIDTH:
        return found
    energies, use = shares @ np.square(found[0]), shares @ found[0]
    if not np.any((use**2 < _FEW_ROWS * energies) & (energies < _STRONGER * energies.min())):
        return found
    parts = nmf.starting_parts(sample, count, axes, seed)
    codes, parts = nmf.factorise(sample, parts, _EXTRA_ITERATIONS)
    energies = shares @ np.square(codes)
    priority = np.where(energies > _STRONGER * np.sort(energies)[-k], np.inf, shares @ codes)
    kept = np.sort(np.argsort(-priority, kind="stable")[:k])
    other = nmf.factorise(sample, parts[kept], _NMF_ITERATIONS, _NMF_TOL)
    # What a least-squares fit leaves is the rows' energy less that of their reconstruction.
    before, after = (axes.energy - np.vdot((B.T * shares) @ B, W @ W.T) for B, W in (found, other))
    return other if after < _NEARLY * before and (shares @ other[0]).sum() > use.sum() else found


def revived(network: Network, sample: Block, axes: Spectrum) -> Network | None:
    """The shallow network with each dead factor given one of the worst-rebuilt columns.

    None if no factor is dead, or if the table's rank leaves nothing for one to do.
    """
    V, W, shares = network.weights["V"].copy(), network.weights["W"].copy(), row_shares(sample)
    codes = network.encode(sample.values)
    dead = np.flatnonzero((shares @ np.square(codes)) * row_energy(W) < _DEAD_BELOW * axes.energy)
    if not len(dead) or len(axes.energies) < min(len(W), len(sample)):
        return None
    columns = np.argsort(-_column_errors(sample, codes, W))[: len(dead)]
    V[:, dead], W[dead], W[:, columns] = 0, 0, 0
    V[columns, dead] = W[dead, columns] = 1
    return Network(SHALLOW, {"V": V, "W": W})


def from_principal_axes(sample: Block, folding: Folding, k: int, seed: int) -> Arrays:
    """V and W = Vᵀ such that ReLU(XVW) is the folded PCA reconstruction of the unfolded rows."""
    columns = np.arange(len(folding.sources))
    signs = np.where(columns < folding.width, 1, -1).astype(np.float32)
    unfold = sparse.csr_array((signs, (columns, folding.sources)))
    values = sample.values
    if isinstance(values, SparseRows):
        unfolded = Block(SparseRows(values.stored @ unfold, values.fill @ unfold))
    else:
        unfolded = Block(folding.unfold(values))
    found = spectrum(replace(unfolded, weights=sample.weights), k, seed).axes[:k]
    axes = np.zeros((k, folding.width), np.float32)
    axes[: len(found)] = found
    if len(sample) - 1 <= len(found) < k:  # too few rows to tell the rank: add axes at random
        spare = np.random.default_rng(seed).standard_normal((k - len(found), folding.width))
        spare *= found.any(axis=0)
        axes[len(found) :] = np.linalg.qr((spare - spare @ found.T @ found).T)[0].T
    # Each axis points along its longer tail, since the short one decides the codes' offset.
    axes[row_shares(sample) @ (unfolded.values @ axes.T) ** 3 < 0] *= -1
    V = unfold @ axes.T
    return {"V": V, "W": V.T.copy()}


def deepened(shallow: Arrays, wiring: Wiring, widths: Sequence[int], seed: int) -> Network:
    """A network of this `wiring` that computes what the shallow one does.

    The shallow codes arrive by the last guidance link, or else pass through the first k units of
    every hidden layer. The other units start at random, and feed nothing that reaches the output.
    """
    V, W = shallow["V"], shallow["W"]
    (n, k), random = V.shape, np.random.default_rng(seed)
    weights = {
        name: random.normal(0, shape[0] ** -0.5 * (len(shape) > 1), shape).astype(np.float32)
        for name, shape in wiring.shapes(n, widths, k).items()
    }
    weights |= {name: np.abs(weights[name]) for name in wiring.bounded}
    coding, output = wiring.encoder[-1], weights[wiring.decoder[-1].weight]
    output[:k], output[k:] = W, 0
    if coding.guide:
        weights[coding.weight][:], weights[coding.guide][:] = 0, V
    else:
        first, *passing = (weights[layer.weight] for layer in wiring.layers[:-1])
        first[:, :k] = V
        for matrix in passing:
            matrix[:, :k] = np.eye(len(matrix), k)
    return Network(wiring, weights)


def with_spare_parts(network: Network, sample: Block, axes: Spectrum, k: int, seed: int) -> Network:
    """A deep decoder whose spare units get small inputs, and the further parts of a wider NMF.

    With nothing to contribute, most of them would die in the first steps.
    """
    *_, feeding, output = (layer.weight for layer in network.wiring.decoder)
    weights = {name: array.copy() for name, array in network.weights.items()}
    parts = nmf.starting_parts(sample, len(weights[output]), axes, seed)
    parts[:k] = weights[output][:k]
    weights[output][k:] = nmf.factorise(sample, parts, _SPARE_ITERATIONS)[1][k:]
    weights[feeding][:, k:] *= _FAINT
    return Network(network.wiring, weights)
