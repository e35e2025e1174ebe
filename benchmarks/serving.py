"""Scoring one row at a time, as a web service does."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import features_of, generated, show, values_of
from nmfspark.methods import N2MFN2


def one_row() -> None:
    """One row of 50 features, k = 10: a dict, against scikit-learn's scaler and PCA on a frame"""
    path = generated(5_000, 50, 10)
    table = pd.DataFrame(values_of(path), columns=features_of(path))
    for what, rows in {"as generated": table, "long tails": table**3}.items():
        ours, scaler = N2MFN2(10).fit(rows), StandardScaler().fit(rows)
        peer = partial(_scaled_and_projected, scaler, PCA(10).fit(scaler.transform(rows)))
        records, frame = rows[:200].to_dict("records"), rows[:1]
        served = np.vstack([ours.transform(record) for record in records])
        np.testing.assert_allclose(served, ours.transform(rows[:200]), rtol=0, atol=1e-12)
        calls = partial(ours.transform, records[0]), partial(peer, frame)
        own, peers = np.median([list(map(_microseconds, calls)) for _ in range(9)], axis=0)
        show(f"{what}, × faster", peers / own, f"{own:.0f} µs against {peers:.0f} µs", at_least=10)


def _scaled_and_projected(scaler: StandardScaler, pca: PCA, frame: pd.DataFrame) -> object:
    return pca.transform(scaler.transform(frame))


def _microseconds(call: Callable[[], object], repeats: int = 100) -> float:
    """Of this thread's processor time, for one call."""
    start = time.thread_time()
    for _ in range(repeats):
        call()
    return (time.thread_time() - start) / repeats * 1e6
