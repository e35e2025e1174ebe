import gzip
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from nmfspark.errors import InputError
from nmfspark.spark.sources.csv.options import CsvOptions
from nmfspark.spark.sources.source import read_source


def read(spark, path, version=None, **options):
    chosen = CsvOptions(**options)
    return read_source(spark, str(path), csv=chosen, verbatim="id".__eq__, version=version)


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

    assert rows(by_path) == rows(by_name) == rows(read(spark, tmp_path, 0)) == [(0,), (1,)]
    assert (by_name.version, newer.version, newer.table_id) == (0, 1, by_name.table_id)
    assert by_path.fingerprint == by_name.fingerprint != newer.fingerprint
    with pytest.raises(InputError, match="version 9"):
        read(spark, tmp_path, 9)
    with pytest.raises(InputError, match="deleted rows"):
        read(spark, tmp_path / "*.parquet")
    with pytest.raises(InputError, match="Did you mean 'pinned_source'"):
        read(spark, "default.pined_source")
    spark.sql("DROP TABLE default.pinned_source")


def test_a_view_has_no_fingerprint(spark):
    spark.range(2).createOrReplaceTempView("source_view")
    source = read(spark, "source_view")
    assert (rows(source), source.fingerprint) == ([(0,), (1,)], None)
    with pytest.raises(InputError, match="not a Delta table"):
        read(spark, "source_view", 1)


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
    "Cannot read": {"t/a.parquet": "not Parquet at all"},
}


@pytest.mark.parametrize(("message", "files"), FAULTS.items(), ids=FAULTS)
def test_faults_give_one_plain_line(spark, tmp_path, message, files):
    write(tmp_path, files)
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        read(spark, tmp_path / "t")
    assert "\n" not in str(raised.value)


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
