"""Log a finished run to MLflow, and load the logged model, which needs no JVM."""

from __future__ import annotations

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from nmfspark.errors import InputError, needs_extra
from nmfspark.locations import redact
from nmfspark.model.auto_k import RANK_ERROR
from nmfspark.model.fitted import Model, factor_names
from nmfspark.stored_model import to_records

if TYPE_CHECKING:
    import pandas as pd
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    from nmfspark.model.metric_row import MetricRow
    from nmfspark.sklearn.estimator import Estimator
    from nmfspark.workflows.summary import Run

log = logging.getLogger(__name__)

_KEY_TAG = "nmfspark_key"
_LONGEST_PARAMETER = 6_000  # MLflow's limit
_SERVING_NEEDS = ("numpy", "pandas", "pyarrow", "scikit-learn", "scipy", "threadpoolctl")


@dataclass(frozen=True)
class Experiment:
    """Logging goes through a client, so a run that the caller has open is left alone."""

    client: MlflowClient
    id: str

    @staticmethod
    def named(name: str) -> Experiment:
        """Found or created at MLflow's tracking URI."""
        with needs_extra("mlflow", "mlflow"):
            from mlflow import MlflowClient, MlflowException
        try:
            client = MlflowClient()
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage != "active":
                raise MlflowException("it has been deleted")
            return Experiment(
                client, found.experiment_id if found else client.create_experiment(name)
            )
        except MlflowException as error:
            raise InputError(
                f"Cannot open the MLflow experiment {name!r}: {redact(str(error)).rstrip('.')}. "
                "Check --mlflow and MLFLOW_TRACKING_URI."
            ) from None

    def log(self, run: Run, metrics: Sequence[MetricRow]) -> None:
        """Log a run once, however often its job is retried."""
        client, row = self.client, run.row
        key = f"{row.run_id}@{row.finished_at.isoformat()}"  # other stores may use the same id
        for earlier in client.search_runs([self.id], f"tags.{_KEY_TAG} = '{key}'"):
            if earlier.info.status == "FINISHED":
                return
            client.delete_run(earlier.info.run_id)  # its job died while logging
        started, finished = (int(at.timestamp() * 1000) for at in (row.started_at, row.finished_at))
        logged = client.create_run(self.id, started, {_KEY_TAG: key}, row.run_id).info.run_id
        client.log_batch(logged, list(_metrics(metrics, finished)), list(_parameters(run)))
        with TemporaryDirectory() as folder:
            client.log_artifacts(logged, _save(run.fitted, Path(folder)), "model")
        client.set_terminated(logged, "FINISHED", finished)
        log.info("Logged to MLflow, with the model at runs:/%s/model.", logged)


def _parameters(run: Run) -> Iterator[Param]:
    from mlflow.entities import Param

    row, settings = run.row, json.loads(run.row.settings)
    options = {f"option.{name}": value for name, value in settings.pop("options").items()}
    facts = {
        "k": row.k,
        "store": str(run.settings.store_location),
        "source_version": row.source_version,
        "parent_run_id": row.parent_run_id,
    }
    for name, value in (settings | options | facts).items():
        if value is not None:
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            yield Param(name, redact(text)[:_LONGEST_PARAMETER])


def _metrics(rows: Sequence[MetricRow], timestamp: int) -> Iterator[Metric]:
    from mlflow.entities import Metric

    for row in rows:
        if row.value is not None:
            name = "/".join(filter(None, [row.name, row.stage, row.split]))
            step = row.k if row.name == RANK_ERROR else row.epoch
            yield Metric(name, row.value, timestamp, step or 0)


def _save(model: Model, folder: Path) -> str:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    pq.write_table(to_records(model), folder / "model.parquet")
    # The model carries the package: named as a requirement, pip would look for it on PyPI.
    _copy_sources(resources.files("nmfspark"), folder / "nmfspark")
    # The estimator checks types itself; MLflow would refuse integers where doubles are declared.
    inputs = Schema([ColSpec(AnyType(), name) for name in model.layout.columns])
    outputs = Schema([ColSpec("double", name) for name in factor_names(model.k)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # one would copy the user's rows
        pyfunc.save_model(
            folder / "model",
            loader_module=__name__,
            data_path=str(folder / "model.parquet"),
            code_paths=[str(folder / "nmfspark")],
            signature=ModelSignature(inputs, outputs),
            pip_requirements=[f"{name}=={metadata.version(name)}" for name in _SERVING_NEEDS],
        )
    return str(folder / "model")


def _copy_sources(package: Any, target: Path) -> None:
    """`package` may be a folder in a zip, as it is under --py-files."""
    target.mkdir()
    for entry in package.iterdir():
        if entry.name.endswith(".py"):
            (target / entry.name).write_bytes(entry.read_bytes())
        elif entry.is_dir() and entry.name != "__pycache__":
            _copy_sources(entry, target / entry.name)


@dataclass(frozen=True)
class _Served:
    estimator: Estimator

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        embedding: pd.DataFrame = self.estimator.transform(rows)  # type: ignore[assignment]
        return embedding


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name."""
    from nmfspark.sklearn.loading import load_parquet

    return _Served(load_parquet(path).set_output(transform="pandas"))
