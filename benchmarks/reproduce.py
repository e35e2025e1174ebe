"""The thesis's comparison of eleven methods, and the review's two tables, in memory.

    python -m benchmarks.reproduce [--full] [--movielens FOLDER]

It prints the tables of docs/results.md. Each result is kept under build/reproduce, so an
interrupted run goes on where it stopped; delete that folder to start again.
"""

import argparse
import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from benchmarks.harness import DATA, ROOT
from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.evaluation.comparison import Comparison, summarised
from nmfspark.evaluation.names import LEVEL, UNREDUCED
from nmfspark.evaluation.scores import Score
from nmfspark.evaluation.significance import LOWEST
from nmfspark.evaluation.splits import SampledRows
from nmfspark.methods.registry import make_method
from nmfspark.model.settings import FitSettings

CACHE = ROOT / "build" / "reproduce"
BEST = "ig-mdsr-rnmf"
# Table 7.1: trustworthiness, summed over five tables
PUBLISHED = {
    BEST: 4.802, "ig-mdsr-nmf": 4.731, "dn3mf": 4.730, "mdsr-nmf": 4.686, "autoencoder": 4.556,
    "nmf": 4.510, "pca": 4.386, "n2mfn2": 4.344, "semi-nmf": 4.291, "deep-semi-nmf": 4.228,
    "umap": 4.133,
}  # fmt: skip
NEURAL = (BEST, "ig-mdsr-nmf", "dn3mf", "mdsr-nmf", "autoencoder", "n2mfn2")
RECIPES = ("paper", "default")
SCORERS = (
    "knn", "mlp", "naive-bayes", "qda", "k-means", "birch", "gaussian-mixture", "fuzzy-c-means"
)  # fmt: skip
# table → the classifier, and each method's k and published accuracy
REVIEW = {
    "wisconsin": ("svm", {
        "pca": (5, 97.07), "lda": (1, 95.9), "svd": (4, 95.9), "ica": (3, 70.76),
        "kernel-pca": (1, 87.71), "lle": (1, 87.13),
    }),
    "wine": ("random-forest", {
        "pca": (3, 64.6), "lda": (3, 64.6), "svd": (3, 64.48), "ica": (3, 65.31),
        "kernel-pca": (1, 44.06), "lle": (1, 42.18),
    }),
}  # fmt: skip
QUICK_EPOCHS = {"glrc": 40, "parkinsons": 15, "movielens": 5}  # the paper recipes' usual is 150


@dataclass
class Data:
    name: str
    features: pd.DataFrame
    labels: pd.Series
    groups: pd.Series | None = None


def thesis_tables(full: bool, movielens: Path | None) -> Iterator[Data]:
    table = pd.read_csv(DATA / "student-mat.csv", sep=";")
    worded = {
        n: pd.factorize(table[n], sort=True)[0] for n in table.select_dtypes(exclude="number")
    }
    yield Data("student", table.assign(**worded).drop(columns="G3"), table["G3"] >= 10)
    table = pd.read_parquet(DATA / "online-news.parquet")
    table = table.sample(10_000 if full else 1_000, random_state=0)
    yield Data("news", table.drop(columns="shares"), table["shares"] >= 1400)
    table = pd.read_csv(DATA / "glrc-transposed.csv", header=None, encoding="utf-8-sig").T
    yield Data("glrc", table.iloc[:, 2:], table[1].astype(int) == 1, table[0])
    table = pd.read_csv(DATA / "pd_speech_features.csv", header=1)
    yield Data("parkinsons", table.drop(columns=["id", "class"]), table["class"], table["id"])
    if movielens:
        yield read_movielens(movielens)


def read_movielens(folder: Path) -> Data:
    ratings = pd.read_csv(folder / "u.data", sep="\t", header=None)
    table = ratings.pivot_table(index=0, columns=1, values=2, fill_value=0)
    users = pd.read_csv(folder / "u.user", sep="|", header=None, index_col=0)
    return Data("movielens", table, users.loc[table.index, 2])


