"""The checks that scores must pass before `--output` changes. Nothing here needs Spark."""

from __future__ import annotations

from collections.abc import Sequence

from nmfspark.model.column_drift import Drift
from nmfspark.model.drift import MAX_DRIFT, ColumnProfile, Profile

_MIN_CHANGED_ROWS = 30  # fewer changed rows say nothing about a column
_MAX_NAMED = 8


def objections(
    scored: Profile,
    training: Profile | None,
    *,
    rows_before: int,
    rows_after: int,
    columns: Sequence[Drift] = (),
    drift: float | None = None,
    max_drift: float = MAX_DRIFT,
    force: bool = False,
) -> list[str]:
    """Why the output must stay as it is, a sentence for each reason.

    `scored` describes the rows just scored, which in an incremental scoring are only some of the
    `rows_after` that the output would hold. `training` describes the rows of the run to match.
    `columns` is the drift by column, from which a refusal names the worst.
    """
    if scored.not_finite:
        return [
            f"The scores of {scored.not_finite:,} row(s) are not finite. Look for extreme values "
            "in the source, and mend them or leave those rows out with --where."
        ]
    if force:
        return []
    if rows_after <= 0:
        return [f"The source has 0 rows, and the output has {rows_before:,}."]
    found, faults = [], {}
    if 2 * rows_after < rows_before:
        found.append(f"The output would go from {rows_before:,} rows to {rows_after:,}.")
    is_most = 2 * scored.rows >= rows_after
    if training and (is_most or scored.rows >= _MIN_CHANGED_ROWS):
        faults = {
            name: f"{name!r} {fault}"
            for name, now in scored.columns.items()
            if name in training.columns
            and (fault := _fault(training.columns[name], now, scored.rows, is_most))
        }
        if faults:
            found.append(f"Column {listed(list(faults.values()))}.")
    if drift is not None and drift > max_drift:
        found.append(f"The rows have a drift of {drift:.3g}, past --max-drift {max_drift:g}.")
    if found and (others := [each for each in columns if each.alarm and each.name not in faults]):
        found.append(f"{'Also changed' if faults else 'Changed most'}: {listed(others)}.")
    return found


def listed(changes: Sequence[object], separator: str = "; ") -> str:
    more = f"{separator}and {len(changes) - _MAX_NAMED:,} more" if changes[_MAX_NAMED:] else ""
    return separator.join(map(str, changes[:_MAX_NAMED])) + more


def _fault(before: ColumnProfile, now: ColumnProfile, rows: int, is_most: bool) -> str | None:
    if before.present <= 0.5:
        return None
    # The margin lets a column that is usually near one half cross it by chance.
    if now.present < min(0.5, before.present - 0.1 - 1.5 / rows**0.5):
        return f"is {1 - now.present:.0%} missing or unseen ({1 - before.present:.0%} in training)"
    # A rare flag is often constant, and so is a column of a few changed rows, such as their day.
    # Where training recorded no variation, a constant far from the mean cannot have been usual.
    variation = min(now.offset, 1) if before.variation is None else before.variation
    if is_most and now.variation == 0 and variation >= max(0.2, 50 / rows):
        return f"is constant in {rows:,} rows (it varied in training)"
    return None
