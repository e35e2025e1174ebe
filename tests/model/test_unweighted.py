from collections import Counter
from dataclasses import replace

import numpy as np

from nmfspark.data.layout import RawBlock
from nmfspark.data.row_sample import RowSample
from nmfspark.methods import NMF
from nmfspark.model.column_drift import TableDrift
from nmfspark.model.drift import Profile
from nmfspark.model.explanations.distributions import Distributions
from nmfspark.model.unweighted import with_unweighted_baseline
from nmfspark.spark.engine.scoring import _score
from tests.tables import planted


def test_a_weighted_fits_own_rows_have_not_drifted():
    values = planted(600)
    weights = np.where(values[:, 0] > np.quantile(values[:, 0], 0.8), 50.0, 1.0)
    model = NMF(3).fit(values, sample_weight=weights).model_
    bins = Distributions.fit(model.layout, RowSample.of(values, weights))
    model = replace(model, explanations=replace(model.explanations, distributions=bins))
    _, sums = _score(model, 0, RawBlock(values, True))
    profile = Profile.from_sums(model, 600, sums, Counter())

    def drift_from(model, profile):
        return TableDrift.of(model, 600, sums, Counter(), profile, training_error=1e-3)

    weighted = drift_from(model, profile)
    assert weighted.columns[0].alarm and weighted.segments[0].alarm and weighted.overall > 3
    model, profile = with_unweighted_baseline(model, profile, sums)
    drift = drift_from(model, Profile.from_json(profile.to_json()))
    assert max(each.distance for each in [*drift.columns, *drift.segments]) < 1e-6
    assert drift.overall <= 1 + 1e-6
