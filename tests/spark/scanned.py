"""Tables to scan, and what a scan gives."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import types as T

from nmfspark.spark.runtime.settings import temporary_conf
from nmfspark.spark.scan.plan import plan_scan


def batches_of(scan):
    """Every batch as the tasks saw it, in partition order and then batch order."""

    def ship(batches):
        for batch in batches:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            row = {"task": [TaskContext.get().partitionId()], "ipc": [sink.getvalue().to_pybytes()]}
            yield pa.RecordBatch.from_pydict(row)

    with scan.tuned():
        shipped = scan.map(ship, "task long, ipc binary").collect()
    shipped.sort(key=lambda row: row.task)
    batches = [pa.ipc.open_stream(bytes(row.ipc)).read_next_batch() for row in shipped]
    assert all(batch.schema == scan.schema for batch in batches)
    return batches


def table_of(scan):
    return pa.Table.from_batches(batches_of(scan), scan.schema)


def write_arrow(path, columns, **options):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return str(path)


def every_type(spark):
    schema = T._parse_datatype_string(
        "id long, flag boolean, tiny byte, single float, money decimal(9,2), huge decimal(30,4), "
        "text string, raw binary, day date, moment timestamp, wall timestamp_ntz, list array<float>"
    ).add("vector", VectorUDT())
    old, new = dt.datetime(1500, 3, 1, 1, 2, 3, 456789), dt.datetime(2024, 2, 29, 23, 59)
    sparse, dense = Vectors.sparse(9, [1, 7], [0.5, 2.0]), Vectors.dense([1.0, 2.0])
    money, huge = Decimal("-1.25"), Decimal(10**25)
    rows = [
        (1, True, -3, 0.5, money, huge, "é", b"\0", old.date(), old, old, [1.0, None], sparse),
        (2, *[None] * 12),
        (2**53 + 1, False, 7, -1.0, money, huge, "", b"", new.date(), new, new, [], dense),
    ]
    return spark.createDataFrame(rows, schema)


def ordinary(df, columns):
    with temporary_conf(df.sparkSession, {"spark.sql.files.ignoreMissingFiles": True}):
        scan = plan_scan(df, columns)
    assert not scan.direct
    return scan


def read_both_ways(df, columns=None):
    """The rows by the direct path, sorted by the first column, having matched the ordinary's."""
    columns = columns or df.columns
    scan = plan_scan(df, columns)
    assert scan.direct, scan.reason
    ours, sparks = (
        table.take(pa.compute.sort_indices(table.column(0)))
        for table in (table_of(scan), table_of(ordinary(df, columns)))
    )
    assert ours.schema.names == columns
    assert ours.equals(sparks)
    return ours.to_pydict()
