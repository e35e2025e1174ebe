from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nmfspark.blocks.block import Block, concatenate
from nmfspark.blocks.codec import arrays_from_bytes, arrays_to_bytes
from nmfspark.blocks.matrix import SparseRows, dense, row_energy
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.folding import Folding
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import ScannedTable, cross_product_stats, pack_with_stats

seeds = st.integers(0, 10_000)
scales = st.sampled_from(["standard", "robust", "none"])


def table_of(values, parts=1, as_sparse=False, packer=pack_with_stats):
    layout = FeatureLayout(tuple(FeatureColumn(f"x{i}") for i in range(values.shape[1])))
    chunks = [chunk for chunk in np.array_split(values, parts) if len(chunk)]
    rows = [layout.checked(chunk, Counter()) for chunk in chunks]
    if as_sparse:
        rows = [RawBlock(sparse.csr_array(each.values), each.complete) for each in rows]
    return ScannedTable.in_memory(layout, [packer(each) for each in rows])


def whole(blocks):
    items = blocks.partitions.items
    return concatenate([block for item in items for block in blocks.read(item)])


def ragged(seed, rows=40, width=6):
    """Mostly zeros, with missing cells, and one column far from zero."""
    random = np.random.default_rng(seed)
    values = random.normal(1, 2, (rows, width)) * (random.random((rows, width)) < 0.4)
    values[:, 0] = 1e6 + random.normal(size=rows)
    values[random.random(values.shape) < 0.05] = np.nan
    return values


@given(seeds, st.integers(1, 45), st.booleans())
def test_z_scores_match_numpy_for_any_chunking_and_form(seed, parts, as_sparse):
    values = ragged(seed)
    blocks, _, _ = table_of(values, parts, as_sparse).scaled("standard", centred=False)
    block = whole(blocks).densified()
    expected = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    np.testing.assert_allclose(block.values, np.nan_to_num(expected), atol=2e-5)
    np.testing.assert_array_equal(np.isnan(values), False if blocks.complete else block.missing)
    assert blocks.energy == pytest.approx(np.nansum(expected**2) / len(values))


@given(seeds, st.integers(1, 45), st.sampled_from(["standard", "none"]), st.booleans())
def test_products_summed_in_the_scan_equal_those_of_a_pass(seed, parts, scale, centred):
    values = ragged(seed)
    blocks, _, _ = table_of(values, parts).scaled(scale, centred)
    summed, _, _ = table_of(values, parts, packer=cross_product_stats).scaled(scale, centred)
    scaled = dense(whole(blocks).values).astype(float)
    np.testing.assert_allclose(summed.second_moments, scaled.T @ scaled / len(scaled), atol=1e-4)


