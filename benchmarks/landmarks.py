"""How well landmark methods place unseen rows, and what the row-choosing methods rebuild.

    python -m benchmarks.landmarks [--tables parity,roll,covtype,bbc] [--methods umap] [--k 2]

Everything runs in memory, with default options. Real tables are read from NMFSPARK_DATA.
"""

from __future__ import annotations

import argparse
import time

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.optimize import linear_sum_assignment
from sklearn import datasets, manifold
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize, scale

from benchmarks.harness import DATA
from nmfspark.blocks.block import Block
from nmfspark.blocks.passes import Blocks
from nmfspark.data.layout import RawBlock
from nmfspark.methods.registry import METHODS
from nmfspark.sklearn.estimator import estimator_class

CHOOSING = ["cur", "cmd", "fastmap"]
ON_LANDMARKS = [name for name, (module, _) in METHODS.items() if module.startswith("manifold.")]
NON_METRIC = "mds:non-metric"
SEEDS = range(5)


def estimator_for(name, k, **settings):
    method, _, variant = name.partition(":")
    settings = {"scale": "standard"} | settings  # the peers get z-scores
    return estimator_class(method)(k, **settings, **({"variant": variant} if variant else {}))


def fitted(name, table, k, **settings):
    """The estimator, every row's embedding, and the seconds that each took."""
    started, used = time.perf_counter(), time.process_time()
    estimator = estimator_for(name, k, **settings).fit(table)
    between = time.perf_counter()
    embedding = estimator.transform(table)
    seconds = {"fit_s": between - started, "transform_s": time.perf_counter() - between}
    seconds["cpu_s"] = time.process_time() - used
    return estimator, embedding, {"method": name, "k": embedding.shape[1]} | seconds


def trust(estimator, table, embedding):
    """Trustworthiness (5 neighbours) among the landmarks, and among as many other rows."""
    model = estimator.model_
    scaled = model.scaling.apply(RawBlock(table, complete=True)).values
    count = int(estimator.history_.query("name == 'landmarks'")["value"].item())
    landmarks = model.arrays.get("landmarks.values")
    if landmarks is None:  # a linear map keeps none, so they are drawn again
        data = Blocks.of(Block(scaled.astype(np.float32)))
        landmarks = data.sample(count, model.seed, by_energy=False).block.values
    own = Block(landmarks.astype(np.float64))
    # Rows are matched by a random projection, which is far quicker than by distance.
    direction = np.random.default_rng(0).normal(size=table.shape[1])
    marks = np.sort(own.values @ direction)
    beyond = np.searchsorted(marks, scaled @ direction + [[-1e-5], [1e-5]])
    others = np.random.default_rng(0).choice(np.flatnonzero(beyond[0] == beyond[1]), count, False)
    figures = {
        "on_landmarks": manifold.trustworthiness(own.values, model.embed(own)),
        "on_others": manifold.trustworthiness(scaled[others], embedding[others]),
    }
    return {"landmarks": count, **figures, "gap": figures["on_landmarks"] - figures["on_others"]}


def parity(methods, k):
    """The cosine of the widest angle to scikit-learn's subspace, or t-SNE's KL over its KL."""
    k = k or 2
    shared = {"n_components": k, "n_neighbors": 12, "eigen_solver": "dense"}
    peers = {
        "isomap": manifold.Isomap(**shared),
        "lle": manifold.LocallyLinearEmbedding(**shared),
        "hessian-lle": manifold.LocallyLinearEmbedding(method="hessian", **shared),
        "ltsa": manifold.LocallyLinearEmbedding(method="ltsa", **shared),
        "laplacian-eigenmaps": manifold.SpectralEmbedding(k, n_neighbors=13),  # itself included
        "tsne": manifold.TSNE(k, random_state=0),
    }
    tables = {
        "roll": scale(datasets.make_swiss_roll(1_000, random_state=0)[0]),
        "wisconsin": scale(datasets.load_breast_cancer().data),
    }
    for name in methods or peers:
        for title, table in tables.items():
            expected = peers[name].fit_transform(table)
            options = {} if name == "tsne" else {"neighbours": 12}
            estimator, embedding, row = fitted(name, table, k, **options)
            if name == "tsne":
                loss = estimator.history_.query("name == 'loss'")["value"].item()
                row["kl_ratio"] = float(loss / peers[name].kl_divergence_)
            else:
                angles = linalg.subspace_angles(scale(embedding), scale(expected))
                row["cosine"] = np.cos(angles.max())
            for owner, places in {"trust": embedding, "peer_trust": expected}.items():
                row[owner] = manifold.trustworthiness(table, places)
            yield row | {"input": title}


