"""A real job is stopped by a signal while its rows are in the scratch folder."""

import os
import signal
import subprocess
import sys
import time

import pytest

from nmfspark.spark.engine.scratch import scratch_folder
from tests.operations.drivers import PATIENCE, ROOT, environment_for
from tests.tables import QUICK_JVM

pytestmark = pytest.mark.operations

ROWS = "scratch/**/nmfspark-*/*"


def stopped_job(source, folder, send):
    """The exit code and error output of a job that gets `send(pid)` once it has read its rows."""
    endless = ["--option=sample_size=150", "--option=max_epochs=10000", "--option=tol=0"]
    flags = ["train", "--input", source, "--store", "store", "--id", "id", "--k", "3", *endless]
    environment = environment_for(
        sys.executable,
        PYTHONPATH=ROOT,
        SPARK_LOCAL_DIRS=folder / "scratch",
        SPARK_SUBMIT_OPTS=QUICK_JVM,
    )
    with subprocess.Popen(
        [sys.executable, "-c", "from nmfspark.cli import main; main()", *flags],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        assert any("rows ×" in line for line in job.stdout), job.stderr.read()
        had_rows = any(folder.glob(ROWS))
        send(job.pid)
        errors = job.communicate(timeout=PATIENCE)[1]
    assert had_rows
    return job.returncode, errors


@pytest.mark.parametrize(
    ("kill", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],  # a terminal signals the JVM too
    ids=["Ctrl-C", "SIGTERM"],
)
def test_a_stopped_job_says_one_line_and_leaves_no_rows(source, tmp_path, kill, number):
    code, errors = stopped_job(source, tmp_path, lambda pid: kill(pid, number))
    assert "Traceback" not in errors
    assert (code, errors.splitlines()[-1]) == (128 + number, f"nmfspark: Stopped by {number.name}.")
    assert not any(tmp_path.glob(ROWS))


def test_the_next_job_removes_the_rows_of_a_killed_one(source, tmp_path):
    stopped_job(source, tmp_path, lambda pid: os.killpg(pid, signal.SIGKILL))
    assert any(tmp_path.glob(ROWS))
    (next_job := tmp_path / "scratch/spark-next/userFiles-next").mkdir(parents=True)
    with scratch_folder(next_job):
        assert not any(tmp_path.glob(ROWS))


_ENDLESS_TASK = """
import pathlib, signal, threading
from nmfspark.spark.runtime.frames import collect
from nmfspark.spark.runtime.session import spark_session

def hang(batches):
    pathlib.Path("started").touch()
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
with spark_session("endless") as spark:
    collect(spark.range(0, 1, 1, 1).mapInArrow(hang, "id long"))
"""


def test_an_interrupt_does_not_wait_for_the_running_tasks(tmp_path):
    environment = environment_for(sys.executable, PYTHONPATH=ROOT, SPARK_SUBMIT_OPTS=QUICK_JVM)
    command = [sys.executable, "-c", _ENDLESS_TASK]
    job = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE)
    try:
        while not (tmp_path / "started").exists() and job.poll() is None:
            time.sleep(0.1)
        job.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in job.communicate(timeout=PATIENCE)[1]
    finally:
        job.kill()
