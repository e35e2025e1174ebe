"""Keep factors' identity from one fit to the next: the same order, sign and scale."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from nmfspark.blocks.block import Block, tile_rows
from nmfspark.blocks.matrix import Array, Arrays, dense
from nmfspark.blocks.passes import Blocks
from nmfspark.data.layout import RawBlock
from nmfspark.errors import quoted_list
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.method import Training
from nmfspark.model.output_map import OutputMap
from nmfspark.model.row_errors import squared_errors
from nmfspark.model.scoring import score_rows
from nmfspark.model.stability import matched

_SAMPLE_ROWS = 2_000
_SAME_FACTOR = 0.995  # cosine
KEEPS_NAME = 0.7  # cosine; below it, a name would describe another factor
_AS_GOOD = 1.005  # times the fresh fit's error, on the sample


def refit_from(
    parent: Model,
    model: Model,
    training: Training,
    fit_from: Callable[[Arrays], tuple[Model, Training]],
    scaled: Blocks,
) -> tuple[Model, Training]:
    """The fresh fit `model`, or an equally good one that is closer to `parent`, matched to it.

    A fit that starts from the parent would keep its dead factors and stay in its optimum. So it
    is tried only if the fresh factors differ, and is kept only if its error is as low.
    """
    before, after = set(parent.layout.features), set(model.layout.features)
    if not before & after:
        training.notes.append("The last run shares no feature, so its factors were not kept.")
        return model, training
    sample = scaled.sample(min(_SAMPLE_ROWS, scaled.max_sample_rows), model.seed).block
    model, cosines = matched_to(parent, model, sample)
    same_columns = parent.layout == model.layout and _columns(parent) == _columns(model)
    if model.method.warm_starts and same_columns and cosines.min() < _SAME_FACTOR:
        warm, warm_training = fit_from(parent.arrays)
        as_alive = len(warm.output.dead) <= len(model.output.dead)
        if as_alive and _error(warm, sample) <= _AS_GOOD * _error(model, sample):
            (model, cosines), training = matched_to(parent, warm, sample), warm_training
        else:
            training.notes.append("A fresh start fitted better than the last run's factors did.")
    for name, cosine in zip(factor_names(model.k), cosines):
        training.record("parent_similarity", cosine, stage=name)
    for number, (given, cosine) in enumerate(zip(parent.names, cosines), 1):
        if cosine >= KEEPS_NAME:
            model = model.named({number: given})
        elif given:
            training.notes.append(f"factor_{number} has changed, so it is no longer {given!r}.")
    if before != after:
        changes = {"New": after - before, "Gone": before - after}
        listed = (
            f" {how}: {quoted_list(sorted(names))}." for how, names in changes.items() if names
        )
        training.notes.append(
            "The features have changed since the last run, so the factors were matched on the "
            f"{len(before & after):,} that both have.{''.join(listed)}"
        )
    return model, training


def matched_to(parent: Model, model: Model, sample: Block) -> tuple[Model, Array]:
    """`model` with its factors reordered to match the parent's, and each pair's cosine.

    `sample` holds scaled, unfolded rows of the new table.
    """
    embedding = model.embed(sample)
    if model.has_components:
        whole = parent.components, model.components
        old_columns, new_columns = _shared(_columns(parent), _columns(model))
        before, after = whole[0][:, old_columns], whole[1][:, new_columns]
    else:
        whole = before, after = _embedded_by(parent, model, sample).T, embedding.T
    may_flip = bool((embedding < 0).any())
    match, similarity = matched(before, after, may_flip)
    signs = np.where(may_flip & (similarity < 0), -1.0, 1.0)
    # Components keep their length; without components, the embedding's columns do.
    old, new = np.linalg.norm(whole[0], axis=1), np.linalg.norm(whole[1], axis=1)[match]
    ratio = np.divide(new, old, out=np.ones(model.k), where=(old > 0) & (new > 0))
    scale = model.output.scale[match] * signs * (ratio if model.has_components else 1 / ratio)
    return replace(model, output=OutputMap(model.output.order[match], scale)), similarity * signs


def _error(model: Model, sample: Block) -> float:
    squares = squared_errors(model, sample, model.embed(sample))
    return float(np.sqrt(np.average(squares, weights=sample.weights)))


def _columns(model: Model) -> list[tuple[str, str]]:
    return list(zip(model.folded_features, model.folded_parts or repeat("")))


def _shared(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """The positions, in each list, of the names that both have."""
    position = {name: index for index, name in enumerate(new)}
    kept = [index for index, name in enumerate(old) if name in position]
    return kept, [position[old[index]] for index in kept]


def _embedded_by(parent: Model, model: Model, sample: Block) -> Array:
    """The parent's embedding of the sample. Features that have gone count as missing."""
    old, new = _shared(parent.layout.features, model.layout.features)
    embeddings = []
    for tile in sample.tiles(tile_rows(max(parent.layout.width, sample.width))):
        values = np.full((len(tile), parent.layout.width), np.nan)
        values[:, old] = model.scaling.invert(dense(tile.values))[:, new]
        embeddings.append(score_rows(parent, RawBlock(values, complete=False)).embedding)
    return np.concatenate(embeddings)