def roll(methods, k):
    """R² is that of the roll's own flat coordinates, regressed on the embedding."""
    table, angle = datasets.make_swiss_roll(100_000, random_state=0)
    length = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    for name in methods or [*ON_LANDMARKS, NON_METRIC]:
        estimator, embedding, row = fitted(name, table, k or 2)
        for axis, truth in {"r2_length": length, "r2_height": table[:, 1]}.items():
            row[axis] = LinearRegression().fit(embedding, truth).score(embedding, truth)
        yield row | trust(estimator, table, embedding)


def covtype(methods, k):
    """The error is ‖X - X̂‖ / ‖X‖ on the z-scores."""
    table = pd.read_parquet(DATA / "covtype.parquet").drop(columns="Cover_Type").to_numpy(float)
    for name in methods or [*CHOOSING, *ON_LANDMARKS, NON_METRIC]:
        estimator, embedding, row = fitted(name, table, k)
        if name in CHOOSING:
            yield row | {"error": np.sqrt(np.mean(estimator.row_errors(table) ** 2))}
        else:
            yield row | trust(estimator, table, embedding)


def bbc(methods, k):
    """k-means on unit-length embeddings against the five topics: the mean over five seeds."""
    cells = pd.read_parquet(DATA / "bbc-terms.parquet")
    documents, terms = (pd.factorize(cells[column], sort=True)[0] for column in ("doc", "term"))
    counts = sparse.csr_array((cells["count"].to_numpy(float), (documents, terms)))
    topics = cells.groupby("doc")["topic"].first().to_numpy()
    for weighting, table in {
        "counts": counts,
        "tf-idf": TfidfTransformer().fit_transform(counts),
    }.items():
        for name in methods or ["lpp", "pdlpp", "nmf"]:
            scores = []
            for seed in SEEDS:
                _, embedding, row = fitted(name, table, k or 5, scale="none", random_state=seed)
                scores.append(clustering_scores(normalize(embedding), topics, seed))
            yield row | {"input": weighting} | pd.DataFrame(scores).mean().to_dict()


def clustering_scores(embedding, classes, seed):
    clusters = KMeans(len(set(classes)), n_init=10, random_state=seed).fit_predict(embedding)
    shared = contingency_matrix(classes, clusters)
    return {
        "accuracy": shared[linear_sum_assignment(shared, maximize=True)].sum() / len(classes),
        "nmi": normalized_mutual_info_score(classes, clusters),
    }


def main():
    tables = {"parity": parity, "roll": roll, "covtype": covtype, "bbc": bbc}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", default=",".join(tables))
    parser.add_argument("--methods", help=f"names such as umap or {NON_METRIC}")
    parser.add_argument("--k", type=int, help="default: 2 on the roll, 5 on bbc, else the method's")
    chosen = parser.parse_args()
    for table in chosen.tables.split(","):
        for row in tables[table](chosen.methods and chosen.methods.split(","), chosen.k):
            cells = (f"{n}={v:.4g}" if isinstance(v, float) else f"{n}={v}" for n, v in row.items())
            print(table, *cells, flush=True)


if __name__ == "__main__":
    main()
