from nmfspark.data.columns import FeatureColumn
from nmfspark.data.layout import FeatureLayout
from nmfspark.locations import Location
from nmfspark.store.tables import Tables
from nmfspark.workflows.inputs import open_as_trained
from nmfspark.workflows.settings import InputSettings


def test_scoring_reads_columns_as_training_did(spark, tmp_path):
    tables = Tables(spark, Location.parse(tmp_path / "store"))
    tables["embeddings"].append(spark.sql("SELECT 'a1' AS shop"))
    region = FeatureColumn("region", "category", 3, ("7", "EU", "NA"))
    size = FeatureColumn("size", "category", 2, ("1", "2"))
    layout = FeatureLayout((FeatureColumn("x"), region, size))
    (tmp_path / "t.csv").write_text("Shop,region,size,x\n2,NA,NA,5\n2.5,7,1,6\n")
    settings = InputSettings(input=str(tmp_path / "t.csv"), store=str(tmp_path), id=("shop",))
    rows = open_as_trained(tables, settings, None, layout).frame.collect()
    assert list(map(tuple, rows)) == [("2", "NA", None, 5), ("2.5", "7", 1, 6)]
