"""Segments, anomaly scores and reasons on Spark equal those of the same model without it."""

from dataclasses import replace

import numpy as np
import pytest

from nmfspark.errors import InputError
from nmfspark.model.explanations.tables import profile_rows
from nmfspark.spark.engine.explanations import EXPLANATION_TYPES
from nmfspark.spark.engine.packing import packed_table
from nmfspark.spark.engine.scoring import key_fields, score_blocks, score_frame
from nmfspark.spark.estimator import Reducer
from nmfspark.spark.model import ReducerModel
from nmfspark.store.output import output_rows
from tests.tables import as_frame, customers

TABLE = customers(90).assign(id=np.arange(90), churn=np.where(np.arange(90) % 6, "no", "yes"))
NEW = TABLE[:4].assign(plan=["platinum", None, "gold", "gold"], cash=[1e3, 1e3, np.nan, 1e6])


@pytest.fixture(scope="module")
def model(spark):
    numbers = ["cash", "purchases", "age", "visits"]
    return Reducer(k=3, inputCols=numbers, categoricalCols=["plan"]).fit(as_frame(spark, TABLE))


def assert_explained(frame, model):
    rows, local = sorted(frame.collect(), key=lambda row: row.id), model.to_sklearn()
    assert [row.top_factor for row in rows] == local.top_factors(NEW).tolist()
    np.testing.assert_allclose([row.anomaly_score for row in rows], local.anomaly_scores(NEW))
    for row, reasons in zip(rows, local.reasons(NEW, top=2), strict=True):
        assert [tuple(reason) for reason in row.reasons] == [pytest.approx(r) for r in reasons]
    assert rows[0].reasons[0].asDict() == {"feature": "plan=platinum", "value": 1, "expected": 0}


def test_the_model_and_the_nightly_scan_add_the_same_columns(spark, model):
    frame = as_frame(spark, NEW)
    columns = {"topFactorCol": "top_factor", "anomalyCol": "anomaly_score", "reasonsCol": "reasons"}
    assert_explained(model.copy().setParams(**columns, numReasons=2).transform(frame), model)
    with score_frame(model.model, frame, ["id"], None, reasons=2) as scores:
        rows = output_rows(scores, ["id"], "run", {name: name for name in EXPLANATION_TYPES})
        assert_explained(rows.frame(), model)
        assert scores.cached.summary["drift.segments"].sum() == 4
    with pytest.raises(InputError, match="anomalyCol"):
        model.copy().setAnomalyCol("cash").transform(frame)
    old = ReducerModel.of(replace(model.model, explanations=None))
    with pytest.raises(InputError, match="Refit"):
        old.setTopFactorCol("segment").transform(frame)


def test_scoring_the_fitted_blocks_counts_segments_and_the_label_on_all_rows(spark, model):
    table = TABLE[:60]  # not the rows that the model has counted
    frame, keys = as_frame(spark, table), ["id", "churn"]
    with (
        packed_table(frame, model.model.layout, keys) as (_, blocks),
        score_blocks(model.model, blocks, key_fields(frame, keys), False, None, "churn") as scores,
    ):
        profiles = profile_rows(scores.model).to_pandas().set_index("feature")
    groups = table.assign(left=table["churn"] == "yes").groupby(
        model.to_sklearn().top_factors(table)
    )
    np.testing.assert_array_equal(profiles.loc["cash", "rows"], groups.size())
    np.testing.assert_allclose(profiles.loc["cash", "value"], groups["cash"].mean(), rtol=1e-6)
    np.testing.assert_allclose(profiles.loc["churn=yes", "value"], groups["left"].mean())
    assert model.factors["share"].sum() == pytest.approx(1) and model.profiles.shape == (3, 7)
