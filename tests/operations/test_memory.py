"""The largest tables that the limits allow fit in the memory that small machines have."""

import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest

from nmfspark import Reducer, from_long
from nmfspark.limits import MAX_FEATURES
from nmfspark.spark.runtime.frames import collect
from nmfspark.spark.runtime.session import spark_session
from tests.operations.drivers import Driver

pytestmark = pytest.mark.operations


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) >> 10


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="needs Linux's /proc")
def test_a_million_terms_take_under_1_gib_a_task_and_2_on_the_driver(spark):
    lines = spark.range(1_200_000).selectExpr(
        "id % 60000 AS doc",
        f"IF(id < {MAX_FEATURES}, id, pmod(hash(id), 50) * 10 + id % 10) AS term",  # ten topics
        "1 + id % 3 AS n",
    )
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of earlier tests
    rows = from_long(lines, "doc", "term", "n")
    model = Reducer(k=10, inputCol="n", errorCol="error").fit(rows)
    assert model.transform(rows).selectExpr("count(error)").first()[0] == 60_000

    driver = psutil.Process()
    tasks = [each for each in driver.children(recursive=True) if "pyspark.daemon" in each.cmdline()]
    peaks = peak_mib(driver), max(map(peak_mib, tasks))
    print("Driver: {} MiB. Largest worker: {} MiB.".format(*peaks))
    assert model.components.shape == (10, MAX_FEATURES)
    assert peaks[0] < 2048 and peaks[1] < 1024


def test_a_result_that_exhausts_the_heap_is_whole_or_an_error(tmp_path):
    """From about 80 MB a cell, `DataFrame.collect` silently gives no rows."""

    def work(spark):
        def cells(batches):
            return (pa.record_batch([[np.random.bytes(megabytes << 20)]], ["c"]) for _ in batches)

        for megabytes in range(60, 400, 20):
            try:
                rows = collect(spark.range(0, 2, 1, 2).mapInArrow(cells, "c binary"))
            except Exception:
                return megabytes
            assert [len(cell) for (cell,) in rows] == [megabytes << 20] * 2

    settings = {"spark.master": "local[2]", "spark.driver.memory": "1g"}
    driver = Driver(sys.executable, tmp_path, partial(spark_session, "small", settings=settings))
    try:
        assert driver(work) > 60
    finally:
        driver.kill()
