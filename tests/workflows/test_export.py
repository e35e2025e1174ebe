import json

import duckdb
import pyarrow.parquet as pq
import pytest

import nmfspark
from nmfspark.cli import main
from nmfspark.workflows.export import training_table
from tests.sql import cases
from tests.workflows.run_rows import run_row


@pytest.mark.parametrize(
    ("source", "version", "dialect", "expected"),
    [
        ("main.sales.`my table`", 3, "postgres", 'main.sales."my table"'),
        ("s3a://bucket/customers", 3, "spark", "delta.`s3a://bucket/customers`"),
        ("s3a://bucket/customers", 3, "snowflake", "customers"),
        ("/data/telco-churn.csv.gz", None, "duckdb", '"telco-churn"'),
        ("/data/order/part-*.parquet", None, "duckdb", '"order"'),
        (None, None, "spark", "input_table"),
    ],
)
def test_the_default_table_follows_the_input(source, version, dialect, expected):
    settings = json.dumps({"input": source})
    run = run_row(source=source, source_version=version, settings=settings)
    assert training_table(run, dialect) == expected


@pytest.mark.slow
def test_a_run_in_long_form_is_exported_with_its_names(spark, tmp_path, capsys):
    lines, store = cases.lines().drop_null(), str(tmp_path / "store")
    pq.write_table(lines, path := tmp_path / "purchases.parquet")
    nmfspark.train(path, store=store, long=cases.LONG, k=2, options={"max_epochs": 2})
    nmfspark.Store(store).name({2: "bulk buyers"})
    capsys.readouterr()
    main(["export", "--store", store, "--dialect", "duckdb"])
    query = capsys.readouterr().out
    assert "bulk buyers: " in query
    with duckdb.connect() as database:
        scored = database.register("purchases", lines).execute(query).df()
    estimator = nmfspark.load_estimator(store)
    cases.assert_scores(scored, estimator, cases.gathered(lines), cases.LONG[:1])
    assert estimator.to_sql("purchases", "duckdb", cases.LONG) in query
