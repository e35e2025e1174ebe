"""Rows that Python gathers from long form are the rows that Spark gathers."""

import numpy as np
import pyarrow as pa
import pytest

from nmfspark import from_long
from nmfspark.spark.scan.long_form import LONG_FORMS, gathered
from nmfspark.spark.scan.plan import plan_scan

SCHEMA = pa.schema({"id": pa.string(), "cells": pa.map_(pa.string(), pa.float64())})
LINES = [(None, 1, 2.0), ("a", 1, 1.0), ("a", None, 0.0), ("a", 1, None), ("a", 1, 4.0)]
LINES += [("b", 2, None), ("c", 2, 1.0), ("c", 1, -1.0)]


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(("averages", "repeated"), [(False, 5), (True, 2.5)])
def test_a_row_may_span_batches(size, averages, repeated):
    batches = pa.table(list(zip(*LINES)), ["c0", "c1", "c2"]).to_batches(size)
    rows = pa.Table.from_batches(gathered(iter(batches), SCHEMA, averages)).to_pylist()
    assert [(row["id"], dict(row["cells"])) for row in rows] == [
        (None, {"1": 2}),
        ("a", {"1": repeated, "(null)": 0}),
        ("b", {"2": None}),
        ("c", {"1": -1, "2": 1}),
    ]


@pytest.mark.parametrize(("feature", "repeats"), [("film", "mean"), ("the.title", "sum")])
def test_both_ways_give_the_same_rows(spark, feature, repeats):
    random = np.random.default_rng(0)
    users, films, stars = (random.choice([*range(top), None], 300).tolist() for top in (20, 9, 3))
    lines = [(u, f"g{u}", f, f and f"é{f}", s) for u, f, s in zip(users, films, stars)]
    frame = spark.createDataFrame(lines, ["user", "group", "film", "the.title", "stars"])
    rows = from_long(frame, "user", feature, "stars", ["group"], repeats)
    scan = plan_scan(rows, ["stars", "user", "group"])
    assert "long form" in scan.reason
    found = scan.map(lambda batches: batches, rows.select("stars", "user", "group").schema)
    expected = {row.user: row.asDict() for row in rows.collect()}
    assert found.count() == len(expected)
    assert {row.user: row.asDict() for row in found.collect()} == expected
    keys = {key for row in expected.values() for key in row["stars"]}
    assert {key for (key,) in LONG_FORMS[rows].features().collect()} == keys
