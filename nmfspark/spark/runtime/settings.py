"""Change Spark settings for the length of a call, where the platform allows it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from pyspark.sql import SparkSession


@contextmanager
def temporary_conf(
    spark: SparkSession, settings: Mapping[str, str | int | bool]
) -> Iterator[set[str]]:
    """Apply `settings` to the session, and put back what was there on the way out.

    It yields the keys that were applied: one that the platform refuses to read or set is skipped.
    The session is shared: its other threads see the settings too.
    """
    applied = set()
    with ExitStack() as restore:
        for key, value in settings.items():
            with suppress(Exception):  # each platform refuses with its own type
                before = spark.conf.get(key, None)  # None unless someone has set it
                spark.conf.set(key, value)
                applied.add(key)
                if before is None:
                    restore.callback(spark.conf.unset, key)
                else:
                    restore.callback(spark.conf.set, key, before)
        yield applied
