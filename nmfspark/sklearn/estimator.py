"""Any method as a scikit-learn transformer, with no JVM."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import field, make_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nmfspark.blocks.matrix import Array
from nmfspark.blocks.partitions import map_in_threads
from nmfspark.data.layout import RawBlock
from nmfspark.data.table import ScannedTable
from nmfspark.errors import InputError
from nmfspark.methods.registry import METHODS, method_class
from nmfspark.model.convergence import warn_if_cut_short
from nmfspark.model.explanations.fitting import explained
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.fitting import fit_model
from nmfspark.model.method import Method
from nmfspark.model.recommending import TOP, TopFeature, top_features
from nmfspark.model.scoring import score_rows
from nmfspark.model.settings import FitSettings
from nmfspark.options import Option, options_of, with_parameters
from nmfspark.sklearn import inputs
from nmfspark.sklearn.explaining import ExplainingMixin
from nmfspark.sklearn.variance import k_for_share, variance_ratios
from nmfspark.sklearn.weights import checked_weights

Self = TypeVar("Self", bound="Estimator")
_FIT = options_of(FitSettings)
_RENAMED = {"k": "n_components", "seed": "random_state"}  # as scikit-learn spells them
SHARED_PARAMETERS = {_RENAMED.get(name, name): declared for name, declared in _FIT.items()} | {
    "random_state": replace(_FIT["seed"], typed="int | RandomState | None"),
    "categorical": Option(None, "Names of a table's columns to one-hot encode.", str, many=True),
}


def _is_invertible(estimator: Estimator) -> bool:
    return estimator.method.invertible


class Estimator(ExplainingMixin, TransformerMixin, BaseEstimator):
    """X is an array, a sparse matrix, or a pandas, polars or Arrow table. NaN is a missing cell."""

    method: ClassVar[type[Method]]
    n_components: Any
    categorical: Any
    random_state: Any

    def fit(self: Self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the factors of X. Only methods that learn from classes read y.

        A row whose `sample_weight` is 3 counts as three copies, and one of 0 is left out.
        """
        options = {name: getattr(self, name) for name in options_of(self.method)}
        given = {name: getattr(self, _RENAMED.get(name, name)) for name in _FIT}
        share = given.pop("k") if self._asks_for_a_share() else None
        settings = FitSettings(self.method(**options), **given | {"seed": self._seed()})
        weights = checked_weights(sample_weight, X)
        (data, layout), labels = inputs.for_fit(X, self.categorical, settings, weights), None
        if self.method.supervised or (self.method.uses_labels and y is not None):
            if y is None:
                name = type(self).__name__
                raise InputError(f"{name} requires y to be passed, but the target y is None.")
            check_consistent_length(X, y := column_or_1d(inputs.unmasked(y), warn=True))
            layout, labels = inputs.with_label(layout, y, weights)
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

    def transform(self, X: Any) -> Array:
        """rows × k. A table's columns are matched by name."""
        data = self._prepare_to_score(X)
        embedding: Array = np.empty((inputs.count_rows(data), self.model_.k), _float_type(X))
        return self._score_into(
            embedding, data, lambda rows: score_rows(self.model_, rows).embedding
        )

    @available_if(_is_invertible)
    def inverse_transform(self, X: Any, *, top: int | None = None, seen: Any = None) -> Any:
        """Rows in the original units, missing cells imputed: a DataFrame if any is a category.

        With `top`, each row's list of that many (feature, value) pairs, the largest first, less
        the features that the row has in `seen`, the table that the codes X came from.
        """
        check_is_fitted(self)
        factors, columns = factor_names(self.model_.k), dict(inputs.columns_of(X))
        if columns.keys() == set(factors):
            X = np.column_stack([columns[name] for name in factors])
        embedding, layout = check_array(inputs.unmasked(X), dtype=np.float64), self.model_.layout
        if embedding.shape[1] != self.model_.k:
            raise InputError(
                f"X has {embedding.shape[1]} columns; the model has k={self.model_.k}."
            )
        if top is not None:
            return self._top_features(embedding, TOP.checked(top, "top"), seen)
        if seen is not None:
            raise InputError("seen applies only to the largest features. Give top too.")
        values = self.model_.invert(embedding)
        if all(source.kind != "category" for source in layout.inputs):
            return values
        return pa.table(layout.write(values), layout.columns).to_pandas()

    def _top_features(self, embedding: Array, top: int, seen: Any) -> list[list[TopFeature]]:
        model = self.model_
        if seen is None:
            lists = [top_features(model, embedding, top, None)]
        else:
            data = self._prepare_to_score(seen)
            if (count := inputs.count_rows(data)) != len(embedding):
                raise InputError(
                    f"X has {len(embedding):,} row(s) and seen has {count:,}. Give the same rows."
                )
            lists = map_in_threads(
                lambda rows: top_features(
                    model, embedding[rows], top, inputs.read(data, model.layout, rows)
                ),
                inputs.chunks(data, model.layout),
            )
        return [[TopFeature(**each) for each in row] for part in lists for row in part.to_pylist()]

    @available_if(_is_invertible)
    def row_errors(self, X: Any) -> Array:
        """Each row's root mean square error on the scaled table, over its observed cells."""
        data = self._prepare_to_score(X)
        errors = np.empty(inputs.count_rows(data))
        return self._score_into(
            errors, data, lambda rows: score_rows(self.model_, rows, errors=True).errors
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """factor_1 to factor_k."""
        check_is_fitted(self)
        return np.array(factor_names(self.model_.k), object)

    @property
    def explained_variance_ratio_(self) -> Array:
        """For PCA: each component's share of the scaled table's variance."""
        if self.method.name != "pca":
            raise AttributeError("Only PCA has explained_variance_ratio_.")
        return variance_ratios(self.model_)

    @property
    def components_(self) -> Array:
        """k rows. When the method folds, the columns are [positive parts | negative parts]."""
        return self.model_.components

    @property
    def loadings_(self) -> pd.DataFrame:
        """k × features, signed, by feature name."""
        return self.model_.loadings

    @staticmethod
    def of(model: Model) -> Estimator:
        """The fitted estimator for a model from any interface."""
        categorical = [source.column for source in model.layout.inputs if source.kind == "category"]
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

    def _score_into(self, result: Array, data: Any, function: Callable[[RawBlock], Any]) -> Array:
        layout = self.model_.layout

        def fill(rows: slice) -> None:
            result[rows] = function(inputs.read(data, layout, rows))

        map_in_threads(fill, inputs.chunks(data, layout))
        return result

    def _prepare_to_score(self, X: Any) -> Any:
        check_is_fitted(self)
        layout = self.model_.layout
        labels = {str(label) for label, _ in inputs.columns_of(X)}
        both_named = inputs.has_names(X) and hasattr(self, "feature_names_in_")
        only_numbers = all(source.kind == "number" for source in layout.inputs)
        # Labels that are not text, such as 0, 1 and 2, count as names if the model has them all.
        if labels and (both_named or labels.issuperset(layout.columns) or not only_numbers):
            return inputs.by_name(X, layout)
        data = inputs.as_matrix(X)
        if data.shape[1] != layout.width:
            raise InputError(
                f"X has {data.shape[1]} features, but {type(self).__name__} is expecting "
                f"{layout.width} features as input."
            )
        return data

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = self.method.supervised
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _more_tags(self) -> dict[str, Any]:  # how scikit-learn before 1.6 asks
        return {"allow_nan": True, "requires_y": self.method.supervised}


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
    doc = with_parameters(f"{inspect.getdoc(method)}\n\n{Estimator.__doc__}", parameters)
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


def _float_type(X: Any) -> type:
    return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