def review_tables() -> Iterator[Data]:
    yield Data("wisconsin", *load_breast_cancer(return_X_y=True, as_frame=True))
    table = pd.read_csv(DATA / "winequality-red.csv", sep=";")
    yield Data("wine", table.drop(columns="quality"), table["quality"])


def scores_of(data, method, options, ks, scorers, as_thesis=False):
    """What `nmfspark evaluate` finds for one method; with no ks, for the unreduced table."""
    request = json.dumps([data.features.shape, options, ks, scorers, as_thesis])
    path = CACHE / f"{data.name}-{method}-{hashlib.sha256(request.encode()).hexdigest()[:8]}.json"
    if not path.exists():
        started = time.perf_counter()
        found = _compared(data, method, options, ks, scorers, as_thesis)
        CACHE.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps([(k, found[m, k]) for m, k in found]))
        path.with_suffix(".part").replace(path)
        print(f"{data.name}, {method} {options}: {time.perf_counter() - started:.0f} s", flush=True)
    stored = json.loads(path.read_text())
    return {(method, k): [Score(*score) for score in scores] for k, scores in stored}


def _compared(data, method, options, ks, scorers, as_thesis):
    values = data.features.to_numpy(float)
    labels, classes = pd.factorize(data.labels, sort=True)
    groups = None if as_thesis or data.groups is None else pd.factorize(data.groups)[0]
    rows = SampledRows(values, labels, groups, np.arange(len(values)), len(values)).shuffled(0)
    label = FeatureColumn("label", "category", len(classes), tuple(map(str, classes)))
    layout = FeatureLayout(
        tuple(FeatureColumn(f"x{index}") for index in range(values.shape[1])), label
    )
    comparison = Comparison(
        {(method, k): FitSettings(make_method(method, options), k, "standard") for k in ks},
        rows,
        partial(rows.table_without, layout),
        scorers=scorers,
        as_thesis=as_thesis,
        with_unreduced=not ks,
        scale="standard",
    )
    comparison.metrics()
    return comparison.found


def compare(data, ks, recipe, full, scorers, as_thesis) -> pd.DataFrame:
    found = scores_of(data, UNREDUCED, {}, [], scorers, as_thesis)
    for method in PUBLISHED:
        options = {"recipe": recipe} if method in NEURAL else {}
        if options and recipe == "paper" and not full and data.name in QUICK_EPOCHS:
            options["max_epochs"] = QUICK_EPOCHS[data.name]
        found |= scores_of(data, method, options, ks, scorers, as_thesis)
    # The thesis has no AUC, so it is left out of the counts of wins.
    found = {key: [s for s in scores if s.name != "auc"] for key, scores in found.items()}
    metrics = pd.DataFrame(summarised(found, 0, as_thesis))
    unfitted = metrics.query("name == 'trustworthiness' and status != 'ok'")
    for row in unfitted.itertuples():
        print(f"{data.name}, {row.method}, k = {row.k:.0f}: {row.status}")
    return metrics.assign(table=data.name, recipe=recipe)


def by_table(metrics: pd.DataFrame, query: str) -> pd.DataFrame:
    table = metrics.query(query).pivot_table("value", "method", "table", sort=False)
    return table.assign(mean=table.mean(axis=1, skipna=False))


