import gzip
import re
from datetime import datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc
from pyspark.errors import AnalysisException

from nmfspark.errors import InputError
from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.source import read_source


def read(spark, path, **options):
    chosen = CsvOptions(**options)
    return read_source(spark, str(path), csv=chosen, verbatim="id".__eq__)


def rows(source):
    return [tuple(row) for row in source.frame.collect()]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_delta_is_pinned_by_path_and_by_name(spark, tmp_path):
    spark.range(2).coalesce(1).write.format("delta").save(str(tmp_path))
    spark.sql(f"CREATE TABLE default.pinned_source USING delta LOCATION '{tmp_path}'")
    by_path, by_name = read(spark, tmp_path), read(spark, "default.pinned_source")
    spark.range(1).write.format("delta").mode("overwrite").save(str(tmp_path))
    newer = read(spark, tmp_path)

    assert rows(by_path) == rows(by_name) == [(0,), (1,)]
    assert (by_name.version, newer.version, newer.table_id) == (0, 1, by_name.table_id)
    assert by_path.fingerprint == by_name.fingerprint != newer.fingerprint
    with pytest.raises(InputError, match="deleted rows"):
        read(spark, tmp_path / "*.parquet")
    with pytest.raises(InputError, match="Did you mean 'pinned_source'"):
        read(spark, "default.pined_source")
    spark.sql("DROP TABLE default.pinned_source")


def test_a_view_has_no_fingerprint(spark):
    spark.range(2).createOrReplaceTempView("source_view")
    source = read(spark, "source_view")
    assert (rows(source), source.fingerprint) == ([(0,), (1,)], None)


@pytest.mark.parametrize(
    ("suffix", "save"), [("parquet", pq.write_table), ("orc", orc.write_table)]
)
def test_no_file_of_a_folder_loses_its_columns(spark, tmp_path, suffix, save):
    save(pa.table({"id": [1], "x": [2]}), tmp_path / f"a.{suffix}")
    before = read(spark, tmp_path).fingerprint
    save(pa.table({"id": [3], "y": [4]}), tmp_path / f"b.{suffix}")
    source = read(spark, tmp_path)
    found = source.frame.select("id", "x", "y").collect()
    assert sorted(map(tuple, found)) == [(1, 2, None), (3, None, 4)]
    assert before != source.fingerprint == read(spark, tmp_path).fingerprint


def test_json_lines(spark, tmp_path):
    write(tmp_path, {"a.jsonl.gz": gzip.compress(b'{"id": "007", "x": 1.5}\n{"id": "x"}\n')})
    assert rows(read(spark, tmp_path)) == [("007", 1.5), ("x", None)]


def test_csv_files_are_matched_by_name_and_keep_their_partitions(spark, tmp_path):
    first = '\ufeffid,a.b,net `sales` (€)\r\n007,NA,"say ""hi""\nagain"\r\n008,2.5,x\r\n'
    files = {
        "day=1/a.csv": first,
        "day=2/b.CSV.gz": gzip.compress("net `sales` (€),id,a.b\ny,009,3\n".encode()),
        "day=2/empty.csv": "",
        "_SUCCESS": "{}",
    }
    write(tmp_path / "export [1]", files)
    source = read(spark, tmp_path / "export [1]")
    assert source.frame.columns == ["id", "a.b", "net `sales` (€)", "day"]
    assert sorted(rows(source)) == [
        ("007", None, 'say "hi"\nagain', 1),
        ("008", 2.5, "x", 1),
        ("009", 3.0, "y", 2),
    ]


@pytest.mark.parametrize("note", ["plain", "\n".join("1,x" * 9)], ids=["plain", "line breaks"])
def test_a_file_cut_into_several_tasks_keeps_its_rows_in_order(spark, tmp_path, note):
    write(tmp_path, {"t.csv": "Title\nid,note\n" + "".join(f'{i},"{note}"\n' for i in range(300))})
    size = (tmp_path / "t.csv").stat().st_size
    spark.conf.set("spark.sql.files.maxPartitionBytes", size // 3 + 7)
    try:
        assert rows(read(spark, tmp_path / "t.csv")) == [(i, note) for i in range(300)]
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


def test_unicode_text_from_a_spreadsheet(spark, tmp_path):
    write(tmp_path, {"export": "größe\tx\r\n1,5\t2\r\n".encode("utf-16")})
    source = read(spark, tmp_path / "export", encoding="utf-16", format="tsv")
    assert [row.asDict() for row in source.frame.collect()] == [{"größe": 1.5, "x": 2}]


def test_five_thousand_columns(spark, tmp_path):
    table = [
        [f"f{j}" for j in range(5000)],
        *([j * i % 7 + 0.5 for j in range(5000)] for i in (1, 2)),
    ]
    write(tmp_path, {"wide.csv": "\n".join(",".join(map(str, row)) for row in table)})
    assert list(map(list, rows(read(spark, tmp_path)))) == table[1:]


def write_parquet(folder, tables):
    for name, columns in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / name)


