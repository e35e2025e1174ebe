import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError, report
from nmfspark.cli import main
from nmfspark.model.metric_row import MetricRow
from nmfspark.store.schemas import EvaluationRow, as_table, now
from nmfspark.workflows.report_settings import ReportSettings
from tests.report.reported import Parsed, made_evaluation
from tests.tables import planted, read_delta

ODD = "<b>net $ales$ (€)"


@pytest.fixture(scope="module")
def trained(spark, tmp_path_factory):
    """Row 7 is far too low in one feature. It takes both ids, one a timestamp, to name a row."""
    folder, values = tmp_path_factory.mktemp("report"), planted()
    values[7, 0] -= 9 * values[:, 0].std()
    values[7, 1] = np.nan
    rows = np.arange(len(values))
    table = pd.DataFrame(values).add_prefix("x").rename(columns={"x0": ODD})
    table["shop.id"], table["size"] = rows // 2, rows % 3
    table["day"] = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(rows % 2, "D")
    table.to_parquet(folder / "table.parquet", coerce_timestamps="us")
    ids = ["shop.id", "day"]
    places = {"store": folder / "store", "report": folder / "own.html"}
    return nmfspark.train(
        folder / "table.parquet", **places, id=ids, label="size", method="pca", k=3
    )


def test_training_writes_a_page_whose_segments_count_all_rows(trained):
    text = Parsed(Path(trained.settings.report).read_text("utf-8")).text
    assert f"{trained.row.rows:,} rows in 3 segments" in text
    for rows in trained.fitted.explanations.segments.rows:
        assert f"% {rows:,.0f} rows" in text
    assert "The mean size runs from" in text
    assert "(stability " in text
    assert "report" not in json.loads(trained.row.settings)


def test_the_page_names_the_column_that_broke_a_scoring(trained, tmp_path):
    table, store = pd.read_parquet(trained.settings.input), trained.settings.store
    table.assign(x2=np.nan).to_parquet(tmp_path / "broken.parquet", coerce_timestamps="us")
    with pytest.raises(InputError, match="x2"):
        nmfspark.transform(tmp_path / "broken.parquet", store=store, output=tmp_path / "out")
    text = Parsed(report.as_html(trained)).text
    assert (
        "The last scoring was refused. Its rows differ from training, most of all in “x2”" in text
    )
    assert "Distance x2 is 100% missing" in text


def test_spark_finds_the_worst_rows_and_a_sample_of_the_size_asked(trained):
    data = report.read_run(trained, rows=50)
    stored = read_delta(trained.settings.store + "/embeddings")
    assert [row.error for row in data.worst] == stored["error"].nlargest(10).tolist()
    assert data.worst[0].keys == ["3", "2026-01-02 00:00:00", "1"]
    assert data.worst[0].feature == ODD
    assert -1 <= data.worst[0].share < -0.5
    assert data.sample.embedding.shape == (50, 3)
    assert data.sample.labels_are_numbers
    label_of = dict(zip(stored["error"].tolist(), stored["size"].astype(str)))
    assert [label_of[error] for error in data.sample.errors] == list(data.sample.labels)


def test_runs_and_models_show_themselves_in_a_notebook(trained):
    for shown in (trained, trained.model):
        parsed = Parsed(shown._repr_html_())
        assert "pca, k = 3" in parsed.text
        assert "factor_3" in parsed.text
        assert "b" not in parsed.tags
        assert len(report.plot_factors(shown).axes) == 3
    with pytest.raises(InputError, match="not in a store"):
        report.plot_embedding(trained.model)


def test_the_command_reports_the_latest_run_or_evaluation(trained, tmp_path):
    store, tables = trained.settings.store, trained.store.tables
    made = made_evaluation({"pca": 0.9}, (2,), labelled=False)
    rows = made.metrics.astype(object).where(made.metrics.notna(), None).to_dict("records")
    scores = as_table(MetricRow, [MetricRow(**row) for row in rows])
    tables["metrics"].put(scores, "run_id", "compared")
    tables["evaluations"].append(as_table(EvaluationRow, [replace(made.row, finished_at=now())]))

    path = nmfspark.write_report(store=store)
    assert str(path) == f"{store}/report.html"
    assert "pca with k = 2 ranks first" in Parsed(path.read_text("utf-8")).text
    path.chmod(0o600)
    main(["report", "--store", store, "--run-id", trained.run_id])
    assert f"low {ODD}" in Parsed(path.read_text("utf-8")).text
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="Did you mean 'compared'"):
        nmfspark.write_report(store=store, run_id="compare", report=tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_nothing_but_a_report_is_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("<!DOCTYPE html>\nmine")
    for given in ({}, {"report": tmp_path}):
        with pytest.raises(InputError, match="not one of nmfspark's reports"):
            nmfspark.write_report(store=tmp_path, **given)
    with pytest.raises(InputError, match="not one of nmfspark's reports"):
        nmfspark.train("absent.csv", store=tmp_path / "store", report=tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().endswith("mine")


def test_a_missing_store_is_named(spark, tmp_path):
    with pytest.raises(InputError, match=f"^There is no store at {tmp_path}/absent on this"):
        nmfspark.write_report(store=tmp_path / "absent")
    with pytest.raises(InputError, match="absent has no finished run or evaluation. Check --store"):
        nmfspark.write_report(store=tmp_path / "absent", report=tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_a_store_that_is_no_local_folder_needs_a_place_for_the_page(tmp_path):
    for store in ("prod.churn", "s3a://bucket/churn"):
        with pytest.raises(InputError, match="--report PATH"):
            ReportSettings.of({"store": store})
        assert ReportSettings.of({"store": store, "report": tmp_path / "a"}).file == tmp_path / "a"
    assert ReportSettings.of({"store": tmp_path.as_uri()}).file == tmp_path / "report.html"
    with pytest.raises(InputError, match="path on this machine"):
        ReportSettings.of({"store": tmp_path, "report": "s3a://bucket/page.html"})
