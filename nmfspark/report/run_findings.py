"""A run's conclusions, in sentences. docs/report.md lists the thresholds."""

from collections import Counter

import numpy as np

from nmfspark.data.auto import scaling_notes
from nmfspark.data.auto_scaling import AutoScaling
from nmfspark.errors import in_words
from nmfspark.methods.registry import method_class
from nmfspark.model.fitted import factor_names
from nmfspark.model.method import StopReason
from nmfspark.report.data import RunData, named
from nmfspark.report.findings import Finding, counted, percent
from nmfspark.report.labels import label_numbers, nearest_labels
from nmfspark.store.schemas import Status

_STILL_FALLING = 1e-3  # of the loss, in the last step
_WEAK_LINK, _STRONG_LINK = 0.15, 0.6  # from 0 for chance to 1 for certainty
_ROUNDING = 1e-4
_OUTLIER = 5  # times the median error
_DRIFTED = 1.25
_SAME_FACTOR = 0.9  # cosine
_SCALES = {
    "auto": "Columns were put on one scale, so that their units do not matter.",
    "standard": "Each column was turned into z-scores.",
    "robust": "Each column's large values were compressed, and it was then turned into z-scores.",
    "none": "Columns were not scaled, so those with large values count for most.",
}


def run_findings(data: RunData) -> dict[str, Finding]:
    """By section of the page. A section with nothing to say is left out."""
    found = {
        "factors": _fit(data),
        "labels": _labels(data),
        "rows": _rows(data),
        "training": _training(data),
        "drift": _drift(data),
        "refits": _refit(data),
    }
    return {section: finding for section, finding in found.items() if finding}


def scaling_line(data: RunData) -> str:
    """What was done to the columns before the fit."""
    model, scale = data.model, data.row.setting("scale")
    if model is None or not isinstance(model.scaling, AutoScaling):
        return _SCALES.get(scale, "")
    notes = scaling_notes(model.scaling, model.layout.features)
    return " ".join(notes if model.scaling.is_counts else [_SCALES["auto"], *notes])


def dead_factors(data: RunData) -> list[str]:
    if data.loadings is None:
        return []
    return [str(name) for name, used in data.loadings.any(axis=1).items() if not used]


def parent_cosines(data: RunData) -> dict[str, float]:
    rows = named(data.metrics, "parent_similarity")
    cosines = dict(zip(rows["stage"], rows["value"]))
    return {name: cosines[name] for name in factor_names(data.row.k) if name in cosines}


def _fit(data: RunData) -> Finding:
    row, dead = data.row, dead_factors(data)
    factors, features = counted(row.k, "factor"), counted(row.features, "feature")
    if row.relative_error is None:
        return Finding(
            f"The run reduces {features} to {factors}.",
            f"{row.method} has no inverse, so there is no error to report. To see how well it "
            "keeps neighbours, run nmfspark evaluate.",
        )
    kept = 1 - row.relative_error**2
    whole = "sum of squares" if row.setting("scale") == "none" else "variance"
    headline = (
        f"With {factors}, the model keeps {percent(max(kept, 0))} of the {whole} of {features}"
    )
    detail = f"Rows rebuilt from the factors have a relative error of {row.relative_error:.4f}."
    if dead:
        headline += f", but leaves {counted(len(dead), 'factor')} unused"
        detail += f" No row uses {in_words(dead)}, so a lower k fits as well."
    elif kept < 0.5:
        detail += " Most is left out: if that matters to your use, try a higher k, or --k auto."
    return Finding(f"{headline}.", detail, caution=bool(dead) or kept <= 0)


def _labels(data: RunData) -> Finding | None:
    sample, label = data.sample, f"“{data.row.label}”"
    if (pairs := nearest_labels(sample)) is None:
        return None
    own, nearest = pairs
    if label_numbers(sample) is not None:
        strength = np.nan_to_num(own.astype(float).corr(nearest.astype(float), method="spearman"))
        detail = (
            "Between a row and its nearest neighbour on all the factors, the label has a rank "
            f"correlation of {strength:.2f}. By chance it would be 0."
        )
    else:
        counts, agreed = own.value_counts(), (own == nearest).mean()
        chance = (counts * (counts - 1)).sum() / (len(own) * (len(own) - 1))
        strength = (agreed - chance) / (1 - chance)
        detail = (
            f"{percent(agreed)} of these rows have the same label as their nearest neighbour on "
            f"all the factors. By chance, {percent(chance)} would."
        )
    if data.model.layout.label if data.model else method_class(data.row.method).supervised:
        detail += f" {data.row.method} learnt from these labels, so new rows may do worse."
    if strength < _WEAK_LINK:
        return Finding(f"Nearby rows are little more alike in {label} than any two rows.", detail)
    degree = "much" if strength >= _STRONG_LINK else "somewhat"
    return Finding(f"Nearby rows are {degree} more alike in {label} than any two rows.", detail)