@given(seeds, scales)
def test_scaling_inverts(seed, scale):
    values = ragged(seed)
    _, scaling, _ = table_of(values, 3).scaled(scale, centred=False)
    restored = scaling.invert(scaling.apply(RawBlock(values, complete=False)).values)
    observed = ~np.isnan(values)
    np.testing.assert_allclose(restored[observed], values[observed], rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize(
    ("shift", "factor"), [(1e12, 1), (0, 1e-12), (1, 1e-12), (0, 1e-60), (0, 1e60)]
)
def test_float32_blocks_keep_a_signal_of_any_size(shift, factor):
    values = np.random.default_rng(0).normal(size=(200, 2))
    moved = np.hstack([values * factor + shift, np.full((200, 1), 0.1)])
    blocks, scaling, _ = table_of(moved, 7).scaled("standard", centred=False)
    expected = (values - values.mean(axis=0)) / values.std(axis=0)
    np.testing.assert_allclose(whole(blocks).values[:, :2], expected, atol=1e-3)
    assert scaling.constant.tolist() == [False, False, True]


@given(seeds, st.lists(st.booleans(), min_size=6, max_size=6))
def test_sparse_rows_fold_and_multiply_as_dense_ones(seed, signed):
    blocks, _, _ = table_of(ragged(seed), 2, as_sparse=True).scaled("standard", centred=False)
    folding, block = Folding(6, np.flatnonzero(signed)), whole(blocks)
    folded, expected = folding(block), folding(block.densified())
    assert isinstance(folded.values, SparseRows) and expected.values.min() >= 0
    weights = np.random.default_rng(seed).normal(size=(folded.width, 3))
    codes = expected.values @ weights
    np.testing.assert_allclose(folded.values @ weights, codes, atol=1e-4)
    np.testing.assert_allclose(codes.T @ folded.values, codes.T @ expected.values, atol=1e-3)
    np.testing.assert_allclose(row_energy(folded.values), row_energy(expected.values), atol=1e-4)
    np.testing.assert_array_equal(folded.observed_per_row, expected.observed_per_row)
    restored = folding.unfold(expected.values)
    np.testing.assert_allclose(restored[:, signed], dense(block.values)[:, signed], atol=1e-6)


@given(seeds, st.booleans())
def test_packed_blocks_survive_as_bytes(seed, as_sparse):
    (packed,) = table_of(ragged(seed), 1, as_sparse).partitions.items
    back = PackedBlock.from_arrays(arrays_from_bytes(arrays_to_bytes(packed.to_arrays())))
    np.testing.assert_array_equal(dense(back.unpacked()), dense(packed.unpacked()))
    assert back.complete == packed.complete


def sample_of(values, size, parts=1, as_sparse=False):
    blocks, _, _ = table_of(values, parts, as_sparse).scaled("standard", centred=False)
    return blocks.sample(size, seed=0)


@given(seeds, st.integers(1, 9))
def test_a_sample_depends_only_on_what_the_rows_hold(seed, parts):
    random = np.random.default_rng(seed)
    values = random.gamma(0.5, 1, (600, 5)) * (random.random((600, 5)) < 0.7)
    first = sample_of(values, 100).block
    shuffled = sample_of(random.permutation(values), 100, parts).block
    np.testing.assert_array_equal(first.keys, shuffled.keys)
    np.testing.assert_allclose(first.weights, shuffled.weights, rtol=1e-6)
    for other in (
        sample_of(np.tile(values, (10, 1)), 100, parts),
        sample_of(values * 1e6 + 1e9, 100, parts),
        sample_of(values, 100, parts, as_sparse=True),
    ):
        assert len(np.intersect1d(first.keys, other.block.keys)) >= 97


def test_weights_make_a_sample_stand_for_rare_rows_and_common_copies():
    values = np.random.default_rng(0).normal(size=(60_000, 6))
    values[:, 5] = np.arange(60_000) < 3
    values[30_000:] = 0
    sample = sample_of(values, 2000, parts=5)
    block = sample.block
    assert not sample.whole and len(block) == 2000 and (block.values[:, 5] > 1).sum() == 3
    assert block.weights.max() / len(block) == pytest.approx(0.5, abs=0.03)
    np.testing.assert_allclose(
        np.average(block.values**2, axis=0, weights=block.weights), 1, atol=0.1
    )


def test_a_table_of_few_distinct_rows_is_sampled_whole():
    sample = sample_of(np.repeat(np.eye(3), [5000, 3000, 2000], axis=0), 50, parts=4)
    assert sample.whole
    np.testing.assert_allclose(np.sort(sample.block.weights), [0.6, 0.9, 1.5], rtol=1e-6)


def test_top_gives_the_best_distinct_rows_with_their_counts():
    values = np.array([[1.0], [9], [4], [9], [7], [2]])
    blocks, _, unit = table_of(values, 3).scaled("none", centred=False)
    best = blocks.top(lambda block: block.values[:, 0], 2)
    assert isinstance(best, Block) and best.weights.tolist() == [2, 1]
    np.testing.assert_allclose(best.values[:, 0] * unit, [9, 7], rtol=1e-6)
