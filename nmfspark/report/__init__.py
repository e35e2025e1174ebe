"""Plots of a run or an evaluation, for notebooks, and the page that `nmfspark report` writes.

Each plot is a matplotlib figure. Give it what `train` or `evaluate` returned, or a store. For
several plots of a run, `read_run` reads the store once.
"""

from nmfspark.report.data import EvaluationData, RunData
from nmfspark.report.embedding_map import plot_embedding
from nmfspark.report.evaluation_plots import (
    plot_co_ranking,
    plot_radar,
    plot_scores,
    plot_significance,
)
from nmfspark.report.page import as_html
from nmfspark.report.reading import read_evaluation, read_run
from nmfspark.report.run_plots import (
    plot_convergence,
    plot_drift,
    plot_errors,
    plot_factors,
    plot_history,
    plot_rank,
)
from nmfspark.report.segment_map import plot_segments

__all__ = [
    "EvaluationData",
    "RunData",
    "as_html",
    "plot_co_ranking",
    "plot_convergence",
    "plot_drift",
    "plot_embedding",
    "plot_errors",
    "plot_factors",
    "plot_history",
    "plot_radar",
    "plot_rank",
    "plot_scores",
    "plot_segments",
    "plot_significance",
    "read_evaluation",
    "read_run",
]
