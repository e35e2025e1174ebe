"""`--incremental` takes the way that should be quicker."""

from nmfspark.locations import Location
from nmfspark.store.changes import NeedsFullScoring
from nmfspark.store.delta import DeltaTable
from nmfspark.store.output import Output
from nmfspark.workflows.incremental import require_quicker


def test_few_changes_to_a_large_output_are_merged_and_many_are_not(spark, tmp_path):
    table = DeltaTable(spark, Location.parse(tmp_path / "output"))
    table.append(spark.range(1))

    def merges(rows, change, changed=100):
        feed = spark.range(changed).selectExpr(f"'{change}' AS _change_type")
        try:
            require_quicker(lambda: feed, Output(table, rows=rows), features=100, k=20)
        except NeedsFullScoring:
            return False
        return True

    assert merges(500, "delete") and not merges(100_000, "insert")
    assert merges(10**7, "insert")
    assert not merges(10**7, "delete")  # every file might be rewritten
    assert not merges(10**7, "update_postimage", changed=10**7)
    for name, rows in ("enableDeletionVectors", 10**7), ("appendOnly", 100_000):
        table.execute(f"ALTER TABLE {table.location.sql} SET TBLPROPERTIES (delta.{name} = true)")
        assert merges(rows, "delete")
