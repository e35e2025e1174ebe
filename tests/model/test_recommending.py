"""`inverse_transform(top=N)` against sorting the whole rebuilt table."""

import numpy as np
import pytest
from scipy import sparse

from nmfspark.errors import InputError
from nmfspark.methods import N2MFN2, NMF, PCA


@pytest.fixture(scope="module")
def purchases():
    random = np.random.default_rng(0)
    rates = random.gamma(0.3, 1, (600, 3)) @ random.gamma(0.3, 0.3, (3, 600))
    return random.poisson(rates).astype(float)


def check(lists, rebuilt, lacks, top):
    assert len(lists) == len(rebuilt)
    for found, values, lacking in zip(lists, rebuilt, lacks):
        columns = [int(each.feature[1:]) for each in found]
        assert lacking[columns].all() and len(set(columns)) == len(columns)
        np.testing.assert_allclose([each.value for each in found], values[columns], atol=1e-9)
        np.testing.assert_allclose(values[columns], np.sort(values[lacking])[::-1][:top], atol=1e-9)


@pytest.mark.parametrize("method", [N2MFN2, PCA])
def test_the_largest_features_that_a_row_lacks(method, purchases):
    model = method(3, scale="none").fit(sparse.csr_array(purchases))
    codes = model.transform(purchases)
    rebuilt = model.inverse_transform(codes)
    for seen in (purchases, sparse.csr_array(purchases)):
        check(model.inverse_transform(codes, top=5, seen=seen), rebuilt, purchases == 0, 5)
    check(model.inverse_transform(codes, top=5), rebuilt, purchases >= 0, 5)


@pytest.mark.parametrize("method", [N2MFN2, PCA])
def test_counts_are_ranked_whatever_the_pack_size(method, purchases):
    def names(X):
        model = method(3, scale="counts").fit(X)
        lists = model.inverse_transform(model.transform(X), top=3, seen=X)
        assert all(row[0].value >= row[1].value >= row[2].value for row in lists)
        return np.array([[each.feature for each in row] for row in lists])

    by_the_dozen = purchases * np.where(np.arange(600) % 2, 12, 1)
    assert np.mean(names(by_the_dozen) == names(purchases)) > 0.98


def test_a_rating_of_zero_is_held_and_lists_may_be_short():
    random = np.random.default_rng(0)
    stars = random.integers(0, 3, (200, 8)).astype(float)
    stars[random.random(stars.shape) < 0.5] = np.nan
    stars[0], stars[:, 7] = 0, np.nan  # a row that lacks nothing, and a film that nobody rated
    model = NMF(2, absent="missing").fit(stars)
    codes = model.transform(stars)
    lacks = np.isnan(stars) & (np.arange(8) < 7)
    lists = model.inverse_transform(codes, top=20, seen=stars)
    check(lists, model.inverse_transform(codes), lacks, 20)
    assert lists[0] == []


def test_bad_arguments_are_named(purchases):
    model = PCA(2).fit(purchases[:50])
    codes = model.transform(purchases[:50])
    for given, message in (
        ({"top": 0}, "top"),
        ({"seen": purchases[:50]}, "Give top"),
        ({"top": 3, "seen": purchases[:10]}, "seen has 10"),
    ):
        with pytest.raises(InputError, match=message):
            model.inverse_transform(codes, **given)
