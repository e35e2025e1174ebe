"""The report as one HTML page, which holds its own style and pictures."""

import json
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from nmfspark.credentials import recorded_settings
from nmfspark.evaluation.names import CLASSIFICATION, CLUSTERING, LEVEL, REGRESSION, UNREDUCED
from nmfspark.evaluation.ranking import scale_note
from nmfspark.model.explanations.effects import MEANING, effect_texts
from nmfspark.model.overview import largest_loadings
from nmfspark.report import evaluation_plots, run_plots
from nmfspark.report.data import EvaluationData, RunData, named, rank_curve
from nmfspark.report.embedding_map import plot_embedding, project
from nmfspark.report.evaluation_findings import evaluation_findings, failures
from nmfspark.report.labels import label_links
from nmfspark.report.markup import FILTERS
from nmfspark.report.profile_grid import profile_grid
from nmfspark.report.reading import read_run
from nmfspark.report.run_findings import parent_cosines, run_findings, scaling_line
from nmfspark.report.segment_findings import segment_findings
from nmfspark.report.segment_map import has_corners, plot_segments
from nmfspark.report.segments import is_by_presence, is_centred, segments_of

PAGE_START = '<!DOCTYPE html>\n<html lang="en" data-generator="nmfspark report">'
_TOP_FEATURES = 8
_MAX_FACTORS = 100  # whose loadings are shown


def as_html(run: Any) -> str:
    """A run's whole page, for a notebook's `displayHTML`. It takes what `read_run` takes."""
    return page(read_run(run))


def page(data: RunData | EvaluationData) -> str:
    environment = Environment(
        loader=PackageLoader("nmfspark.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(FILTERS)
    if isinstance(data, RunData):
        template, context = "run.html", _run_context(data)
    else:
        template, context = "evaluation.html", _evaluation_context(data)
    settings = recorded_settings(json.loads(data.row.settings))  # 0.1.0 stored them as typed
    return PAGE_START + environment.get_template(template).render(
        context,
        data=data,
        row=data.row,
        settings={name: value for name, value in settings.items() if value not in (None, {})},
        rank_plot=None if rank_curve(data.metrics).empty else run_plots.plot_rank(data),
    )


def _run_context(data: RunData) -> dict[str, Any]:
    figures = ("missing_cells", "constant_features", "seconds")
    segments = segments_of(data)
    featured = [segment for segment in segments if segment.is_featured]
    return {
        "findings": segment_findings(segments) | run_findings(data),
        "segments": segments,
        "featured": featured,
        "grid": data.model and featured and profile_grid(data.model, featured),
        "is_centred": data.model and segments and is_centred(data.model),
        "by_presence": data.model and segments and is_by_presence(data.model),
        "scaling": scaling_line(data),
        "plots": run_plots,
        "map": plot_segments(data, legend=False),
        "has_corners": has_corners(data),
        "label_map": segments and data.row.label and plot_embedding(data, by="label"),
        "projection": project(data.sample.embedding),
        "factors": _factors(data),
        "effects": effect_texts(data.model)[:_MAX_FACTORS] if data.model else [],
        "effect_meaning": MEANING,
        "signed": data.loadings is not None and bool((data.loadings.to_numpy() < 0).any()),
        "totals": {name: named(data.metrics, name)["value"].sum() for name in figures},
    }


def _factors(data: RunData) -> list[dict[str, Any]]:
    """These bars are HTML, so that names wrap, and can be searched for and copied."""
    if data.loadings is None:
        return []
    features, cosines = list(data.loadings.columns), parent_cosines(data)
    factors = []
    for name, loadings, link in zip(
        data.loadings.index[:_MAX_FACTORS], data.loadings.to_numpy(), label_links(data.sample)
    ):
        top = largest_loadings(loadings, features, _TOP_FEATURES)
        share = sum(value**2 for _, value in top) / (np.square(loadings).sum() or 1)
        factors.append(
            {"name": name, "top": top, "share": share, "link": link, "cosine": cosines.get(name)}
        )
    return factors


def _evaluation_context(data: EvaluationData) -> dict[str, Any]:
    scores = {name: text for name, text in evaluation_plots.SCORES.items() if name in data.ranking}
    best = {
        name: data.ranked[name].agg("min" if name in evaluation_plots.LOWER_IS_BETTER else "max")
        for name in scores
    }
    return {
        "findings": evaluation_findings(data),
        "plots": evaluation_plots,
        "scores": scores,
        "best": best,
        "ranking": data.ranking.astype(object).where(data.ranking.notna(), None).to_dict("records"),
        "scale_note": scale_note(data.row.settings),
        "level": LEVEL,
        "unreduced": UNREDUCED,
        "by_scorer": _by_scorer(data),
        "failures": failures(data).to_dict("records"),
    }


def _by_scorer(data: EvaluationData) -> dict[str, pd.DataFrame]:
    """A table for each score that the scorers give, in the ranking's order."""
    rows = data.metrics[data.metrics["stage"].isin([CLASSIFICATION, REGRESSION, CLUSTERING])]
    order = pd.MultiIndex.from_frame(data.ranking[["method", "k"]])
    return {
        f"{stage}: {name}": scores.astype({"k": int})
        .pivot(index=["method", "k"], columns="scorer", values="value")
        .reindex(order)
        for (stage, name), scores in rows.groupby(["stage", "name"], sort=False)
    }
