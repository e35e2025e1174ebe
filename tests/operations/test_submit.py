"""The jobs as a scheduler starts them, each in a new process."""

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression

import nmfspark
from nmfspark import Store, load_estimator
from tests.operations.drivers import ROOT, completed, environment_for
from tests.operations.nights import (
    OPTIONS,
    VALUES,
    assert_one_copy,
    assert_output_is_current,
    assert_same_model,
    change_source,
    reducer,
    refit_and_prune,
    save_source,
    train_change_and_score,
)
from tests.operations.platforms import CLUSTER, SMALL, one_machine
from tests.tables import as_frame, embedding_of, with_ids

pytestmark = pytest.mark.operations

TRAINING = ["--id", "id", "--k", "3", *(f"--option={key}={n}" for key, n in OPTIONS.items())]


@pytest.fixture
def submit(bare_python, package_zip, spark_home, tmp_path):
    def run(name, *flags, master="local[2]"):
        settings = [word for pair in SMALL.items() for word in ("--conf", "=".join(pair))]
        launcher = [spark_home / "bin/spark-submit", "--master", master, *settings]
        command = [*launcher, "--py-files", package_zip, ROOT / f"jobs/{name}.py", *flags]
        return completed(command, tmp_path, environment_for(bare_python, SPARK_HOME=spark_home))

    return run


def test_a_catalog_store_and_output_outlive_the_process(submit, spark, local_model, tmp_path):
    source = save_source(spark, tmp_path / "source")
    places = ["--input", source, "--store", "spark_catalog.churn", "--output", "crm.factors"]
    store, output = (tmp_path / "spark-warehouse" / name for name in ("churn.db", "crm.db/factors"))
    submit("train", *places, *TRAINING, "--run-id", "night")
    assert_same_model(load_estimator(store), local_model)

    change_source(spark, f"delta.`{source}`")
    assert "Scored 3 changed rows" in submit("transform", *places, "--incremental")
    assert_output_is_current(source, store, output)

    assert "matches the parent" in submit("train", *places, *TRAINING, "--run-id", "refit")
    assert_one_copy(store, ["night", "refit"])
    assert_output_is_current(source, store, output)


def test_spark_submit_takes_the_package_and_delta_to_executors(
    submit, source, local_model, tmp_path
):
    places = ["--input", source, "--store", "store", "--output", "./out"]
    assert "Epoch 3" in submit("train", *places, *TRAINING, master=CLUSTER)
    assert_same_model(load_estimator(tmp_path / "store"), local_model)
    assert_output_is_current(source, tmp_path / "store", tmp_path / "out")


def test_a_store_on_another_hadoop_file_system(new_driver, local_model, tmp_path):
    """Only Hadoop knows where viewfs:// leads, so a local-file call on these paths would miss."""
    folder = "viewfs://lake/mounted"
    mount = {"spark.hadoop.fs.viewfs.mounttable.lake.link./mounted": tmp_path.as_uri()}
    driver = new_driver(lambda: one_machine(settings=mount))
    places = [tmp_path / name for name in ("source", "store", "out")]
    driver(lambda spark: train_change_and_score(spark, folder))
    assert_same_model(load_estimator(tmp_path / "store"), local_model)
    assert_output_is_current(*places)

    def later(spark):
        refit_and_prune(spark, folder)
        store = Store(f"{folder}/store")
        store.model().write().overwrite().save(f"{folder}/model")
        rows = spark.read.format("delta").load(f"{folder}/source")
        loaded = nmfspark.ReducerModel.load(f"{folder}/model")
        return embedding_of(loaded.transform(rows)), embedding_of(store.embeddings())

    np.testing.assert_allclose(*driver(later), atol=1e-4)
    assert_one_copy(tmp_path / "store", ["refit"])
    assert not list(tmp_path.glob("store/*/run_id=night/*.parquet"))
    assert not list(driver.folder.rglob("viewfs*"))


def test_a_saved_pipeline_predicts_the_same_in_a_new_process(new_driver, spark, tmp_path):
    table, path = with_ids(VALUES).assign(label=1.0 * (VALUES[:, 0] > 1)), str(tmp_path / "model")

    def probabilities(model, spark):
        rows = model.transform(as_frame(spark, table)).select("id", "probability").collect()
        return [row.probability[1] for row in sorted(rows, key=lambda row: row.id)]

    stages = [reducer(), LogisticRegression(featuresCol="embedding", maxIter=5)]
    model = Pipeline(stages=stages).fit(as_frame(spark, table))
    model.save(path)
    there = new_driver()(lambda spark: probabilities(PipelineModel.load(path), spark))
    np.testing.assert_allclose(there, probabilities(model, spark), atol=1e-9)
    assert np.ptp(there) > 0.5
