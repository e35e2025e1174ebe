import pytest

from nmfspark.errors import InputError
from nmfspark.workflows.features import choose_columns, layout_for, notes_on_unused_text
from nmfspark.workflows.settings import TrainSettings


def test_pandas_row_labels_are_features_only_when_named(spark):
    frame = spark.range(1).selectExpr("1 AS a", "2 AS `Unnamed: 0`", "3 AS __index_level_0__")

    def features(**settings):
        return choose_columns(frame, TrainSettings.of({"store": "s/tore"} | settings)).features

    assert features() == features(features="*") == ["a"]
    assert features(features="a,Unnamed: 0") == ["a", "Unnamed: 0"]


@pytest.fixture(scope="module")
def mixed(spark):
    """Each of the four partitions has few values of `batch`, but the table has 120."""
    return spark.range(0, 600, numPartitions=4).selectExpr(
        "concat('c', id) AS customer",
        "concat('plan', id % 3) AS plan",
        "id * 0.5 AS spend",
        "IF(id % 50 = 0, concat('remark ', id), NULL) AS remark",
        "concat('b', id DIV 5) AS batch",
        "IF(id < 450, 'none', concat('t', id)) AS ticket",
        "concat('s', id % 100) AS shop",
        "concat('r', id % 2) AS region_id",
        "string(NULL) AS blank",
        "id % 4 AS zip",
        "IF(id % 2 = 0, 'yes', 'no') AS churn",
    )


def kinds(frame, **given):
    settings = TrainSettings.of({"store": "s/tore"} | given)
    layout = layout_for(frame, choose_columns(frame, settings), settings, None)
    return {source.column: source.kind for source in layout.inputs}


def test_categorical_auto_takes_text_with_few_values_and_leaves_ids_and_free_text(mixed):
    found = kinds(mixed, categorical="auto,zip", label="churn")
    assert list(found.items()) == [
        ("plan", "category"), ("spend", "number"), ("shop", "category"), ("zip", "category"),
    ]  # fmt: skip


def test_categorical_auto_adds_to_features_and_obeys_exclude(mixed):
    found = kinds(mixed, categorical="auto", features="spend,batch", exclude="shop,churn")
    assert found == {"plan": "category", "spend": "number", "batch": "category"}
    with pytest.raises(InputError, match="'customer' look like ids"):
        kinds(mixed.select("customer"), categorical="auto")


def test_a_column_called_auto_can_be_named(mixed):
    frame = mixed.selectExpr("spend", "plan", "zip AS Auto")
    assert kinds(frame, categorical="auto") == {"spend": "number", "Auto": "category"}


def test_categorical_auto_is_suggested_only_where_it_would_add_a_column(mixed):
    def notes(frame, **given):
        settings = TrainSettings.of({"store": "s/tore"} | given)
        return notes_on_unused_text(frame, choose_columns(frame, settings))

    assert notes(mixed, label="churn") == [
        "Text with few values was left out: 'plan', 'shop'. To use it, give --categorical auto."
    ]
    assert not notes(mixed.select("customer", "spend", "remark"))
    assert not notes(mixed, categorical="auto")
    assert not notes(mixed, features="spend")
