import traceback
from pathlib import Path

import pytest

import nmfspark
from nmfspark import InputError
from nmfspark.spark.runtime.failures import plain_errors
from tests.tables import as_frame, planted, with_ids


@pytest.mark.parametrize("kind", [InputError, KeyError])
def test_no_traceback_shows_a_credential(kind):
    url = "s3a://KEY:7/secret@bucket/t"
    with pytest.raises(Exception, match="s3a://bucket/t") as caught, plain_errors():
        raise kind(url) from OSError(url)
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert (caught.type is InputError) == (kind is InputError)


def test_other_errors_pass_unchanged():
    with pytest.raises(ZeroDivisionError), plain_errors():
        raise ZeroDivisionError


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_in_a_task(spark):
    def spill(batches):
        Path("/dev/full").write_text("rows")
        yield from batches

    with pytest.raises(InputError, match=r"^A disk is full \(No space left on device\)\. Free"):
        nmfspark.Reducer(k=1, inputCols=["id"]).fit(spark.range(9).mapInArrow(spill, "id long"))


@pytest.mark.slow
def test_a_store_that_cannot_be_written(spark, tmp_path):
    """Permissions do not stop root, but nobody can make a folder below a file."""
    (tmp_path / "file").touch()
    rows = as_frame(spark, with_ids(planted(30)))
    with pytest.raises(InputError, match=r"^The job was refused access \(.*file/store.*\)\. It"):
        nmfspark.train(rows, store=tmp_path / "file/store", id="id", k=2, method="pca")


@pytest.mark.slow
def test_a_source_that_is_vacuumed_after_it_was_pinned(spark, tmp_path):
    source = str(tmp_path / "source")
    as_frame(spark, with_ids(planted(30))).write.format("delta").save(source)
    rows = spark.read.format("delta").option("versionAsOf", 0).load(source)
    removed = next(tmp_path.glob("source/*.parquet"))
    removed.unlink()
    with pytest.raises(InputError, match=rf"^A file was removed .*{removed.name}.*Run the job"):
        nmfspark.train(rows, store=tmp_path / "store", id="id", k=2, method="pca")
