"""What the speed benchmarks share: tables, a clock, memory, and the lines that they print."""

import argparse
import logging
import multiprocessing
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("NMFSPARK_DATA", ROOT.parent / "shared" / "data"))
SCRATCH = Path(os.environ.get("NMFSPARK_SCRATCH", ROOT / "build" / "bench"))
_FILE_CELLS = 25_000_000


def generated(rows: int = 1_000_000, width: int = 100, rank: int = 20) -> Path:
    """Parquet files of a product of gamma(0.5, 1) matrices, plus noise of deviation 0.3."""
    folder = SCRATCH / f"{rows}x{width}"
    if not (folder / "_SUCCESS").exists():  # elsewhere, so that it does not swell this process
        in_new_process(_generate, folder, rows, width, rank)
    return folder


def _generate(folder: Path, rows: int, width: int, rank: int) -> None:
    write_parts(folder, low_rank(rows, width, rank, np.random.default_rng(0)))


def low_rank(
    rows: int,
    width: int,
    rank: int,
    random: np.random.Generator,
    change: Callable[[np.random.Generator, np.ndarray], np.ndarray] = lambda _, values: values,
) -> Iterator[pa.Table]:
    parts, step = random.gamma(0.5, 1, (rank, width)), _FILE_CELLS // width
    for start in range(0, rows, step):
        count = min(step, rows - start)
        values = random.gamma(0.5, 1, (count, rank)) @ parts + random.normal(0, 0.3, (count, width))
        columns = change(random, values).T.copy()
        yield pa.table({f"x{i}": pa.array(c, from_pandas=True) for i, c in enumerate(columns)})


def write_parts(folder: Path, parts: Iterator[pa.Table]) -> None:
    """A file for each part, with the rows numbered as `id`."""
    folder.mkdir(parents=True, exist_ok=True)
    start = 0
    for part in parts:
        table = part.add_column(0, "id", pa.array(np.arange(start, start + len(part))))
        # Spark holds a row group on its heap. Wide ones must be no larger than its own, 128 MB.
        group = len(part) if part.num_columns < 1000 else len(part) // 2
        pq.write_table(table, folder / f"part-{start:09}.parquet", row_group_size=group)
        start += len(part)
    (folder / "_SUCCESS").touch()


def warm_up(frame: Any) -> None:
    """Start the JVM's compilers and Python's workers."""
    from nmfspark import Reducer

    for _ in range(3):
        Reducer(k=2, inputCols=frame.columns[1:]).fit(frame)


def emptied(name: str) -> Path:
    """A place in the scratch folder, with nothing there."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(SCRATCH / name, ignore_errors=True)
    return SCRATCH / name


def as_delta(spark: Any, parquet: Path) -> Path:
    """A Delta table of the same files."""
    folder = shutil.copytree(parquet, emptied("delta"), copy_function=os.link)
    spark.sql(f"CONVERT TO DELTA parquet.`{folder}` NO STATISTICS")
    return folder


def features_of(path: Path) -> list[str]:
    return [
        name for name in pq.ParquetDataset(path).schema.names if name not in ("id", "Cover_Type")
    ]


def values_of(path: Path) -> np.ndarray:
    return np.ascontiguousarray(pq.read_table(path, columns=features_of(path)).to_pandas(), float)


def z_scores(values: np.ndarray) -> np.ndarray:
    return ((values - values.mean(axis=0)) / values.std(axis=0)).astype(np.float32)


def fold(scaled: np.ndarray) -> np.ndarray:
    return np.hstack([np.maximum(scaled, 0), np.maximum(-scaled, 0)])


def relative_error(matrix: np.ndarray, codes: np.ndarray, components: np.ndarray) -> float:
    error = energy = 0.0
    for start in range(0, len(matrix), 20_000):
        rows = matrix[start : start + 20_000].astype(float)
        error += np.square(rows - codes[start : start + 20_000] @ components).sum()
        energy += np.square(rows).sum()
    return float(np.sqrt(error / energy))


def timed(action: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds of `repeats` runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def seconds_of(*command: object) -> float:
    arguments = [str(part) for part in command]
    return timed(partial(subprocess.run, arguments, cwd=ROOT, check=True, capture_output=True))[0]


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """Peak resident MiB of this process (`driver`) and of any one Python worker (`task`)."""
    me, peaks, done = psutil.Process(), {"driver": 0.0, "task": 0.0}, threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            peaks["driver"] = max(peaks["driver"], me.memory_info().rss / 2**20)
            for child in me.children(recursive=True):
                with suppress(psutil.Error):
                    if "python" in child.name():
                        peaks["task"] = max(peaks["task"], child.memory_info().rss / 2**20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Another kind of session takes another JVM, and a process has only one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _quieten) as pool:
        return pool.submit(function, *arguments).result()


def with_room(section: Callable[[Any], None]) -> None:
    """Give `section` a session with a 4 GiB heap."""
    in_new_process(_in_session, section)


def _in_session(section: Callable[[Any], None]) -> None:
    from nmfspark.spark.runtime.session import spark_session

    with spark_session("nmfspark benchmarks", settings={"spark.driver.memory": "4g"}) as spark:
        section(spark)


def chosen_sections(
    description: str, usual: Sequence[Callable[..., Any]], others: Sequence[Callable[..., Any]] = ()
) -> list[Callable[..., Any]]:
    """The sections that the command line names, or else the usual ones."""
    _quieten()
    sections = {section.__name__: section for section in (*usual, *others)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"all, or any of: {', '.join(sections)}")
    names = parser.parse_args().sections
    if unknown := set(names) - {"all", *sections}:
        parser.error(f"no section named {', '.join(unknown)}")
    return [sections[name] for name in (sections if "all" in names else names)] or list(usual)


def _quieten() -> None:
    logging.getLogger("nmfspark").setLevel(logging.WARNING)


def show(
    what: str,
    figure: float,
    detail: str = "",
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"≥ {at_least:g} {'met' if figure >= at_least else 'MISSED'}"
    elif at_most is not None:
        verdict = f"≤ {at_most:g} {'met' if figure <= at_most else 'MISSED'}"
    print(f"  {what:<58}{figure:>9.4g}  {verdict:<15}{detail}", flush=True)


def faster(what: str, ours: float, peer: float, at_least: float | None = None) -> None:
    show(f"{what}, × faster", peer / ours, f"{ours:.2f} s against {peer:.2f} s", at_least)


def slower(what: str, ours: float, floor: float, at_most: float | None = None) -> None:
    show(what, ours / floor, f"{ours:.2f} s against {floor:.2f} s", at_most=at_most)
