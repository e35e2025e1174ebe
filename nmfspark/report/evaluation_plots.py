"""Plots of an evaluation. Each takes what `evaluate` returned, or a store."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from nmfspark.errors import InputError, unknown_name
from nmfspark.evaluation.names import PREDICTION_SCORES, UNREDUCED
from nmfspark.report.data import named
from nmfspark.report.figure import (
    COLOURS,
    FAINT,
    GREY,
    INK,
    WIDTH,
    Plot,
    as_text,
    log_if_wide,
    nothing_to_plot,
    whole_numbers,
)
from nmfspark.report.reading import read_evaluation

SCORES = {
    "auc": "AUC",
    "r2": "R²",
    "accuracy": "Accuracy",
    "trustworthiness": "Trustworthiness",
    "continuity": "Continuity",
    "ari": "Clustering ARI",
    "relative_error": "Relative error",
    "seconds": "Seconds to fit",
}
LOWER_IS_BETTER = ("relative_error", "seconds")
_LONGEST_NAME = 48  # a method, with the settings that are compared
_LEAST_SPAN = 0.02  # of an axis, so that a trifling difference looks like one
_MARKERS = "os^Dv<>PX"  # one more than the colours, which gives 72 distinct pairs
_LOSS_TO_WIN = LinearSegmentedColormap.from_list("", ["#efa573", "#f4f5f7", "#6db1dc"])


def plot_scores(evaluation: Any, score: str = "trustworthiness") -> Plot:
    """One score of the ranking against k, with a line for each method."""
    data = read_evaluation(evaluation)
    if score not in SCORES:
        raise unknown_name("score", score, SCORES)
    if score not in data.ranking or (table := data.against_k(score)).empty:
        return nothing_to_plot(f"This evaluation has no {score}.")
    baseline = data.unreduced(score) if score in (*PREDICTION_SCORES, "ari") else None
    better = "lower is better" if score in LOWER_IS_BETTER else "higher is better"
    if len(table) == 1:
        return _at_one_k(table.iloc[0], data.methods, score, better, baseline)
    plot = Plot()
    axes = plot.panel(SCORES[score], "k", better)
    _lines(axes, table.index, table, data.methods)
    if baseline is not None:
        axes.axhline(baseline, color=INK, ls="--", lw=1)
    if score == "seconds":
        log_if_wide(axes, "y", table.min().min(), table.max().max())
    _ticks_at(axes, list(table.index))
    plot.key(
        axes.lines, [*table.columns, *[UNREDUCED] * (baseline is not None)], most=_LONGEST_NAME
    )
    return plot


def _at_one_k(
    values: pd.Series, methods: list[str], score: str, better: str, baseline: float | None
) -> Plot:
    values = values.sort_values(ascending=score in LOWER_IS_BETTER)
    plot = Plot(height=1.1 + 0.24 * len(values))
    axes = plot.panel(f"{SCORES[score]}, k = {values.name}", better)
    for place, (method, value) in enumerate(values.items()):
        axes.plot(value, place, ms=7, **_style(methods.index(str(method))))
    axes.set_yticks(range(len(values)), _names(values.index))
    axes.set_ylim(len(values) - 0.5, -0.5)
    axes.grid(axis="y", color=FAINT)
    axes.locator_params(axis="x", nbins=4)
    if baseline is not None:
        plot.key([axes.axvline(baseline, color=INK, ls="--", lw=1)], [UNREDUCED])
    low, high = axes.get_xlim()
    margin = max(_LEAST_SPAN - (high - low), 0) / 2
    axes.set_xlim(low - margin, high + margin)
    return plot


def plot_radar(evaluation: Any) -> Plot:
    """Trustworthiness, with a spoke for each k, or for each method if k has under three values."""
    data = read_evaluation(evaluation)
    table = data.against_k("trustworthiness").rename(lambda k: f"k = {k}")
    if max(table.shape) < 3:
        return nothing_to_plot("A radar needs three methods, or three values of k.")
    table, series = (table, data.methods) if len(table) >= 3 else (table.T, list(table.index))
    plot = Plot(height=3.9)
    axes: Any = plot.add_subplot(projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
    angles = np.linspace(0, 2 * np.pi, len(table) + 1)
    _lines(axes, angles, pd.concat([table, table.iloc[:1]]), series)
    axes.set_xticks(angles[:-1], [fill(name, 16) for name in _names(table.index)])
    for label, angle in zip(axes.get_xticklabels(), angles):
        label.set_ha(("center", "left", "right")[int(np.sign(np.sin(angle).round(1)))])
    step = next(s for s in (0.01, 0.02, 0.05, 0.1, 0.2, 0.25) if 1 - 4.5 * s <= table.min().min())
    centre = max(1 - 5 * step, 0)
    axes.set_ylim(centre, 1 + step / 5)
    axes.set_yticks(np.arange(1, centre + step / 2, -step), [])  # numbers would cross the lines
    title = f"Trustworthiness: {centre:.2f} at the centre, 1 at the rim"
    plot.suptitle(title, size=11, weight="bold", color=INK)
    axes.tick_params(labelcolor=INK, labelsize=9.5, pad=0)
    axes.spines["polar"].set_visible(False)
    axes.grid(color=GREY, alpha=0.4)
    plot.key(axes.lines, list(table.columns), most=_LONGEST_NAME)
    return plot


def plot_co_ranking(evaluation: Any, k: int | None = None) -> Plot:
    """The share of each row's nearest neighbours that is kept: by default, at the best k."""
    data = read_evaluation(evaluation)
    k = k or int(data.ranked["k"].iloc[0])
    if k not in set(data.ranked["k"]):
        raise InputError(f"k must be one of those evaluated: {data.row.ks}.")
    rows = named(data.metrics, "co_ranking")
    table = rows[rows["k"] == k].pivot(index="epoch", columns="method", values="value")
    table = table.reindex(columns=data.methods).dropna(axis=1, how="all")
    if table.empty:
        return nothing_to_plot("This evaluation has no co-ranking curve.")
    plot = Plot()
    axes = plot.panel(f"Co-ranking curve, k = {k}", "nearest neighbours", "share that is kept")
    _lines(axes, table.index, table, data.methods)
    _ticks_at(axes, list(table.index))
    axes.set_ylim(0, 1.03)
    plot.key(axes.lines, list(table.columns), most=_LONGEST_NAME)
    return plot