def _rows(data: RunData) -> Finding | None:
    if data.sample.errors is None or not data.worst:
        return None
    if (data.row.relative_error or 0) < _ROUNDING:
        return Finding("Every row is rebuilt almost exactly.", "What is left is rounding.")
    typical, worst = np.median(data.sample.errors), data.worst[0].error
    times = worst / max(typical, worst * _ROUNDING / 10)
    size = "far above" if times > 1 / _ROUNDING else f"{times:,.{int(times < 10)}f} times"
    detail = f"That is {worst:.3g} against {typical:.3g}."
    common = Counter(row.feature for row in data.worst if row.feature).most_common(1)
    if common and (count := common[0][1]) > max(len(data.worst) / 2, 1):
        detail += f" In {count} of the {len(data.worst)} worst, “{common[0][0]}” is furthest off."
    if times > _OUTLIER:
        detail += " Check such rows in the source: they are mistakes, or cases the factors miss."
    return Finding(f"The worst row's error is {size} the median.", detail, times > _OUTLIER)


def _training(data: RunData) -> Finding:
    row, full = data.row, data.losses[data.losses["split"] == "all"]
    last_stage = full[full["stage"].isin(full["stage"].tail(1))].sort_values("epoch")
    losses, detail, flat = last_stage["value"].to_numpy(), "", False
    if len(losses) > 1:
        overall, lately = ((losses[-1] - was) / (abs(was) or 1) for was in losses[[0, -2]])
        detail = f"On all rows, the loss {_moved(overall)}"
        detail += f", and in the last epoch it {_moved(lately)}." if len(losses) > 2 else "."
        flat = abs(lately) < _STILL_FALLING
    reason = StopReason(row.stop_reason)
    if reason is StopReason.SOLVED:
        return Finding(f"{row.method} was solved directly, so it had nothing to converge.")
    if not (limit := reason.limit):
        return Finding(f"Training ran to its end: {reason}.", detail)
    if flat:
        return Finding(f"Training stopped at {limit}, with the loss nearly flat.", detail)
    detail += f" For a closer fit, raise the limit with --option {limit}=N."
    return Finding(f"Training stopped at {limit}, before it had settled.", detail, caution=True)


def _moved(change: float) -> str:
    size = f"{abs(change):.2%}" if abs(change) >= 1e-4 else "under 0.01%"
    return f"{'rose' if change > 0 else 'fell'} by {size}"


def _refit(data: RunData) -> Finding | None:
    if not (cosines := parent_cosines(data)):
        return None
    parent, dead = data.row.parent_run_id, dead_factors(data)
    cosines = {name: cosine for name, cosine in cosines.items() if name not in dead} or cosines
    detail = f"Factors were matched to those of run “{parent}”. The lowest cosine is "
    detail += f"{min(cosines.values()):.3f}, where 1 is identical."
    if changed := [name for name, cosine in cosines.items() if cosine < _SAME_FACTOR]:
        advice = " Check whatever reads these factors before you promote this run."
        return Finding(
            f"The refit changed the meaning of {in_words(changed)}.", detail + advice, True
        )
    return Finding("The refit kept the meaning of every factor.", detail)


def _drift(data: RunData) -> Finding | None:
    if (last := data.last_scoring) is None:
        return None
    detail = f"On {last.scored_at:%Y-%m-%d}, {counted(last.rows_scored, 'row')} came"
    # A drift is not always a ratio of errors: it also counts a column that has changed its units.
    detail += "." if last.drift is None else f", with a drift of {last.drift:.3g}."
    alarms = [change for change in data.changes if change.alarm]
    columns = in_words([f"“{each.name}”" for each in alarms if each.kind == "column"][:3])
    worst = f", most of all in {columns}" if columns else ""
    if last.status == Status.REFUSED:
        reason = last.reason or "That was past --max-drift, so nothing was published."
        changed = f" Its rows differ from training{worst}." if columns else ""
        return Finding(f"The last scoring was refused.{changed}", f"{detail} {reason}", True)
    if not alarms and (last.drift or 0) <= _DRIFTED:
        return Finding("The rows scored last still fit the model.", detail)
    advice = " Check the source for a fault. If the change is real, train again."
    return Finding(f"The rows scored last have drifted{worst}.", detail + advice, True)
