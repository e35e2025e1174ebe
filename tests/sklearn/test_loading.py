import numpy as np
import pytest

import nmfspark
from nmfspark import load_estimator
from nmfspark.spark.runtime.settings import temporary_conf
from tests.tables import as_frame, planted, with_ids


@pytest.mark.slow
def test_a_store_with_deletion_vectors_opens(spark, tmp_path):
    """Databricks may turn them on for new tables."""
    rows, runs = as_frame(spark, with_ids(planted(30))), f"delta.`{tmp_path}/runs`"
    default = {"spark.databricks.delta.properties.defaults.enableDeletionVectors": True}
    with temporary_conf(spark, default):
        kept, deleted = (
            nmfspark.train(rows, store=tmp_path, id="id", k=k, method="pca") for k in (2, 3)
        )
    # Two rows in one file, so that deleting one of them writes a vector.
    both = spark.sql(f"SELECT * FROM {runs}").coalesce(1).localCheckpoint()
    both.write.format("delta").mode("overwrite").option("overwriteSchema", True).save(
        f"{tmp_path}/runs"
    )
    spark.sql(f"DELETE FROM {runs} WHERE run_id = '{deleted.run_id}'")
    assert any(tmp_path.glob("runs/**/deletion_vector_*.bin"))
    np.testing.assert_array_equal(load_estimator(tmp_path).components_, kept.model.components)