def claims(metrics: pd.DataFrame, stage: str) -> dict[str, str]:
    """The counts of the thesis's §7.4.3. As there, a score that failed is the lowest."""
    counted = "not (stage == 'clustering' and name == 'accuracy')"
    scores = metrics.query(f"stage == @stage and {counted}")
    lowest = scores["name"].map(LOWEST).fillna(0)
    scores = scores.assign(value=scores["value"].fillna(lowest))
    means = scores.pivot_table("value", ["table", "scorer", "name"], "method")
    rivals = means.drop(columns=[BEST, UNREDUCED]).max(axis=1)
    tests = metrics.query("name == 'p_value' and method == @BEST")
    leads = [
        (row.value, means.at[key, BEST] - means.at[key, row.scorer])
        for row in tests[tests["split"].str.startswith(stage)].itertuples()
        if (key := (row.table, *row.split.split("/")[1:])) in means.index
    ]
    significant = [lead for p_value, lead in leads if p_value < LEVEL]
    return {
        f"{stage}: beats the unreduced table": _share(
            (means[BEST] > means[UNREDUCED]).sum(), means
        ),
        f"{stage}: best of the eleven": _share((means[BEST] >= rivals).sum(), means),
        f"{stage}: p < 0.05": _share(len(significant), leads),
        f"{stage}: p < 0.05, and in its favour": _share(sum(d > 0 for d in significant), leads),
    }


def _share(count, among) -> str:
    return f"{count} of {len(among)} ({count / len(among):.0%})"


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    def cell(value):
        return (
            "" if pd.isna(value) else f"{value:.{digits}f}" if isinstance(value, float) else value
        )

    lines = [["", *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    print(f"\n{title}\n")
    print("\n".join(f"| {' | '.join(str(cell(value)) for value in line)} |" for line in lines))


def thesis(tables: list[Data], full: bool) -> None:
    fractions = (0.05, 0.1, 0.15, 0.2, 0.25) if full else (0.05, 0.15, 0.25)
    ks = [[max(int(f * data.features.shape[1]), 1) for f in fractions] for data in tables]
    metrics = {
        recipe: pd.concat(compare(*pair, recipe, full, SCORERS, True) for pair in zip(tables, ks))
        for recipe in RECIPES
    }
    for recipe, found in metrics.items():
        table = by_table(found, "name == 'trustworthiness'")
        table["published mean"] = pd.Series(PUBLISHED) / 5
        show(f"The thesis's procedure, {recipe} recipes: trustworthiness", table)
    counts = {r: claims(m, "classification") | claims(m, "clustering") for r, m in metrics.items()}
    show(f"The thesis's procedure: {BEST}", pd.DataFrame(counts))


def held_out(tables: list[Data], full: bool) -> None:
    scorers = SCORERS if full else ("knn", "k-means")
    for recipe in RECIPES if full else ("default",):
        found = pd.concat(compare(data, [10], recipe, full, scorers, False) for data in tables)
        title = f"Held-out rows, k = 10, {recipe} recipes"
        show(f"{title}: trustworthiness", by_table(found, "name == 'trustworthiness'"))
        show(
            f"{title}: accuracy",
            by_table(found, "stage == 'classification' and name == 'accuracy'"),
        )
        show(f"{title}: ARI", by_table(found, "name == 'ari'"))
        wins = found.query("name == 'significant_wins'")
        show(f"{title}: significant", pd.DataFrame({
            "wins": wins.groupby("method", sort=False)["value"].sum(),
            "losses": wins.groupby("scorer", sort=False)["value"].sum(),
        }), 0)  # fmt: skip


def review() -> None:
    for data in review_tables():
        scorer, published = REVIEW[data.name]
        rows = {}
        for method, (k, theirs) in published.items():
            found = summarised(scores_of(data, method, {}, [k], [scorer]), 0, False)
            ours = next(row.value for row in found if row.name == "accuracy")
            rows[method] = {"k": k, "published": float(theirs), "ours": ours and 100 * ours}
        show(f"The review: {data.name}, {scorer}", pd.DataFrame.from_dict(rows, "index"), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", action="store_true", help="five fractions, and no cap on epochs")
    parser.add_argument("--movielens", type=Path, help="a folder with u.data and u.user")
    arguments = parser.parse_args()
    if not DATA.is_dir():
        parser.error("set NMFSPARK_DATA to the folder of tables that docs/results.md lists")
    tables = list(thesis_tables(arguments.full, arguments.movielens))
    review()
    thesis(tables, arguments.full)
    held_out(tables, arguments.full)


if __name__ == "__main__":
    main()
