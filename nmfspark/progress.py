"""Progress for people: a bar on a terminal, and a line per epoch in a log."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nmfspark.model.method import Metric

log = logging.getLogger("nmfspark")


def log_epoch(metric: Metric) -> None:
    if is_epoch(metric):
        stage = "" if metric.stage in (None, "epochs") else f" of {metric.stage}"
        log.info("Epoch %d%s: loss %.6g", metric.epoch, stage, metric.value)


@contextmanager
def showing_log() -> Iterator[None]:
    """Print the package's log, unless the program has set its level or somewhere for it to go."""
    with ExitStack() as undo:
        if log.level == logging.NOTSET:
            log.setLevel(logging.INFO)
            undo.callback(log.setLevel, logging.NOTSET)
        if not log.hasHandlers():
            handler = logging.StreamHandler(sys.stdout)
            log.addHandler(handler)
            undo.callback(log.removeHandler, handler)
        yield


@contextmanager
def epoch_listener(epoch_limit: int | None) -> Iterator[Callable[[Metric], None]]:
    if not (epoch_limit and _on_terminal() and log.isEnabledFor(logging.INFO)):
        yield log_epoch
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    shape = "{desc} |{bar:30}| epoch {n_fmt} of at most {total_fmt}, {elapsed}{postfix}"
    bar = tqdm(desc="Training", total=epoch_limit, bar_format=shape, leave=False, file=sys.stdout)

    def advance(metric: Metric) -> None:
        if is_epoch(metric):
            bar.n = min(metric.epoch or 0, epoch_limit)
            bar.set_postfix_str(f"loss {metric.value:.6g}")

    with bar, logging_redirect_tqdm([log]):
        yield advance


def is_epoch(metric: Metric) -> bool:
    return metric.name == "loss" and metric.split == "all" and metric.epoch is not None


def _on_terminal() -> bool:
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return sys.stdout.isatty()
    # spark-submit relays our output through its JVM, so ask where that writes.
    return os.path.realpath(f"/proc/{os.getppid()}/fd/1").startswith(("/dev/pts/", "/dev/tty"))
