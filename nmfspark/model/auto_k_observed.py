"""`k="auto"` where few cells are observed: fit a sample at rising k, and predict held-out cells."""

from __future__ import annotations

from collections.abc import Sequence

from nmfspark.blocks.passes import Blocks
from nmfspark.model.auto_k import RANK_ERROR
from nmfspark.model.method import Completing, Metric, Training

_TRIED = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64)
_PATIENCE = 2  # fits past the lowest error
_AS_GOOD = 1.005
_GOOD_ENOUGH_TO_KEEP = 1.02


def choose_k_by_fits(
    method: Completing, data: Blocks, features: Sequence[str], seed: int, before: int | None
) -> tuple[int, list[Metric]]:
    """The smallest k that is as good as any, unless `before`, a parent run's k, is nearly so."""

    def error(k: int) -> float:
        return method.held_out_error(data, Training(k, seed, features))

    most, errors, best = method.max_factors(features, 0), {}, 1
    for k in (k for k in _TRIED if k <= most):
        errors[k] = error(k)
        best = min(k for k in errors if errors[k] <= _AS_GOOD * min(errors.values()))
        if sum(k > min(errors, key=errors.__getitem__) for k in errors) >= _PATIENCE:
            break
    if before and before <= most:
        errors[before] = errors.get(before) or error(before)
        best = before if errors[before] <= _GOOD_ENOUGH_TO_KEEP * errors[best] else best
    tried = sorted(errors.items())
    return best, [Metric(RANK_ERROR, value, "rank", split="holdout", k=k) for k, value in tried]
