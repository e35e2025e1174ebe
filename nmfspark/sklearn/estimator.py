"""Any method as a scikit-learn estimator: its parameters and its fit. No JVM is needed."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import field, make_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from nmfspark.blocks.matrix import Array
from nmfspark.blocks.partitions import map_in_threads
from nmfspark.data.table import ScannedTable
from nmfspark.errors import InputError
from nmfspark.methods.registry import METHODS, method_class
from nmfspark.model.convergence import warn_if_cut_short
from nmfspark.model.explanations.fitting import explained
from nmfspark.model.fitted import Model
from nmfspark.model.fitting import fit_model
from nmfspark.model.settings import FitSettings
from nmfspark.options import Option, options_of, with_parameters
from nmfspark.sklearn import inputs
from nmfspark.sklearn.explaining import ExplainingMixin
from nmfspark.sklearn.records import records_of
from nmfspark.sklearn.variance import k_for_share
from nmfspark.sklearn.weights import checked_weights

_FIT = options_of(FitSettings)
_RENAMED = {"k": "n_components", "seed": "random_state"}  # as scikit-learn spells them
SHARED_PARAMETERS = {_RENAMED.get(name, name): declared for name, declared in _FIT.items()} | {
    "random_state": replace(_FIT["seed"], typed="int | RandomState | None"),
    "categorical": Option(None, "Names of a table's columns to one-hot encode.", str, many=True),
}


class Estimator(ExplainingMixin, BaseEstimator):
    """X is an array, a sparse matrix, a table (pandas, polars, Arrow) or a list of dicts.

    One dict is one row. NaN and None are missing cells.
    """

    n_components: Any
    categorical: Any
    random_state: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the factors of X. y is read only by methods that learn from a label.

        A row whose `sample_weight` is 3 counts as three copies, and one of 0 is left out.
        """
        if isinstance(X, Mapping) and records_of(X):
            raise InputError("A dict is one row. To fit, give a list of dicts, or a DataFrame.")
        X = inputs.as_table(X)
        options = {name: getattr(self, name) for name in options_of(self.method)}
        given = {name: getattr(self, _RENAMED.get(name, name)) for name in _FIT}
        share = given.pop("k") if self._asks_for_a_share() else None
        settings = FitSettings(self.method(**options), **given | {"seed": self._seed()})
        weights = checked_weights(sample_weight, X)
        (data, layout), labels = inputs.for_fit(X, self.categorical, settings, weights), None
        if settings.method.needs_label or (self.method.uses_labels and y is not None):
            if y is None:
                name = type(self).__name__
                raise InputError(f"{name} requires y to be passed, but the target y is None.")
            if isinstance(y, list | tuple):  # among text, numpy would make NaN the class "nan"
                y = np.array(y, object)
            elif isinstance(getattr(y, "dtype", None), pd.BooleanDtype):  # or True would be 1.0
                y = y.to_numpy(object, na_value=None)
            check_consistent_length(X, y := column_or_1d(inputs.unmasked(y), warn=True))
            layout, labels = inputs.with_label(layout, y, weights, self.method.takes_numeric_label)
        settings.factors_for(layout)

        packer = settings.packer_for(layout, weighted=weights is not None)

        def packed(rows: slice) -> Any:
            block = inputs.read(data, layout, rows, labels)
            return packer(block if weights is None else replace(block, weights=weights[rows]))

        table = ScannedTable.in_memory(layout, map_in_threads(packed, inputs.chunks(data, layout)))
        if share:
            settings = replace(settings, k=k_for_share(table, settings, share))
        model, training = fit_model(table, settings)
        warn_if_cut_short(model.method, training)
        self._adopt(explained(model, table), named=inputs.has_names(X))
        self.history_ = pd.DataFrame(training.metrics)
        self.stop_reason_ = training.stop_reason.value
        self.notes_ = training.notes
        self.n_iter_ = max(1, sum(m.name == "loss" and m.split == "all" for m in training.metrics))
        return self

    if TYPE_CHECKING:  # scikit-learn provides it, without types

        def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Array: ...

    @staticmethod
    def of(model: Model) -> Estimator:
        """The fitted estimator for a model from any interface."""
        categorical = [source.column for source, _ in model.layout.categories]
        shared = {_RENAMED.get(n, n): getattr(model, n) for n in _FIT if hasattr(model, n)}
        estimator: Estimator = estimator_class(model.method.name)().set_params(
            categorical=categorical or None, **shared, **vars(model.method)
        )
        estimator._adopt(model, named=True)
        return estimator

    def _adopt(self, model: Model, named: bool) -> None:
        self.model_ = model
        self.n_components_ = model.k
        self.n_features_in_ = len(model.layout.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(model.layout.columns, object)

    def _asks_for_a_share(self) -> bool:
        k = self.n_components
        return self.method.name == "pca" and isinstance(k, float | np.floating) and bool(0 < k < 1)

    def _seed(self) -> Any:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return check_random_state(self.random_state).randint(2**31)
        return self.random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = self._requires_y()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _more_tags(self) -> dict[str, Any]:  # how scikit-learn before 1.6 asks
        return {"allow_nan": True, "requires_y": self._requires_y()}

    def _requires_y(self) -> bool:
        return self.method.supervised or bool(getattr(self, "supervision", 0))


@cache
def estimator_class(name: str) -> type[Estimator]:
    """The estimator whose parameters are the shared ones and the method's options."""
    method = method_class(name)
    parameters = SHARED_PARAMETERS | options_of(method)
    if name == "pca":
        k = parameters["n_components"]
        text = f"{k.help} A number below 1 is the share of variance to explain."
        parameters["n_components"] = replace(k, help=text, typed="float | Literal['auto']")
    fields = [
        (key, each.annotation, field(default=each.default, kw_only=key != "n_components"))
        for key, each in parameters.items()
    ]
    doc = with_parameters(f"{inspect.getdoc(method)}\n\n{inspect.getdoc(Estimator)}", parameters)
    made = make_dataclass(
        METHODS[name][1],
        fields,
        bases=(Estimator,),
        namespace={"method": method, "__doc__": doc},
        eq=False,
        repr=False,
    )
    made.__module__ = "nmfspark.methods"  # where pickle and joblib look for it
    return made
