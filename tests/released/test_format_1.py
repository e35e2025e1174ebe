"""What the release of format 1 stored opens in today's code, and gives the same numbers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyspark.ml import Pipeline, PipelineModel

import nmfspark
from nmfspark.methods.registry import METHODS
from tests.tables import embedding_of, read_delta

pytestmark = pytest.mark.slow

COMMIT = "d8813db"
FACTORS = ["factor_1", "factor_2", "factor_3"]
FLOAT32 = {"rtol": 1e-4, "atol": 1e-5}
NUMBERS = [f"x{index}" for index in range(8)]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The folder in which that commit's code has written its store and models."""
    code, folder = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
    writer = Path(__file__).with_name("write_format_1.py")
    environment = os.environ | {"PYTHONPATH": str(code)}
    subprocess.run([sys.executable, writer, folder], cwd=code, env=environment, check=True)
    return folder


@pytest.fixture(scope="module")
def expected(released):
    return dict(np.load(released / "expected.npz"))


@pytest.fixture(scope="module")
def rows(released):
    return pd.read_parquet(released / "rows.parquet")


@pytest.fixture(scope="module")
def frame(spark, released):
    return spark.read.parquet(str(released / "rows.parquet"))


@pytest.mark.parametrize("name", METHODS)
def test_a_saved_model_gives_the_same_numbers(released, expected, rows, frame, name):
    path = str(released / "models" / name)
    served = nmfspark.load_estimator(path)
    assert_allclose(served.transform(rows), expected[name], **FLOAT32)
    on_spark = nmfspark.ReducerModel.load(path).transform(frame)
    assert_allclose(embedding_of(on_spark), expected[name], **FLOAT32)
    if f"{name} errors" in expected:
        assert_allclose(served.row_errors(rows), expected[f"{name} errors"], **FLOAT32)
        rebuilt = served.inverse_transform(expected[name])
        assert_allclose(rebuilt[NUMBERS], expected[f"{name} rebuilt"], **FLOAT32)


def test_saved_pipelines_score_and_fit_as_before(released, expected, frame):
    fitted = PipelineModel.load(str(released / "fitted pipeline"))
    assert_allclose(embedding_of(fitted.transform(frame)), expected["pipeline"], **FLOAT32)
    refitted = Pipeline.load(str(released / "pipeline")).fit(frame)
    assert_allclose(embedding_of(refitted.transform(frame)), expected["pipeline"], atol=0.05)


def test_a_store_opens_whole(spark, released, expected, rows, tmp_path):
    store = nmfspark.Store(released / "store")
    assert [run.run_id for run in store.runs().collect()] == ["first"] == [store.serving_run_id()]
    assert_allclose(embedding_of(store.embeddings()), expected["embeddings"])
    assert_allclose(store.model().loadings, expected["loadings"])
    folded = [row.folded for row in store.folded().orderBy("id").collect()]
    assert_allclose(folded, expected["folded"], **FLOAT32)
    served = nmfspark.load_estimator(released / "store")
    assert_allclose(served.transform(rows), expected["embeddings"], **FLOAT32)
    for run_id in ("first", "compared"):
        page = nmfspark.write_report(
            store=released / "store", run_id=run_id, report=tmp_path / f"{run_id}.html"
        )
        assert run_id in page.read_text()


def test_a_schedule_goes_on_with_the_same_factors(spark, released, expected):
    source, store, output = (str(released / name) for name in ("source", "store", "output"))
    settings = {"store": store, "id": "id", "label": "label", "categorical": "plan", "k": 3}
    assert nmfspark.train(source, run_id="first", **settings).run_id == "first"  # a retry

    spark.sql(f"DELETE FROM delta.`{source}` WHERE id >= 190")
    nmfspark.transform(source, store=store, output=output, incremental=True)
    published = read_delta(output).sort_values("id")
    assert_allclose(published[FACTORS], expected["embeddings"][:190], **FLOAT32)

    assert "top_factor" not in published
    with pytest.raises(nmfspark.InputError, match="Refit"):
        nmfspark.Store(store).profiles()

    refit = nmfspark.train(source, run_id="second", **settings)
    assert refit.row.parent_run_id == "first"
    assert_allclose(refit.model.loadings, expected["loadings"], atol=0.15)
    assert list(read_delta(f"{store}/scorings")["status"]) == ["published", "published"]

    nmfspark.Store(store).promote("second")
    nmfspark.transform(source, store=store, output=output, incremental=True)
    assert set(read_delta(output)["top_factor"]) == {1, 2, 3}
    nmfspark.transform(source, store=store, output=output, model="first", reasons=2)
    assert read_delta(output)["top_factor"].isna().all()
