# `make reference` writes this file from the options' declarations. Do not edit it.
# fmt: off
# ruff: noqa
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from nmfspark.workflows.inputs import Data
from nmfspark.workflows.evaluation_summary import Evaluation
from nmfspark.workflows.summary import Run
from nmfspark.store.schemas import ScoringRow
from pathlib import Path

def evaluate(
    data: Data = None,
    *,
    store: str | PathLike[str],
    input: str | PathLike[str] | None = None,
    where: str | None = None,
    id: Sequence[str] | str | None = None,
    long: Sequence[str] | str | None = None,
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    label: str | None = None,
    features: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str | None = None,
    categorical: Sequence[str] | str | None = None,
    scale: Sequence[str] | str = ('auto',),
    seed: int = 0,
    options: dict[str, Any] | None = None,
    absent: str = 'zero',
    weight: str | None = None,
    methods: Sequence[str] | str = ('n2mfn2', 'nmf', 'pca'),
    k: Sequence[int | Literal['auto']] | int | Literal['auto'] | None = None,
    fractions: Sequence[float] | float | None = None,
    group: str | None = None,
    protocol: str = 'held-out',
    sample: int | None = None,
    scorers: Sequence[str] | str | None = None,
    run_id: str | None = None,
) -> Evaluation:
    r"""Compare methods on `data`, a DataFrame, table name or path, as `nmfspark evaluate` does.

    Parameters
    ----------
    store
        The store: a folder, or catalog.schema.
    input
        A table name, or a file, folder or glob.
    where
        A SQL condition that rows must meet.
    id
        Columns that name a row.
    long
        ROW,FEATURE,VALUE: the table has one line per cell.
    format
        The files' format, if their names hide it.
    separator
        CSV: the character between fields.
    decimal
        CSV: the decimal mark. One of: ., ,.
    header_row
        CSV: the header's line, or 0.
    encoding
        CSV: the encoding, if not UTF-8.
    label
        The classes, or the number, to predict.
    features
        Columns to reduce, with * and ? as wildcards. By default, the numeric and boolean ones
        other than the id, the label and any named id or *_id.
    exclude
        Columns to leave out, with wildcards.
    categorical
        Columns to one-hot encode, with wildcards. auto takes every text column with few values.
    scale
        The scales to compare. One of: auto, counts, standard, robust, none. Default: auto.
    seed
        The same rows and seed give the same model. Default: 0.
    options
        A method's own parameters. Several values of one are compared.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    weight
        A column of row weights: 3 counts as three copies, and 0 leaves a row out of the fit.
    methods
        The methods. One of: n2mfn2, dn3mf, mdsr-nmf, ig-mdsr-nmf, ig-mdsr-rnmf, autoencoder,
        pca, svd, factor-analysis, lda, cca, random-projection, cur, cmd, fastmap, lpp, pdlpp,
        mds, isomap, lle, hessian-lle, laplacian-eigenmaps, ltsa, tsne, umap, nmf, semi-nmf,
        deep-semi-nmf, dictionary-learning, ica, som, gtm, kernel-pca. Default: n2mfn2,nmf,pca.
    k
        Numbers of factors, or auto; if unset, those of 2, 5 and 10 that the table allows.
    fractions
        Instead of --k: shares of the number of features.
    group
        A column, such as a subject, whose rows stay together.
    protocol
        held-out: score rows that no fit has seen. thesis: do as the thesis does. One of: held-
        out, thesis. Default: held-out.
    sample
        Rows to score; if unset, 2,000, or fewer of a very wide table.
    scorers
        Only these scorers. One of: logistic-regression, gradient-boosting, knn, mlp, naive-
        bayes, qda, svm, random-forest, linear-regression, k-means, birch, gaussian-mixture,
        fuzzy-c-means, strongest-factor.
    run_id
        Names the evaluation. Given again, it does nothing if finished.
    """

