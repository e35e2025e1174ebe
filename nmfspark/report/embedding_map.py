"""A map of a sample of the embedding, coloured by segment or by label."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from nmfspark.blocks.matrix import Array
from nmfspark.errors import InputError
from nmfspark.model.fitted import factor_names
from nmfspark.report.data import EmbeddingSample, RunData
from nmfspark.report.figure import BLUE, CLASS_COLOURS, COLOURS, GREY, PALE, Plot, as_text
from nmfspark.report.labels import MAX_CLASSES, label_numbers
from nmfspark.report.reading import read_run
from nmfspark.report.segments import Segment, segments_of

_CLIP_QUANTILES = (0.005, 0.995)  # so that a few outliers do not squeeze the rest into a dot


class MapPoints(NamedTuple):
    points: Array  # rows × 1 or 2, with outliers moved to the plot's edge
    names: list[str]
    share: float  # of the embedding's variance
    outside: int  # how many rows were moved


def plot_embedding(
    run: Any, factors: Sequence[int] | None = None, by: str = "segment", legend: bool = True
) -> Plot:
    """A sample of rows, on one or two `factors` counted from 1, or else on two principal axes.

    It is coloured `by` "segment" or "label". A run without segments is coloured by its label.
    """
    if by not in ("segment", "label"):
        raise InputError(f'by must be "segment" or "label", not {by!r}.')
    data = read_run(run)
    points, names, _, _ = project(data.sample.embedding, factors)
    plot = Plot(height=4.2 if len(names) == 2 else 3.2)
    axes = plot.panel(f"Map of {len(points):,} rows", *names)
    if by == "segment" and (segments := segments_of(data)):
        _by_segment(axes, points, data, segments)
        if legend:
            segment_key(plot, segments)
    elif (numbers := label_numbers(data.sample)) is not None:
        _by_number(plot, axes, points, numbers)
    else:
        classes, names, colours = _classes(data.sample)
        _draw_classes(axes, points, classes, colours)
        if data.sample.labels is not None:
            plot.key(_dots(colours[: len(names)]), names, str(data.sample.labels.name))
    return plot


def project(embedding: Array, factors: Sequence[int] | None = None) -> MapPoints:
    k = embedding.shape[1]
    if factors is not None and not (len(factors) in (1, 2) and set(factors) <= {*range(1, k + 1)}):
        raise InputError(f"factors must be one or two numbers from 1 to {k}, not {factors!r}.")
    clipped = _clipped(embedding)
    if factors or k <= 2:
        chosen = [number - 1 for number in factors or range(1, k + 1)]
        directions, names = np.eye(k)[:, chosen], [factor_names(k)[i] for i in chosen]
    else:
        directions = np.linalg.eigh(np.cov(clipped.T, bias=True))[1][:, :-3:-1]
        directions *= np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
        names = [f"{place} principal axis of the factors" for place in ("first", "second")]
    share = (clipped @ directions).var(axis=0).sum() / (clipped.var(axis=0).sum() or 1)
    exact = embedding @ directions
    points = _clipped(exact)
    return MapPoints(points, names, float(share), int((points != exact).any(axis=1).sum()))


def _clipped(values: Array) -> Array:
    low, high = np.quantile(values, _CLIP_QUANTILES, axis=0)
    margin = np.where(high > low, (high - low) / 4, np.inf)
    return np.asarray(np.clip(values, low - margin, high + margin))


def _classes(sample: EmbeddingSample) -> tuple[Array, list[str], list[str]]:
    """Each row's class, and the classes' names and colours. Rare classes are merged into one."""
    if sample.labels is None:
        return np.zeros(len(sample.embedding), int), [""], [BLUE]
    counts = sample.labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    shown = len(counts) if len(counts) <= MAX_CLASSES else len(COLOURS)
    names = sorted(counts.index[:shown], key=float if sample.labels_are_numbers else str)
    classes = pd.Index(names, dtype=object).get_indexer(pd.Index(sample.labels))
    rest = [f"{len(counts) - shown:,} others"] if len(counts) > shown else []
    rest += ["no label"] if sample.labels.isna().any() else []
    names += [", or ".join(rest)] if rest else []
    return np.where(classes < 0, shown, classes), names, [*CLASS_COLOURS[:shown], PALE]


def _draw_classes(axes: Axes, points: Array, classes: Array, colours: Sequence[str]) -> None:
    own = np.array(colours)[classes]
    if points.shape[1] == 1:
        used = [colour for colour in dict.fromkeys(colours) if colour in own]
        groups = [points[own == colour, 0] for colour in used]
        axes.hist(groups, 40, histtype="stepfilled", stacked=True, color=used)
        axes.set_ylabel("rows")
    else:
        order = np.argsort(own != PALE, kind="stable")  # the pale ones beneath
        scatter(axes, points[order], c=own[order])


def _by_segment(axes: Axes, points: Array, data: RunData, segments: Sequence[Segment]) -> None:
    assert data.model is not None
    numbers = data.model.require_explanations().segments.top_factors(data.sample.embedding)
    _draw_classes(axes, points, numbers - 1, [segment.colour for segment in segments])
    for segment in segments:
        if segment.is_featured and points.shape[1] == 2 and segment.number in numbers:
            draw_number(axes, np.median(points[numbers == segment.number], axis=0), segment)


def draw_number(axes: Axes, point: Array, segment: Segment) -> None:
    """A segment's number in a disc, for readers who cannot tell the colours apart."""
    disc = {"boxstyle": "circle,pad=0.3", "facecolor": segment.colour, "edgecolor": "white"}
    style: Any = {"ha": "center", "va": "center_baseline", "color": "white", "weight": "bold"}
    axes.text(point[0], point[1], str(segment.number), bbox=disc, fontsize=10.5, **style)


def segment_key(plot: Plot, segments: Sequence[Segment]) -> None:
    names = {s.colour: f"{s.number}: {s.name}" for s in segments if s.is_featured}
    if others := sum(segment.rows > 0 and not segment.is_featured for segment in segments):
        names[PALE] = f"{others:,} smaller"
    plot.key(_dots(list(names)), list(names.values()), most=52)


def _dots(colours: Sequence[str]) -> list[Line2D]:
    return [Line2D([], [], ls="", marker="o", color=colour) for colour in colours]


def _by_number(plot: Plot, axes: Axes, points: Array, numbers: pd.Series) -> None:
    """Colour follows rank, so that a heavy tail does not give all other rows one colour."""
    ranks, name = numbers.rank(pct=True).to_numpy(), as_text(numbers.name)
    if points.shape[1] == 1:
        scatter(axes, np.column_stack([points, ranks]), c=BLUE)
        scale = axes.yaxis
        axes.set_ylabel(f"{name}, by rank")
    else:
        scatter(axes, points[np.isnan(ranks)], c=GREY)
        scatter(axes, points, c=ranks, vmin=0, vmax=1, cmap="viridis")
        shades = ScalarMappable(Normalize(0, 1), "viridis")
        scale = plot.colorbar(shades, ax=axes, label=f"{name}, by rank", aspect=30).ax.yaxis
    places = [0.05, 0.25, 0.5, 0.75, 0.95]
    scale.set_ticks(places, [f"{value:,.6g}" for value in numbers.quantile(places, "nearest")])


def scatter(axes: Axes, points: Array, **colour: Any) -> None:
    size = np.clip(20_000 / max(len(points), 1), 7, 30)
    axes.scatter(points[:, 0], points[:, 1], size, alpha=0.7, lw=0, rasterized=True, **colour)
