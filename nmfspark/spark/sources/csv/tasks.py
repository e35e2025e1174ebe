"""What executors do with batches of lines: find headers, survey the cells, and convert them.

A batch has the columns file, start and line, then any that the folder's partitioning adds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmfspark.errors import InputError, quoted_list
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.sources.csv.cells import trimmed, values_of
from nmfspark.spark.sources.csv.inference import Survey
from nmfspark.spark.sources.csv.layout import CsvLayout, column_names
from nmfspark.spark.sources.csv.records import LineRange, chunks, decoded, records

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Parser:
    layout: CsvLayout
    encoding: str
    # By file, where each of the layout's columns is, for files that order them differently.
    orders: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def header_orders(self, batches: Batches) -> dict[str, tuple[int, ...]]:
        """The `orders` of the files that start in these batches."""
        orders = {}
        for piece, lines, _ in self._pieces(batches):
            rows = records(lines, self.layout.dialect, piece, self.layout.header_row - 1)
            for _, header in rows:
                order = self._order(header, piece)
                if order != tuple(range(len(order))):
                    orders[piece.file] = order
                break
        return orders

    def survey(self, batches: Batches, kept: np.ndarray) -> Survey:
        survey = Survey(kept)
        for piece, lines, _ in self._pieces(batches):
            last = None
            for numbers, cells in self._cells(lines, piece):
                survey.add(cells, numbers, piece)
                last = piece.place(numbers[-1]), cells[-len(kept) :].to_pylist()
            if last and any(map(_TOTAL.fullmatch, last[1])):
                survey.totals_row = last
        return survey

    def convert(
        self, batches: Batches, schema: pa.Schema, decimal: str
    ) -> Iterator[pa.RecordBatch]:
        """The table. Columns of `schema` that the files lack come from their folders' names."""
        position = {name: i for i, name in enumerate(self.layout.names)}
        by_type = defaultdict(list)
        for column in schema:
            if column.name in position:
                by_type[column.type].append(column.name)
        for piece, lines, first_row in self._pieces(batches):
            for numbers, cells in self._cells(lines, piece):
                rows = len(numbers)
                repeated = first_row.take(np.zeros(rows, int))
                columns = dict(zip(repeated.schema.names, repeated.columns))
                for to, names in by_type.items():  # one conversion for all columns of a type
                    at = np.add.outer([position[n] for n in names], np.arange(rows) * len(position))
                    values = values_of(cells.take(at.ravel()), to, decimal)
                    columns |= {name: values.slice(i * rows, rows) for i, name in enumerate(names)}
                yield pa.RecordBatch.from_arrays([columns[n] for n in schema.names], schema.names)

    def _pieces(
        self, batches: Batches
    ) -> Iterator[tuple[LineRange, Iterator[str], pa.RecordBatch]]:
        """Each piece of a file, with its lines and one row of its partition columns."""
        for piece, group in groupby(_runs(batches), key=lambda run: run[0]):
            runs = (batch for _, batch in group)
            first = next(runs)
            lines = chain.from_iterable(b.column(2).to_pylist() for b in chain([first], runs))
            partition = first.select(range(3, first.num_columns)).slice(0, 1)
            yield piece, decoded(lines, self.encoding, piece), partition

    def _cells(
        self, lines: Iterator[str], piece: LineRange
    ) -> Iterator[tuple[list[int], pa.Array]]:
        """Chunks of data rows: their line numbers, and their cells in the layout's order."""
        has_header = piece.start == 0 and self.layout.header_row > 0
        skip = self.layout.header_row - 1 if has_header else 0
        rows = records(lines, self.layout.dialect, piece, skip)
        if has_header:
            next(rows, None)
        width = len(self.layout.names)
        order = self.orders.get(piece.file)
        for numbers, fields in chunks(rows, width, piece):
            cells = trimmed(fields)
            if order is not None:
                cells = cells.take(np.add.outer(np.arange(len(numbers)) * width, order).ravel())
            yield numbers, cells

    def _order(self, header: list[str], piece: LineRange) -> tuple[int, ...]:
        wanted = self.layout.names
        while header and not header[-1].strip():
            header = header[:-1]
        names = column_names(header + [""] * (len(wanted) - len(header)), piece)
        position = {name.lower(): i for i, name in enumerate(names)}
        known = {name.lower() for name in wanted}
        lacks = [name for name in wanted if name.lower() not in position]
        adds = [name for name in names[: len(header)] if name.lower() not in known]
        if lacks or adds:
            faults = [
                f"{verb} {quoted_list(n)}" for verb, n in (("lacks", lacks), ("adds", adds)) if n
            ]
            raise InputError(
                f"The files have different columns: the header of {piece.name} "
                f"{' and '.join(faults)}. Give them the same columns, or choose some with a glob."
            )
        return tuple(position[name.lower()] for name in wanted)


def _runs(batches: Batches) -> Iterator[tuple[LineRange, pa.RecordBatch]]:
    """The batches, cut wherever the piece changes."""
    for batch in batches:
        if batch.num_rows == 0:
            continue
        files, starts = batch.column(0), batch.column(1)
        changes = pc.or_(pc.not_equal(files[1:], files[:-1]), pc.not_equal(starts[1:], starts[:-1]))
        cuts = [0, *(np.flatnonzero(changes.to_numpy(zero_copy_only=False)) + 1), batch.num_rows]
        for begin, end in pairwise(cuts):
            yield LineRange(files[begin].as_py(), starts[begin].as_py()), batch[begin:end]
