"""Scoring with merged matrices gives what folding, encoding and decoding in turn give."""

import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nmfspark.data.layout import RawBlock
from nmfspark.methods import N2MFN2, PCA
from nmfspark.model.scoring import score_rows
from tests.tables import planted


@given(
    method=st.sampled_from([N2MFN2, PCA]),
    scale=st.sampled_from(["standard", "none"]),
    offset=st.sampled_from([0, -1, 300, 1e12]),
    order=st.sampled_from("CF"),
    rows=st.sampled_from([1, 50, 9_000]),
)
def test_it_agrees_with_the_steps_that_it_replaces(method, scale, offset, order, rows):
    offsets = np.array([offset, 0, 5, offset, 0, 0, 9, 0])  # some columns are never negative
    model = method(3, scale=scale, sample_size=100).fit(planted(100) + offsets).model_
    new = RawBlock(np.array(planted(rows, noise=4, seed=1) + offsets, order=order), complete=True)
    block = model.scaling.apply(new)
    codes = model.method.encode(model.arrays, model.folding(block) if model.folding else block)
    embedding = model.output.apply(codes) * model.unit
    errors = np.sqrt(np.mean((model.rebuild(embedding) - block.values) ** 2, axis=1)) * model.unit
    scored = score_rows(model, new, errors=True, sums=True)
    np.testing.assert_allclose(scored.embedding, embedding, atol=1e-10 * abs(embedding).max())
    np.testing.assert_allclose(scored.errors, errors, atol=1e-10 * abs(embedding).max())
    np.testing.assert_allclose(scored.sums["squared_error"], 8 * scored.errors @ scored.errors)


def test_scoring_does_not_grow_the_model_that_is_sent_to_tasks():
    model = PCA(3).fit(planted(100)).model_
    size = len(pickle.dumps(model))
    score_rows(model, RawBlock(planted(5), complete=True), errors=True)
    assert len(pickle.dumps(model)) < size + 400  # the scaling keeps two cached rows
