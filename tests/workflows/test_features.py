from nmfspark.workflows.features import choose_columns
from nmfspark.workflows.settings import TrainSettings


def test_pandas_row_labels_are_features_only_when_named(spark):
    frame = spark.range(1).selectExpr("1 AS a", "2 AS `Unnamed: 0`", "3 AS __index_level_0__")

    def features(**settings):
        return choose_columns(frame, TrainSettings.of({"store": "s/tore"} | settings)).features

    assert features() == features(features="*") == ["a"]
    assert features(features="a,Unnamed: 0") == ["a", "Unnamed: 0"]
