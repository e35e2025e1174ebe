"""The parts of reading that need no JVM: sharing out rows, reading pieces, and sizing batches."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmfspark.errors import InputError
from nmfspark.spark.runtime import arrow_types
from nmfspark.spark.scan import parquet_files
from nmfspark.spark.scan.file_systems import FileSystem
from nmfspark.spark.scan.file_table import DirectReadUnsupported
from nmfspark.spark.scan.ordinary import resized
from nmfspark.spark.scan.parquet_files import ParquetReader, Request, RowGroup
from nmfspark.spark.scan.picked_rows import PickedRows
from nmfspark.spark.scan.whole_files import share_out

MB = 1 << 20
groups = st.builds(
    lambda rows, row_bytes: RowGroup(rows, rows * row_bytes),
    st.integers(0, 50),
    st.sampled_from([1, MB // 7, 40 * MB]),
)


def stored(path, table, **options):
    pq.write_table(table, path, **options)
    return path.as_uri(), Request(table.schema, table.column_names, case_sensitive=False)


def rows_by_task(tasks):
    return [sum(p.stop - p.start for pieces in task.values() for p in pieces) for task in tasks]


@given(st.lists(st.lists(groups, max_size=4), max_size=4), st.integers(1, 64))
def test_tasks_hold_every_row_once_and_in_order(files, cores):
    shared = [
        (file, piece.group, row)
        for task in share_out(files, cores)
        for file, pieces in task.items()
        for piece in pieces
        for row in range(piece.start, piece.stop)
    ]
    assert shared == [
        (f, g, row)
        for f, file in enumerate(files)
        for g, group in enumerate(file)
        for row in range(group.rows)
    ]


@pytest.mark.parametrize(
    ("megabytes", "cores", "expected"),
    [
        ([1], 8, [1]),  # too small to share
        ([100], 2, [50, 50]),
        ([80], 1000, [10] * 8),
        ([100, 100, 100], 2, [150, 150]),
        ([105, 95], 2, [105, 95]),  # nearly even, so no row group is cut
        ([500] * 4, 2, [500] * 4),
    ],
)
def test_tasks_are_few_and_even(megabytes, cores, expected):
    files = [[RowGroup(size, size * MB)] for size in megabytes]
    assert rows_by_task(share_out(files, cores)) == expected


@pytest.mark.parametrize("open_columns", [2, 100])
def test_a_range_of_rows_is_the_same_however_many_columns_are_open(
    tmp_path, monkeypatch, open_columns
):
    monkeypatch.setattr(parquet_files, "_MAX_OPEN_BYTES", open_columns * 4 * MB)
    table = pa.table({name: [f"{name}{i}" for i in range(40)] for name in "abcde"})
    reader = ParquetReader(*stored(tmp_path / "t.parquet", table, row_group_size=20))
    reader.groups = [RowGroup(20, 40 * MB)] * 2
    batches = [*reader.read(0, 7, 20), *reader.read(1, 0, 13)]
    assert pa.Table.from_batches(batches).equals(table.slice(7, 26))
    assert max(map(len, batches)) == 6


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 39)), max_size=30), st.booleans())
def test_picked_rows_come_back_in_any_order(tmp_path_factory, picks, in_order):
    folder, picks = tmp_path_factory.mktemp("a %25 b"), sorted(picks) if in_order else picks
    tables = [pa.table({"x": np.arange(40) + 100 * file}) for file in (0, 1)]
    files = [stored(folder / f"{i}.parquet", t, row_group_size=15) for i, t in enumerate(tables)]
    schema = pa.schema({"n": pa.int64(), "x": pa.int64()})
    sent = {
        "file": pa.array([files[file][0] for file, _ in picks], pa.string()),
        "row": pa.array([row for _, row in picks], pa.int64()),
        "n": np.arange(len(picks)),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet_files, "batch_rows", lambda _: 4)
        batches = PickedRows(schema, files[0][1], [1], [0])(iter(pa.table(sent).to_batches(7)))
        rows = pa.Table.from_batches(batches, schema).to_pydict()
    assert rows == {"n": list(range(len(picks))), "x": [100 * file + row for file, row in picks]}


def test_a_file_that_changes_while_it_is_read_fails(tmp_path):
    uri, request = stored(tmp_path / "t.parquet", pa.table({"x": [1, 2]}))
    picked = PickedRows(request.schema, request, [0], [])
    assert len(list(picked.rows([pa.array([uri]), pa.array([0])]))) == 1
    with open(tmp_path / "t.parquet", "ab") as handle:
        handle.write(b"more")
    with pytest.raises(InputError, match="changed or removed"):
        list(picked(iter([])))


SIMPLE = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
S3A = {"endpoint": "127.0.0.1:9", "access.key": "id", "secret.key": "hunter2"}


def s3(settings):
    hadoop = {f"fs.s3a.{key}": value for key, value in (S3A | settings).items()}
    return FileSystem.of("s3a://sales/t", hadoop.get)


def test_s3_is_opened_with_hadoops_settings_for_that_bucket_and_shows_no_key():
    files = s3({"aws.credentials.provider": SIMPLE, "bucket.sales.secret.key": "hunter3"})
    options = dict(files.s3_options)
    assert (options["endpoint_override"], options["secret_key"]) == ("127.0.0.1:9", "hunter3")
    assert "hunter" not in repr(files)


@pytest.mark.parametrize(
    "settings",
    [
        {"aws.credentials.provider": "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider"},
        {"aws.credentials.provider": SIMPLE, "secret.key": ""},
        {"proxy.host": "127.0.0.1"},
    ],
)
def test_s3_is_left_to_spark_where_only_hadoop_can_sign_in(settings):
    with pytest.raises(DirectReadUnsupported):
        s3(settings)


def test_repeated_text_is_measured_at_its_decoded_size(tmp_path):
    file, request = stored(tmp_path / "t.parquet", pa.table({"text": ["x" * 2_000] * 1_000}))
    assert ParquetReader(file, request).groups[0].bytes >= 2_000 * 1_000


@pytest.mark.parametrize(
    "kind",
    [
        pa.timestamp("us"),
        pa.date32(),
        pa.list_(pa.struct({"a": pa.int8()})),
        pa.map_(pa.string(), pa.int8()),
    ],
)
def test_types_on_which_readers_may_differ_come_from_spark(kind):
    assert not arrow_types.is_stored_plainly(kind)


def test_a_file_with_two_columns_of_one_name_is_not_read_directly(tmp_path):
    with pytest.raises(DirectReadUnsupported, match="two columns"):
        ParquetReader(*stored(tmp_path / "t.parquet", pa.table({"x": [1], "X": [2]})))


def test_an_encrypted_footer_is_not_read_directly(tmp_path):
    file, request = stored(tmp_path / "t.parquet", pa.table({"x": [1]}))
    (tmp_path / "t.parquet").write_bytes(b"PARE" + bytes(20) + b"PARE")
    with pytest.raises(DirectReadUnsupported, match="pyarrow raised"):
        ParquetReader(file, request)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (pa.int64(), pa.int32()),
        (pa.int64(), pa.float64()),
        (pa.float64(), pa.float32()),
        (pa.decimal128(9, 2), pa.decimal128(9, 3)),
        (pa.date32(), pa.timestamp("us")),
    ],
)
def test_a_conversion_that_may_lose_something_is_left_to_spark(old, new):
    assert not arrow_types.converts(old, new)


@given(st.lists(st.integers(0, 130_000), max_size=6))
def test_resizing_keeps_the_rows_and_leaves_no_two_small_batches_together(lengths):
    edges = np.cumsum([0, *lengths])
    batches = [pa.record_batch([np.arange(a, b)], ["n"]) for a, b in pairwise(edges)]
    out = list(resized(iter(batches)))
    assert np.array_equal(np.concatenate([[], *(b["n"] for b in out)]), np.arange(edges[-1]))
    assert all(0 < len(batch) <= 62_500 for batch in out)
    assert all(len(a) + len(b) >= 50_000 for a, b in pairwise(out))


@pytest.mark.parametrize("endpoint", ["s3.amazonaws.com", "https://s3.eu-west-1.amazonaws.com"])
def test_amazons_own_endpoints_leave_the_region_to_the_bucket(endpoint):
    options = dict(s3({"endpoint": endpoint}).s3_options)  # nothing connects until a file is opened
    assert (options["endpoint_override"], options["region"]) == (None, None)
