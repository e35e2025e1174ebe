import numpy as np
import pytest

from tests.spark.scanned import write_arrow


@pytest.fixture(scope="module")
def numbers(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "numbers.parquet"
    return write_arrow(path, {"id": np.arange(10), "x": np.arange(10) / 2})