def train(
    data: Data = None,
    *,
    store: str | PathLike[str],
    input: str | PathLike[str] | None = None,
    where: str | None = None,
    id: Sequence[str] | str | None = None,
    long: Sequence[str] | str | None = None,
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    label: str | None = None,
    features: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str | None = None,
    categorical: Sequence[str] | str | None = None,
    scale: str = 'auto',
    seed: int = 0,
    options: dict[str, Any] | None = None,
    method: str = 'n2mfn2',
    k: int | Literal['auto'] | None = None,
    absent: str = 'zero',
    weight: str | None = None,
    output: str | PathLike[str] | None = None,
    run_id: str | None = None,
    fresh: bool = False,
    checkpoint_seconds: float = 10.0,
    reasons: int = 0,
    force: bool = False,
    mlflow: str | None = None,
    report: str | PathLike[str] | None = None,
) -> Run:
    r"""Reduce `data`, a DataFrame, table name or path, into a store, as `nmfspark train` does.

    Parameters
    ----------
    store
        The store: a folder, or catalog.schema.
    input
        A table name, or a file, folder or glob.
    where
        A SQL condition that rows must meet.
    id
        Columns that name a row.
    long
        ROW,FEATURE,VALUE: the table has one line per cell.
    format
        The files' format, if their names hide it.
    separator
        CSV: the character between fields.
    decimal
        CSV: the decimal mark. One of: ., ,.
    header_row
        CSV: the header's line, or 0.
    encoding
        CSV: the encoding, if not UTF-8.
    label
        A column to keep, but not as a feature.
    features
        Columns to reduce, with * and ? as wildcards. By default, the numeric and boolean ones
        other than the id, the label and any named id or *_id.
    exclude
        Columns to leave out, with wildcards.
    categorical
        Columns to one-hot encode, with wildcards. auto takes every text column with few values.
    scale
        auto: decided from each column's values; standard in the paper recipe. counts: damped,
        with idf, for words and purchases. standard: z-scores. robust: asinh, then z-scores.
        none: as is. One of: auto, counts, standard, robust, none. Default: auto.
    seed
        The same rows and seed give the same model. Default: 0.
    options
        A method's own parameters.
    method
        The method. One of: n2mfn2, dn3mf, mdsr-nmf, ig-mdsr-nmf, ig-mdsr-rnmf, autoencoder,
        pca, svd, factor-analysis, lda, cca, random-projection, cur, cmd, fastmap, lpp, pdlpp,
        mds, isomap, lle, hessian-lle, laplacian-eigenmaps, ltsa, tsne, umap, nmf, semi-nmf,
        deep-semi-nmf, dictionary-learning, ica, som, gtm, kernel-pca. Default: n2mfn2.
    k
        Number of factors, or auto; if unset, 10 or as many as the table allows.
    absent
        The meaning of a cell that long form, a map or a sparse matrix leaves out. Use missing
        for ratings and readings. One of: zero, missing. Default: zero.
    weight
        A column of row weights: 3 counts as three copies, and 0 leaves a row out of the fit.
    output
        A table to replace with one row per id.
    run_id
        Names the run. Given again, it resumes, or does nothing if finished.
    fresh
        Ignore earlier runs: keep neither their scale nor factors.
    checkpoint_seconds
        Time between checkpoints; 0 for every pass. Default: 10.0.
    reasons
        How many reasons --output gives for each row's anomaly score. Default: 0.
    force
        Write --output in spite of the checks, unless a score is not finite.
    mlflow
        An MLflow experiment to log the run to.
    report
        An HTML file to write the run's report to.
    """

def transform(
    data: Data = None,
    *,
    store: str | PathLike[str],
    input: str | PathLike[str] | None = None,
    where: str | None = None,
    id: Sequence[str] | str | None = None,
    long: Sequence[str] | str | None = None,
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    output: str | PathLike[str],
    model: str | None = None,
    incremental: bool = False,
    max_drift: float = 3.0,
    reasons: int = 0,
    force: bool = False,
) -> ScoringRow:
    r"""Score `data`, a DataFrame, table name or path, as `nmfspark transform` does.

    It returns the row added to `scorings`.

    Parameters
    ----------
    store
        The store: a folder, or catalog.schema.
    input
        A table name, or a file, folder or glob.
    where
        A SQL condition that rows must meet.
    id
        Columns that name a row.
    long
        ROW,FEATURE,VALUE: the table has one line per cell.
    format
        The files' format, if their names hide it.
    separator
        CSV: the character between fields.
    decimal
        CSV: the decimal mark. One of: ., ,.
    header_row
        CSV: the header's line, or 0.
    encoding
        CSV: the encoding, if not UTF-8.
    output
        The table to write, with one row per id.
    model
        The run to use. By default the one last promoted, else the output's latest refit.
    incremental
        Score only the rows of a Delta source that have changed.
    max_drift
        Publish nothing if the rows' error is more than this many times the training error.
        Default: 3.0.
    reasons
        How many reasons --output gives for each row's anomaly score. Default: 0.
    force
        Write --output in spite of the checks, unless a score is not finite.
    """

def write_report(
    *,
    store: str | PathLike[str],
    run_id: str | None = None,
    report: str | PathLike[str] | None = None,
) -> Path:
    r"""Write the page, as `nmfspark report` does, and return its path.

    Parameters
    ----------
    store
        The store: a folder, or catalog.schema.
    run_id
        The run or evaluation; by default the latest.
    report
        The HTML file to write; by default report.html in a folder store.
    """
