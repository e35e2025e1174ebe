"""A row of `runs` for tests that need no store."""

from dataclasses import MISSING, fields

from nmfspark.store.schemas import RunRow


def run_row(**given):
    required = [field.name for field in fields(RunRow) if field.default is MISSING]
    return RunRow(**dict.fromkeys(required) | given)
