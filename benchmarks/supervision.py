"""Supervised factors as features for logistic regression, against the raw columns and PLS.

k is 10. Every model is fitted on 80% of the rows and scored on the rest, and figures are means over
the splits. The score is AUC; with more than two classes, accuracy and the mean AUC of each class
against the rest. Times are this process's CPU seconds.
"""

import argparse
import json
import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import evaluation
from benchmarks.harness import DATA, SCRATCH, show
from benchmarks.quality import DEEP, MODELS
from nmfspark.sklearn.estimator import estimator_class

K = 10
_FEW_LABELS = 0.05
_TIE, _GAP = 0.002, 0.01
_PROBED = ("n2mfn2", "ig-mdsr-nmf")  # also fitted with few labels, and with shuffled ones
_SCORER_ROWS = 50_000  # ample for ten codes; the peers' scorers get every row


def _telco() -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(DATA / "telco-churn.csv", na_values=" ").drop(columns="customerID")
    return table, table.pop("Churn") == "Yes"


def _news() -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_parquet(DATA / "online-news.parquet")
    return table, table.pop("shares") >= 1400


def _network() -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_parquet(DATA / "network-connections.parquet")
    return table, table.pop("attack") != "normal"


def _covtype() -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_parquet(DATA / "covtype.parquet")
    return table, table.pop("Cover_Type")


TABLES = {"telco": _telco, "news": _news, "network": _network, "covtype": _covtype}


def logistic() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky"))


def scores_of(classifier: Any, rows: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    chances = classifier.predict_proba(rows)
    if chances.shape[1] == 2:
        return {"AUC": roc_auc_score(labels, chances[:, 1])}
    accuracy = np.mean(classifier.classes_[chances.argmax(axis=1)] == labels)
    return {"accuracy": accuracy, "AUC": roc_auc_score(labels, chances, multi_class="ovr")}


class Split:
    """One seed's rows for fitting and for scoring."""

    def __init__(self, name: str, table: pd.DataFrame, labels: np.ndarray, seed: int) -> None:
        self.name, self.seed = name, seed
        self.train, self.test, self.labels, self.answers = train_test_split(
            table, labels, test_size=0.2, random_state=seed, stratify=labels
        )

    def peers(self) -> dict[str, dict[str, float]]:
        """Kept on disk, since they take half of the benchmark's time."""
        path = SCRATCH / "supervision" / f"{self.name}-{self.seed}.json"
        if not path.exists():
            train = pd.get_dummies(self.train)
            test = pd.get_dummies(self.test).reindex(columns=train.columns, fill_value=0)
            train, test = (each.fillna(train.mean()).to_numpy(float) for each in (train, test))
            pls = PLSRegression(K).fit(train, pd.get_dummies(self.labels).to_numpy(float))
            peers = {
                "raw": (logistic(), train, test),
                "PLS": (logistic(), pls.transform(train), pls.transform(test)),
                "boosting": (HistGradientBoostingClassifier(random_state=self.seed), train, test),
            }
            scores = {
                name: scores_of(classifier.fit(rows, self.labels), unseen, self.answers)
                for name, (classifier, rows, unseen) in peers.items()
            }
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(scores))
        return json.loads(path.read_text())

    def fit(self, method: str, labels: np.ndarray | None) -> tuple[Any, dict[str, float]]:
        """A model, supervised if there are `labels`, with its time and its error on unseen rows."""
        estimator = estimator_class(method)(
            K,
            categorical=list(self.train.select_dtypes(exclude="number")) or None,
            random_state=self.seed,
            supervision=float(labels is not None),
        )
        started = time.process_time()
        estimator.fit(self.train, labels)
        seconds = time.process_time() - started
        error = np.sqrt(np.mean(np.square(estimator.row_errors(self.test))))
        return estimator, {"seconds": seconds, "passes": estimator.n_iter_, "error": error}

    def score(self, estimator: Any, labels: np.ndarray, answers: np.ndarray) -> dict[str, float]:
        known = np.flatnonzero(~np.isnan(labels))[:_SCORER_ROWS]
        classifier = logistic().fit(estimator.transform(self.train.iloc[known]), labels[known])
        return scores_of(classifier, estimator.transform(self.test), answers)

    def figures(self, method: str) -> dict[str, dict[str, float]]:
        labels, answers, random = self.labels, self.answers, np.random.default_rng(self.seed)
        (plain, plain_costs), (model, costs) = self.fit(method, None), self.fit(method, labels)
        found = {
            f"{method}, unsupervised": plain_costs | self.score(plain, labels, answers),
            method: costs | self.score(model, labels, answers),
        }
        if method in _PROBED:
            few = np.where(random.random(len(labels)) < _FEW_LABELS, labels, np.nan)
            shuffled = random.permutation(labels)
            found |= {
                f"{method}, few, unsupervised": self.score(plain, few, answers),
                f"{method}, few": self.score(self.fit(method, few)[0], few, answers),
                f"{method}, shuffled": self.score(
                    self.fit(method, shuffled)[0], shuffled, random.permutation(answers)
                ),
            }
        return found


def measure(name: str, methods: list[str], seeds: int) -> pd.DataFrame:
    """A row for each peer and each kind of fit."""
    table, labels = TABLES[name]()
    frames = []
    for seed in range(seeds):
        split = Split(name, table, labels.to_numpy(float), seed)
        for found in (split.peers(), *map(split.figures, methods)):
            frames.append(pd.DataFrame(found).T)
    return pd.concat(frames).groupby(level=0, sort=False).mean()


def judge(means: pd.DataFrame) -> None:
    methods = means.index.intersection(MODELS)
    for score in means.columns.intersection(["accuracy", "AUC"]):
        scores = means[score]
        for peer in ("raw", "PLS") if "n2mfn2" in methods else ():
            show(f"{score}: n2mfn2 less {peer}", scores["n2mfn2"] - scores[peer], at_least=-_TIE)
        gap, deep = scores["boosting"] - scores["raw"], scores[methods.intersection(DEEP)]
        if gap > _GAP and len(deep):
            closed = (deep.max() - scores["raw"]) / gap
            show(f"{score}: gap from raw to boosting closed", closed, deep.idxmax(), 2 / 3)
    for method in methods:
        ratios = means.loc[method] / means.loc[f"{method}, unsupervised"]
        show(f"{method}: error, × unsupervised", ratios["error"], at_most=1.1)
        show(f"{method}: time, × unsupervised", ratios["seconds"], at_most=2)
    for method in methods.intersection(_PROBED):
        show_chance(f"{method}: shuffled labels", means["AUC"][f"{method}, shuffled"])


def show_chance(what: str, auc: float) -> None:
    show(f"{what}, AUC's distance from 0.5", abs(auc - 0.5), f"{auc:.3f}", at_most=0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--methods", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-spark", action="store_true", help="leave out evaluate on Telco")
    flags = parser.parse_args()
    aucs = []
    for name in flags.tables:
        means = measure(name, flags.methods, flags.seeds)
        print(f"{name}\n{means.round(4).to_string(na_rep='')}")
        judge(means)
        aucs.append(means["AUC"])
    mean = pd.concat(aucs, axis=1).mean(axis=1)
    print(f"With {_FEW_LABELS:.0%} of the labels, over these tables")
    for method in mean.index.intersection(_PROBED):
        gain = mean[f"{method}, few"] - mean[f"{method}, few, unsupervised"]
        show(f"{method}: AUC less the unsupervised factors'", gain, at_least=0)
    if "telco" in flags.tables and not flags.no_spark:
        print(evaluation.telco.__doc__)
        evaluation.telco()


if __name__ == "__main__":
    main()