@pytest.mark.parametrize(
    ("kind", "log", "data"),
    [
        ("Hudi", ".hoodie/hoodie.properties", "2027/01/02"),
        ("Iceberg", "metadata/v1.metadata.json", "data/day=1"),
    ],
)
def test_another_logs_files_are_refused(spark, tmp_path, kind, log, data):
    write(tmp_path, {log: "{}"})
    write_parquet(tmp_path, {f"{data}/old.parquet": {"x": [1]}, f"{data}/new.parquet": {"x": [2]}})
    for path in (tmp_path, tmp_path / data / "*.parquet"):
        with pytest.raises(InputError, match=f"{kind} table.*table's name"):
            read(spark, path)
    assert rows(read(spark, tmp_path / data / "new.parquet")) == [(2,)]


def test_a_streaming_sink_gives_its_committed_rows(spark, tmp_path):
    write_parquet(tmp_path, {"in/a.parquet": {"x": [1], "day": [5]}})
    stream = spark.readStream.schema("x long, day long").parquet(str(tmp_path / "in"))
    writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    sink = tmp_path / "sink"
    writer.partitionBy("day").trigger(availableNow=True).start(str(sink)).awaitTermination()
    write_parquet(sink, {"day=5/uncommitted.parquet": {"x": [9]}})
    assert rows(read(spark, sink)) == [(1, 5)]
    with pytest.raises(InputError, match="streaming sink"):
        read(spark, sink / "day=5")


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
def test_a_glob_keeps_folder_values_and_keys_keep_their_zeros(spark, tmp_path, suffix):
    for folder in ("id=007/month=01", "id=100/month=12"):
        name = f"{folder}/a.{suffix}"
        if suffix == "parquet":
            write_parquet(tmp_path, {name: {"x": [1]}})
        else:
            write(tmp_path, {name: "x\n1\n" if suffix == "csv" else '{"x": 1}'})
    source = read(spark, tmp_path / f"*/*/*.{suffix}")
    assert sorted(rows(source)) == [(1, "007", 1), (1, "100", 12)]


def test_what_training_read_as_text_stays_text(spark, tmp_path):
    write(tmp_path, {"shop=100/a.csv": "Code,x\nNA,1\n7,2\n"})
    source = read_source(spark, str(tmp_path), verbatim="x".__ne__, is_text="x".__ne__)
    assert rows(source) == [("NA", 1, "100"), ("7", 2, "100")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([1_001], pa.timestamp("ns")), datetime(1970, 1, 1, microsecond=1)),
        (pa.array([time(9, 30)]), "09:30:00.000000"),
        (pa.array(np.array([1.5], "float16")), 1.5),
    ],
    ids=["nanoseconds", "time of day", "half float"],
)
def test_parquet_types_that_spark_lacks(spark, tmp_path, cells, expected):
    write_parquet(tmp_path, {"id=007/a b.parquet": {"x": [2], "odd": cells}})
    assert rows(read(spark, tmp_path)) == [(2, expected, "007")]


def test_parquet_types_are_widened_and_a_conflict_is_named(spark, tmp_path):
    first = {"n": [1], "gap": [5], "price": [Decimal("10.5")], "only": ["a"]}
    second = {"n": [2.5], "gap": [None], "price": [Decimal("0.125")]}
    write_parquet(tmp_path, {"a.parquet": first, "b.parquet": second})
    found = read(spark, tmp_path).frame.select(*first).collect()
    assert sorted(found) == [(1, 5, Decimal("10.5"), "a"), (2.5, None, Decimal("0.125"), None)]
    write_parquet(tmp_path, {"c.parquet": {"n": ["three"]}})
    with pytest.raises(InputError, match="'n' is stored as double and int64 and string"):
        read(spark, tmp_path)


