from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

from nmfspark.data.layout import RawBlock
from nmfspark.spark.engine.checksum import Tally, checksum

VALUES = np.array([[1.0, 0, 2], [0, 3, -1], [4, np.nan, 0], [2, 1, 0]])


def total(values, keys=None, labels=None):
    key_columns = None if keys is None else pa.record_batch([keys], ["id"])
    return checksum(RawBlock(values, False, labels), key_columns)


@pytest.mark.parametrize(
    "pair",
    [
        (0, 2**60 + 1),
        ("a", "é"),
        (b"\xff", b"\xfe"),
        (True, False),
        (Decimal("1.5"), Decimal("2.5")),
        (date(2020, 1, 1), date(2020, 1, 2)),
        (datetime(2020, 1, 1), datetime(2020, 1, 2)),
        ([1, 2], [2, 1]),
        ({"a": 1}, {"a": 2}),
    ],
    ids=lambda pair: type(pair[0]).__name__,
)
def test_order_blocks_and_form_do_not_count_but_each_rows_key_does(pair):
    keys = pa.array([*pair, None, pair[0]])
    first = total(np.asfortranarray(VALUES[1::-1]), keys.take([1, 0]))
    rest = total(sparse.csr_array(VALUES[2:]), keys[2:])
    assert Tally.of([(1, first), (1, rest)]).checksum == total(VALUES, keys)
    for order in ([1, 0, 2, 3], [2, 1, 0, 3]):
        assert total(VALUES, keys.take(order)) != total(VALUES, keys)


def test_shuffling_a_column_or_the_labels_changes_it():
    shuffled = np.column_stack([VALUES[::-1, 0], VALUES[:, 1:]])
    labelled = [total(VALUES, labels=np.array(each)) for each in ([0, 1, 1, 0], [1, 0, 1, 0])]
    assert len({total(VALUES), total(shuffled), total(VALUES[:, ::-1]), *labelled}) == 5
