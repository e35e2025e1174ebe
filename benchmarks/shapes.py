"""Topics in long form, and tables with hidden cells."""

from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from benchmarks.harness import (
    DATA,
    SCRATCH,
    show,
    slower,
    timed,
)
from nmfspark import Reducer, from_long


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
