"""How the label relates to a sample of the embedding."""

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from nmfspark.report.data import EmbeddingSample

MAX_CLASSES = 11  # ten digits, or marks out of ten, are still classes
_MIN_ROWS = 30  # with fewer, a correlation means little
_CORRELATED = 0.3


def label_numbers(sample: EmbeddingSample) -> pd.Series | None:
    """The labels as numbers, if they are too many to be classes."""
    if sample.labels is None or not sample.labels_are_numbers:
        return None
    numbers = sample.labels.astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    return numbers if numbers.nunique() > MAX_CLASSES else None


def nearest_labels(sample: EmbeddingSample) -> tuple[pd.Series, pd.Series] | None:
    """Each labelled row's label, and that of the nearest other such row."""
    if sample.labels is None:
        return None
    labels = sample.labels.dropna()
    if len(labels) < _MIN_ROWS or labels.nunique() < 2:
        return None
    finder = NearestNeighbors(n_neighbors=1).fit(sample.embedding[labels.index])
    nearest = finder.kneighbors(return_distance=False)[:, 0]
    return labels.reset_index(drop=True), labels.iloc[nearest].reset_index(drop=True)


def label_links(sample: EmbeddingSample) -> list[str]:
    """For each factor, a sentence on its correlation with the label, or "" if that is weak."""
    factors = pd.DataFrame(sample.embedding).rank()
    if sample.labels is None or sample.labels.count() < _MIN_ROWS:
        return [""] * factors.shape[1]
    label, counts = f"“{sample.labels.name}”", sample.labels.value_counts()
    if sample.labels_are_numbers and len(counts) > 2:
        sides = {f"{label} is high": sample.labels.astype(float).rank()}
    else:
        common = counts.index[counts >= _MIN_ROWS][:MAX_CLASSES]
        sides = {f"{label} is {name}": (sample.labels == name).astype(float) for name in common}
    with np.errstate(invalid="ignore", divide="ignore"):  # a dead factor has no correlation
        links = pd.DataFrame({side: factors.corrwith(rows) for side, rows in sides.items()})
    return [_link(row) for _, row in links.reindex(factors.columns).iterrows()]


def _link(correlations: pd.Series) -> str:
    strong = correlations[correlations.abs() >= _CORRELATED]
    if strong.empty:
        return ""
    # Of two classes, name the one in which the factor is higher.
    higher = strong.max() > 0
    side, size = (strong.idxmax(), strong.max()) if higher else (strong.idxmin(), strong.min())
    return f"{'Higher' if higher else 'Lower'} where {side} (correlation {abs(size):.2f})."
