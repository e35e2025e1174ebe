"""Time nmfspark beside its peers, in one run: `python -m benchmarks.speed [SECTION ...]`.

With no section it runs the headline ones; `all` takes half an hour and 35 GB of disk. Generated
tables are kept in NMFSPARK_SCRATCH (build/bench), and real ones are found in NMFSPARK_DATA.
"""

import argparse
import inspect
from contextlib import ExitStack

from threadpoolctl import threadpool_info

from benchmarks import fitting, jobs, shapes
from benchmarks.harness import features_of, generated
from nmfspark import Reducer
from nmfspark.spark.runtime.session import spark_session

HEADLINE = [
    fitting.growth,
    fitting.large,
    fitting.covtype,
    fitting.wider,
    fitting.epoch,
    fitting.pca,
    jobs.demo,
]
OTHERS = [
    *(fitting.small, fitting.transform),
    *(shapes.topics, shapes.bbc, shapes.incomplete, shapes.wide, shapes.methods),
    *(jobs.nightly, jobs.job, jobs.long_job, jobs.beyond_memory),
]
SECTIONS = {section.__name__: section for section in HEADLINE + OTHERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or any of: {', '.join(SECTIONS)}")
    names = parser.parse_args().sections
    chosen = [SECTIONS[name] for name in (SECTIONS if names == ["all"] else names)] or HEADLINE
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    print(f"BLAS: {blas['num_threads']} threads, {blas.get('architecture')} kernels")
    with ExitStack() as stack:
        spark = None
        for section in chosen:
            needs_spark = bool(inspect.signature(section).parameters)
            if needs_spark and spark is None:
                spark = stack.enter_context(spark_session("nmfspark benchmarks"))
                path = generated(20_000, 30, 6)  # start the JVM's compilers and Python's workers
                Reducer(k=2, inputCols=features_of(path)).fit(spark.read.parquet(str(path)))
            print(section.__doc__, flush=True)
            try:
                section(*[spark] * needs_spark)
            except FileNotFoundError as error:
                print(f"  skipped, for want of {error}. Set NMFSPARK_DATA.")


if __name__ == "__main__":
    main()
