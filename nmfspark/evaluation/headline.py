"""What the winner's embedding is worth for predicting the label, against the raw features."""

import pandas as pd

from nmfspark.evaluation.names import LEVEL, SPELT, UNREDUCED
from nmfspark.evaluation.ranking import AS_GOOD, Ranking


def headline(ranking: Ranking, label: str | None) -> tuple[str, str] | None:
    """A verdict and its evidence, or None if no scorer has predicted from both."""
    table, score = ranking.table, ranking.prediction
    raw_rows = table[table["method"] == UNREDUCED]
    if score is None or raw_rows.empty:
        return None
    best, raw = table.iloc[0], raw_rows.iloc[0]
    if pd.isna(best[score]) or pd.isna(raw[score]):
        return None
    spelt, level = SPELT.get(score, score.capitalize()), ranking.chance_level(score)
    evidence = (
        f"{spelt} {best[score]:.3f} by {best['scorer']} on the embedding, against "
        f"{raw[score]:.3f} by {raw['scorer']} on the raw features: the best scorer on each."
    )
    if table[score].max() <= level:
        verdict = f"Nothing predicts “{label}” better than chance, not even the raw features."
        return verdict, f"{evidence} Luck alone can reach {level:.3f} on these rows."

    own = ranking.metrics[ranking.metrics["method"] == best["method"]]
    figures = own[own["k"] == best["k"]].set_index("name")["value"]
    gain, extra_labels = best[score] - raw[score], figures.get("extra_labels", 0)
    if abs(gain) <= AS_GOOD:
        verdict = "about as well as"
    elif not figures.get("gain_p_value", 1) < LEVEL:
        verdict = "not provably better than" if gain > 0 else "no better than"
        evidence += " The difference may be chance."
    elif gain < 0:
        verdict = "worse than"
    else:
        verdict = "better than, but with more labels than," if extra_labels else "better than"
    if extra_labels and gain > -AS_GOOD:
        evidence += (
            f" The embedding also learned from up to {extra_labels:,.0f} labels that the scorers "
            "did not see, which favours it. Raise --sample to even that out."
        )
    subject = f"{best['method']} with k = {best['k']}"
    return f"{subject} predicts “{label}” {verdict} the {raw['k']:,} raw features.", evidence
