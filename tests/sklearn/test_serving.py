"""A dict gives the numbers that a table gives, and serving needs few libraries."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from nmfspark import InputError
from nmfspark.methods import N2MFN2, NMF, PCA
from nmfspark.stored_model import to_records
from tests.tables import customers, planted

TABLE = customers(90).assign(cash=lambda table: table["cash"] ** 4, fax=np.nan)
CATEGORIES = ["plan", "paper"]
FITTED = N2MFN2(3, categorical=CATEGORIES).fit(TABLE)
ROW = TABLE.drop(columns="fax").to_dict("records")[0]


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("estimator", [N2MFN2, NMF, PCA])
def test_dicts_score_as_their_table_does(estimator):
    table = TABLE.drop(columns="fax")
    fitted = estimator(3, categorical=CATEGORIES).fit(table)
    table = table[:6].copy()
    table.loc[1, "age"], table.loc[2, "plan"], table.loc[3, "plan"] = np.nan, None, "new"
    records = table.iloc[:, ::-1].assign(note="unused").to_dict("records")
    for score in (fitted.transform, fitted.row_errors, fitted.top_factors, fitted.anomaly_scores):
        assert_same(score(records), score(table))
        assert_same(np.concatenate([score(record) for record in records]), score(table))
    assert fitted.reasons(records[3])[0][0].feature == "plan=new"


@pytest.mark.parametrize(
    ("given", "meant"),
    [(None, np.nan), (pd.NA, np.nan), (7, 7.0), (True, 1.0), (Decimal("7.5"), 7.5)],
)
def test_any_number_or_null_is_read(given, meant):
    expected = FITTED.transform(TABLE[:1].assign(age=meant))
    assert_same(FITTED.transform(ROW | {"age": given}), expected)
    assert_same(
        FITTED.transform({k.upper(): v for k, v in (ROW | {"age": given}).items()}), expected
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({k: v for k, v in ROW.items() if k != "age"}, r"lacks the model's feature\(s\) 'age'\."),
        ({}, "lacks the model's feature"),
        (ROW | {"age": "7"}, "'age' is string"),
        (ROW | {"age": [7, 8]}, "'age' is list"),
        (ROW | {"age": np.inf}, "Infinity in 'age'"),
        ([ROW, [1, 2]], "Give every row as a dict"),
    ],
)
def test_a_bad_request_is_refused_by_name(rows, message):
    with pytest.raises(InputError, match=message):
        FITTED.transform(rows)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, lambda rows: rows.to_dict("records")])
def test_a_column_that_was_always_null_is_not_demanded(convert):
    assert_same(FITTED.transform(convert(TABLE.drop(columns="fax"))), FITTED.transform(TABLE))


def test_dicts_can_be_fitted_and_rebuilt():
    fitted = N2MFN2(3, categorical=CATEGORIES).fit(TABLE.to_dict("records"))
    codes = fitted.transform(ROW)
    assert_same(codes, FITTED.transform(ROW))
    named = dict(zip(fitted.get_feature_names_out()[::-1], codes[0, ::-1]))
    pd.testing.assert_frame_equal(fitted.inverse_transform(named), fitted.inverse_transform(codes))
    with pytest.raises(InputError, match="A dict is one row"):
        PCA(2).fit(TABLE.to_dict("list"))


def test_a_sparse_matrix_that_is_a_dict_is_no_row():
    values = planted(30)
    assert_same(PCA(2).fit_transform(sparse.dok_array(values)), PCA(2).fit_transform(values))


def test_a_dict_may_hold_maps_and_arrays():
    values = np.abs(planted(30, 6))
    rows = [{"n": dict(enumerate(row[:4].tolist())), "v": row[4:].tolist()} for row in values]
    rows += [{"n": {9: 1.0}, "v": None}, {"n": None, "v": [1, 2]}]
    schema = pa.schema({"n": pa.map_(pa.int64(), pa.float64()), "v": pa.list_(pa.float64())})
    table = pa.Table.from_pylist(rows, schema)
    fitted = PCA(2).fit(table[:30])
    assert_same(
        np.vstack([fitted.transform(row) for row in rows[-3:]]), fitted.transform(table)[-3:]
    )
    with pytest.raises(InputError, match="'n' must hold dicts of numbers"):
        fitted.transform({"n": 3, "v": None})


def test_serving_imports_no_spark_plotting_or_sql(tmp_path):
    (tmp_path / "data").mkdir()
    pq.write_table(to_records(FITTED.model_), tmp_path / "data/part.parquet")
    program = f"""
import sys, nmfspark
reducer = nmfspark.load_estimator(sys.argv[1])
reducer.reasons({ROW!r})
print(*reducer.transform({ROW!r})[0])
print(sorted(sys.modules.keys() & {{"matplotlib", "duckdb", "pyspark", "py4j", "sqlglot"}}))
"""
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    codes, imported = output.splitlines()
    assert imported == "[]"
    assert_same([list(map(float, codes.split()))], FITTED.transform(ROW))
