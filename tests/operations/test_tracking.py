"""MLflow logging, against a real tracking store in SQLite."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError
from tests.operations.drivers import completed, environment_for
from tests.operations.nights import VALUES, job
from tests.tables import read_delta, with_ids

SERVE = """
import json, sys
sys.modules["pyspark"] = sys.modules["py4j"] = None
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
print(model.predict(pandas.read_parquet("rows.parquet")).to_json())
"""


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)  # artifacts go under the working folder
    from mlflow import MlflowClient

    return MlflowClient()


def test_a_run_is_logged_once_and_its_model_serves_alone(
    spark, client, bare_python, tmp_path, monkeypatch
):
    table = with_ids(VALUES).assign(plan=np.where(VALUES[:, 0] > 1, "gold", "free"))
    table = table.assign(visits=np.arange(400) % 7, x1=table["x1"].mask(table["id"] < 5))
    table.to_parquet(tmp_path / "rows.parquet")
    where = "plan != 's3a://key:hunter2@bucket/t'"
    settings = job(tmp_path, output=None, mlflow="churn", categorical="plan", where=where)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(client), "log_artifacts", lambda *arguments: 1 / 0)
        nmfspark.train(tmp_path / "rows.parquet", **settings)
    for _ in range(2):
        run = nmfspark.train(tmp_path / "rows.parquet", **settings)

    (logged,) = client.search_runs([client.get_experiment_by_name("churn").experiment_id])
    assert (logged.info.status, logged.info.run_name) == ("FINISHED", "night")
    expected = {"method": "n2mfn2", "k": "3", "option.max_epochs": "3", "categorical": "plan"}
    assert expected.items() <= logged.data.params.items()
    assert re.fullmatch(r"plan != 's3a://bucket/t' /\* \w{12} \*/", logged.data.params["where"])
    assert logged.data.metrics["relative_error"] == pytest.approx(run.row.relative_error)
    losses = read_delta(tmp_path / "store/metrics").query("name == 'loss' and split == 'all'")
    history = client.get_metric_history(logged.info.run_id, "loss/epochs/all")
    assert {m.step: m.value for m in history} == dict(zip(losses["epoch"], losses["value"]))

    files = {path.suffix for path in tmp_path.glob("mlruns/**/model/**/*") if path.is_file()}
    assert files == {"", ".py", ".parquet", ".txt", ".yaml"}  # no pickle
    command = [bare_python, "-c", SERVE, f"runs:/{logged.info.run_id}/model"]
    printed = completed(command, tmp_path, environment_for(bare_python)).splitlines()[-1]
    served = pd.DataFrame(json.loads(printed))
    stored = read_delta(tmp_path / "store/embeddings").sort_values("id")["embedding"]
    assert list(served) == ["factor_1", "factor_2", "factor_3"]
    np.testing.assert_allclose(served, np.stack(stored), atol=1e-4)


def test_without_mlflow_the_extra_is_named_before_spark_starts(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    monkeypatch.setattr("nmfspark.workflows.train.job_session", lambda *_: pytest.fail("started"))
    with pytest.raises(InputError, match=r"\.\[mlflow\]"):
        nmfspark.train(tmp_path / "rows.parquet", store=tmp_path / "store", mlflow="churn")
