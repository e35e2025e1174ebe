"""A Delta source, a store with one run, and the output that it published."""

from contextlib import contextmanager

import pandas as pd
import pytest

import nmfspark
from nmfspark import InputError
from tests.tables import as_frame, planted, read_delta, with_ids

ROWS = with_ids(planted()).astype({"id": "int32"})


class Night:
    def __init__(self, spark, folder):
        self.spark, self.source, self.store = spark, folder / "source", folder / "store"
        self.out = folder / "out"
        writer = as_frame(spark, ROWS).write.format("delta")
        writer.option("delta.enableChangeDataFeed", "true").save(str(self.source))
        self.train("first", output=self.out)

    def _data(self, rows):
        return self.source if rows is None else as_frame(self.spark, rows)

    def train(self, run_id, rows=None, **settings):
        job = {"store": self.store, "id": "id", "k": 3, "method": "pca", "run_id": run_id}
        return nmfspark.train(self._data(rows), **job | settings)

    def score(self, rows=None, **settings):
        return nmfspark.transform(self._data(rows), store=self.store, output=self.out, **settings)

    def sql(self, statement):
        tables = {"source": f"delta.`{self.source}`", "out": f"delta.`{self.out}`"}
        self.spark.sql(statement.format(**tables))

    def output(self):
        return read_delta(self.out).sort_values("id", ignore_index=True)

    @contextmanager
    def refused(self, message):
        before = self.output()
        with pytest.raises(InputError, match=message) as error:
            yield
        pd.testing.assert_frame_equal(self.output(), before)
        last = read_delta(self.store / "scorings").sort_values("scored_at").iloc[-1]
        assert (last["status"], last["reason"]) == ("refused", str(error.value))
