"""Real tables, which fill many of DuckDB's batches."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.sql import cases

pytestmark = pytest.mark.slow


def test_customers_with_categories_and_blanks(duck, data_dir):
    table = pd.read_csv(data_dir / "telco-churn.csv", na_values=" ", index_col="customerID")
    rows = pa.Table.from_pandas(table.drop(columns="Churn"), preserve_index=False)
    text = list(table.drop(columns="Churn").select_dtypes(exclude="number"))
    cases.assert_same(duck, cases.fitted(rows, k=5, categorical=text), rows)


def test_purchases_in_long_form(duck, data_dir):
    columns = ["CustomerID", "Description", "Quantity"]
    lines = pq.read_table(data_dir / "online-retail.parquet", columns=columns)[:20_000]
    lines = lines.rename_columns(cases.LONG)
    cases.assert_same_in_long_form(duck, cases.fitted(cases.gathered(lines), k=5), lines)
