"""Random sequences of source changes, trains, promotions, scorings and prunes on one store."""

import random

import numpy as np
import pandas as pd
import pytest

from nmfspark import InputError, Store, load_estimator
from tests.store.night import Night
from tests.tables import read_delta

pytestmark = pytest.mark.slow

FEATURES = ", ".join(f"x{index}" for index in range(8))


class Operator:
    """Takes steps, and works out beside the store what each should do to the output."""

    def __init__(self, night, seed):
        self.night, self.random = night, random.Random(seed)
        self.store = Store(night.store, night.spark)
        self.ks = {"first": 3}  # the runs, oldest first; here a lineage is a value of k
        self.holds, self.promoted, self.steps = "first", None, 0

    def take(self, step):
        self.steps += 1
        before = self.night.output()
        publisher = step(self)
        output = self.night.output()
        if publisher is None:
            pd.testing.assert_frame_equal(output, before)
        else:
            self.holds = publisher
            rows = read_delta(self.night.source).sort_values("id")
            assert output["id"].tolist() == rows["id"].tolist()
            expected = load_estimator(self.night.store, publisher).transform(rows)
            np.testing.assert_allclose(output.filter(like="factor_"), expected, atol=1e-4)
        assert set(output["run_id"]) == {self.holds}
        for table in ("runs", "factors", "embeddings"):
            assert set(read_delta(self.night.store / table)["run_id"]) == set(self.ks)

    def next_run(self):
        k = len(self.night.output().filter(like="factor_").columns)
        return [run for run in self.ks if self.ks[run] == k][-1]

    def change(self):
        some = f"WHERE id % 17 = {self.random.randrange(17)}"
        first = 1000 * self.steps
        statements = [
            f"INSERT INTO {{source}} SELECT id + {first}, {FEATURES} FROM {{source}} "
            f"{some} AND id < 400",
            f"UPDATE {{source}} SET x0 = x0 + 0.02 {some}",
            f"DELETE FROM {{source}} {some}",
            "OPTIMIZE {source}",
        ]
        for statement in self.random.sample(statements, self.random.randint(1, 2)):
            self.night.sql(statement)

    def train(self, **settings):
        run, k = f"run{self.steps}", self.random.choice([2, 3])
        self.night.train(run, k=k, **settings)
        self.ks[run] = k
        return run if settings and not self.promoted else None

    def train_into_output(self):
        return self.train(output=self.night.out)

    def promote(self):
        self.promoted = self.store.promote(self.random.choice(list(self.ks)))

    def score(self, incremental=False):
        expected = self.promoted or self.next_run()
        self.night.score(incremental=incremental)
        return expected

    def score_changes(self):
        self.change()
        return self.score(incremental=True)

    def score_a_bad_night(self):
        version = self.night.spark.sql(f"DESCRIBE HISTORY delta.`{self.night.source}`").first()[0]
        faults = ["DELETE FROM {source} WHERE id % 5 > 0", "UPDATE {source} SET x3 = NULL"]
        self.night.sql(self.random.choice(faults))
        with pytest.raises(InputError, match="Nothing was published"):
            self.night.score(incremental=self.random.random() < 0.7)
        self.night.sql(f"RESTORE TABLE {{source}} TO VERSION AS OF {version}")

    def prune(self):
        needed = {list(self.ks)[-1], self.promoted, self.next_run()}
        self.store.prune(keep=1)
        self.ks = {run: k for run, k in self.ks.items() if run in needed}


@pytest.mark.parametrize("seed", [0, 1])
def test_the_output_holds_one_run_and_is_a_full_scoring_or_as_it_was(spark, tmp_path, seed):
    operator = Operator(Night(spark, tmp_path), seed)
    steps = [Operator.change, Operator.train, Operator.train_into_output, Operator.promote]
    steps += [Operator.score, Operator.score_a_bad_night, Operator.prune]
    steps += 2 * [Operator.score_changes]
    operator.random.shuffle(steps)
    for step in [*steps, Operator.score_changes]:
        print(step.__name__)  # pytest shows the sequence if it fails
        operator.take(step)
