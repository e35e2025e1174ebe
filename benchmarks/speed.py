"""Time nmfspark beside its peers, in one run: `python -m benchmarks.speed [SECTION ...]`.

With no section it runs all but the two largest, which need 40 GB of disk. Generated tables are kept
in NMFSPARK_SCRATCH (build/bench), and real ones are found in NMFSPARK_DATA.
"""

import inspect
from contextlib import ExitStack

from threadpoolctl import threadpool_info

from benchmarks import (
    families,
    fitting,
    interfaces,
    jobs,
    on_cluster,
    reading,
    scoring,
    serving,
    shapes,
    sql,
    suite,
)
from benchmarks.harness import chosen_sections, generated, warm_up
from nmfspark.spark.runtime.session import spark_session

USUAL = [
    *(suite.suite, on_cluster.cluster_jobs, fitting.growth, fitting.small, fitting.epoch),
    *(fitting.pca, scoring.transform, scoring.nightly, sql.sql, sql.spark_sql, serving.one_row),
    *(shapes.bbc, shapes.incomplete, interfaces.interfaces, families.methods, reading.csv),
    *(jobs.evaluation, jobs.demo, jobs.job),
]
LARGEST = [jobs.long_job, jobs.beyond_memory]


def main() -> None:
    chosen = chosen_sections(__doc__, USUAL, LARGEST)
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    print(f"BLAS: {blas['num_threads']} threads, {blas.get('architecture')} kernels")
    with ExitStack() as stack:
        spark = None
        for section in chosen:
            needs_spark = bool(inspect.signature(section).parameters)
            if needs_spark and spark is None:
                spark = stack.enter_context(spark_session("nmfspark benchmarks"))
                warm_up(spark.read.parquet(str(generated(20_000, 30, 6))))
            print(section.__doc__, flush=True)
            try:
                section(*[spark] * needs_spark)
            except FileNotFoundError as error:
                print(f"  skipped, for want of {error}. Set NMFSPARK_DATA.")


if __name__ == "__main__":
    main()
