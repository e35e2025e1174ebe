"""Segments, anomaly scores and reasons on real tables, and what they cost a job."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nmfspark
from benchmarks.harness import (
    DATA,
    chosen_sections,
    emptied,
    generated,
    show,
    slower,
    timed,
    with_room,
)
from nmfspark.methods import N2MFN2

SEEDS = range(3)
_CORRUPTED_ROWS = 1_000


def _credit_cards() -> pd.DataFrame:
    return pd.read_csv(DATA / "credit-cards.csv").select_dtypes("number").dropna(axis=1, how="all")


def segments() -> None:
    """Agreement (ARI), on all the credit cards, of segments fitted on two disjoint halves"""
    table = _credit_cards()
    logs = np.log1p(table.fillna(table.median()))
    for k in (5, None):
        ours, peer = [], []
        for seed in range(10):
            halves = np.array_split(np.random.default_rng(seed).permutation(len(table)), 2)
            models = [N2MFN2(k).fit(table.iloc[half]) for half in halves]
            ours.append(adjusted_rand_score(*(model.top_factors(table) for model in models)))
            kmeans = KMeans(models[0].n_components_, n_init=10, random_state=seed)
            pipeline = make_pipeline(StandardScaler(), kmeans)
            labels = [pipeline.fit(logs.iloc[half]).predict(logs) for half in halves]
            peer.append(adjusted_rand_score(*labels))
        detail = f"k-means on log z-scores; worst of 10 splits {min(ours):.2f} and {min(peer):.2f}"
        show(f"k = {k or 'the default'}", np.mean(ours), detail, round(np.mean(peer), 3))


def _tables_with_anomalies() -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    tables = {}
    for path in sorted((DATA / "anomalies").glob("*.parquet")):
        table = pd.read_parquet(path)
        tables[path.stem] = table.drop(columns="anomaly"), table["anomaly"]
    network = pd.read_parquet(DATA / "network-connections.parquet")
    normal = network[network["attack"] == "normal"]
    attacks = network.drop(normal.index).sample(len(normal) // 49, random_state=0)
    mixed = pd.concat([normal, attacks])
    return tables | {"network": (mixed.select_dtypes("number"), mixed["attack"] != "normal")}


def anomalies() -> None:
    """Finding anomalies with the default settings, fitted with them in, against IsolationForest"""
    results = []
    for name, (table, truth) in _tables_with_anomalies().items():
        ours = [N2MFN2(random_state=seed).fit(table).anomaly_scores(table) for seed in SEEDS]
        forests = (IsolationForest(random_state=seed).fit(table) for seed in SEEDS)
        peer = [-forest.score_samples(table) for forest in forests]
        auc, peer_auc, precision, peer_precision = figures = [
            np.mean([measure(truth, scores) for scores in runs])
            for measure in (roc_auc_score, average_precision_score)
            for runs in (ours, peer)
        ]
        detail = f"against {peer_precision:.3f}; AUC {auc:.3f} against {peer_auc:.3f}"
        show(f"{name}: average precision", precision, detail)
        results.append(figures)
    auc, peer_auc, precision, peer_precision = np.mean(results, axis=0)
    show("mean AUC", auc, at_least=round(peer_auc, 3))
    detail = f"{precision:.3f} against {peer_precision:.3f}"
    show("mean average precision, × the forest's", precision / peer_precision, detail, 1.1)


def reasons() -> None:
    """How often the one corrupted cell of a row is its first reason"""
    tables = {
        "credit cards": _credit_cards(),
        "red wine": pd.read_csv(DATA / "winequality-red.csv", sep=";").drop(columns="quality"),
        "news": pd.read_parquet(DATA / "online-news.parquet").select_dtypes("number"),
        "covtype": pd.read_parquet(DATA / "covtype.parquet").iloc[::20, :54],
    }
    for name, table in tables.items():
        model, random = N2MFN2().fit(table), np.random.default_rng(0)
        rows = table.sample(_CORRUPTED_ROWS, random_state=0).astype(float)
        columns = random.choice(table.columns[table.nunique() > 2], len(rows))
        chosen = columns[:, None] == np.array(table.columns)
        usual = rows.where(rows.abs() > 0, table.mean(), axis=1)  # in place of a zero or a null
        corruptions = {"+ 6 deviations": usual + 6 * table.std(), "× 100": usual * 100}
        for how, corrupted in corruptions.items():
            found = model.reasons(rows.mask(chosen, corrupted), top=1)
            first = np.array([row[0].feature for row in found])
            show(f"{name}, {how}", np.mean(first == columns), at_least=0.95)


def cost() -> None:
    """The jobs on 1,000,000 × 100, k = 20, against those with a model that explains nothing"""
    with_room(_cost)


def _cost(spark) -> None:
    source, seconds = generated(), {}
    for explains in [True, False] * 4:
        store = emptied("store")
        bare = mock.patch("nmfspark.workflows.train.explained", lambda model, *_, **__: model)
        with nullcontext() if explains else bare:
            trained, _ = timed(
                lambda store=store: nmfspark.train(source, store=store, id="id", k=20)
            )
        output = emptied("output")
        scored, _ = timed(
            lambda store=store, output=output: nmfspark.transform(
                source, store=store, output=output
            )
        )
        seconds.setdefault(explains, []).append((trained, scored))
    # The first round warms the JVM.
    ours, floor = (np.median(seconds[explains][1:], axis=0) for explains in (True, False))
    slower("train", ours[0], floor[0], 1.1)
    slower("transform", ours[1], floor[1], 1.25)


if __name__ == "__main__":
    for section in chosen_sections(__doc__, [segments, anomalies, reasons, cost]):
        print(section.__doc__, flush=True)
        section()
