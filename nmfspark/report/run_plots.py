"""Plots of one run. Each takes `read_run`'s data, or anything that `read_run` takes."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nmfspark.errors import InputError
from nmfspark.model.auto_k import best_k
from nmfspark.model.overview import largest_loadings
from nmfspark.report.data import rank_curve
from nmfspark.report.figure import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Plot,
    as_text,
    log_if_wide,
    nothing_to_plot,
    whole_numbers,
)
from nmfspark.report.reading import read_run
from nmfspark.store.schemas import EvaluationRow, Status

_MAX_PANELS = 12
_MAX_TIMES = 60
_HIGH, _LOW = "#34495e", "#9db1c2"  # unlike the label colours in the map beside them
_SPLITS = {"all": "all rows", "sample": "a sample", "holdout": "rows held out"}


def plot_factors(run: Any, top: int = 8, factors: Sequence[int] | None = None) -> Plot:
    """The `top` features of `factors`, counted from 1: by default the first twelve.

    It also takes a model, or a table of loadings.
    """
    if (loadings := _loadings_of(run)) is None:
        return nothing_to_plot("This method has no components.")
    k = len(loadings)
    chosen = list(factors or range(1, min(k, _MAX_PANELS) + 1))
    if not set(chosen) <= {*range(1, k + 1)} or top < 1:
        raise InputError(f"factors must be numbers from 1 to {k}, and top at least 1.")
    columns = 2 if len(chosen) == 4 else min(len(chosen), 3)
    rows, bars = -(-len(chosen) // columns), min(top, loadings.shape[1])
    plot = Plot(4 * columns, (0.7 + 0.21 * bars) * rows + 0.2)
    grid = plot.add_gridspec(rows, columns)
    shown = [loadings.iloc[number - 1] for number in chosen]
    tops = [largest_loadings(factor.to_numpy(), list(factor.index), top) for factor in shown]
    signed = any(value < 0 for features in tops for _, value in features)
    for place, (factor, features) in enumerate(zip(shown, tops)):
        axes = plot.panel(as_text(factor.name), at=grid[place])
        if place >= len(chosen) - columns:
            axes.set_xlabel("← low      high →" if signed else "loading")
        _draw_loadings(axes, features, bars, signed)
    if len(chosen) < k and not factors:
        plot.suptitle(f"The first {len(chosen)} of {k} factors", color=INK)
    return plot


def _loadings_of(source: Any) -> pd.DataFrame | None:
    if isinstance(source, pd.DataFrame):
        return source
    model = getattr(source, "fitted", None) or getattr(source, "model", None)
    if hasattr(model, "has_components"):
        return model.loadings if model.has_components else None  # type: ignore[union-attr]
    return read_run(source).loadings


def _draw_loadings(axes: Axes, top: Sequence[tuple[str, float]], bars: int, signed: bool) -> None:
    values = [value for _, value in top]
    axes.barh(range(len(top)), values, 0.7, color=[_HIGH if v > 0 else _LOW for v in values])
    axes.set_yticks(range(len(top)), [as_text(name) for name, _ in top])
    reach = 1.05 * max(map(abs, values), default=1)
    axes.set(xlim=(-reach if signed else 0, reach), ylim=(bars - 0.5, -0.5))
    axes.axvline(0, color=GREY, lw=0.8)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4)
    if not top:
        middle = 0 if signed else reach / 2
        axes.text(middle, (bars - 1) / 2, "dead", ha="center", color=INK, backgroundcolor="white")


def plot_convergence(run: Any) -> Plot:
    """The loss at each step, with the stages of the fit end to end."""
    losses = read_run(run).losses
    if losses.empty:
        return nothing_to_plot("This fit has no epochs.")
    plot = Plot()
    axes = plot.panel("Loss during training", "step", "loss")
    colours, start, names = cycle(COLOURS), 0, []
    for stage, steps in losses.groupby("stage", sort=False):
        for split, curve in steps.groupby("split", sort=False):
            curve = curve.sort_values("epoch", kind="stable")
            marker = "o" if len(curve) <= 30 else ""
            places = start + curve["epoch"] - steps["epoch"].min()
            axes.plot(places, curve["value"], marker=marker, ms=3.5, color=next(colours))
            names.append(f"{stage!s}, {_SPLITS.get(str(split), split)!s}")
        start += steps["epoch"].max() - steps["epoch"].min() + 1
    log_if_wide(axes, "y", losses["value"].min(), losses["value"].max())
    whole_numbers(axes)
    plot.key(axes.lines, names)
    return plot


def plot_rank(run: Any) -> Plot:
    """The curve from which `k="auto"` chose: the error on held-out cells, against k."""
    is_evaluation = isinstance(getattr(run, "row", None), EvaluationRow)
    data = run if is_evaluation else read_run(run)
    curve = rank_curve(data.metrics)
    if curve.empty:
        return nothing_to_plot("k was given, so there is no curve to choose it from.")
    plot = Plot()
    axes = plot.panel("Error on cells held aside", "k", "error")
    axes.plot(curve.index, curve.to_numpy(), marker="o" * (len(curve) <= 40), ms=3.5, color=BLUE)
    k = best_k(curve.to_numpy()) if is_evaluation else data.row.k
    plot.key([axes.axvline(k, color=ORANGE, ls="--")], [f"chosen: k = {k}"])
    whole_numbers(axes)
    return plot


def plot_errors(run: Any) -> Plot:
    """The errors of a sample of rows, and of the worst rows in the whole table."""
    data = read_run(run)
    if (errors := data.sample.errors) is None:
        return nothing_to_plot("This method has no inverse, so rows have no error.")
    plot = Plot()
    axes = plot.panel("Error of each row", "root mean square error, scaled", "rows in the sample")
    worst = np.array([row.error for row in data.worst])
    low, high = float(np.quantile(errors, 0.005)), worst.max() or 1.0
    axes.locator_params(axis="x", nbins=5)
    wide = log_if_wide(axes, "x", low, high)
    edges = np.geomspace(low, high, 50) if wide else np.linspace(0, high, 50)
    axes.hist(np.clip(errors, *edges[[0, -1]]), list(edges), color=BLUE, histtype="stepfilled")
    heights = np.full(len(worst), 0.06 * axes.get_ylim()[1])
    marks = axes.plot(worst, heights, "v", color=ORANGE, alpha=0.8)
    plot.key(marks, [f"the {len(worst)} worst of all rows"])
    return plot


def plot_history(run: Any) -> Plot:
    """The training error of each run with this one's settings."""
    data = read_run(run)
    runs = [each for each in data.same_lineage if each.relative_error is not None][-_MAX_TIMES:]
    if not runs:
        return nothing_to_plot("This method has no inverse, so runs have no error.")
    plot = Plot()
    axes = plot.panel("Training error of each run", y="relative error")
    errors = [each.relative_error for each in runs]
    own = [each.run_id == data.row.run_id for each in runs]
    _over_time(plot, axes, [each.finished_at for each in runs], errors, own, "this run")
    return plot


