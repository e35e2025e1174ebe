"""Open a job's input: pin it, filter it and shape it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType

from nmfspark.credentials import without_credentials
from nmfspark.data.layout import FeatureLayout
from nmfspark.errors import InputError
from nmfspark.progress import showing_log
from nmfspark.spark.columns import from_long
from nmfspark.spark.runtime.failures import plain_errors
from nmfspark.spark.runtime.session import require_delta, spark_session
from nmfspark.spark.scan import path_sources
from nmfspark.spark.sources.cells import verbatim_type
from nmfspark.spark.sources.source import Source, read_source
from nmfspark.store.tables import Tables
from nmfspark.workflows.settings import InputSettings, Settings, StoreSettings

Data: TypeAlias = DataFrame | str | os.PathLike[str] | None


def settings_for(
    kind: type[Settings], data: Data, given: dict[str, Any]
) -> tuple[Settings, DataFrame | None]:
    """A job's settings and DataFrame, from a call whose first argument may be either."""
    if isinstance(data, str | os.PathLike):
        given, data = given | {"input": data}, None
    if data is not None and not hasattr(data, "sparkSession"):
        raise InputError(
            f"The input is a {type(data).__name__}. Give a Spark DataFrame, a table name or a path."
        )
    if (data is None) == (given.get("input") is None):
        raise InputError("Give one input: a Spark DataFrame, a table name or a path.")
    return kind.of(given), data


@contextmanager
def job_session(settings: StoreSettings, frame: DataFrame | None = None) -> Iterator[SparkSession]:
    with ExitStack() as stack:
        stack.enter_context(showing_log())
        # A job exchanges only Arrow with Spark.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        if frame is None:
            catalog = not all(location.is_path for location in settings.locations())
            spark = stack.enter_context(spark_session("nmfspark", catalog=catalog))
        else:
            spark = frame.sparkSession
        require_delta(spark)
        with plain_errors(getattr(settings, "where", None)):
            yield spark


def open_source(
    spark: SparkSession,
    settings: InputSettings,
    frame: DataFrame | None,
    is_number: Callable[[str], bool],
    is_text: Callable[[str], bool] = lambda name: False,
) -> Source:
    """The two tests tell a file's reader which columns must hold numbers, and which text."""
    if frame is not None:
        return Source(frame, "a DataFrame", "dataframe", None, None, None)
    assert settings.input is not None
    csv = settings.csv_options()
    return read_source(
        spark, settings.input, csv=csv, verbatim=lambda name: not is_number(name), is_text=is_text
    )


def open_as_trained(
    tables: Tables, settings: InputSettings, frame: DataFrame | None, layout: FeatureLayout
) -> Source:
    """Open a source to score. A column that training read as text is text, whatever it holds."""
    numbers = {s.column.casefold() for s in layout.inputs if s.kind != "category"}
    vocabularies = {s.column.casefold(): s.names for s, _ in layout.categories}
    if settings.long:
        vocabularies[settings.long[-2].casefold()] = layout.inputs[0].names
    ids = {name.casefold() for name in settings.ids} - numbers

    def is_text(name: str) -> bool:
        if (name := name.casefold()) in vocabularies:
            return bool(verbatim_type(vocabularies[name]) == pa.string())
        trained = tables["embeddings"].schema() if name in ids else None
        return any(c.name.casefold() == name and c.dataType == StringType() for c in trained or ())

    return open_source(tables.spark, settings, frame, lambda n: n.casefold() in numbers, is_text)


def filtered(frame: DataFrame, where: str | None) -> DataFrame:
    try:
        rows = path_sources.where(frame, where) if where else frame
        _ = rows.schema  # Connect analyses a plan only when asked
    except (AnalysisException, ParseException) as error:
        reason = without_credentials(str(error), where).strip().splitlines()[0]
        reason = reason.partition(" SQLSTATE")[0]
        raise InputError(f"--where is not a valid condition on this table. {reason}") from None
    return rows


def select_rows(
    frame: DataFrame, settings: InputSettings, *keep: str | None, absent: str = "zero"
) -> DataFrame:
    """The rows that meet `--where`, one per id. Long form keeps only the columns `keep` too."""
    rows = filtered(frame, settings.where)
    if not settings.long:
        return rows
    *ids, feature, value = settings.long
    kept = [name for name in keep if name and name not in ids]
    return from_long(rows, ids, feature, value, kept, "mean" if absent == "missing" else "sum")
