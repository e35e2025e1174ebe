"""The suite's tables, as Parquet files with an `id`. Generated dense ones have 10⁸ cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import StructType
from scipy import sparse

from benchmarks.harness import DATA, SCRATCH, emptied, low_rank, values_of, write_parts

_TERMS, _TOPICS, _DOCUMENTS, _FILES = 50_000, 20, 1_000_000, 4
_WORDS = 58  # draws for each document, which leave about 50 distinct words


@dataclass(frozen=True)
class Table:
    name: str
    shape: str
    k: int
    parts: Callable[[np.random.Generator], Iterator[pa.Table]]

    @property
    def path(self) -> Path:
        return SCRATCH / "suite" / self.name

    def write(self, seed: int) -> None:
        write_parts(emptied(f"suite/{self.name}"), self.parts(np.random.default_rng(seed)))

    def values(self) -> np.ndarray | sparse.csr_array:
        if self.parts is not _documents:
            return values_of(self.path)
        _, _, indices, counts = pq.read_table(self.path)["v"].combine_chunks().flatten()
        arrays = map(np.asarray, (counts.values, indices.values, indices.offsets))
        return sparse.csr_array(tuple(arrays), (len(indices), _TERMS))


def _skewed(random: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Amounts with long tails: rows differ in size by a log-normal factor."""
    return np.square(values) * random.lognormal(0, 1, (len(values), 1))


def _with_gaps(random: np.random.Generator, values: np.ndarray) -> np.ndarray:
    return np.where(random.random(values.shape) < 0.1, np.nan, values)


def _documents(random: np.random.Generator) -> Iterator[pa.Table]:
    """Counts of words, drawn from two topics for each document, as Spark ML's sparse vectors."""
    zipf, rows = 1 / np.arange(1, _TERMS + 1), _DOCUMENTS // _FILES
    topics = [random.permutation(_TERMS).astype(np.int32) for _ in range(_TOPICS)]
    for _ in range(_FILES):
        pair = random.integers(_TOPICS, size=(rows, 2))
        topic = np.where(random.random((rows, _WORDS)) < 0.8, pair[:, :1], pair[:, 1:])
        words = np.stack(topics)[topic, random.choice(_TERMS, topic.shape, p=zipf / zipf.sum())]
        cells = np.repeat(np.arange(rows, dtype=np.int32), _WORDS), words.ravel()
        counts = sparse.csr_array((np.ones(words.size), cells), (rows, _TERMS))
        lists = partial(pa.ListArray.from_arrays, counts.indptr.astype(np.int32))
        sizes = np.zeros(rows, np.int8), np.full(rows, _TERMS, np.int32)
        fields = [*sizes, lists(counts.indices), lists(counts.data)]
        vectors = pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"])
        # Spark knows a vector column by the schema that it keeps in the file's metadata.
        schema = StructType().add("id", "long").add("v", VectorUDT()).json()
        yield pa.table(
            {"v": vectors}, metadata={"org.apache.spark.sql.parquet.row.metadata": schema}
        )


def _covtype(_: np.random.Generator) -> Iterator[pa.Table]:
    table = pq.read_table(DATA / "covtype.parquet").drop(["Cover_Type"]).replace_schema_metadata()
    step = -(-len(table) // _FILES)
    return (table.slice(start, step) for start in range(0, len(table), step))


SUITE = [
    Table("tall", "1,000,000 × 100", 20, partial(low_rank, 1_000_000, 100, 20)),
    Table("narrow", "5,000,000 × 20", 5, partial(low_rank, 5_000_000, 20, 5)),
    Table("broad", "250,000 × 400", 30, partial(low_rank, 250_000, 400, 30)),
    Table("wide", "20,000 × 5,000", 20, partial(low_rank, 20_000, 5_000, 20)),
    Table("sparse", "1,000,000 × 50,000", 20, _documents),
    Table("skewed", "1,000,000 × 100", 20, partial(low_rank, 1_000_000, 100, 20, change=_skewed)),
    Table(
        "incomplete", "1,000,000 × 100", 20, partial(low_rank, 10**6, 100, 20, change=_with_gaps)
    ),
    Table("covtype", "581,012 × 54", 12, _covtype),
]
