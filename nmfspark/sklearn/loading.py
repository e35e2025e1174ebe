"""Open a saved model or a store's run as a scikit-learn estimator, without Spark or a JVM."""

from __future__ import annotations

import os
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from nmfspark.errors import InputError, needs_extra, unknown_name
from nmfspark.locations import Location, literal
from nmfspark.model.explanations.tables import ONE_PER_FACTOR, with_stored_names
from nmfspark.sklearn.estimator import Estimator
from nmfspark.stored_model import SCHEMA, from_records, reading_model


def load_estimator(
    path: str | os.PathLike[str],
    run_id: str | None = None,
    storage_options: Mapping[str, str] | None = None,
) -> Estimator:
    """The model that `ReducerModel.save` wrote to the local `path`, or a run of the store there.

    From a store, this takes the run that scoring would, unless given a `run_id`. It reads through
    the `deltalake` package, to which `storage_options` go.
    """
    location = Location.parse(path, local=True)
    if not location.is_path:
        raise InputError(f"Only Spark can open {location}. Use Store(...).model().to_sklearn().")
    saved = location.child("data").text.removeprefix("file://")
    if os.path.isdir(saved):
        return load_parquet(saved)

    def query(table: str, clauses: str) -> pa.Table | None:
        with needs_extra("serve", "deltalake"):
            from deltalake import DeltaTable, QueryBuilder

        uri, options = location.child(table).text, dict(storage_options or {})
        if ("://" not in uri and not os.path.isdir(uri)) or not DeltaTable.is_deltatable(
            uri, options
        ):
            return None
        delta = DeltaTable(uri, storage_options=options)
        rows = QueryBuilder().register("t", delta).execute(f"SELECT * FROM t {clauses}").read_all()
        # Unasked, text comes as string views, which pyarrow 15 cannot convert.
        return pa.table(rows, schema=pa.schema(delta.schema().to_arrow()))

    def newest_first(table: str, time: str) -> list[str]:
        rows = query(table, f"ORDER BY {time} DESC")
        return [] if rows is None else rows["run_id"].to_pylist()

    runs = newest_first("runs", "finished_at")
    if not runs:
        raise InputError(f"{location} holds neither a saved model nor a store with a finished run.")
    run_id = run_id or [*newest_first("promotions", "promoted_at"), *runs][0]
    if run_id not in runs:
        raise unknown_name("run", run_id, runs)
    with reading_model(location):
        records = query("factors", f"WHERE run_id = {literal(run_id)}")
        if records is None:
            raise FileNotFoundError("the table 'factors' is missing")
        model = from_records(records.select(SCHEMA.names).cast(SCHEMA))
        if factors := query("profiles", f"WHERE run_id = {literal(run_id)} AND {ONE_PER_FACTOR}"):
            model = with_stored_names(model, {r["factor"]: r["name"] for r in factors.to_pylist()})
        return Estimator.of(model)


def load_parquet(path: str) -> Estimator:
    """The model in a Parquet file or folder. Page checksums protect one that has no digest."""
    with reading_model(path):
        records = pq.read_table(path, schema=SCHEMA, page_checksum_verification=True)
        return Estimator.of(from_records(records))
