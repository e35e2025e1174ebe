"""`ReducerModel`: a fitted model as a pyspark.ml Model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyspark.ml import Model as SparkModel
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from nmfspark.blocks.matrix import Array
from nmfspark.data.arrow import as_lists, as_vectors
from nmfspark.data.inference import locate
from nmfspark.data.layout import FeatureLayout
from nmfspark.errors import InputError
from nmfspark.model.explanations.tables import factor_table, profile_table
from nmfspark.model.fitted import Model
from nmfspark.model.method import Training
from nmfspark.model.overview import as_html, factor_lines
from nmfspark.model.recommending import TOP
from nmfspark.model.scoring import score_rows
from nmfspark.spark.columns import require_new_names
from nmfspark.spark.engine.explanations import EXPLANATION_TYPES
from nmfspark.spark.engine.packing import row_reader
from nmfspark.spark.params import FIT_PARAMETERS, ReducerParams
from nmfspark.spark.persistence import ModelReader, ModelWriter
from nmfspark.spark.rebuilding import with_rebuilt_rows, with_top_features
from nmfspark.spark.runtime.arrow_types import arrow_schema
from nmfspark.spark.runtime.worker import task_thread_limit
from nmfspark.spark.scan.appending import with_computed

if TYPE_CHECKING:
    import pandas as pd

    from nmfspark.sklearn.estimator import Estimator

_OPTIONAL_COLUMNS = {  # parameter → the field of `ScoredRows` that fills the column, and its type
    "errorCol": ("errors", T.DoubleType()),
    "topFactorCol": ("top_factors", EXPLANATION_TYPES["top_factor"]),
    "anomalyCol": ("anomaly_scores", EXPLANATION_TYPES["anomaly_score"]),
    "reasonsCol": ("reasons", EXPLANATION_TYPES["reasons"]),
}


class ReducerModel(SparkModel, ReducerParams, MLReadable["ReducerModel"], MLWritable):
    """Adds each row's embedding to a DataFrame, batch or streaming, and rebuilds rows from it."""

    model: Model
    training: Training | None = None  # losses, notes and the reason to stop; not saved

    @staticmethod
    def of(model: Model, training: Training | None = None) -> ReducerModel:
        """The Spark model for a model from any interface."""
        return ReducerModel()._adopt(model, training)

    def _adopt(self, model: Model, training: Training | None = None) -> ReducerModel:
        """Wrap `model`, and report what was fitted: a k of auto becomes its number."""
        fitted = {name: getattr(model, name) for name in FIT_PARAMETERS if hasattr(model, name)}
        options = {name: value for name, value in vars(model.method).items() if value is not None}
        self._set(**fitted | {"method": model.method.name, "options": options})
        self.model, self.training = model, training
        self._fixed = {name: self._get(name) for name in FIT_PARAMETERS}
        return self

    @property
    def components(self) -> Array:
        """k rows. When the method folds, the columns are [positive parts | negative parts]."""
        return self.model.components

    @property
    def loadings(self) -> pd.DataFrame:
        """k × features, signed, by feature name."""
        return self.model.loadings

    @property
    def factors(self) -> pd.DataFrame:
        """One row per factor: name, description, share of the rows, and stability."""
        return factor_table(self.model)

    @property
    def profiles(self) -> pd.DataFrame:
        """k × features: the mean row of each segment, in the table's units."""
        return profile_table(self.model)

    def _repr_html_(self) -> str:
        model, training = self.model, self.training
        facts = {
            "Model": f"{model.method.name}, k = {model.k}",
            "Features": f"{model.layout.width:,}, with scale {model.scale}",
            "Stopped": training and training.stop_reason,
        }
        return as_html({**facts, **factor_lines(model)}, training.notes if training else ())

    def to_sklearn(self) -> Estimator:
        """The same model as a scikit-learn estimator, which needs no JVM."""
        from nmfspark.sklearn.estimator import Estimator

        return Estimator.of(self.model)

    def to_sql(self, table: str, dialect: str = "spark", long: Sequence[str] | None = None) -> str:
        """One SELECT that gives the columns of `table`, factor_1 to factor_k, and top_factor.

        `dialect` is spark, databricks, duckdb, postgres, snowflake or bigquery. For a table in
        long form, `long` names its columns ROW, FEATURE and VALUE.
        """
        from nmfspark.sql.export import to_sql

        return to_sql(replace(self.model, layout=self._layout()), table, dialect, long)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        model = self.model
        as_array = self._get("outputType") == "array"
        output_type = T.ArrayType(T.FloatType()) if as_array else VectorUDT()
        size = {} if as_array else {"ml_attr": {"num_attrs": model.k}}  # for VectorAssembler
        added = T.StructType().add(self._get("outputCol"), output_type, metadata=size)
        require_new_names(added.names, dataset.columns, "Set another outputCol.")
        asked = [parameter for parameter in _OPTIONAL_COLUMNS if self._get(parameter)]
        for parameter in asked:
            name, taken = self._get(parameter), [*dataset.columns, *added.names]
            require_new_names([name], taken, f"Set another {parameter}.")
            added.add(name, _OPTIONAL_COLUMNS[parameter][1])
            if parameter == "errorCol":
                model.method.require_inverse()
            else:
                model.require_explanations()
        score = partial(
            score_rows,
            model,
            errors="errorCol" in asked,
            explain="topFactorCol" in asked or "anomalyCol" in asked,
            reasons=self._get("numReasons") if "reasonsCol" in asked else 0,
        )
        fields = [_OPTIONAL_COLUMNS[parameter][0] for parameter in asked]
        types = arrow_schema(added.fields[1:]).types
        layout = self._layout()
        read = row_reader(dataset, layout)

        def embed(batch: pa.RecordBatch) -> list[pa.Array]:
            with task_thread_limit():
                scored = [score(read(part)) for part in model.layout.bounded_slices(batch)]
            embedding = np.concatenate([np.empty((0, model.k)), *(s.embedding for s in scored)])
            columns = [
                as_lists(embedding.astype(np.float32)) if as_array else as_vectors(embedding)
            ]
            for field, arrow_type in zip(fields, types):
                parts = [pa.array(getattr(each, field), arrow_type) for each in scored]
                columns.append(pa.concat_arrays([pa.array([], arrow_type), *parts]))
            return columns

        return with_computed(dataset, locate(layout, dataset.columns), embed, added)

    def inverse_transform(
        self, dataset: DataFrame, suffix: str = "", *, top: int | None = None
    ) -> DataFrame:
        """Add the features, rebuilt from the embedding in their original units.

        This imputes missing cells. It never replaces a column: give a `suffix` for the new ones.
        With `top`, it adds only `top_features`: that many of the largest rebuilt features that
        the row lacks, as an array of (`feature`, `value`).
        """
        self.model.method.require_inverse()
        column = self._get("outputCol")
        if top is None:
            return with_rebuilt_rows(self.model, dataset, column, suffix)
        top = TOP.checked(top, "top")
        return with_top_features(self.model, dataset, column, suffix, top, self._layout())

    def _layout(self) -> FeatureLayout:
        """The model's layout, under other column names if the user has set some since the fit."""
        layout, one = self.model.layout, self._get("inputCol")
        given = [*(self._get("inputCols") or []), *([one] if one else [])]
        names = list(dict.fromkeys([*given, *(self._get("categoricalCols") or [])]))
        if not given or {n.casefold() for n in names} == {n.casefold() for n in layout.columns}:
            return layout
        if len(names) != len(layout.inputs):
            raise InputError(f"The model reads {len(layout.inputs)} column(s), not {len(names)}.")
        inputs = tuple(replace(s, column=name) for s, name in zip(layout.inputs, names))
        return replace(layout, inputs=inputs)

    def write(self) -> MLWriter:
        return ModelWriter(self)

    @classmethod
    def read(cls) -> MLReader[ReducerModel]:
        return ModelReader(cls)  # type: ignore[arg-type]
