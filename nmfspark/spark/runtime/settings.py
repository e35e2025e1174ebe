"""Change Spark settings for the length of a call, where the platform allows it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pyspark.sql import SparkSession

from nmfspark.spark.runtime.session import is_connect

_lock = threading.Lock()
# By session and key: the user's value under None, then the value of each call still running.
_values: dict[tuple[int, str], dict[object, Any]] = {}


@contextmanager
def temporary_conf(
    spark: SparkSession, settings: Mapping[str, str | int | bool]
) -> Iterator[set[str]]:
    """Apply `settings`, and restore the user's values when the last overlapping call ends.

    It yields the keys that were applied: one that the platform refuses to read or set is skipped.
    The session is shared: its other threads see the settings too.
    """
    # Threads may have different Python objects for one session in the JVM.
    session = id(spark) if is_connect(spark) else spark._jsparkSession.hashCode()
    call, applied = object(), set()

    def restore(key: str) -> None:
        with _lock:
            values = _values[session, key]
            del values[call]
            if len(values) == 1:
                del _values[session, key]
            if (value := next(reversed(values.values()))) is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, value)

    with ExitStack() as stack:
        for key, value in settings.items():
            with _lock, suppress(Exception):  # each platform refuses with its own type
                values = _values.get((session, key)) or {None: spark.conf.get(key, None)}
                spark.conf.set(key, value)
                _values[session, key] = values | {call: value}
                applied.add(key)
                stack.callback(restore, key)
        yield applied
