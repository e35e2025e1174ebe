"""A map with a corner for each segment, on which a row lies nearest to its strongest factors."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from nmfspark.blocks.matrix import Array
from nmfspark.report.data import RunData
from nmfspark.report.embedding_map import draw_number, plot_embedding, scatter, segment_key
from nmfspark.report.figure import FAINT, Plot
from nmfspark.report.reading import read_run
from nmfspark.report.segments import segments_of

_MAX_CORNERS = 12
_JITTER = 0.012  # of the radius, or rows with a single factor would all be one dot


def plot_segments(run: Any, legend: bool = True) -> Plot:
    """A sample of rows, each drawn towards the corners of its factors, coloured by segment.

    With under 3 or over 12 segments, this is `plot_embedding`.
    """
    data = read_run(run)
    if not has_corners(data):
        return plot_embedding(data, legend=legend)
    assert data.model is not None
    fitted, segments = data.model.require_explanations().segments, segments_of(data)
    used, embedding = np.flatnonzero(fitted.rows), data.sample.embedding
    points, corners = radial_positions((embedding - fitted.baseline)[:, used])
    points += np.random.default_rng(0).normal(0, _JITTER, points.shape)

    plot = Plot(height=4.6)
    axes = plot.panel()
    axes.set(aspect="equal", xlim=(-1.24, 1.24), ylim=(-1.24, 1.24))
    axes.set_axis_off()
    for corner, place in zip(corners, used):
        axes.plot([0, corner[0]], [0, corner[1]], color=FAINT, lw=1, zorder=0)
        draw_number(axes, 1.14 * corner, segments[place])
    colours = np.array([segment.colour for segment in segments])
    scatter(axes, points, c=colours[fitted.top_factors(embedding) - 1])
    if legend:
        segment_key(plot, segments)
    return plot


def has_corners(data: RunData) -> bool:
    if data.model is None or data.model.explanations is None:
        return False
    used = int(np.count_nonzero(data.model.explanations.segments.rows))
    return used >= 3 and data.model.k <= _MAX_CORNERS


def radial_positions(codes: Array) -> tuple[Array, Array]:
    """Each row's point and each factor's corner. Factors that share rows are neighbours.

    A point is the mean of the corners, weighted by the squares of the row's positive codes.
    """
    weights, k = np.square(np.maximum(codes, 0)), codes.shape[1]
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    usage = np.sqrt(weights / np.maximum(weights.sum(axis=0), 1e-300)).T
    distances = np.maximum(1 - usage @ usage.T, 0)[np.triu_indices(k, 1)]
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    angles = 2 * np.pi * ((order.argsort() - order.argsort()[0]) / k)
    corners = np.column_stack([np.sin(angles), np.cos(angles)])
    return weights @ corners, corners
