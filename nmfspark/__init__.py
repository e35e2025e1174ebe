"""Reduce large tables to a few interpretable, non-negative features, on Spark."""

from importlib import import_module
from typing import Any

from nmfspark.errors import InputError, needs_extra

# Imported on first use, so that executors and the scikit-learn estimators never load what only
# the driver needs.
_MODULES = {
    "Reducer": "spark.estimator",
    "ReducerModel": "spark.model",
    "from_long": "spark.columns",
    "Store": "store.store",
    "load_estimator": "sklearn.loading",
    "evaluate": "workflows.evaluate",
    "train": "workflows.train",
    "transform": "workflows.transform",
    "write_report": "workflows.report",
}
__all__ = ["InputError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "report":  # the package of plots; its page is written by `write_report`
        with needs_extra("spark", "pyspark"):
            return import_module("nmfspark.report")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("spark", "pyspark"):
        return getattr(import_module(f"nmfspark.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
