"""The report as one HTML page, which holds its own style and pictures."""

import json
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from nmfspark.evaluation.names import CLASSIFICATION, CLUSTERING, LEVEL, UNREDUCED
from nmfspark.evaluation.ranking import RULE
from nmfspark.model.overview import top_features
from nmfspark.report import evaluation_plots, run_plots
from nmfspark.report.data import EvaluationData, RunData, named, rank_curve
from nmfspark.report.embedding_map import plot_embedding, project
from nmfspark.report.evaluation_findings import evaluation_findings, failures
from nmfspark.report.findings import counted, percent
from nmfspark.report.labels import label_links
from nmfspark.report.run_findings import parent_cosines, run_findings

PAGE_START = '<!DOCTYPE html>\n<html lang="en" data-generator="nmfspark report">'
_TOP_FEATURES = 8
_LONG_NAME = 20


def page(data: RunData | EvaluationData) -> str:
    environment = Environment(
        loader=PackageLoader("nmfspark.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(counted=counted, percent=percent, number=_number, when=_when)
    environment.filters.update(breakable=_breakable, setting=_setting)
    if isinstance(data, RunData):
        template, context = "run.html", _run_context(data)
    else:
        template, context = "evaluation.html", _evaluation_context(data)
    settings = json.loads(data.row.settings)
    return PAGE_START + environment.get_template(template).render(
        context,
        data=data,
        row=data.row,
        settings={name: value for name, value in settings.items() if value not in (None, {})},
        rank_plot=None if rank_curve(data.metrics).empty else run_plots.plot_rank(data),
    )


def _run_context(data: RunData) -> dict[str, Any]:
    figures = ("missing_cells", "constant_features", "seconds")
    return {
        "findings": run_findings(data),
        "plots": run_plots,
        "map": plot_embedding(data),
        "projection": project(data.sample.embedding),
        "factors": _factors(data),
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
        data.loadings.index, data.loadings.to_numpy(), label_links(data.sample)
    ):
        top = top_features(loadings, features, _TOP_FEATURES)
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
        "rule": RULE,
        "level": LEVEL,
        "unreduced": UNREDUCED,
        "by_scorer": _by_scorer(data),
        "failures": failures(data).to_dict("records"),
    }


def _by_scorer(data: EvaluationData) -> dict[str, pd.DataFrame]:
    """A table for each score that classifiers or clusterers give, in the ranking's order."""
    rows = data.metrics[data.metrics["stage"].isin([CLASSIFICATION, CLUSTERING])]
    order = pd.MultiIndex.from_frame(data.ranking[["method", "k"]])
    return {
        f"{stage}: {name}": scores.astype({"k": int})
        .pivot(index=["method", "k"], columns="scorer", values="value")
        .reindex(order)
        for (stage, name), scores in rows.groupby(["stage", "name"], sort=False)
    }


def _number(value: float | None, shape: str = ",.0f") -> str:
    return "–" if value is None or pd.isna(value) else format(value, shape).replace("-", "−")


def _breakable(name: str) -> Markup:
    """A long name may wrap after an underscore, and not only in the middle of a word."""
    return Markup("_<wbr>").join(name.split("_")) if len(name) > _LONG_NAME else escape(name)


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        given = {name: each for name, each in value.items() if each is not None}
        return "; ".join(f"{name}: {_setting(each)}" for name, each in given.items()) or "defaults"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _when(time: Any) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
