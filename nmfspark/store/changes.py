"""Incremental scoring: a source's change feed, merged into the output in one commit."""

from __future__ import annotations

import re
import uuid
from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from nmfspark.locations import literal, quote
from nmfspark.spark.runtime.frames import to_table
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.store.delta import BULK_WRITES, DeltaTable
from nmfspark.store.output import ID_DOES_NOT_FIT
from nmfspark.store.schemas import ScoringRow

VERSION = "_commit_version"
_ARRIVES = "_change_type IN ('insert', 'update_postimage')"
_MAINTENANCE = re.compile(r"OPTIMIZE|VACUUM.*|SET TBLPROPERTIES|CHANGE COLUMNS?|COMPUTE STATS")
_NO_HISTORY = re.compile(
    r"CHANGE_DATA|CHANGE_TABLE_FEED|CDC_RANGE|DELTA_MISSING_FILES|VERSIONS?_NOT_\w+|FILE_NOT_"
    r"|TRUNCATED_TRANSACTION_LOG|FileNotFound|VersionNotFound"
)
_MARKS = ("_arrives", "_ambiguous", "_inserted")
_AMBIGUOUS = "nmfspark: ambiguous change"


class NeedsFullScoring(Exception):
    """Changes alone cannot bring the output up to date. The message says why."""


class OutputChanged(Exception):
    """Someone else has written to the output, so what the job knows of it may be out of date."""


def raise_if_explained(error: Exception) -> None:
    """Turn the failures that a full scoring avoids into the two exceptions above."""
    if _AMBIGUOUS in str(error):
        raise OutputChanged("an id is repeated or null, or the output holds another run") from None
    if ID_DOES_NOT_FIT in str(error):
        raise NeedsFullScoring("an id does not fit the output's type") from None
    if _NO_HISTORY.search(str(error)):
        raise NeedsFullScoring(
            "the source's change history is not available for these versions (it needs the table "
            "property delta.enableChangeDataFeed, and ends at VACUUM or a change of schema)"
        ) from None


def require_unchanged(output: DeltaTable, last: ScoringRow) -> None:
    """The output must hold what the last scoring left there."""
    history = output.history().where(F.col("version") >= F.lit(last.output_version))
    commits = to_table(history.select("version", "timestamp", "operation")).sort_by("version")
    ours, *later = commits.to_pylist() or [None]
    if ours is None or ours["timestamp"] != last.output_committed_at:
        raise NeedsFullScoring("the output's history does not reach back to the last scoring")
    if not all(_MAINTENANCE.fullmatch(commit["operation"]) for commit in later):
        raise OutputChanged("the output has been written to since the last recorded scoring")


def between(source: DeltaTable, after: int, until: int) -> DataFrame:
    options = {"readChangeFeed": True, "startingVersion": after + 1, "endingVersion": until}
    return source.read(**options)


def counts(changes: DataFrame) -> tuple[int, int]:
    """How many rows arrived, and how many departed. An update is both."""
    arrived, both = changes.selectExpr(f"count_if({_ARRIVES})", "count(*)").collect()[0]
    return arrived, both - arrived


def new_rows(changes: DataFrame) -> DataFrame:
    return changes.where(_ARRIVES)


def removed_rows(changes: DataFrame, ids: Sequence[str]) -> DataFrame:
    return changes.where(f"NOT {_ARRIVES}").select(*map(quote, ids), VERSION)


def current_rows(changes: DataFrame, ids: Sequence[str]) -> DataFrame:
    """The new rows that no later change has replaced or deleted."""
    latest = F.max(VERSION).over(Window.partitionBy(*map(quote, ids)))
    marked = changes.withColumn("_is_current", F.col(VERSION) == latest)
    return new_rows(marked.where("_is_current"))


def merge(
    output: DeltaTable, arrived: DataFrame, departed: DataFrame, ids: Sequence[str], run_id: str
) -> None:
    """Give each id the state of its last change. `arrived` has the output's columns and VERSION.

    That is right while an id's arrivals and departures alternate. If they do not, the source has
    held an id twice, or a null one: the merge then aborts, and a full scoring settles it.
    It also aborts if the output holds any run but `run_id`.
    """
    keys = [quote(name) for name in ids]
    events = arrived.withColumn("_arrives", F.lit(True)).unionByName(
        departed.withColumn("_arrives", F.lit(False)), allowMissingColumns=True
    )
    in_order = Window.partitionBy(*keys).orderBy(VERSION, "_arrives")
    throughout = in_order.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    repeats = F.col("_arrives").eqNullSafe(F.lag("_arrives").over(in_order))
    is_null = F.expr(" OR ".join(f"{key} IS NULL" for key in keys))
    marked = events.withColumns(
        {"_ambiguous": repeats | is_null, "_last": F.lead("_arrives").over(in_order).isNull()}
    ).withColumns(
        {
            "_ambiguous": F.max("_ambiguous").over(throughout),
            "_inserted": F.first("_arrives").over(throughout),
        }
    )
    view = f"nmfspark_changes_{uuid.uuid4().hex}"
    marked.where("_last").select(*map(quote, [*arrived.columns, *_MARKS])).createTempView(view)
    columns = [quote(name) for name in arrived.columns if name != VERSION]
    abort = f"CAST(raise_error('{_AMBIGUOUS}') AS STRING)"
    # The statement itself looks for another run, so that no commit can come in between. Such a row
    # joins the changes with null ids.
    nulls = ", ".join("NULL" for _ in arrived.columns)
    source = f"""
        SELECT * FROM {view} UNION ALL
        (SELECT {nulls}, true, true, true FROM {output.location.sql}
        WHERE run_id != {literal(run_id)} LIMIT 1)
    """
    statement = f"""
        MERGE INTO {output.location.sql} AS old USING ({source}) AS new
        ON {" AND ".join(f"old.{key} = new.{key}" for key in keys)}
        WHEN MATCHED AND (new._ambiguous OR new._inserted) THEN UPDATE SET run_id = {abort}
        WHEN MATCHED AND new._arrives
            THEN UPDATE SET {", ".join(f"{column} = new.{column}" for column in columns)}
        WHEN MATCHED THEN DELETE
        WHEN NOT MATCHED AND new._ambiguous THEN INSERT (run_id) VALUES ({abort})
        WHEN NOT MATCHED AND new._arrives THEN INSERT ({", ".join(columns)})
            VALUES ({", ".join(f"new.{column}" for column in columns)})
    """
    try:
        with temporary_conf(output.spark, BULK_WRITES):
            output.execute(statement)
    finally:
        output.spark.catalog.dropTempView(view)