def test_quoted_json_numbers_and_booleans_are_features(spark, tmp_path):
    first = '{"id": "7", "on": "t", "tag": "a", "v": [1], "x.y": "1,953.99"}'
    write(tmp_path, {"a.json": first + '\n{"id": "8", "on": false, "x.y": 2}\n{"x.y": "NA"}'})
    source = read(spark, tmp_path)
    assert source.frame.columns == ["id", "on", "tag", "v", "x.y"]
    assert rows(source) == [
        ("7", True, "a", [1], 1953.99),
        ("8", False, None, None, 2),
        (None,) * 5,
    ]


def test_a_table_under_an_access_policy_is_read_unpinned(spark, tmp_path, monkeypatch):
    spark.range(2).coalesce(1).write.format("delta").save(str(tmp_path))
    spark.sql(f"CREATE TABLE default.masked USING delta LOCATION '{tmp_path}'")
    sql = spark.sql

    def unity_catalog(query):
        if "HISTORY" in query:
            raise AnalysisException("[COLUMN_MASKS_FEATURE_NOT_SUPPORTED.TIME_TRAVEL] Refused.")
        return sql(query)

    monkeypatch.setattr(spark, "sql", unity_catalog)
    source = read(spark, "default.masked")
    assert (rows(source), source.version, source.fingerprint) == ([(0,), (1,)], None, None)
    sql("DROP TABLE default.masked")


def test_one_file_is_read_where_paths_below_it_are_denied(spark, tmp_path, monkeypatch):
    load = type(spark.read).load

    def hdfs(reader, path):
        if path.endswith("_delta_log"):
            raise AnalysisException("AccessControlException: Permission denied, access=EXECUTE")
        return load(reader, path)

    monkeypatch.setattr(type(spark.read), "load", hdfs)
    write_parquet(tmp_path, {"a.parquet": {"x": [1]}})
    assert rows(read(spark, tmp_path / "a.parquet")) == [(1,)]
    with pytest.raises(InputError, match="Permission denied"):  # a folder might be a Delta table
        read(spark, tmp_path)


FAULTS = {
    "no file or folder": {},
    "is empty": {"t/a.csv": ""},
    "header but no rows": {"t/a.csv": "a,b\n"},
    "Save the sheet as CSV": {"t/a.xlsx": "PK"},
    "several kinds": {"t/a.csv": "a\n1\n", "t/b.json": "{}"},
    "in subfolders": {"t/a.csv": "a\n1\n", "t/old/b.csv": "a\n2\n"},
    "b.csv lacks 'y' and adds 'z'": {"t/a.csv": "x,y\n10,20\n", "t/b.csv": "x,z\n1,2\n"},
    "line 4 of a.csv is the total": {"t/a.csv": "id,x\na,1\nb,2\nTotal,3\n"},
    "'oops'": {"t/a.json": '{"x": 1}\n{"x": "oops"}\n'},
    "one whole object": {"t/a.json": '{"x":\n1}\n'},
    "line 4 of b.json": {"t/a.json": "{}", "t/b.json": "{'x': NaN}\n\n[{}]\n7\n{\n"},
    "Cannot read": {"t/a.parquet": "not Parquet at all"},
}


@pytest.mark.parametrize(("message", "files"), FAULTS.items(), ids=FAULTS)
def test_faults_give_one_plain_line(spark, tmp_path, message, files):
    write(tmp_path, files)
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        read(spark, tmp_path / "t")
    assert "\n" not in str(raised.value)


def test_a_malformed_json_line_is_counted_from_the_start_of_a_split_file(spark, tmp_path):
    write(tmp_path, {"a.json": '{"x": 1}\r\n' * 40 + '{"x": 1\r\n{"x": 1}\r\n'})
    with (
        temporary_conf(spark, {"spark.sql.files.maxPartitionBytes": 150}),
        pytest.raises(InputError, match="line 41 of a.json"),
    ):
        read(spark, tmp_path)


@pytest.mark.parametrize(
    ("name", "shape", "numeric", "last"),
    [
        ("student-mat.csv", (395, 33), 16, "G3"),
        ("pd_speech_features.csv", (756, 755), 755, "class"),
        ("winequality-red.csv", (1599, 12), 12, "quality"),
        ("arrhythmia.data", (452, 280), 280, "c280"),
    ],
)
def test_real_files_read_as_they_come(spark, data_dir, name, shape, numeric, last):
    frame = read(spark, data_dir / name).frame
    assert (frame.count(), len(frame.columns), frame.columns[-1]) == (*shape, last)
    assert sum(kind in ("bigint", "double") for _, kind in frame.dtypes) == numeric
