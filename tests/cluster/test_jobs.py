"""Jobs on two workers, with the source, the store and the output on S3."""

import logging
import os

import numpy as np
import pytest
from pyarrow.fs import FileSelector

import nmfspark
from benchmarks import cluster as servers
from benchmarks.harness import in_new_process
from nmfspark import Reducer, Store
from tests.operations.halting import at_pass, killing_its_executor
from tests.operations.platforms import executors
from tests.tables import as_frame, cosines, names_for, planted, with_ids

pytestmark = pytest.mark.cluster

VALUES = planted(3000)
FACTORS = ["factor_1", "factor_2", "factor_3"]
DIRECT = "Reading the table directly from its files."


def saved(spark, uri, **options):
    as_frame(spark, with_ids(VALUES), 4).write.options(**options).save(uri, "delta")
    return uri


def assert_scored(spark, store, output, ids):
    rows = spark.read.load(output, "delta").toPandas().sort_values("id")
    assert rows["id"].tolist() == list(ids)
    expected = Store(store, spark).model().to_sklearn().transform(VALUES[ids])
    np.testing.assert_allclose(rows[FACTORS], expected, atol=1e-4)


def test_a_stores_life_leaves_no_key_behind(workers, platform, folder, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "nmfspark")
    source = saved(workers, f"{folder}/source", **{"delta.enableChangeDataFeed": True})
    store, output = f"{folder}/store", f"{folder}/output"
    job = {"id": "id", "store": store, "output": output, "where": "id >= 10"}
    nmfspark.train(source, k=3, run_id="first", **job)
    assert DIRECT in caplog.text
    assert_scored(workers, store, output, np.arange(10, 3000))
    assert workers.sql(f"DESCRIBE HISTORY delta.`{output}`").first().operationMetrics in (None, {})

    servers.with_deletes(workers, source)
    left = np.array([id for id in range(10, 3000) if id % 100])
    assert nmfspark.transform(source, incremental=True, **job).mode == "incremental"
    assert_scored(workers, store, output, left)
    nmfspark.train(source, k=3, run_id="second", **job)
    assert nmfspark.transform(source, **job).rows_scored == len(left)
    assert_scored(workers, store, output, left)

    opened = Store(store, workers)
    assert opened.folded().count() == len(left)
    opened.prune(keep=1)
    assert [run.run_id for run in opened.runs().collect()] == ["second"]
    assert opened.embeddings().count() == len(left)
    nmfspark.write_report(store=store, report=str(tmp_path / "page.html"))
    opened.model().save(f"{folder}/model")

    s3 = platform.s3()
    files = s3.get_file_info(FileSelector(folder.removeprefix("s3a://"), recursive=True))
    written = [s3.open_input_file(file.path).read() for file in files if file.is_file]
    written += [caplog.text.encode(), (tmp_path / "page.html").read_bytes()]
    assert "second" in (tmp_path / "page.html").read_text()
    for key in platform.access_key, platform.secret_key:
        assert not any(key.encode() in content for content in written)


def test_an_executor_that_dies_with_its_blocks_loses_nothing(workers, folder, tmp_path):
    frame = workers.read.load(saved(workers, folder), "delta").where("id % 10 > 0")
    options = {"sample_size": 150, "max_epochs": 4, "tol": 0}
    fit, before = Reducer(k=3, inputCols=names_for(VALUES), options=options).fit, executors(workers)
    calm = fit(frame)
    with at_pass(3, killing_its_executor(tmp_path / "killed")):
        shaken = fit(frame)
    assert len(before - executors(workers)) == 1
    assert cosines(calm.components, shaken.components).min() > 1 - 1e-9


def _train_over_connect(settings, sources, environment):
    os.environ.update(environment)
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("nmfspark").addHandler(handler)
    logging.getLogger("nmfspark").setLevel(logging.INFO)
    with servers.connect_session(settings | {"spark.master": "local[2]"}):
        for source in sources:
            places = {"store": f"{source}-store", "output": f"{source}-output"}
            nmfspark.train(source, id="id", k=3, where="id >= 10", **places)
    return [message for message in messages if message.startswith("Reading")]


def test_keys_that_connect_withholds_leave_the_reading_to_spark(workers, platform, folder):
    source = saved(workers, f"{folder}/plain")
    (message,) = in_new_process(_train_over_connect, platform.settings(), [source], {})
    assert "through Spark (only Hadoop has the means to sign in to S3)" in message
    assert_scored(workers, f"{source}-store", f"{source}-output", np.arange(10, 3000))


def test_a_job_over_connect_reads_s3_directly(workers, platform, folder):
    plain = saved(workers, f"{folder}/plain")
    deleted = servers.with_deletes(workers, saved(workers, f"{folder}/deleted"))
    provider = "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
    settings = platform.settings() | {"spark.hadoop.fs.s3a.aws.credentials.provider": provider}
    # This server shows its provider's name, which by default it withholds along with any keys.
    settings["spark.redaction.regex"] = "(?i)secret|password|token|access[.]?key"
    keys = {"AWS_ACCESS_KEY_ID": platform.access_key, "AWS_SECRET_ACCESS_KEY": platform.secret_key}
    assert in_new_process(_train_over_connect, settings, [plain, deleted], keys) == [DIRECT] * 2
    ids = np.arange(10, 3000)
    for source, left in (plain, ids), (deleted, ids[ids % 100 > 0]):
        assert_scored(workers, f"{source}-store", f"{source}-output", left)
