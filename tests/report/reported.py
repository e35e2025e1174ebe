"""Runs and evaluations as the report holds them, made without a JVM."""

import base64
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa

from nmfspark.evaluation.comparison import summarised
from nmfspark.evaluation.scores import Score
from nmfspark.model.explanations.labels import label_means, label_sums
from nmfspark.model.fitted import factor_names
from nmfspark.model.metric_row import MetricRow
from nmfspark.report.data import EmbeddingSample, EvaluationData, RunData, WorstRow
from nmfspark.store.schemas import EvaluationRow, RunRow, ScoringRow, as_table

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
ODD_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=//example.invalid/x>',
    "$a^{$ or $b",
    "_hidden",
    "{{ 7 * 7 }}",
    "月間の平均購入金額（税込み）と返品の回数",
    "متوسط الإنفاق",
    "a_very_long_name_" * 6,
]
RUN = RunRow(
    "today", "n2mfn2", 3, NOON, NOON, "sales", None, None, None, 1_000_000, 8, 3, "converged",
    0.5, 0.5, None, '["id"]', None, '{"scale": "standard"}', "lineage", "data", "input",
)  # fmt: skip


def metrics_of(*rows):
    return as_table(MetricRow, rows).to_pandas()


def losses(*values, stage="epochs", split="all"):
    return [MetricRow("n2mfn2", 3, "loss", v, stage, i, split) for i, v in enumerate(values)]


def scoring(drift, days=1, run_id="today", status="published"):
    when = NOON + timedelta(days)
    return ScoringRow(
        "s", run_id, "full", "sales", None, None, "{}", "out", 9, drift / 2, 0.5, drift, status,
        scored_at=when,
    )  # fmt: skip


def made_run(k=3, labels=None, label="kind", features=ODD_NAMES, metrics=(), rows=200, **row):
    """With text `labels`, rows of one label lie together."""
    random = np.random.default_rng(0)
    numeric = labels is not None and not isinstance(labels[0], str)
    embedding = random.gamma(2, size=(rows if labels is None else len(labels), k))
    if labels is not None:
        embedding[:, 0] += 30 * pd.Series(labels).rank(method="dense").fillna(0).to_numpy()
        labels = pd.Series([v if v is None else str(v) for v in labels], name=label, dtype=object)
    run = replace(RUN, k=k, features=len(features), label=getattr(labels, "name", None), **row)
    inverse = run.relative_error is not None
    keys = ["id", *filter(None, [run.label])]
    worst = [WorstRow([name] * len(keys), 9.0 - i, name, -0.5) for i, name in enumerate(ODD_NAMES)]
    loadings = pd.DataFrame(random.normal(size=(k, len(features))) / 3, factor_names(k), features)
    errors = random.gamma(4, 0.1, len(embedding))
    return RunData(
        run,
        loadings if inverse else None,
        metrics_of(*metrics),
        EmbeddingSample(embedding, errors if inverse else None, labels, numeric),
        keys,
        worst if inverse else [],
    )


def fitted_run(estimator, table, labels=None, metrics=(), **changes):
    """The run of a scikit-learn fit. `labels` is a named Series; `changes` are to the model."""
    model, embedding = estimator.fit(table).model_, estimator.transform(table)
    run = made_run(model.k, metrics=metrics, method=model.method.name)
    sample = replace(run.sample, embedding=embedding[:3000])
    if labels is not None:
        sums = label_sums(pa.array(labels), estimator.top_factors(table), model.k)
        names, means = label_means(labels.name, sums)
        changes["explanations"] = replace(model.explanations, labels=names, label_means=means)
        numeric = pd.api.types.is_numeric_dtype(labels)
        sample = replace(sample, labels=labels[:3000].astype(str), labels_are_numbers=numeric)
    label = getattr(labels, "name", None)
    row = replace(run.row, rows=len(embedding), features=model.layout.width, label=label)
    loadings = model.loadings if model.has_components else None
    return replace(run, row=row, sample=sample, loadings=loadings, model=replace(model, **changes))


def made_evaluation(levels, ks=(2, 4, 8), labelled=True, broken=(), thesis=False):
    """`levels` gives each method's score at the smallest k. It gains 0.02 at the next k only."""
    random, found = np.random.default_rng(0), {}
    blanks = [Score("structure", name) for name in ("trustworthiness", "continuity")]
    blanks += [Score("structure", "co_ranking", epoch=size) for size in (1, 10, 100)]
    blanks += [Score("fit", "seconds"), Score("fit", "relative_error")]
    if labelled:
        blanks += [Score("classification", "accuracy", "knn"), Score("clustering", "ari", "birch")]
    candidates = {(m, k): v + 0.02 * (k > ks[0]) for m, v in levels.items() for k in ks}
    for (method, k), level in (candidates | {("unreduced", 30): 0.95}).items():
        found[method, k] = [
            blank._replace(status="failed: <b>singular</b>")
            if method in broken
            else blank._replace(value=level + random.normal(0, 0.002))
            for blank in blanks
            for _ in range(1 if thesis else 5)
        ]
    row = EvaluationRow(
        "compared", NOON, "sales", 5000, 30, ODD_NAMES[0] if labelled else None,
        json.dumps(list(levels)), json.dumps(ks), "thesis" if thesis else "held-out", 500,
        "paired test", "{}",
    )  # fmt: skip
    return EvaluationData(row, metrics_of(*summarised(found, 0, thesis)))


def texts_in(svg):
    nodes = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(node.itertext()) for node in nodes]


class Parsed(HTMLParser):
    """A page as a browser would take it."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.ids, self._text = set(), [], set(), []
        self.feed(html)
        self.text = " ".join("".join(self._text).split())
        pictures = (link.partition("svg+xml;base64,")[2] for link in self.links)
        self.plots = [texts_in(base64.b64decode(picture)) for picture in pictures if picture]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        self.ids |= {value for name, value in attrs if name == "id"}

    def handle_data(self, data):
        self._text.append(data)
