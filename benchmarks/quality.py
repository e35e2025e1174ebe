"""The neural models against scikit-learn's NMF and PCA on real tables, and against PyTorch.

Every model is fitted on 80% of the rows and scored on the rest; figures are means over the seeds.
"""

import argparse
import json
import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import NMF, PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import trustworthiness
from sklearn.model_selection import train_test_split

from benchmarks.harness import DATA, SCRATCH, show
from nmfspark.sklearn.estimator import estimator_class

RELAXED = "ig-mdsr-rnmf"
DEEP = ("dn3mf", "mdsr-nmf", "ig-mdsr-nmf", RELAXED)
MODELS = ("n2mfn2", *DEEP, "autoencoder")
TALL = {"news": 0.75, "covtype": 0.65}  # and the relaxed model's error target on each
_TRUSTED_ROWS = 2_000  # trustworthiness is quadratic in the rows; the split has shuffled them


def _student() -> pd.DataFrame:
    table = pd.read_csv(DATA / "student-mat.csv", sep=";").drop(columns="G3")
    worded = table.select_dtypes(exclude="number")
    return table.assign(**{name: pd.factorize(table[name], sort=True)[0] for name in worded})


TABLES = {
    "student": _student,
    "glrc": lambda: pd.read_csv(DATA / "glrc-transposed.csv", header=None, skiprows=2).T,
    "parkinsons": lambda: pd.read_csv(DATA / "pd_speech_features.csv", header=1).drop(
        columns=["id", "class"]
    ),
    "news": lambda: pd.read_parquet(DATA / "online-news.parquet").drop(columns="shares"),
    "covtype": lambda: pd.read_parquet(DATA / "covtype.parquet").drop(columns="Cover_Type"),
}


class Split:
    """One seed's rows for fitting and for scoring."""

    def __init__(self, name: str, values: np.ndarray, seed: int) -> None:
        self.name, self.seed = name, seed
        self.train, self.test = train_test_split(values, test_size=0.2, random_state=seed)
        self._mean = self.train.mean(axis=0)
        self._spread = np.where(np.ptp(self.train, axis=0) > 0, self.train.std(axis=0), np.inf)

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self._mean) / self._spread

    def folded(self, rows: np.ndarray) -> np.ndarray:
        scaled = self.scaled(rows).astype(np.float32)
        return np.maximum(np.hstack([scaled, -scaled]), 0)

    def error(self, rebuilt: np.ndarray) -> float:
        folded = self.folded(self.test).astype(float)
        return float(np.linalg.norm(folded - rebuilt) / np.linalg.norm(folded))

    def trust(self, codes: np.ndarray) -> float:
        rows = slice(_TRUSTED_ROWS)
        return float(trustworthiness(self.scaled(self.test[rows]), codes[rows], n_neighbors=5))


def peer_scores(split: Split, k: int) -> dict[str, float]:
    """Kept on disk, since scikit-learn's NMF takes most of the benchmark's time."""
    path = SCRATCH / "quality" / f"{split.name}-{k}-{split.seed}.json"
    if not path.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            nmf = NMF(k, random_state=split.seed).fit(split.folded(split.train))
            codes = nmf.transform(split.folded(split.test))
        pca = PCA(min(k, len(split.train)), random_state=split.seed).fit(split.scaled(split.train))
        scores = {
            "nmf_error": split.error(codes @ nmf.components_),
            "nmf_trust": split.trust(codes),
            "pca_trust": split.trust(pca.transform(split.scaled(split.test))),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(scores))
    return json.loads(path.read_text())


def model_scores(split: Split, k: int, method: str, recipe: str) -> dict[str, float]:
    estimator = estimator_class(method)(
        k, scale="standard", random_state=split.seed, recipe=recipe
    ).fit(split.train)
    model, codes = estimator.model_, estimator.transform(split.test)
    bounded = [model.arrays[name] for name in model.method.wiring.bounded]
    return {
        "error": split.error(model.method.decode(model.arrays, model.output.undo(codes))),
        "trust": split.trust(codes),
        "negative": sum(int((array < 0).sum()) for array in (codes, *bounded)),
        "dead": len(model.output.dead),
    }


def report(table: str, k: int, method: str, scores: pd.DataFrame, judged: bool) -> None:
    """`scores` has a row for each seed."""

    def line(what: str, figure: float, detail: str = "", **target: float | None) -> None:
        show(f"{method}: {what}", figure, detail, **(target if judged else {}))

    mean, ratios = scores.mean(), scores.error / scores.nmf_error
    shallow_limit = 1.02 if k == 10 or table in TALL else 1.10
    limit = TALL.get(table, 1.0) if method == RELAXED else shallow_limit
    by_seed = " ".join(f"{ratio:.3f}" for ratio in ratios)
    line("error, × NMF's", ratios.mean(), f"{mean.error:.3f}; by seed {by_seed}", at_most=limit)
    line("trustworthiness less NMF's", mean.trust - mean.nmf_trust, f"{mean.trust:.3f}", at_least=0)
    if method == RELAXED:
        margin = 0 if table in TALL else -0.01
        line("trustworthiness less PCA's", mean.trust - mean.pca_trust, at_least=margin)
    line("negative codes and bounded weights", scores.negative.sum(), at_most=0)
    line("dead codes, at most", scores.dead.max(), at_most=0)


def compare(table: str, methods: list[str], recipe: str, seeds: int, only_k: int | None) -> None:
    values = TABLES[table]().to_numpy(float)
    splits = [Split(table, values, seed) for seed in range(seeds)]
    for k in [only_k] if only_k else [values.shape[1] // 4, 10]:
        peers = pd.DataFrame([peer_scores(split, k) for split in splits])
        figures = ", ".join(f"{name} {value:.3f}" for name, value in peers.mean().items())
        print(f"{table}, {len(values):,} × {values.shape[1]}, k = {k}: {figures}")
        for method in methods:
            ours = pd.DataFrame([model_scores(split, k, method, recipe) for split in splits])
            judged = recipe == "default" and method != "autoencoder"
            report(table, k, method, ours.join(peers), judged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*TABLES, "torch"]
    parser.add_argument("--tables", nargs="+", choices=parts, default=parts)
    parser.add_argument("--methods", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--recipe", choices=("default", "paper"), default="default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--k", type=int, help="instead of n′/4 and 10")
    flags = parser.parse_args()
    for table in flags.tables:
        if table == "torch":
            from benchmarks.torch_peer import compare_times

            compare_times([method for method in flags.methods if method in DEEP])
        else:
            compare(table, flags.methods, flags.recipe, flags.seeds, flags.k)


if __name__ == "__main__":
    main()
