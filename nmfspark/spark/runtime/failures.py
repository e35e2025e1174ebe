"""Turn the failures that a user can fix into one plain message, and keep credentials out."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from nmfspark.credentials import without_credentials
from nmfspark.errors import InputError

SPARK_ERRORS = (PySparkException, Py4JJavaError)
# A JVM error's Python class depends on the platform, so failures are known by their text.
# Each pattern matches the part of that text which the message quotes.
_MESSAGES = {
    r"(?<=nmfspark\.errors\.InputError: ).*": "{}.",  # raised in a task
    r"\[(CAST_INVALID_INPUT|CAST_OVERFLOW|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP)\].*?(\.(?= )|$)": (
        "Spark could not compute the input's rows. {}. Check --where, or the query behind the "
        "input."
    ),
    r"java\.lang\.OutOfMemoryError: .*": (
        "Spark's JVM ran out of memory ({}). Give it more, with spark-submit --executor-memory or, "
        "on one machine, --driver-memory 4g."
    ),
    r"No space left on device|Disk quota exceeded|DiskSpace quota of \S+ is exceeded": (
        "A disk is full ({}). Free space for the store, the output and Spark's scratch folder "
        "(SPARK_LOCAL_DIRS), and run the job again."
    ),
    r"(\S+ \(|\S+: )?(Permission denied|Read-only file system).*|AccessDeniedException: .*"
    r"|(Mkdirs failed to create|(?<=DELTA_CANNOT_CREATE_LOG_PATH\] )Cannot create) \S+": (
        "The job was refused access ({}). It must be able to read the input, and to write to the "
        "store and the output."
    ),
    r"(?<=FILE_NOT_EXIST\] ).*?(?=\. )|(?<=FileNotFoundException: ).*": (
        "A file was removed while the job was reading it ({}). Run the job again when nothing is "
        "vacuuming or rewriting that table."
    ),
}


@contextmanager
def plain_errors(where: str | None = None) -> Iterator[None]:
    """Other errors pass unchanged, unless their traceback would show a credential.

    `where` is the user's filter, parts of which Spark's errors quote.
    """
    redact = partial(without_credentials, typed=where)
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError):
            text = redact(str(error))
            for pattern, message in _MESSAGES.items():
                if found := re.search(pattern, text, re.MULTILINE):
                    cause = re.sub(r"^[\w.]+Exception: ", "", found[0]).rstrip(". ")
                    raise InputError(message.format(cause)) from None
        shown = "".join(traceback.format_exception(error))
        if redact(shown) == shown:
            raise
        if isinstance(error, InputError):
            raise InputError(redact(str(error))) from None
        raise RuntimeError(redact(shown)) from None
