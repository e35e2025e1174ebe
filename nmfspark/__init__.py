"""Reduce large tables to a few interpretable, non-negative features, on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nmfspark.errors import InputError as InputError
from nmfspark.errors import needs_extra

if TYPE_CHECKING:
    from nmfspark import report as report
    from nmfspark.sklearn.loading import load_estimator as load_estimator
    from nmfspark.spark.columns import from_long as from_long
    from nmfspark.spark.estimator import Reducer as Reducer
    from nmfspark.spark.model import ReducerModel as ReducerModel
    from nmfspark.spark.runtime.session import get_spark as get_spark
    from nmfspark.store.store import Store as Store
    from nmfspark.workflows.signatures import *  # noqa: F403
else:
    # These are imported on first use, so that executors and the scikit-learn estimators never load
    # what only the driver needs. Type checkers skip this branch, and so catch a misspelt name.
    _MODULES = {
        "Reducer": "spark.estimator",
        "ReducerModel": "spark.model",
        "from_long": "spark.columns",
        "get_spark": "spark.runtime.session",
        "Store": "store.store",
        "load_estimator": "sklearn.loading",
        "evaluate": "workflows.evaluate",
        "train": "workflows.train",
        "transform": "workflows.transform",
        "write_report": "workflows.report",
    }
    __all__ = ["InputError", *_MODULES]

    def __getattr__(name: str) -> Any:
        if name != "report" and name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with needs_extra("spark", "pyspark"):
            module = import_module(f"nmfspark.{_MODULES.get(name, name)}")
        return module if name == "report" else getattr(module, name)

    def __dir__() -> list[str]:
        return __all__