def plot_drift(run: Any) -> Plot:
    """The drift of each scoring: mostly its error, as a multiple of the training error."""
    scorings = read_run(run).drifts[-_MAX_TIMES:]
    if not scorings:
        return nothing_to_plot("No scoring has measured drift yet.")
    plot = Plot()
    axes = plot.panel("Drift of each scoring", y="drift (1 is as in training)")
    axes.axhline(1, color=GREY, ls="--", lw=1)
    times, drifts = [each.scored_at for each in scorings], [each.drift for each in scorings]
    refused = [each.status == Status.REFUSED for each in scorings]
    _over_time(plot, axes, times, drifts, refused, "refused")
    return plot


def _over_time(
    plot: Plot, axes: Axes, times: list[Any], values: list[Any], marked: list[bool], mark: str
) -> None:
    """Evenly spaced, since jobs may be months or seconds apart."""
    axes.plot(values, marker="o", ms=4, color=BLUE)
    if any(marked):
        places = np.flatnonzero(marked)
        plot.key(axes.plot(places, np.take(values, places), "D", ms=7, color=ORANGE), [mark])
    ticks = range(len(times))[:: -1 - (len(times) - 1) // 5]
    axes.set_xticks(list(ticks), [f"{times[i]:%d %b}\n{times[i]:%H:%M}" for i in ticks])
    axes.set(xlim=(-0.5, len(times) - 0.5), xlabel="time (UTC), evenly spaced")
    if not log_if_wide(axes, "y", min(values), max(values)):
        axes.set_ylim(0, 1.15 * max(*values, axes.get_ylim()[1]))
