"""The default scaling against z-scores, on public tables, with no option set but k.

Each table is split into two halves three times, and `n2mfn2` is fitted on each half.

- Owned: factors of which 1% of the rows hold over half of the squared codes.
- Stability: the mean cosine between the matched factors of the two halves.
- Score: logistic regression on the codes, tested on the other half. It is the AUC, or the
  accuracy where there are more than two classes.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks.harness import DATA, chosen_sections, features_of, generated, show, slower, timed
from benchmarks.recommending import films, retail
from nmfspark.methods import N2MFN2

Table = tuple[pd.DataFrame, pd.Series | None]  # features, and the label if there is one
SEEDS = range(3)
_MAX_ROWS = 9_000


def _labelled(table: pd.DataFrame, label: str, classes: Callable = np.asarray) -> Table:
    return table.drop(columns=label), pd.Series(classes(table[label]))


def _parquet(name: str, label: str, classes: Callable = np.asarray) -> Table:
    return _labelled(pd.read_parquet(DATA / f"{name}.parquet"), label, classes)


def _csv(name: str, **options: object) -> pd.DataFrame:
    return pd.read_csv(DATA / name, na_values=["?", " "], **options)


def _cards() -> Table:
    return _csv("credit-cards.csv").select_dtypes("number").dropna(axis=1, how="all"), None


def _network() -> Table:
    table, label = _parquet("network-connections", "attack", lambda attack: attack != "normal")
    return table.select_dtypes("number"), label


def _lesions() -> Table:
    table = _csv("glrc-transposed.csv", header=None, skiprows=1).T
    return _labelled(table, 0, lambda kind: kind == 1)


# The rules were chosen on these.
TABLES: dict[str, Callable[[], Table]] = {
    "credit cards": _cards,
    "news": partial(_parquet, "online-news", "shares", lambda shares: shares >= 1400),
    "network": _network,
    "wine": lambda: _labelled(_csv("winequality-red.csv", sep=";"), "quality", lambda q: q >= 6),
    "wisconsin": partial(load_breast_cancer, return_X_y=True, as_frame=True),
    "digits": partial(load_digits, return_X_y=True, as_frame=True),
    "covtype": partial(_parquet, "covtype", "Cover_Type"),
}
# These only checked them.
OTHER_TABLES: dict[str, Callable[[], Table]] = {
    "telco": lambda: _labelled(_csv("telco-churn.csv").drop(columns="customerID"), "Churn"),
    "student": lambda: _labelled(_csv("student-mat.csv", sep=";"), "G3", lambda g: g >= 10),
    "parkinsons": lambda: _labelled(_csv("pd_speech_features.csv", header=1).iloc[:, 1:], "class"),
    "lesions": _lesions,
    "arrhythmia": lambda: _labelled(_csv("arrhythmia.data", header=None), 279, lambda c: c == 1),
    "jasper ridge": lambda: (pd.read_parquet(DATA / "jasper-ridge.parquet"), None),
} | {
    name: partial(_parquet, f"anomalies/{name}", "anomaly")
    for name in ("cardio", "ionosphere", "letter", "mnist", "pendigits", "satellite", "vertebral")
}


def _halves(rows: int, seed: int) -> list[np.ndarray]:
    return np.array_split(np.random.default_rng(seed).permutation(rows)[:_MAX_ROWS], 2)


def _measures(table: Table, k: int, scale: str, seed: int) -> dict[str, float]:
    features, label = table
    text = list(features.select_dtypes(exclude="number")) or None
    first, second = halves = _halves(len(features), seed)
    models = [N2MFN2(k, scale=scale, categorical=text).fit(features.iloc[rows]) for rows in halves]
    loadings = models[0].loadings_.align(models[1].loadings_, axis=1, fill_value=0)
    cosines = normalize(loadings[0].to_numpy()) @ normalize(loadings[1].to_numpy()).T
    codes, new_codes = (models[0].transform(features.iloc[rows]) for rows in halves)
    squares = -np.sort(-np.square(codes), axis=0)
    score = np.nan
    if label is not None:
        known, hidden = label.iloc[first], label.iloc[second]
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
        classifier.fit(codes, known)
        if known.nunique() == 2:
            score = roc_auc_score(hidden, classifier.decision_function(new_codes))
        else:
            score = classifier.score(new_codes, hidden)
    return {
        "k": k,
        "owned": (squares[: max(len(codes) // 100, 1)].sum(axis=0) > squares.sum(axis=0) / 2).sum(),
        "stability": cosines[linear_sum_assignment(cosines, maximize=True)].mean(),
        "score": score,
    }


def _compare(tables: dict[str, Callable[[], Table]]) -> None:
    found = {}
    for name, load in tables.items():
        table = load()
        k = 8 if table[0].shape[1] > 16 else min(5, table[0].shape[1] // 2)
        for scale in ("standard", "auto"):
            splits = [_measures(table, k, scale, seed) for seed in SEEDS]
            found[name, scale] = pd.DataFrame(splits).mean()
    results = pd.DataFrame(found).T
    print(results.unstack().drop(columns=("k", "standard")).round(3).to_string())
    auto, standard = (results.xs(scale, level=1) for scale in ("auto", "standard"))
    owned = [30 * each.owned.sum() / each.k.sum() for each in (auto, standard)]
    gain = (auto.score - standard.score).dropna()
    show("Owned factors, in 30", owned[0], f"standard: {owned[1]:.2f}", at_most=1)
    show("Stability", auto.stability.mean(), f"standard: {standard.stability.mean():.3f}", 0.92)
    show("Score, less standard's", gain.mean(), f"standard: {standard.score.mean():.3f}", 0.03)
    show("The same, on the worst table", gain.min(), gain.idxmin(), at_least=-0.02)


def dense() -> None:
    print("The tables on which the rules were chosen")
    _compare(TABLES)


def others() -> None:
    print("Other tables")
    _compare(OTHER_TABLES)


def words() -> None:
    print("BBC articles from raw word counts, k = 5")
    pairs = pd.read_parquet(DATA / "bbc-terms.parquet")
    places = pd.factorize(pairs.doc, sort=True)[0], pd.factorize(pairs.term)[0]
    counts, topics = sparse.csr_array((pairs["count"], places)), pairs.groupby("doc").topic.first()

    def agreement(scale: str) -> float:
        codes = (N2MFN2(5, scale=scale, random_state=seed).fit_transform(counts) for seed in SEEDS)
        return np.mean([normalized_mutual_info_score(topics, each.argmax(1)) for each in codes])

    detail = f"standard: {agreement('standard'):.3f}"
    show("NMI of the largest factor with the topic", agreement("auto"), detail, at_least=0.84)


def segments() -> None:
    print("Credit cards: agreement between the segments that two halves give")
    cards, _ = _cards()
    logs = np.log1p(cards.fillna(cards.median()))
    for k in (5, 10):
        ours, peers = [], []
        for seed in SEEDS:
            halves = _halves(len(cards), seed)
            codes = (N2MFN2(k).fit(cards.iloc[rows]).transform(cards) for rows in halves)
            ours.append(adjusted_rand_score(*(each.argmax(axis=1) for each in codes)))
            peer = make_pipeline(StandardScaler(), KMeans(k, n_init=10, random_state=0))
            peers.append(
                adjusted_rand_score(*(peer.fit(logs.iloc[h]).predict(logs) for h in halves))
            )
        detail = "that of k-means on log z-scores"
        show(f"ARI, k = {k}", np.mean(ours), detail, at_least=round(np.mean(peers), 3))


def speed() -> None:
    print("Time of a fit under auto, over that under standard")
    tables = {name: TABLES[name]()[0] for name in ("credit cards", "news", "covtype")}
    for name, table in tables.items():
        fits = (partial(N2MFN2(8, scale=scale).fit, table) for scale in ("auto", "standard"))
        slower(f"{name}, in memory", *(timed(fit, 5)[0] for fit in fits), at_most=1.25)


def speed_on_spark() -> None:
    from nmfspark import Reducer
    from nmfspark.spark.runtime.session import spark_session

    print("The same on Spark")
    tables = {"1,000,000 × 100": (generated(), 20), "covtype": (DATA / "covtype.parquet", 8)}
    with spark_session("nmfspark benchmarks") as spark:
        for name, (path, k) in tables.items():
            frame, reducer = (
                spark.read.parquet(str(path)),
                Reducer(k=k, inputCols=features_of(path)),
            )
            fits = [partial(reducer.fit, frame, {reducer.scale: s}) for s in ("auto", "standard")]
            fits[0]()  # warms the session
            slower(name, *(timed(fit, 3)[0] for fit in fits), at_most=1.25)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in chosen_sections(
        __doc__, [dense, others, words, retail, films, segments, speed, speed_on_spark]
    ):
        section()
