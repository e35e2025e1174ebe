"""The rule by which `--categorical auto` tells a category from an id or free text."""

from __future__ import annotations

from dataclasses import dataclass, field

import pyarrow as pa

from nmfspark.data.arrow import as_text

MAX_FEW_VALUES = 100


@dataclass
class TextValues:
    """A text column's distinct values and filled cells, counted until the values are too many."""

    values: set[str] = field(default_factory=set)
    cells: int = 0
    too_many: bool = False

    def add(self, column: pa.Array) -> None:
        if self.too_many:
            return
        self.cells += len(column) - column.null_count
        distinct = as_text(column).unique().drop_null()
        self.values.update(distinct[: MAX_FEW_VALUES + 1].to_pylist())
        if len(self.values) > MAX_FEW_VALUES:
            self.values, self.too_many = set(), True

    @property
    def are_few(self) -> bool:
        """Values must also repeat, or the ids of a small table, and rare remarks, would pass."""
        return not self.too_many and 0 < len(self.values) <= min(MAX_FEW_VALUES, self.cells / 2)
