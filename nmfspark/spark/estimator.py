"""`Reducer`: every method as a pyspark.ml Estimator."""

from __future__ import annotations

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, MLWritable, MLWriter
from pyspark.sql import DataFrame

from nmfspark.errors import InputError
from nmfspark.methods.registry import make_method
from nmfspark.model.convergence import warn_if_cut_short
from nmfspark.model.explanations.fitting import explained
from nmfspark.model.fitting import fit_model
from nmfspark.model.settings import FitSettings
from nmfspark.options import options_of
from nmfspark.progress import log_epoch
from nmfspark.spark.engine.packing import layout_of, packed_table
from nmfspark.spark.engine.storage import staging_in
from nmfspark.spark.engine.weights import fitted_rows, weight_column
from nmfspark.spark.model import ReducerModel
from nmfspark.spark.params import ReducerParams
from nmfspark.spark.persistence import Writer


class Reducer(Estimator[ReducerModel], ReducerParams, DefaultParamsReadable["Reducer"], MLWritable):
    """Reduces feature columns to k factors. `explainParams()` lists the parameters.

    >>> model = Reducer(method="n2mfn2", k=20, inputCols=columns, seed=0).fit(df)
    >>> reduced = model.transform(df)
    """

    def write(self) -> MLWriter:
        return Writer(self)

    def _fit(self, dataset: DataFrame) -> ReducerModel:
        method = make_method(self._get("method"), self._get("options"))
        settings = FitSettings(
            method, **{name: self._get(name) for name in options_of(FitSettings)}
        )
        if self._get("errorCol"):
            method.require_inverse()
        label = method.label_to_read(self._get("labelCol"), "labelCol")
        columns, categorical = self._columns(), self._get("categoricalCols") or ()
        weight = weight_column(dataset, self._get("weightCol"), [*columns, *categorical])
        rows = fitted_rows(dataset, weight)
        layout = layout_of(rows, columns, categorical, label, (), method.takes_numeric_label)
        layout = settings.layout_to_read(layout)
        settings.factors_for(layout)
        staging = self._get("stagingPath") and staging_in(self._get("stagingPath"))
        packer = settings.packer_for(layout, weighted=bool(weight))
        with packed_table(dataset, layout, (), staging, packer, weight) as (table, _):
            model, training = fit_model(table, settings, log_epoch)
            model = explained(model, table)
        warn_if_cut_short(method, training)
        return self._copyValues(ReducerModel())._adopt(model, training)

    def _columns(self) -> list[str]:
        several, one = self._get("inputCols"), self._get("inputCol")
        if (several and one) or not (several or one or self._get("categoricalCols")):
            raise InputError("Set either inputCols, a list of columns, or inputCol, one column.")
        return several or ([one] if one else [])
