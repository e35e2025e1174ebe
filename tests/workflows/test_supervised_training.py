"""Supervision on Spark. tests/methods/test_supervision.py covers what it learns."""

from dataclasses import replace

import numpy as np
import pytest

import nmfspark
from nmfspark import InputError, Reducer, ReducerModel
from nmfspark.data.layout import RawBlock
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.methods import N2MFN2
from nmfspark.methods.neural.starts import SHALLOW
from nmfspark.numerics.head import HEAD, Head
from nmfspark.numerics.network import Network
from nmfspark.report import as_html
from nmfspark.spark.engine.cached_blocks import CachedBlocks
from nmfspark.spark.engine.packing import layout_of, packed_table
from tests.tables import as_frame, cosines, embedding_of, hidden_signal, names_for, with_ids
from tests.workflows.test_retries import Killed, dying

VALUES, SIGNAL = hidden_signal(600)
NAMES, KNOWN = names_for(VALUES), np.arange(600) % 4 > 0
TABLE = with_ids(VALUES).assign(
    price=np.where(KNOWN, SIGNAL, np.nan),
    grade=np.where(KNOWN, np.array(["<a>", "<b>", "<c>"])[np.digitize(SIGNAL, [-0.5, 0.5])], None),
)
OPTIONS = {"supervision": 1, "sample_size": 200}  # less than the rows, so epochs are distributed


@pytest.mark.parametrize("label, classes", [("grade", 3), ("price", 0)])
def test_spark_and_memory_give_the_same_sums(spark, label, classes):
    random, frame = np.random.default_rng(0), as_frame(spark, TABLE, 3)
    shapes = SHALLOW.shapes(len(NAMES), (), 2) | {HEAD: (3, classes or 1)}
    weights = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    network = Network(replace(SHALLOW, head=Head(classes)), weights)
    layout = layout_of(frame, NAMES, label=label, numeric_label=True)
    labels = (
        np.where(KNOWN, np.digitize(SIGNAL, [-0.5, 0.5]), -1) if classes else TABLE.price.values
    )
    in_memory = ScannedTable.in_memory(layout, [pack_with_stats(RawBlock(VALUES, True, labels))])
    with packed_table(frame, layout) as (on_spark, _):
        found, expected = (
            table.scaled("standard", centred=False)[0].sum(network.sums)
            for table in (on_spark, in_memory)
        )
    assert found.keys() == expected.keys() >= {HEAD, "label_loss"}
    for name, sums in expected.items():
        np.testing.assert_allclose(found[name], sums, atol=1e-5 * np.abs(sums).max(), err_msg=name)


def test_the_reducer_fits_what_the_estimator_does_and_scores_without_the_label(spark, tmp_path):
    frame, reducer = as_frame(spark, TABLE), Reducer(k=3, inputCols=NAMES, options=OPTIONS)
    with pytest.raises(
        InputError, match="Supervision needs a label. Name its column with labelCol"
    ):
        reducer.fit(frame)
    with pytest.raises(InputError, match="'x0' is also a feature"):
        reducer.setLabelCol("x0").fit(frame)
    reducer.setLabelCol("price").fit(frame).save(str(tmp_path / "model"))
    model = ReducerModel.load(str(tmp_path / "model"))
    expected = N2MFN2(3, **OPTIONS).fit(VALUES, TABLE.price).transform(VALUES)
    assert cosines(embedding_of(model.transform(frame.drop("price"))).T, expected.T).min() > 0.999
    assert model.factors.label_effect.str.startswith("price ").all()


@pytest.mark.slow
def test_a_job_on_long_form_resumes_and_tells_each_factors_effect(spark, tmp_path, monkeypatch):
    lines = TABLE.melt(["id", "grade"], NAMES, "item", "amount")
    lines.to_parquet(tmp_path / "lines.parquet", index=False)
    job = {"store": tmp_path / "s", "long": "id,item,amount", "label": "grade", "k": 3}
    job |= {"options": OPTIONS | {"max_epochs": 4, "tol": 0}, "checkpoint_seconds": 0}
    passes = []
    with monkeypatch.context() as patch, pytest.raises(Killed):
        dying(patch, CachedBlocks, "run", lambda _: passes.append(1) or len(passes) == 4)
        nmfspark.train(tmp_path / "lines.parquet", **job, run_id="night")
    run = nmfspark.train(tmp_path / "lines.parquet", **job, run_id="night")
    refit = nmfspark.train(tmp_path / "lines.parquet", **job)
    assert refit.row.parent_run_id == "night"
    assert cosines(refit.fitted.components, run.fitted.components).min() > 0.999
    assert next(metric.value for metric in run.metrics if metric.name == "label_loss") < 0.6
    assert str(run).count("odds of grade=<") == 3
    for page in (as_html(run), run._repr_html_()):
        assert page.count("odds of") == 3 and "<a>" not in page
