"""An evaluation's metrics as one ranked table."""

import pandas as pd

from nmfspark.evaluation.names import CLASSIFICATION, CLUSTERING, FIT, OK, STRUCTURE, UNREDUCED

RANKED_BY = ("trustworthiness", "continuity", "accuracy", "ari")
RULE = (
    "Ranked by the mean of the places in trustworthiness, continuity and, given a label, accuracy "
    "and ARI. Those two are means over the classifiers and clusterers that worked in every row."
)
_HEADLINES = {
    "trustworthiness": STRUCTURE,
    "continuity": STRUCTURE,
    "accuracy": CLASSIFICATION,
    "ari": CLUSTERING,
    "relative_error": FIT,
    "seconds": FIT,
}
_KEYS = ["method", "k"]


def ranking(metrics: pd.DataFrame) -> pd.DataFrame:
    """One row per method and k, best first: `rank`, the headline scores, and how many `failed`.

    A score that nothing has is left out. The unreduced data, and a fit that failed, have no rank.
    """
    scores = metrics[metrics["stage"].isin(_HEADLINES.values())].astype({"k": int, "value": float})
    failed = (scores["status"] != OK).groupby([scores["method"], scores["k"]], sort=False).sum()
    table = pd.DataFrame(index=failed.index)
    for name, stage in _HEADLINES.items():
        rows = scores[(scores["name"] == name) & (scores["stage"] == stage)]
        if len(rows := rows[rows["status"] == OK]):
            table[name] = _mean_over_shared_scorers(rows)
    table = table.assign(failed=failed).reset_index()
    ranked = table.loc[table["method"] != UNREDUCED, [n for n in RANKED_BY if n in table]]
    mean_ranks = ranked.dropna(how="all").rank(ascending=False, na_option="bottom").mean(axis=1)
    table.insert(0, "rank", mean_ranks.rank(method="min").reindex(table.index).astype("Int64"))
    return table.sort_values(["rank", "k"], kind="stable", ignore_index=True)


def _mean_over_shared_scorers(rows: pd.DataFrame) -> pd.Series:
    """Only scorers that worked for every method count, so that failing a hard one is no gain."""
    by_scorer = rows.fillna({"scorer": ""}).pivot_table("value", _KEYS, "scorer")
    return by_scorer.dropna(axis=1).mean(axis=1)
