"""A local folder for a job's blocks, which does not outlive the job however that ends."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_folder(spark_files: Path) -> Iterator[str]:
    """A folder in SCRATCH/spark-*/userFiles-*, which the JVM deletes when it stops.

    If the JVM is killed too, the next job finds that no process locks the folder, and deletes it.
    """
    for other in spark_files.parents[1].glob("spark-*/userFiles-*/nmfspark-*/"):
        with suppress(OSError):  # it is in use, or another user's
            if any(other.iterdir()):  # an empty one may be about to be locked
                with _locked(other):
                    shutil.rmtree(other)
    folder = tempfile.mkdtemp(prefix="nmfspark-", dir=spark_files)
    with _locked(folder):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: str | Path) -> Iterator[None]:
    import fcntl  # Windows lacks it, and uses Spark's cache instead

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)
