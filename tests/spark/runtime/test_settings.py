from contextlib import ExitStack
from itertools import permutations

import pytest

from nmfspark.spark.runtime.settings import temporary_conf

SET, UNSET = "spark.sql.session.timeZone", "spark.sql.codegen.hugeMethodLimit"


def test_settings_are_restored_even_after_an_error(spark):
    before = spark.conf.get(SET)
    with pytest.raises(ZeroDivisionError), temporary_conf(spark, {SET: "Asia/Tokyo", UNSET: 8000}):
        assert (spark.conf.get(SET), spark.conf.get(UNSET)) == ("Asia/Tokyo", "8000")
        raise ZeroDivisionError
    assert (spark.conf.get(SET), spark.conf.get(UNSET, None)) == (before, None)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_overlapping_calls_restore_the_users_setting_in_any_order(spark, order):
    wrappers = [spark, spark, type(spark)(spark.sparkContext, spark._jsparkSession)]
    type(spark)._instantiatedSession = type(spark)._activeSession = spark
    running = {number: ExitStack() for number in range(3)}
    for number, stack in running.items():
        stack.enter_context(temporary_conf(wrappers[number], {UNSET: 8000 + number}))
    for number in order:
        running.pop(number).close()
        assert spark.conf.get(UNSET, None) == (str(8000 + max(running)) if running else None)


def test_a_refused_setting_is_skipped(spark):
    with temporary_conf(spark, {"spark.sql.warehouse.dir": "elsewhere", UNSET: 8000}):
        assert spark.conf.get("spark.sql.warehouse.dir") != "elsewhere"
        assert spark.conf.get(UNSET) == "8000"
