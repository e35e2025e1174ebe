"""What a fitted estimator does: embed rows, rebuild them, and show its components."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nmfspark.blocks.matrix import Array
from nmfspark.blocks.partitions import map_in_threads
from nmfspark.data.arrow import as_tuples
from nmfspark.data.layout import RawBlock
from nmfspark.errors import InputError
from nmfspark.model.fitted import Model, factor_names
from nmfspark.model.method import Method
from nmfspark.model.recommending import TOP, TopFeature, top_features
from nmfspark.model.scoring import score_rows
from nmfspark.sklearn import inputs
from nmfspark.sklearn.records import plain_matrix, records_of
from nmfspark.sklearn.variance import variance_ratios

Result = TypeVar("Result")


def _is_invertible(estimator: FittedMixin) -> bool:
    return estimator.method.invertible


class FittedMixin(TransformerMixin):
    method: ClassVar[type[Method]]
    model_: Model

    def transform(self, X: Any) -> Array:
        """rows × k. A table's columns, and a dict's keys, are matched by name."""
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
        factors, columns = factor_names(self.model_.k), dict(inputs.columns_of(inputs.as_table(X)))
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
        if not layout.categories:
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
        return [row for part in lists for row in as_tuples(part, TopFeature)]

    @available_if(_is_invertible)
    def row_errors(self, X: Any) -> Array:
        """Each row's root mean square error on the scaled table, over its observed cells."""
        data = self._prepare_to_score(X)
        errors = np.empty(inputs.count_rows(data))
        return self._score_into(
            errors, data, lambda rows: score_rows(self.model_, rows, errors=True).errors
        )

    def to_sql(self, table: str, dialect: str = "spark", long: Sequence[str] | None = None) -> str:
        """One SELECT that gives the columns of `table`, factor_1 to factor_k, and top_factor.

        `dialect` is spark, databricks, duckdb, postgres, snowflake or bigquery. For a table in
        long form, `long` names its columns ROW, FEATURE and VALUE.
        """
        from nmfspark.sql.export import to_sql

        check_is_fitted(self)
        return to_sql(self.model_, table, dialect, long)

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

    def _map_chunks(self, X: Any, function: Callable[[RawBlock], Result]) -> list[Result]:
        data, layout = self._prepare_to_score(X), self.model_.layout
        return map_in_threads(
            lambda rows: function(inputs.read(data, layout, rows)), inputs.chunks(data, layout)
        )

    def _score_into(self, result: Array, data: Any, function: Callable[[RawBlock], Any]) -> Array:
        layout = self.model_.layout

        def fill(rows: slice) -> None:
            result[rows] = function(inputs.read(data, layout, rows))

        map_in_threads(fill, inputs.chunks(data, layout))
        return result

    def _prepare_to_score(self, X: Any) -> Any:
        if not hasattr(self, "model_"):  # the full check takes about as long as scoring a row
            check_is_fitted(self)
        model, layout, records = self.model_, self.model_.layout, records_of(X)
        if records and (matrix := plain_matrix(records, model)) is not None:
            return matrix
        X = inputs.as_table(X)
        labels = {str(label) for label, _ in inputs.columns_of(X)}
        both_named = inputs.has_names(X) and hasattr(self, "feature_names_in_")
        only_numbers = all(source.kind == "number" for source in layout.inputs)
        # Labels that are not text, such as 0, 1 and 2, count as names if the model has them all.
        has_all = labels.issuperset(layout.columns)
        if records or (labels and (both_named or has_all or not only_numbers)):
            return inputs.by_name(X, layout, optional=model.empty_columns)
        data = inputs.as_matrix(X)
        if data.shape[1] != layout.width:
            raise InputError(
                f"X has {data.shape[1]} features, but {type(self).__name__} is expecting "
                f"{layout.width} features as input."
            )
        return data


def _float_type(X: Any) -> type:
    return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
