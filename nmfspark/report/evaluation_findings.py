"""An evaluation's conclusions, in sentences. docs/report.md lists the thresholds."""

import pandas as pd

from nmfspark.errors import in_words
from nmfspark.evaluation.headline import headline
from nmfspark.evaluation.names import FAILED, OK, SIGNIFICANCE, SPELT, UNREDUCED
from nmfspark.report.data import EvaluationData
from nmfspark.report.findings import Finding, counted

_AS_GOOD = 0.01


def evaluation_findings(data: EvaluationData) -> dict[str, Finding]:
    """By section of the page. A section with nothing to say is left out."""
    verdict = headline(data.order, data.row.label)
    found = {
        "prediction": Finding(*verdict) if verdict else None,
        "ranking": _best(data),
        "scores": _fewest_factors(data),
        "significance": _against_second_best(data),
        "failures": _failed(data),
    }
    return {section: finding for section, finding in found.items() if finding}


def failures(data: EvaluationData) -> pd.DataFrame:
    """One row for each reason, with the methods, values of k and scorers that it affected."""
    rows = data.metrics[(data.metrics["status"] != OK) & (data.metrics["stage"] != SIGNIFICANCE)]
    rows = rows.assign(reason=rows["status"].str.removeprefix(FAILED)).fillna({"scorer": ""})
    by_reason = rows.groupby("reason", sort=False).agg(
        method=("method", lambda names: ", ".join(names.unique())),
        k=("k", lambda ks: ", ".join(f"{k:.0f}" for k in sorted(set(ks)))),
        scorer=("scorer", lambda names: "all" if "" in set(names) else ", ".join(names.unique())),
    )
    return by_reason.reset_index()


def _method_and_k(row: pd.Series) -> str:
    return f"{row['method']} with k = {row['k']}"


def _best(data: EvaluationData) -> Finding:
    ranked, best = data.ranked, data.ranked.iloc[0]
    first = [_method_and_k(row) for _, row in ranked[ranked["rank"] == best["rank"]].iterrows()]
    verb = "ranks first" if len(first) == 1 else "share first place"
    subject = "It" if len(first) == 1 else first[0]
    details = [f"{subject} has a trustworthiness of {best['trustworthiness']:.3f}."]
    leaders = ranked.drop_duplicates("k").sort_values("k")
    if len(leaders) > 1 and len(data.methods) > 1:
        by_method = leaders.groupby("method", sort=False)["k"]
        places = [f"{method} at k = {in_words(map(str, ks), 10)}" for method, ks in by_method]
        details.append(f"At equal k, the best is {'; '.join(places)}.")
    return Finding(f"{in_words(first, 3)} {verb}, out of {len(ranked)}.", " ".join(details))


def _fewest_factors(data: EvaluationData) -> Finding | None:
    ranked = data.ranked
    if ranked["k"].nunique() < 2:
        return None
    score = data.order.prediction
    if score is None or score in data.order.at_chance or ranked[score].isna().all():
        score = "trustworthiness"
    spelt = SPELT.get(score, score)
    best = ranked[score].max()
    near = ranked[ranked[score] >= best - _AS_GOOD]
    least = near.sort_values(["k", score], ascending=[True, False]).iloc[0]
    if least["k"] == ranked["k"].max():
        capital = SPELT.get(score, score.capitalize())
        smaller = ranked.loc[ranked["k"] < least["k"], score].max()
        return Finding(
            f"{capital} is still rising at k = {least['k']}, the largest tried.",
            f"It reaches {best:.3f} there, and at most {smaller:.3f} with fewer factors.",
        )
    return Finding(
        f"If {spelt} is what matters, {_method_and_k(least)} is enough.",
        f"It scores {least[score]:.3f}, and nothing that was tried is more than {_AS_GOOD} better.",
    )


def _against_second_best(data: EvaluationData) -> Finding | None:
    # Beating the raw features with a weak scorer is no gain, so the headline alone judges that.
    wins = data.wins.drop(index=UNREDUCED, columns=UNREDUCED, errors="ignore")
    if len(wins) < 2 or pd.isna(wins.iloc[0, 1]):
        return None
    best, other = wins.index[:2]
    won, lost = int(wins.to_numpy()[0, 1]), int(wins.to_numpy()[1, 0])
    tests = counted(len(data.p_values(best, other)), "score")
    rival = f"{other}, the next method"
    if not won and not lost:
        detail = f"None of {tests} differs significantly. "
        detail += "Choose by speed, or by how well the factors read."
        return Finding(f"The tests cannot tell {best} from {rival}.", detail)
    scores = data.differing_scores(best, other)
    differing = (f"{each.name} by {each.scorer}" if each.scorer else each.name for each in scores)
    detail = f"Taking all values of k together, they differ in {in_words(differing)}."
    if won and lost:
        return Finding(f"Against {rival}, {best} wins {won} of {tests} and loses {lost}.", detail)
    verdict = f"{best} is significantly {'better' if won else 'worse'} than {rival}"
    return Finding(f"{verdict}, in {won or lost} of {tests}.", detail)


def _failed(data: EvaluationData) -> Finding | None:
    if (failed := failures(data)).empty:
        return None
    return Finding(
        f"Some scores could not be computed, for {counted(len(failed), 'reason')}.",
        "A fit that failed has no rank. A clusterer that failed for one row of the ranking is "
        "left out of the mean for all, so that the rows stay comparable.",
        caution=True,
    )
