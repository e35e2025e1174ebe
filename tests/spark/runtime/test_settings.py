import pytest

from nmfspark.spark.runtime.settings import temporary_conf

SET, UNSET = "spark.sql.session.timeZone", "spark.sql.codegen.hugeMethodLimit"


def test_settings_are_restored_even_after_an_error(spark):
    before = spark.conf.get(SET)
    with pytest.raises(ZeroDivisionError), temporary_conf(spark, {SET: "Asia/Tokyo", UNSET: 8000}):
        assert (spark.conf.get(SET), spark.conf.get(UNSET)) == ("Asia/Tokyo", "8000")
        raise ZeroDivisionError
    assert (spark.conf.get(SET), spark.conf.get(UNSET, None)) == (before, None)


def test_a_refused_setting_is_skipped(spark):
    with temporary_conf(spark, {"spark.sql.warehouse.dir": "elsewhere", UNSET: 8000}):
        assert spark.conf.get("spark.sql.warehouse.dir") != "elsewhere"
        assert spark.conf.get(UNSET) == "8000"
