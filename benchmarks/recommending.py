"""Purchases against implicit's ALS, and ratings against MLlib's, with our default settings.

Each figure is a mean over three splits that hold out a fifth of the pairs. A peer gets the best
of its grid, judged on the held-out pairs themselves, which favours it.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import DATA, chosen_sections, emptied, faster, show, timed, with_room
from nmfspark.sklearn.estimator import estimator_class

_SPLITS = range(3)
_TOP = 10
_RETAIL_METHODS = ("n2mfn2", "nmf", "svd", "pca")
_CONFIDENCES, _RIDGES = (1, 2, 4, 10), (1, 10, 30)  # implicit's alpha and regularization
_REG_PARAMS = (0.05, 0.1, 0.125, 0.15, 0.175, 0.2, 0.3)
_K = 10


def _held_out(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).random(count) < 0.2


def _purchases(seed: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Customers × products, less returns: the pairs to fit, and those held out."""
    lines = pd.read_parquet(DATA / "online-retail.parquet")
    pairs = lines.groupby(["CustomerID", "Description"], observed=True).Quantity.sum()
    pairs = pairs[pairs > 0].reset_index()
    rows, columns = (pd.factorize(pairs[name])[0] for name in ("CustomerID", "Description"))
    quantities, held = pairs.Quantity.to_numpy(float), _held_out(len(pairs), seed)
    shape = (rows.max() + 1, columns.max() + 1)
    train, test = (
        sparse.csr_array((quantities[m], (rows[m], columns[m])), shape) for m in (~held, held)
    )
    return train, test


def _precision(best: np.ndarray, test: sparse.csr_array) -> float:
    """The share of the recommended products that were held out, for customers who have any."""
    hits = np.take_along_axis(test.toarray() > 0, best, axis=1)
    return float(hits[np.diff(test.indptr) > 0].mean())


def _our_precision(method: str, k: int, train, test) -> tuple[float, float]:
    """And the largest share of a factor's squared codes that one customer holds."""
    model = estimator_class(method)(k)
    codes = model.fit_transform(train)
    lists = model.inverse_transform(codes, top=_TOP, seen=train)
    best = np.array([[int(each.feature.removeprefix("x")) for each in row] for row in lists])
    squares = np.square(codes)
    return _precision(best, test), float((squares.max(axis=0) / squares.sum(axis=0)).max())


def _implicit_precision(k: int, alpha: float, ridge: float, train, test) -> float:
    from implicit.als import AlternatingLeastSquares

    bought = sparse.csr_matrix(train > 0, dtype=np.float32)  # it does better than on quantities
    model = AlternatingLeastSquares(k, ridge, alpha, use_gpu=False, random_state=0)
    model.fit(bought, show_progress=False)
    return _precision(model.recommend(np.arange(bought.shape[0]), bought, _TOP)[0], test)


def retail() -> None:
    print(f"Retail purchases: precision at {_TOP}")
    splits = [_purchases(seed) for seed in _SPLITS]
    for k in (10, 40):
        peer, tuned = max(
            (np.mean([_implicit_precision(k, *grid, *split) for split in splits]), grid)
            for grid in product(_CONFIDENCES, _RIDGES)
        )
        show(f"k = {k}: implicit's ALS", peer, "alpha {}, regularization {}".format(*tuned))
        ours = {
            method: np.array([_our_precision(method, k, *split) for split in splits])
            for method in _RETAIL_METHODS
        }
        means = {method: figures[:, 0].mean() for method, figures in ours.items()}
        for method, mean in means.items():
            least = 0.9 if method == "n2mfn2" else None
            show(f"k = {k}: {method}, × the peer's", mean / peer, f"{mean:.4f}", at_least=least)
        best = max(means, key=means.__getitem__)
        show(f"k = {k}: our best, × the peer's", means[best] / peer, best, at_least=1.0)
        largest = ours["n2mfn2"][:, 1].max()
        show(f"k = {k}: n2mfn2, a customer's largest share of a factor", largest, at_most=0.2)


