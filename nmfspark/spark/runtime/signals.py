"""Stop Spark's jobs on Ctrl-C or SIGTERM, or the program would wait for them before it ends."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession


@contextmanager
def cancelling_jobs(spark: SparkSession, handlers: Mapping[signal.Signals, Any]) -> Iterator[None]:
    """`handlers` are the program's own, from before pyspark replaced the one for Ctrl-C."""

    def cancel() -> None:
        with suppress(Exception):  # a terminal signals the JVM too, so it may have gone
            spark.sparkContext.cancelAllJobs()

    def handle(number: int, frame: object) -> None:
        try:
            handlers[signal.Signals(number)](number, frame)
        except BaseException:
            # This thread may be in the middle of a call to the JVM. Another has its own connection.
            (thread := threading.Thread(target=cancel)).start()
            thread.join()
            raise

    with ExitStack() as stack:
        for number, own in handlers.items():
            with suppress(ValueError, TypeError):  # not the main thread, or not a Python handler
                signal.signal(number, handle if callable(own) else own)
                stack.callback(signal.signal, number, own)
        yield
