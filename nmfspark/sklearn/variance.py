"""What scikit-learn's users expect of PCA: shares of variance, as a result and in place of k."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmfspark.blocks.matrix import Array
from nmfspark.data.table import ScannedTable
from nmfspark.model.fitted import Model
from nmfspark.model.fitting import fit_model
from nmfspark.model.settings import FitSettings

_FIRST_K = 64


def variance_ratios(model: Model) -> Array:
    return model.arrays["explained_share"][model.output.order]


def k_for_share(table: ScannedTable, settings: FitSettings, share: float) -> int:
    """The fewest components that explain more than `share` of the variance."""
    most, k = min(table.layout.width, int(table.stats.rows)), _FIRST_K
    while True:
        k = min(k, most)
        explained = np.cumsum(variance_ratios(fit_model(table, replace(settings, k=k))[0]))
        if explained[-1] > share or k == most:
            return min(int(np.searchsorted(explained, share, side="right")) + 1, k)
        k *= 2
