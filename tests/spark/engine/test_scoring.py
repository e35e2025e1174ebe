"""The jobs' two sources of rows, cached blocks and a scan, give the estimators' numbers."""

import numpy as np
import pandas as pd

from nmfspark.data.layout import RawBlock
from nmfspark.methods.selection.cur import CUR
from nmfspark.model.fitting import fit_model
from nmfspark.model.scoring import score_rows
from nmfspark.model.settings import FitSettings
from nmfspark.spark.engine.packing import layout_of, packed_table
from nmfspark.spark.engine.scoring import key_fields, score_blocks, score_frame
from tests.tables import planted


def test_training_and_nightly_scores_are_equal_and_chosen_rows_are_named_once(spark):
    values = np.tile(planted(50).astype(np.float32).astype(float), (2, 1))  # every row twice
    names = [f"x{number}" for number in range(values.shape[1])]
    table = pd.DataFrame(values, columns=names).assign(id=np.arange(100, 200))
    frame = spark.createDataFrame(table)
    with packed_table(frame, layout_of(frame, names), ["id"]) as (scanned, blocks):
        model, _ = fit_model(scanned, FitSettings(CUR(rows=4), 2))
        with score_blocks(model, blocks, key_fields(frame, ["id"]), False, None) as scores:
            trained, chosen = sorted(scores.rows().frame().collect()), scores.chosen_rows()
            assert not scores.quality_counts
    with score_frame(model, frame, ["id"], None) as scores:
        assert sorted(scores.rows().frame().collect()) == trained

    rows = RawBlock(values, complete=True)
    embedding = score_rows(model, rows).embedding.astype(np.float32)
    np.testing.assert_array_equal([row.embedding for row in trained], embedding)
    numbers = [int(text.removeprefix("id=")) - 100 for text in chosen]
    assert max(numbers) < 50
    scaled = model.scaling.apply(rows).values
    np.testing.assert_allclose(scaled[numbers], model.arrays["rows"], atol=1e-5)