def _ratings() -> pd.DataFrame:
    return pd.read_parquet(DATA / "movie-ratings.parquet", columns=["user", "movie", "rating"])


def _as_table(spark, ratings: pd.DataFrame, name: str):
    ratings.to_parquet(path := emptied(name), index=False, row_group_size=len(ratings) // 4 + 1)
    return spark.read.parquet(str(path))


def _fit_ours(table, method: str = "n2mfn2"):
    from nmfspark import Reducer, from_long

    reducer = Reducer(method=method, k=_K, inputCol="rating", absent="missing")
    return reducer.fit(from_long(table, "user", "movie", "rating"))


def _fit_als(table, reg_param: float):
    from pyspark.ml.recommendation import ALS

    return ALS(rank=_K, regParam=reg_param, userCol="user", itemCol="movie", seed=0).fit(table)


def _rmse(predicted: np.ndarray, test: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - test.rating.to_numpy()))))


def _our_rmse(method: str, table, test: pd.DataFrame) -> float:
    from nmfspark import from_long

    model = _fit_ours(table, method)
    users = from_long(table, "user", "movie", "rating")
    codes = model.setOutputType("array").transform(users).select("user", "embedding").toPandas()
    rebuilt = model.to_sklearn().inverse_transform(np.stack(codes.embedding))
    rows = pd.Index(codes.user).get_indexer(test.user)
    return _rmse(rebuilt[rows, model.loadings.columns.get_indexer(test.movie.astype(str))], test)


def _als_rmse(reg_param: float, table, test: pd.DataFrame) -> float:
    model = _fit_als(table, reg_param)
    users, films = (
        np.stack(factors.toPandas().set_index("id").features.loc[ids])
        for factors, ids in ((model.userFactors, test.user), (model.itemFactors, test.movie))
    )
    return _rmse(np.einsum("ij,ij->i", users, films), test)


def _ten_times(ratings: pd.DataFrame) -> pd.DataFrame:
    """Ten users for each. Their ratings differ by half stars, as a fit takes equal rows as one."""
    random, step = np.random.default_rng(0), ratings.user.max() + 1
    copies = pd.concat([ratings.assign(user=ratings.user + copy * step) for copy in range(10)])
    return copies.assign(
        rating=(copies.rating + random.integers(-1, 2, len(copies)) / 2).clip(0.5, 5)
    )


def _film_error(spark) -> float:
    """It returns the peer's best regParam."""
    print(f"Film ratings, k = {_K}: RMSE on held-out ratings of films that training saw")
    ratings, splits = _ratings(), []
    for seed in _SPLITS:
        held = _held_out(len(ratings), seed)
        train, test = ratings[~held], ratings[held]
        splits.append(
            (_as_table(spark, train, f"films-{seed}"), test[test.movie.isin(train.movie)])
        )
    peer, best = min((np.mean([_als_rmse(r, *split) for split in splits]), r) for r in _REG_PARAMS)
    show("MLlib's ALS", peer, f"regParam {best}")
    for method in ("n2mfn2", "nmf"):
        ours = np.mean([_our_rmse(method, *split) for split in splits])
        show(f"{method}, × the peer's", ours / peer, f"{ours:.4f}", at_most=1.01)
    return best


def _film_speed(spark, reg_param: float) -> None:
    table = _as_table(spark, _ten_times(_ratings()), "films-ten-times")
    ours, _ = timed(partial(_fit_ours, table), repeats=3)
    peer, _ = timed(partial(_fit_als, table, reg_param), repeats=3)
    faster("A fit to ten times the ratings, from Parquet", ours, peer, at_least=3)


def _films(spark) -> None:
    _film_speed(spark, _film_error(spark))


def films() -> None:
    with_room(_films)


if __name__ == "__main__":
    for section in chosen_sections(__doc__, (retail, films)):
        section()
