"""Every method, through `Reducer` and its scikit-learn class, beside a peer or a floor."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from sklearn import decomposition
from sklearn.cluster import MiniBatchKMeans
from sklearn.cross_decomposition import CCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import NearestNeighbors
from sklearn.random_projection import GaussianRandomProjection

from benchmarks.harness import DATA, features_of, fold, timed, values_of, z_scores
from nmfspark import Reducer
from nmfspark.errors import MissingExtra
from nmfspark.methods.manifold.base import Manifold
from nmfspark.methods.registry import METHODS, make_method
from nmfspark.sklearn.estimator import estimator_class

_K, _AGAINST = 5, 10  # cca relates the first columns to the others


def _peers(z: np.ndarray, labels: np.ndarray) -> dict[str, Callable[[], object]]:
    """scikit-learn on scaled rows in memory. A floor does only a part of the method's work."""

    def reduced(model: object, *rows: np.ndarray) -> Callable[[], object]:
        return partial(model.fit_transform, *rows)

    def by_chunk(model: Callable[[np.ndarray], object]) -> None:
        for chunk in np.array_split(z, 50):
            model(chunk)

    return {
        "NMF": reduced(decomposition.NMF(_K, random_state=0), fold(z)),
        "PCA": reduced(decomposition.PCA(_K), z),
        "TruncatedSVD": reduced(decomposition.TruncatedSVD(_K), z),
        "FactorAnalysis": reduced(decomposition.FactorAnalysis(_K), z),
        "LinearDiscriminantAnalysis": reduced(LinearDiscriminantAnalysis(), z, labels),
        "CCA": reduced(CCA(_K), z[:, _AGAINST:], z[:, :_AGAINST]),
        "GaussianRandomProjection": reduced(GaussianRandomProjection(_K), z),
        "FastICA": reduced(decomposition.FastICA(_K, random_state=0), z),
        "MiniBatchDictionaryLearning": reduced(
            decomposition.MiniBatchDictionaryLearning(_K, random_state=0), z
        ),
        "floor: k-means, 100 centres": lambda: MiniBatchKMeans(100, random_state=0).fit(z),
        "floor: kernel, 1,000 landmarks": lambda: by_chunk(
            Nystroem(n_components=1_000).fit(z).transform
        ),
        "floor: nearest of 5,000 landmarks": lambda: by_chunk(
            NearestNeighbors(n_neighbors=12).fit(z[:: len(z) // 5_000]).kneighbors
        ),
    }


def _peer_of(name: str) -> str:
    own = {
        "svd": "TruncatedSVD",
        "factor-analysis": "FactorAnalysis",
        "lda": "LinearDiscriminantAnalysis",
        "cca": "CCA",
        "random-projection": "GaussianRandomProjection",
        "ica": "FastICA",
        "dictionary-learning": "MiniBatchDictionaryLearning",
        "kernel-pca": "floor: kernel, 1,000 landmarks",
    }
    family = METHODS[name][0].partition(".")[0]
    if isinstance(make_method(name, {}), Manifold):
        return "floor: nearest of 5,000 landmarks"
    by_family = {
        "neural": "NMF",
        "factorisation": "NMF",
        "nonlinear": "floor: k-means, 100 centres",
    }
    return own.get(name) or by_family.get(family, "PCA")


def methods(spark: SparkSession) -> None:
    """Every method on covtype, k = 5 or its most: seconds to fit, and to embed every row"""
    path: Path = DATA / "covtype.parquet"
    frame, columns, values = spark.read.parquet(str(path)), features_of(path), values_of(path)
    labels = pq.read_table(path)["Cover_Type"].to_numpy()
    peers = _peers(z_scores(values), labels)
    peer_seconds = cache(lambda peer: timed(peers[peer])[0])
    print(f"  {'':<28}{'Reducer':>14}{'its class':>14}{'peer, both':>12}")
    for name in METHODS:
        options = {"against": columns[:_AGAINST]} if name == "cca" else {}
        k = min(_K, make_method(name, options).max_factors(columns, 7))
        reducer = Reducer(
            method=name,
            k=k,
            scale="standard",
            inputCols=columns,
            labelCol="Cover_Type",
            options=options,
        )
        try:
            fit, model = timed(partial(reducer.fit, frame))
        except MissingExtra as error:
            print(f"  {name}: {error}")
            continue
        writer = model.transform(frame).select("embedding").write.format("noop").mode("overwrite")
        named = {"against": [f"x{index}" for index in range(_AGAINST)]} if options else {}
        estimator = estimator_class(name)(k, scale="standard", **named)
        seconds = [
            fit,
            timed(writer.save)[0],
            timed(partial(estimator.fit, values, labels))[0],
            timed(partial(estimator.transform, values))[0],
        ]
        peer, figures = _peer_of(name), "".join(f"{each:7.2f}" for each in seconds)
        print(f"  {f'{name}, k = {k}':<28}{figures}{peer_seconds(peer):12.2f}  {peer}", flush=True)
