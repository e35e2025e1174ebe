"""Keep factors' identity from one fit to the next: the same order, sign and scale."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, repeat

import numpy as np
from scipy.optimize import linear_sum_assignment

from nmfspark.blocks.block import Block
from nmfspark.blocks.matrix import Array, dense
from nmfspark.data.layout import RawBlock
from nmfspark.model.fitted import Model
from nmfspark.model.output_map import OutputMap
from nmfspark.model.scoring import score_rows


def matched_to(parent: Model, model: Model, sample: Block) -> tuple[Model, Array]:
    """`model` with each factor in its namesake's place, and the cosine between each pair.

    `sample` holds scaled, unfolded rows of the new table.
    """
    embedding = model.embed(sample)
    if model.has_components:
        before, after = _on_all_columns(parent, model)
    elif parent.layout.features == model.layout.features:
        before, after = _embedded_by(parent, model, sample).T, embedding.T
    else:
        return model, np.zeros(model.k)
    lengths = [np.linalg.norm(factors, axis=1) for factors in (before, after)]
    cosines = before @ after.T / np.maximum(np.outer(*lengths), np.finfo(float).tiny)
    may_flip = bool((embedding < 0).any())
    _, match = linear_sum_assignment(np.abs(cosines) if may_flip else cosines, maximize=True)
    similarity = cosines[np.arange(model.k), match]
    signs = np.where(may_flip & (similarity < 0), -1.0, 1.0)
    # Components keep their length; without components, the embedding's columns do.
    old, new = lengths[0], lengths[1][match]
    ratio = np.divide(new, old, out=np.ones(model.k), where=(old > 0) & (new > 0))
    scale = model.output.scale[match] * signs * (ratio if model.has_components else 1 / ratio)
    return replace(model, output=OutputMap(model.output.order[match], scale)), similarity * signs


def _on_all_columns(*models: Model) -> list[Array]:
    """Each model's components over the columns of any of them, as vocabularies may differ."""
    names = [list(zip(m.folded_features, m.folded_parts or repeat(""))) for m in models]
    place = {name: index for index, name in enumerate(dict.fromkeys(chain(*names)))}
    spread = [np.zeros((model.k, len(place))) for model in models]
    for target, model, own in zip(spread, models, names):
        target[:, [place[name] for name in own]] = model.components
    return spread


def _embedded_by(parent: Model, model: Model, sample: Block) -> Array:
    raw = (model.scaling.invert(dense(tile.values)) for tile in sample.tiles())
    return np.concatenate(
        [score_rows(parent, RawBlock(values, complete=False)).embedding for values in raw]
    )
