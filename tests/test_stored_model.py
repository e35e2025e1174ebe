"""A stored model gives the numbers that it was written with, or one plain error."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nmfspark import InputError, Store, load_estimator, train
from nmfspark.methods import PCA
from nmfspark.stored_model import SCHEMA, to_records
from nmfspark.workflows.tracking import _load_pyfunc
from tests.tables import as_frame, planted, with_ids

VALUES = planted()
FITTED = PCA(2).fit(VALUES)


def without_digest(records):
    """As version 0.1.0 wrote them."""
    first, *rest = records.to_pylist()
    header = json.loads(first["text"])
    del header["digest"]
    return pa.Table.from_pylist([first | {"text": json.dumps(header)}, *rest], SCHEMA)


def saved(records, folder, **options):
    (folder / "data").mkdir()
    pq.write_table(records, folder / "data/part.parquet", compression="none", **options)
    return folder / "data/part.parquet"


def flip_a_mean(file):
    data = bytearray(file.read_bytes())
    data[data.index(FITTED.model_.scaling.shift[2].tobytes())] ^= 1
    file.write_bytes(data)


def test_a_flipped_bit_anywhere_is_refused_or_changes_nothing(tmp_path):
    file = saved(to_records(FITTED.model_), tmp_path)
    whole, expected, refused = file.read_bytes(), FITTED.transform(VALUES), 0
    random = np.random.default_rng(0)
    for place in random.integers(len(whole), size=150):
        data = bytearray(whole)
        data[place] ^= 1 << random.integers(8)
        file.write_bytes(data)
        try:
            np.testing.assert_array_equal(load_estimator(tmp_path).transform(VALUES), expected)
        except InputError as error:
            assert "is damaged" in str(error)
            refused += 1
    assert refused > 30


def test_a_model_without_a_digest_loads_and_is_checked_by_its_pages(tmp_path):
    file = saved(without_digest(to_records(FITTED.model_)), tmp_path, write_page_checksum=True)
    served = load_estimator(tmp_path).transform(VALUES)
    np.testing.assert_array_equal(served, FITTED.transform(VALUES))
    flip_a_mean(file)
    with pytest.raises(InputError, match="is damaged"):
        load_estimator(tmp_path)


def test_mlflow_refuses_a_damaged_model(tmp_path):
    flip_a_mean(file := saved(to_records(FITTED.model_), tmp_path))
    with pytest.raises(InputError, match="is damaged"):
        _load_pyfunc(str(file))


@pytest.mark.slow
def test_a_damaged_store_is_refused_by_spark_and_without_it(spark, tmp_path):
    train(as_frame(spark, with_ids(VALUES)), store=tmp_path, id="id", method="pca", k=2)
    for file in (tmp_path / "factors").rglob("part-*.parquet"):
        file.write_bytes(file.read_bytes()[:-1] + b"0")
    for load in (Store(tmp_path).model, lambda: load_estimator(tmp_path)):
        with pytest.raises(InputError, match="is damaged"):
            load()
