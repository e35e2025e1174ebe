"""What drift is measured against after a weighted fit: the training rows, each counted once.

Scoring has no weights, so against weighted figures the training table itself would have drifted.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nmfspark.blocks.matrix import Arrays
from nmfspark.model.drift import Profile
from nmfspark.model.fitted import Model


def with_unweighted_baseline(model: Model, profile: Profile, sums: Arrays) -> tuple[Model, Profile]:
    """`sums` are from scoring the training rows with `model`, which has its distributions' bins."""
    explanations, rows = model.require_explanations(), profile.rows
    assert explanations.distributions is not None
    distributions = replace(
        explanations.distributions,
        counts=sums["drift.counts"] / rows,
        totals=sums["drift.totals"] / rows,
        rows=np.array(rows**2 / sums["drift.squared_weights"]),
    )
    profile = replace(profile, unweighted_segments=sums["drift.segments"].tolist())
    if "drift.errors" in sums:
        _, cells, squares = sums["drift.errors"].sum(axis=1)
        profile = replace(profile, unweighted_error=float(np.sqrt(squares / max(cells, 1))))
    return replace(model, explanations=replace(explanations, distributions=distributions)), profile
