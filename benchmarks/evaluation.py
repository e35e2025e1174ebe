"""The evaluation's targets: chance, --k auto, the review's accuracies, Telco and covtype.

    python -m benchmarks.evaluation [chance] [telco] [rank] [review] [covtype]

With no argument it runs them all, on z-scores except for Telco.
Real tables are read from NMFSPARK_DATA.
"""

from functools import partial
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

import nmfspark
from benchmarks.harness import DATA, chosen_sections, faster, seconds_of, show, timed
from nmfspark.evaluation.names import CLASSIFIERS
from nmfspark.methods import N2MFN2, PCA
from nmfspark.spark.runtime.session import spark_session

METHODS, KS = ("n2mfn2", "nmf", "pca", "ig-mdsr-rnmf"), (5, 10, 20)


def _accuracies(data, **settings):
    with TemporaryDirectory() as store:
        metrics = nmfspark.evaluate(data, store=store, scale="standard", **settings).metrics
    return metrics.query("stage == 'classification' and name == 'accuracy'")


def chance() -> None:
    """Wisconsin with two equal classes at random; lda learns from them"""
    table = load_breast_cancer(as_frame=True).data
    table["label"] = np.random.default_rng(0).permutation(len(table)) % 2
    with spark_session("nmfspark") as spark:
        frame = spark.createDataFrame(table)
        found = _accuracies(frame, label="label", methods="pca,lda", k=1, scorers=CLASSIFIERS)
    values = found["value"]
    detail = f"{len(values)} from {values.min():.3f} to {values.max():.3f}"
    show("mean accuracy's distance from 0.5", abs(values.mean() - 0.5), detail, at_most=0.04)


def telco() -> None:
    """Telco: the default run, its command in a shell, and supervision on shuffled labels"""
    path, settings = DATA / "telco-churn.csv", {"label": "Churn", "categorical": "auto"}
    with TemporaryDirectory() as folder, spark_session("nmfspark") as spark:
        store = f"{folder}/it's a store"
        seconds, found = timed(partial(nmfspark.evaluate, path, store=store, **settings))
        show("the default run", seconds, "seconds")
        best, raw = found.ranking["auc"].iloc[[0, -1]]
        show("AUC over the raw features'", best - raw, f"{best:.3f}, {raw:.3f}", at_most=0.005)
        show("its train command", seconds_of("sh", "-c", found.row.command), "seconds")

        table = pd.read_csv(path, na_values=" ")
        table["Churn"] = np.random.default_rng(0).permutation(table["Churn"])
        settings |= {"methods": "n2mfn2", "options": {"supervision": [0, 1]}, "k": 10}
        settings |= {"sample": len(table), "scorers": "logistic-regression,gradient-boosting"}
        shuffled = nmfspark.evaluate(spark.createDataFrame(table), store=store, **settings)
    for row in shuffled.ranking.itertuples():
        distance = abs(row.auc - 0.5)
        show(f"shuffled, {row.method}: AUC from 0.5", distance, f"{row.auc:.3f}", at_most=0.02)


def rank() -> None:
    """Gamma factors of 100 features, plus noise of deviation 0.3, in memory"""
    for rows, planted in product((2_000, 100_000), (3, 8, 20)):
        random = np.random.default_rng(planted)
        table = random.gamma(0.5, 1, (rows, planted)) @ random.gamma(0.5, 1, (planted, 100))
        table += random.normal(0, 0.3, table.shape)
        for method in (N2MFN2, PCA):
            given, _ = timed(partial(method(planted, scale="standard").fit, table), 5)
            auto, fitted = timed(partial(method("auto", scale="standard").fit, table), 5)
            what, k = f"{method.__name__}, {rows:,} rows, rank {planted}", fitted.n_components_
            show(f"{what}: distance of k", abs(k - planted), f"k = {k}", at_most=1)
            show(f"{what}: × one fit", auto / given, f"{auto:.3f} s, {given:.3f} s", at_most=3)


def review() -> None:
    """PCA and the review's classifiers, through the job"""
    with spark_session("nmfspark") as spark:
        cancer = spark.createDataFrame(load_breast_cancer(as_frame=True).frame)
        for name, data, label, k, scorer, published in (
            ("Wisconsin", cancer, "target", 5, "svm", 97.07),
            ("red wine", DATA / "winequality-red.csv", "quality", 3, "random-forest", 64.6),
        ):
            found = _accuracies(data, label=label, methods="pca", k=k, scorers=scorer)
            ours = 100 * found.query("method == 'pca'")["value"].item()
            show(
                f"{name}: points from {published}%",
                abs(ours - published),
                f"{ours:.2f}%",
                at_most=2,
            )


def _job(name: str, *flags: object) -> float:
    with TemporaryDirectory() as store:
        shared = ["--input", DATA / "covtype.parquet", "--label", "Cover_Type", "--store", store]
        shared += ["--scale", "standard"]
        seconds = seconds_of("spark-submit", f"jobs/{name}.py", *shared, *flags)
    show(" ".join(map(str, (name, *flags))), seconds, "seconds")
    return seconds


def covtype() -> None:
    """Four methods × three values of k on covtype, each job through spark-submit"""
    ours = _job("evaluate", "--methods", ",".join(METHODS), "--k", ",".join(map(str, KS)))
    show("minutes", ours / 60, at_most=10)
    apart = sum(_job("train", "--method", method, "--k", k) for k in KS for method in METHODS)
    faster("against twelve training jobs", ours, apart, at_least=1)


if __name__ == "__main__":
    for section in chosen_sections(__doc__, [chance, telco, rank, review, covtype]):
        print(section.__doc__)
        section()
