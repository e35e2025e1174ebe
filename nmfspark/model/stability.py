"""How far to trust each factor: does it come back when each half of a sample is fitted alone?"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array
from nmfspark.blocks.passes import Blocks
from nmfspark.errors import InputError
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.method import Method, Training
from nmfspark.numerics.nmf import unit_rows
from nmfspark.numerics.spectrum import row_shares

STABLE = 0.8  # the least cosine at which a factor counts as found again
FEW_ROWS = 0.01  # a factor is owned if this share of the rows holds half its squared codes
_SAMPLE_ROWS = 16_384
_MAP_ROWS = 2_000  # methods without components, such as tsne, take far longer for each row


def with_stability(model: Model, scaled: Blocks, training: Training) -> Model:
    """`model` with each factor's stability. Weak factors are named in `training.notes`."""
    sample = scaled.any_sample(_SAMPLE_ROWS, model.seed).block
    embedding = model.embed(sample)
    few = sample if model.has_components else sample[:_MAP_ROWS]
    folded = model.folding(few) if model.folding else few
    try:
        halves = [_factors(model.method, training, folded, half) for half in _halves(folded)]
    except InputError:  # such as too few rows for the neighbours, or a class that is absent
        training.notes.append("The table has too few rows to measure the factors' stability.")
        return model
    own = model.components if model.has_components else _centred(embedding[:_MAP_ROWS].T)
    stabilities = _stabilities(own, *halves)

    names, alive = np.array(factor_names(model.k)), model.output.scale != 0
    owners = share_holding_half(embedding, row_shares(sample))
    for name, stability, share in zip(names[alive], stabilities[alive], owners[alive]):
        training.record("stability", stability, stage=str(name))
        training.record("share_holding_half", share, stage=str(name))
    if len(unstable := names[alive & (stabilities < STABLE)]):
        training.notes.append(
            f"Unstable: {', '.join(unstable)}. Each half of the rows, fitted alone, gives other "
            "factors. Try a lower k, or auto."
        )
    if len(owned := names[alive & (owners <= FEW_ROWS)]):
        training.notes.append(
            f"Owned by a few rows: {', '.join(owned)}. {FEW_ROWS:.0%} of the rows hold over half "
            "of each, so look for outliers or a rare group."
        )
    return replace(model, stabilities=stabilities)


def replicates(method: Method, training: Training, sample: Block, k: int) -> bool:
    """Whether all k factors come back in each half. Two splits make it hard to pass by luck."""
    sample = training.folding(sample) if training.folding else sample
    fit = partial(_factors, method, replace(training, k=k), sample)
    try:
        own = fit(sample)
        return all(
            _stabilities(own, *map(fit, _halves(sample, run))).min() >= STABLE for run in (1, 2)
        )
    except InputError:
        return False


def _halves(sample: Block, run: int = 1) -> list[Block]:
    """A sample's rows are in a random order, so runs of them go to each half in turn."""
    side = np.arange(len(sample)) // run % 2
    return [sample[np.flatnonzero(side == half)] for half in (0, 1)]


def _factors(method: Method, training: Training, sample: Block, rows: Block) -> Array:
    """Fit some folded `rows`. A factor is its component, or else its codes for all of `sample`."""
    if len(rows) <= training.k:
        raise InputError(f"{training.k} factors need more than {len(rows)} rows.")
    quiet = Training(
        training.k, training.seed, training.features, folding=training.folding, label=training.label
    )
    arrays = method.fit(Blocks.of(rows), quiet)
    components = method.components(arrays)
    return _centred(method.encode(arrays, sample).T) if components is None else components


def _stabilities(own: Array, first: Array, second: Array) -> Array:
    """The least cosine among each of the `own` factors and its match in each half."""
    (in_first, to_first), (in_second, to_second) = matched(own, first), matched(own, second)
    between = np.sum(unit_rows(first[in_first]) * unit_rows(second[in_second]), axis=1)
    return np.asarray(np.abs([between, to_first, to_second]).min(axis=0).clip(0, 1), np.float64)


def matched(factors: Array, others: Array, may_flip: bool = True) -> tuple[Array, Array]:
    """The row of `others` that best matches each of `factors`, and each pair's signed cosine."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    cosines = np.nan_to_num(unit_rows(factors) @ unit_rows(others).T)
    rows, match = linear_sum_assignment(np.abs(cosines) if may_flip else cosines, maximize=True)
    return match, cosines[rows, match]


def share_holding_half(embedding: Array, shares: Array) -> Array:
    """For each factor, the least share of the rows that holds half of its squared codes."""
    order = np.argsort(-np.abs(embedding), axis=0)
    squares = np.square(np.take_along_axis(embedding, order, axis=0), dtype=np.float64)
    held, rows = np.cumsum(squares * shares[order], axis=0), np.cumsum(shares[order], axis=0)
    return np.asarray(rows[np.argmax(held >= held[-1] / 2, axis=0), np.arange(held.shape[1])])


def _centred(codes: Array) -> Array:
    return np.asarray(codes - codes.mean(axis=1, keepdims=True))