def plot_significance(evaluation: Any) -> Plot:
    """For each pair, the number of scores in which the row's method is significantly better."""
    wins = read_evaluation(evaluation).wins
    if wins.empty:
        return nothing_to_plot("No pair of methods could be tested.")
    size, names = len(wins), 0.075 * max(map(len, _names(wins.index)))
    side = max(0.3 * size, min(0.5 * size, 2.6))
    plot = Plot(max(WIDTH, side + names + 0.4), side + 0.7 * names + 0.7)
    axes = plot.panel("Significant wins, row over column")
    lead = (wins - wins.T).to_numpy(float)
    reach = max(np.nanmax(np.abs(lead)), 1)
    colours = np.ma.masked_invalid(lead)
    axes.pcolormesh(colours, cmap=_LOSS_TO_WIN, vmin=-reach, vmax=reach, ec="white", lw=1)
    for (row, column), count in np.ndenumerate(wins.to_numpy(float)):
        if np.isfinite(count):
            axes.text(column + 0.5, row + 0.5, f"{count:.0f}", ha="center", va="center", color=INK)
    centres = np.arange(size) + 0.5
    axes.set_xticks(centres, _names(wins.columns), rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, _names(wins.index))
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return plot


def _names(methods: pd.Index) -> list[str]:
    return [as_text(method, _LONGEST_NAME) for method in methods]


def _style(index: int) -> dict[str, Any]:
    """A method keeps its colour and marker from plot to plot."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def _lines(axes: Axes, x: Any, table: pd.DataFrame, order: Sequence[str]) -> None:
    """Markers are hollow, so that methods with equal scores both show."""
    for name in table.columns:
        style = _style(order.index(name))
        axes.plot(x, table[name].to_numpy(float), ms=6, mfc="none", lw=1.3, **style)


def _ticks_at(axes: Axes, sizes: list[float]) -> None:
    """Ticks at the sizes that were tried, where they have room."""
    is_log = log_if_wide(axes, "x", sizes[0], sizes[-1])
    spread = np.log(sizes) if is_log else np.array(sizes, float)
    if np.diff(spread).min(initial=np.inf) >= np.ptp(spread) / 14:
        axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
    elif not is_log:
        whole_numbers(axes)
