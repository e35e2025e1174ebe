"""The two-product encoding gives what scaling, folding and encoding in turn give."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nmfspark.data.layout import RawBlock
from nmfspark.methods import N2MFN2, PCA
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
    expected = model.embed(model.scaling.apply(new))
    np.testing.assert_allclose(model.score(new)[0], expected, atol=1e-10 * abs(expected).max())
