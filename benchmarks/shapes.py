"""Sparse, incomplete and wide tables."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from benchmarks.harness import (
    DATA,
    SCRATCH,
    faster,
    features_of,
    fold,
    generated,
    peak_memory,
    show,
    slower,
    timed,
    values_of,
    with_room,
    z_scores,
)
from nmfspark import Reducer, from_long
from nmfspark.methods import N2MFN2
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.scan.plan import plan_scan

_TERMS, _TOPICS, _CHUNKS, _CHUNK_ROWS = 50_000, 20, 20, 50_000


def _topics() -> np.ndarray:
    random, zipf = np.random.default_rng(0), 1 / np.arange(1, _TERMS + 1)
    return np.stack([random.permutation(zipf / zipf.sum()) for _ in range(_TOPICS)])


def _documents(chunk: int) -> sparse.csr_array:
    """Counts of words drawn from two topics each: 58 draws leave about 50 distinct words."""
    random, draws = np.random.default_rng(chunk + 1), 58
    pair = random.integers(_TOPICS, size=(_CHUNK_ROWS, 2))
    topic = np.where(random.random((_CHUNK_ROWS, draws)) < 0.8, pair[:, :1], pair[:, 1:])
    words = np.empty(topic.shape, np.int32)
    for index, odds in enumerate(_topics()):
        words[topic == index] = random.choice(_TERMS, (topic == index).sum(), p=odds)
    cells = (np.repeat(np.arange(_CHUNK_ROWS, dtype=np.int32), draws), words.ravel())
    return sparse.csr_array((np.ones(words.size), cells), (_CHUNK_ROWS, _TERMS))


def _write_vectors(matrix: sparse.csr_array, path: Path) -> None:
    offsets, count = matrix.indptr.astype(np.int32), matrix.shape[0]
    fields = [
        np.zeros(count, np.int8),
        np.full(count, _TERMS, np.int32),
        pa.ListArray.from_arrays(offsets, matrix.indices),
        pa.ListArray.from_arrays(offsets, matrix.data),
    ]
    vectors = pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"])
    # Spark knows a vector column by the schema that it keeps in the file's metadata.
    schema = {
        "org.apache.spark.sql.parquet.row.metadata": StructType().add("v", VectorUDT()).json()
    }
    pq.write_table(pa.table({"v": vectors}, metadata=schema), path, row_group_size=250_000)


def topics(spark: SparkSession) -> None:
    """1,000,000 × 50,000 sparse vectors, scale none, k = 20"""
    matrix = sparse.csr_array(sparse.vstack([_documents(chunk) for chunk in range(_CHUNKS)], "csr"))
    SCRATCH.mkdir(parents=True, exist_ok=True)
    _write_vectors(matrix, SCRATCH / "topics.parquet")
    frame, single = spark.read.parquet(str(SCRATCH / "topics.parquet")), matrix.astype(np.float32)

    def explained(codes: np.ndarray, components: np.ndarray) -> float:
        return np.vdot(codes, 2 * (matrix @ components.T) - codes @ (components @ components.T))

    peer = NMF(_TOPICS, random_state=0)
    peer_seconds, codes = timed(partial(peer.fit_transform, single))
    peer_energy = explained(codes.astype(float), peer.components_.astype(float))
    show("non-zeros a row", matrix.nnz / matrix.shape[0])
    for method in ("n2mfn2", "nmf"):
        with peak_memory() as peaks:
            fit = Reducer(method=method, k=_TOPICS, inputCol="v", scale="none").fit
            seconds, model = timed(partial(fit, frame), 2)
        faster(f"{method} against scikit-learn's NMF", seconds, peer_seconds, 2)
        energy = explained(model.to_sklearn().transform(matrix), model.components)
        show("explained energy, × scikit-learn's", energy / peer_energy, at_least=0.99)
        cosines = normalize(_topics()) @ normalize(model.components).T
        show("cosine of the topic found worst", cosines.max(axis=1).min(), at_least=0.95)
        show("largest task, MiB", peaks["task"], at_most=1024)


def bbc(spark: SparkSession) -> None:
    """BBC articles in long form, tf-idf, scale none, k = 5"""
    cells = pd.read_parquet(DATA / "bbc-terms.parquet")
    places = tuple(pd.factorize(cells[name])[0] for name in ("doc", "term"))
    weights = TfidfTransformer().fit_transform(sparse.csr_matrix((cells["count"], places)))
    cells["weight"] = np.ravel(weights[places])
    frame = from_long(spark.createDataFrame(cells), "doc", "term", "weight", ["topic"]).cache()
    model = Reducer(k=5, inputCol="weight", scale="none", outputType="array").fit(frame)
    rows = model.transform(frame).select("topic", "embedding").toPandas()
    clusters = KMeans(5, n_init=10, random_state=0).fit_predict(
        normalize(np.stack(rows["embedding"]))
    )
    show(
        "NMI of k-means on the codes",
        normalized_mutual_info_score(rows["topic"], clusters),
        at_least=0.8,
    )


def incomplete(spark: SparkSession) -> None:
    """500,000 × 40, rank 5, 5% noise, 20% of the cells hidden, k = 10"""
    random = np.random.default_rng(0)
    values = random.normal(size=(500_000, 5)) @ random.normal(size=(5, 40))
    values += random.normal(0, 0.05 * values.std(), values.shape)
    hidden = random.random(values.shape) < 0.2
    tables = {"whole": values, "holes": np.where(hidden, np.nan, values)}
    columns = [f"x{index}" for index in range(40)]
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        pd.DataFrame(table, columns=columns).to_parquet(SCRATCH / f"{name}.parquet")
    by_mean = np.linalg.norm((values - np.nanmean(tables["holes"], axis=0))[hidden])
    for method in ("n2mfn2", "nmf"):
        fit = Reducer(method=method, k=10, inputCols=columns).fit
        (whole, _), (holes, model) = (
            timed(partial(fit, spark.read.parquet(str(SCRATCH / f"{name}.parquet"))), 3)
            for name in tables
        )
        estimator = model.to_sklearn()
        imputed = estimator.inverse_transform(estimator.transform(tables["holes"]))
        error = np.linalg.norm((values - imputed)[hidden])
        show(f"{method}: error on hidden cells, × the mean's", error / by_mean, at_most=0.3)
        slower(f"{method}: × the complete table's time", holes, whole, 3)


def wide(spark: SparkSession) -> None:
    """20,000 × 5,000, k = 20, with Spark's default heap"""
    path = generated(20_000, 5_000)
    frame, fit = spark.read.parquet(str(path)), Reducer(k=20, inputCols=features_of(path)).fit
    values = values_of(path)
    peer, _ = timed(partial(NMF(20, random_state=0).fit, fold(z_scores(values))))
    with peak_memory() as peaks:
        faster("from Parquet, against scikit-learn's NMF", timed(partial(fit, frame))[0], peer)
        faster("from a filtered view", timed(partial(fit, frame.where("id >= 0")))[0], peer)
    faster("N2MFN2.fit in memory", timed(partial(N2MFN2(20).fit, values))[0], peer)
    show("largest task, MiB", peaks["task"], at_most=1024)


def scan() -> None:
    """Reading 10⁸ cells through Spark, × a plain mapInArrow scan of 100 columns"""
    with_room(_scans)  # the plain scan exhausts the default heap


def _scans(spark: SparkSession) -> None:
    def count(batches: Batches) -> Batches:
        yield pa.record_batch([[sum(map(len, batches))]], ["rows"])

    def ours(path: Path) -> None:
        planned = plan_scan(spark.read.parquet(str(path)).where("id >= 0"), features_of(path))
        with planned.tuned():
            planned.map(count, "rows long").collect()

    plain = spark.read.parquet(str(generated())).drop("id").mapInArrow
    floor, _ = timed(lambda: plain(count, "rows long").collect(), 3)
    for width, goal in ((500, 1.5), (5_000, 5)):
        seconds, _ = timed(partial(ours, generated(10**8 // width, width)), 3)
        slower(f"{width:,} columns", seconds, floor, goal)
