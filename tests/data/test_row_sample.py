import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from nmfspark.blocks.codec import arrays_from_bytes, arrays_to_bytes
from nmfspark.blocks.matrix import dense
from nmfspark.data.row_sample import RowSample, RowSampler


def table(seed, rows, width=4):
    """Small whole numbers with many zeros and some gaps. A third of the rows are one row."""
    random = np.random.default_rng(seed)
    values = random.integers(0, 200, (rows, width)) * (random.random((rows, width)) < 0.7) * 1.0
    values[random.random(values.shape) < 0.01] = np.nan
    values[random.random(rows) < 1 / 3] = 7
    return values


@settings(max_examples=10)
@given(
    st.integers(0, 10_000),
    st.integers(1, 12),
    st.sampled_from([(50, 4), (20_000, 4), (9_000, 150)]),
)
def test_the_sample_is_the_same_in_any_order_partitioning_and_shape(seed, parts, shape):
    values, random, sampler = table(seed, *shape), np.random.default_rng(seed), RowSampler()
    forms = [np.ascontiguousarray, np.asfortranarray, sparse.csr_array]
    blocks = np.array_split(random.permutation(values), parts)
    samples = [sampler(forms[random.integers(3)](block)) for block in blocks]
    sent = [
        RowSample.from_arrays(arrays_from_bytes(arrays_to_bytes(s.to_arrays()))) for s in samples
    ]
    merged, expected = RowSample.merged(sent[::-1]), RowSample.of(values)
    np.testing.assert_array_equal(dense(merged.values), expected.values)
    np.testing.assert_array_equal(merged.weights, expected.weights)
    assert merged.whole == (len(values) == 50)
    assert merged.weights.sum() == pytest.approx(len(values))


@pytest.mark.parametrize("common", range(5))
def test_a_common_row_gets_its_share_whatever_its_hash(common):
    values = np.random.default_rng(0).normal(size=(100_000, 2))
    values[:40_000] = common
    sample = RowSample.merged([RowSample.of(block) for block in np.array_split(values, 7)])
    assert len(sample.weights) < 8_200
    assert sample.weights[sample.values[:, 0] == common] == pytest.approx([40_000], rel=0.002)


def test_rows_of_flags_are_told_apart():
    values = (np.arange(4096)[:, None] >> np.arange(12) & 1).astype(float)
    assert RowSample.of(values).weights.tolist() == [1] * 4096
