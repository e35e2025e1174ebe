"""What executors do with batches whose columns are file, start, line, and the folders' values."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nmfspark.errors import InputError, quoted_list
from nmfspark.spark.runtime.arrow_types import Batches
from nmfspark.spark.sources.cells import MISSING, ColumnStats, decimal_mark, values_of
from nmfspark.spark.sources.csv.layout import CsvLayout, column_names, fields_of
from nmfspark.spark.sources.csv.rows import FIELD_END, LINE_BREAK, LineRange, decoded

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)


class NeedsWholeFiles(InputError):
    """Bad input, unless it only comes from Spark's having cut a file between two tasks."""


class FileStats(NamedTuple):
    columns: list[ColumnStats]
    totals: list[tuple[str, dict[str, str]]]  # the place and cells of last rows labelled Total


def table_schema(
    stats: FileStats,
    layout: CsvLayout,
    decimal: str | None,
    is_text: Callable[[str], bool] = lambda name: False,
) -> tuple[pa.Schema, str]:
    """The columns' types and the decimal mark. Columns with no name and no cells are dropped."""
    decimal = decimal or decimal_mark(stats.columns, layout.dialect.delimiter)
    used = [c for c in stats.columns if c.counts or c.name not in layout.unnamed]
    types = {c.name: pa.string() if is_text(c.name) else c.type(decimal) for c in used}
    return pa.schema(types), decimal


class _Chunk(NamedTuple):
    piece: LineRange
    folders: dict[str, pa.Scalar]
    names: list[str]  # in this file's order
    lines: tuple[int, ...]
    rows: tuple[str, ...]

    def place(self, row: int) -> str:
        return self.piece.place(self.lines[row])

    def parse(self, types: dict[str, pa.DataType], **options: Any) -> pa.Table:
        """The rows as a table, in which the columns without a type are text."""
        if "" in self.rows:
            raise NeedsWholeFiles(
                f"Cannot split the row on {self.place(self.rows.index(''))}. Close each quoted "
                "field just before the separator, and double any quote inside it."
            )
        data, types = "\n".join(self.rows).encode(), dict.fromkeys(self.names, pa.string()) | types
        try:
            return csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self.names
                ),
                csv.ParseOptions(delimiter=FIELD_END, quote_char=False),
                csv.ConvertOptions(column_types=types, null_values=MISSING, **options),
            ).combine_chunks()
        except pa.ArrowInvalid:
            for i, row in enumerate(self.rows):
                if (width := row.count(FIELD_END) + 1) != len(self.names):
                    raise InputError(
                        f"The table has {len(self.names):,} columns, but {self.place(i)} has "
                        f"{width:,}. Correct that row, or give --separator or --header-row."
                    ) from None
            raise


class Parser(NamedTuple):
    layout: CsvLayout
    encoding: str | None
    whole_files: bool = False  # whether each file is known to come in one piece

    def stats_of(self, batches: Batches, verbatim: Sequence[bool]) -> FileStats:
        columns, last = list(map(ColumnStats, self.layout.names, verbatim)), {}
        for chunk in self._chunks(batches):
            table = chunk.parse({}, strings_can_be_null=True)
            for column in columns:
                column.add(table[column.name].chunk(0), chunk.place)
            last[chunk.piece] = chunk.place(-1), dict(zip(chunk.names, fields_of(chunk.rows[-1])))
        totals = [
            (at, row) for at, row in last.values() if any(map(_TOTAL.fullmatch, row.values()))
        ]
        return FileStats(columns, totals)

    def convert(self, batches: Batches, schema: pa.Schema, decimal: str) -> Batches:
        """The columns of `schema`, and then those of the folders' names."""
        numbers = {c.name: c.type for c in schema if c.type in (pa.int64(), pa.float64())}
        for chunk in self._chunks(batches):
            try:
                table = chunk.parse(numbers, decimal_point=decimal)
            except pa.ArrowInvalid:  # pyarrow does not read 1,234.5, so all come as text
                table = chunk.parse({})
            columns = {name: table[name].chunk(0) for name in schema.names}
            for (name, cells), to in zip(columns.items(), schema.types):
                if cells.type == pa.string():
                    text = pc.replace_substring(cells, LINE_BREAK, "\n")
                    columns[name] = values_of(text, to, decimal)
            columns |= {name: pa.repeat(value, len(table)) for name, value in chunk.folders.items()}
            yield pa.RecordBatch.from_pydict(columns)

    def _chunks(self, batches: Batches) -> Iterator[_Chunk]:
        most_rows = min(1 + 2_000_000 // len(self.layout.names), 10_000)
        for (piece, folders), runs in groupby(_runs(batches), lambda run: run[:2]):
            lines = (line for run in runs for line in run[2].to_numpy(zero_copy_only=False))
            header_row, names = 0 if piece.start else self.layout.header_row, self.layout.names
            rows = self.layout.dialect.rows(decoded(lines, self.encoding, piece), header_row)
            if header_row and (header := next(rows, None)):
                names = self._names_in(header[1], piece)
            while some := list(islice(rows, most_rows)):
                yield _Chunk(piece, folders, names, *zip(*some))

    def _names_in(self, header: str, piece: LineRange) -> list[str]:
        """The layout's names, in the order of one file's header."""
        known, given = (
            {name.lower(): name for name in self.layout.names},
            fields_of(header.rstrip()),
        )
        own = column_names(given + [""] * (len(known) - len(given)), piece)
        names = [known.get(name.lower(), name) for name in own]
        if lacks := sorted(set(known.values()) - set(names)):
            lacks = [f"lacks {quoted_list(lacks)}"]
        if adds := [name for name in names[: len(given)] if name.lower() not in known]:
            adds = [f"adds {quoted_list(adds)}"]
        if lacks or adds:
            raise InputError(
                f"The files have different columns: the header of {piece.name} "
                f"{' and '.join(lacks + adds)}. Give them the same, or choose some with a glob."
            )
        if names != self.layout.names and not self.whole_files:
            raise NeedsWholeFiles("Only the first piece of a file has its order of columns.")
        return names


def _runs(batches: Batches) -> Iterator[tuple[LineRange, dict[str, pa.Scalar], pa.Array]]:
    """The lines, cut wherever the piece changes, with the values of that piece's folders."""
    for batch in filter(len, batches):
        changes = pc.or_(*(pc.not_equal(column[1:], column[:-1]) for column in batch.columns[:2]))
        for begin, end in pairwise([0, *np.flatnonzero(changes) + 1, len(batch)]):
            piece = LineRange(batch[0][begin].as_py(), batch[1][begin].as_py())
            folders = {name: batch[name][begin] for name in batch.schema.names[3:]}
            yield piece, folders, batch[2][begin:end]
