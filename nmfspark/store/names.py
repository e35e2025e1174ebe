"""Names for factors: kept in `profiles`, handed on to refits, and shown as column comments."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from nmfspark.errors import InputError
from nmfspark.locations import Location, literal
from nmfspark.model.fitted import factor_names
from nmfspark.model.metric_row import MetricRow
from nmfspark.model.refit import KEEPS_NAME
from nmfspark.spark.runtime.failures import SPARK_ERRORS
from nmfspark.store.delta import is_in
from nmfspark.store.output import Output
from nmfspark.store.schemas import RunRow
from nmfspark.store.tables import Tables

log = logging.getLogger(__name__)


def name_factors(tables: Tables, run_id: str | None, names: Mapping[int, str | None]) -> list[str]:
    """Name factors in a run and in the refits that it already has. Returns those runs."""
    if not names:
        raise InputError('Give at least one name, such as 3="cash advances".')
    runs = tables.runs()
    run = tables.run(run_id or tables.promoted(), runs)
    model = tables.model(run.run_id)
    model.require_explanations()
    given, plain = model.named(names).given_names, factor_names(run.k)
    reached = _same_factors(tables, runs, run, set(names))
    cases = []
    for number in names:
        which = is_in("run_id", [each for each, kept in reached.items() if number in kept])
        name = literal(given[number - 1] or plain[number - 1])
        cases.append(f"WHEN factor = {number:d} AND {which} THEN {name}")
    profiles = tables["profiles"]
    profiles.execute(
        f"UPDATE {profiles.location.sql} SET name = CASE {' '.join(cases)} ELSE name END "
        f"WHERE {is_in('run_id', reached)}"
    )
    for place, last in tables.publications().items():
        if last.run_id in reached:
            _show_in(tables, place)
    return list(reached)


def _show_in(tables: Tables, place: str) -> None:
    try:
        output = Output.open(tables, Location.parse(place, bare_is_table=True))
        if output.run_id:
            output.show_names(tables.model(output.run_id))
    except (InputError, *SPARK_ERRORS):  # such as a table that we may only read
        log.warning("Could not comment on %s. Its next scoring will.", place)


def _same_factors(
    tables: Tables, runs: list[RunRow], first: RunRow, numbers: set[int]
) -> dict[str, set[int]]:
    """For `first` and each later refit: those of these factors that it still has."""
    reached, plain = {first.run_id: numbers}, factor_names(first.k)
    for run in runs:
        if inherited := reached.get(run.parent_run_id or ""):
            own = f"{is_in('run_id', [run.run_id])} AND name = 'parent_similarity'"
            metrics = tables.records("metrics", MetricRow, own)
            cosines = {row.stage: row.value or 0 for row in metrics}
            if kept := {n for n in inherited if cosines.get(plain[n - 1], 0) >= KEEPS_NAME}:
                reached[run.run_id] = kept
    return reached
