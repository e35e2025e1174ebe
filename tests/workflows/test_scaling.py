import json

import numpy as np
import pytest

import nmfspark
from tests.tables import planted, read_delta, with_ids


@pytest.mark.slow
def test_a_refit_is_scaled_as_its_parent_until_it_is_told_otherwise(spark, tmp_path):
    def night(seed, **settings):
        with_ids(np.exp(planted(seed=seed))).to_parquet(tmp_path / f"{seed}.parquet")
        source = tmp_path / f"{seed}.parquet"
        return nmfspark.train(source, store=tmp_path / "store", id="id", k=3, **settings)

    def tails(run):
        rows = read_delta(tmp_path / "store/factors").query("name == 'scaling.tail'")
        return [
            cell[0] for cell in rows[rows.run_id == run.run_id].sort_values("position")["values"]
        ]

    before, scheduled = night(0, scale="standard"), night(1)
    assert (scheduled.fitted.scale, scheduled.row.parent_run_id) == ("standard", before.run_id)

    upgraded, kept, anew = night(2, fresh=True), night(3), night(4, scale="auto")
    assert json.loads(upgraded.row.settings)["scale"] == "auto"
    assert "Long tail compressed: 'x" in str(upgraded)
    assert (kept.row.parent_run_id, anew.row.parent_run_id) == (upgraded.run_id, kept.run_id)
    assert "Scaled as in the last run." in str(kept) and "Scaled as in" not in str(anew)
    assert tails(kept) == tails(upgraded) != tails(anew)
