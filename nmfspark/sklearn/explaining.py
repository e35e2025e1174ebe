"""The estimators' segments, anomaly scores and reasons."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nmfspark.blocks.matrix import Array
from nmfspark.data.arrow import as_tuples
from nmfspark.data.layout import RawBlock
from nmfspark.model.explanations.reasons import REASON_COUNT, Reason
from nmfspark.model.explanations.tables import factor_table, profile_table
from nmfspark.model.scoring import score_rows
from nmfspark.sklearn.fitted import FittedMixin


class ExplainingMixin(FittedMixin):
    @property
    def factors_(self) -> pd.DataFrame:
        """One row per factor: name, description, share of the rows, and stability."""
        check_is_fitted(self)
        return factor_table(self.model_)

    @property
    def profiles_(self) -> pd.DataFrame:
        """k × features: the mean row of each segment, in the table's units."""
        check_is_fitted(self)
        return profile_table(self.model_)

    def top_factors(self, X: Any) -> Array:
        """Each row's segment: the number of its strongest factor, counted from 1."""

        def score(rows: RawBlock) -> Array:
            segments = self.model_.require_explanations().segments
            return segments.top_factors(score_rows(self.model_, rows).embedding)

        return np.concatenate(self._map_chunks(X, score))

    def anomaly_scores(self, X: Any) -> Array:
        """The share of training rows that are less unusual than each row: 0.99 is the top 1%."""
        parts = self._map_chunks(X, lambda rows: score_rows(self.model_, rows, explain=True))
        return np.concatenate([part.anomaly_scores for part in parts])

    def reasons(self, X: Any, top: int = 3) -> list[list[Reason]]:
        """For each row, its `top` most unusual cells, as (feature, value, expected)."""
        top = REASON_COUNT.checked(top, "top")
        parts = self._map_chunks(X, lambda rows: score_rows(self.model_, rows, reasons=top).reasons)
        return [row for part in parts for row in as_tuples(part, Reason)]
