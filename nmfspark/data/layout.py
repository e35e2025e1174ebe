"""Which columns become which features, and the conversion of Arrow batches to numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from nmfspark.blocks.matrix import Array, cells_of, dense, stored_where, with_data
from nmfspark.data.arrow import as_floats, as_matrix, as_text, map_entries
from nmfspark.data.columns import MAX_MASKED_VALUES, FeatureColumn, QualityCounts
from nmfspark.data.moments import Raw
from nmfspark.errors import InputError, quoted_list

ABSENT = ("zero", "missing")  # what a cell is if sparse rows do not store it
_MAX_CELLS = 3 << 20  # 24 MB of float64
_SPARSE_BELOW = 0.1  # share of stored cells; above it dense products are quicker


class Unseen(NamedTuple):
    """The cells of one column whose category or key is not among the features."""

    rows: Array
    features: pa.Array  # the names that they would have
    values: Array


@dataclass(frozen=True, eq=False)
class RawBlock:
    """Rows in the user's units, in float64."""

    values: Raw
    complete: bool
    labels: Array | None = None
    quality_counts: QualityCounts = field(default_factory=Counter)
    unseen: dict[int, Unseen] = field(default_factory=dict)  # by their column's first feature
    absent: str = "zero"
    weights: Array | None = None  # how many copies each row counts as in a fit; 1 if None

    def labelled(self, label: FeatureColumn, labels: Array) -> RawBlock:
        """With these values of `label`. As in the features, infinities are counted and blanked."""
        if not (infinite := np.isinf(labels)).any():
            return replace(self, labels=labels)
        counts = self.quality_counts + Counter({("infinite", label.column): int(infinite.sum())})
        return replace(self, labels=np.where(infinite, np.nan, labels), quality_counts=counts)


@dataclass(frozen=True)
class FeatureLayout:
    inputs: tuple[FeatureColumn, ...]
    label: FeatureColumn | None = None  # classes or a number, if the method learns from one
    absent: str = "zero"

    @cached_property
    def features(self) -> list[str]:
        return [feature for source in self.inputs for feature in source.features]

    @cached_property
    def categories(self) -> list[tuple[FeatureColumn, slice]]:
        """Each categorical column with the place of its features."""
        return [(source, span) for source, span in self.spans() if source.kind == "category"]

    @cached_property
    def width(self) -> int:
        return sum(source.width for source in self.inputs)

    @property
    def columns(self) -> list[str]:
        return [source.column for source in self.inputs]

    def spans(self) -> Iterator[tuple[FeatureColumn, slice]]:
        """Each input with the place of its features."""
        start = 0
        for source in self.inputs:
            yield source, slice(start, start + source.width)
            start += source.width

    def cells_per_row(self, batch: pa.RecordBatch) -> int:
        """About how many cells `read` stores for a row of `batch`."""
        masked = (s for s, _ in self.categories if s.width <= MAX_MASKED_VALUES)
        cells = len(self.inputs) + sum(source.width - 1 for source in masked)
        if len(self.inputs) == self.width:
            return cells
        unpacked = batch.nbytes // 8
        if widths := [s.width for s in self.inputs if s.kind in ("array", "vector")]:
            nulls = sum(c.null_count for c in batch.columns if pa.types.is_nested(c.type))
            unpacked += min(nulls, batch.num_rows) * sum(widths)  # a null is that many NaN
        return int(cells + unpacked // max(batch.num_rows, 1))

    def bounded_slices(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Parts of `batch`, none empty, that stay small when read: numbers widen to float64."""
        parts = -(-batch.num_rows * self.cells_per_row(batch) // _MAX_CELLS)
        step = max(-(-batch.num_rows // max(parts, 1)), 1)
        return (batch.slice(start, step) for start in range(0, batch.num_rows, step))

    def read(self, batch: pa.RecordBatch) -> RawBlock:
        """Take the features from `batch` by name."""
        quality_counts: QualityCounts = Counter()
        parts: list[Raw] = []
        for is_number, run in groupby(self.inputs, lambda source: source.kind == "number"):
            if is_number:
                parts.append(as_matrix(batch.select([source.column for source in run])))
            else:
                for source in run:
                    part = source.read(batch.column(source.column), quality_counts)
                    zeros_count = source.kind == "category" and self.absent == "missing"
                    parts.append(dense(part) if zeros_count else part)
        rows = self.checked(self._side_by_side(parts), quality_counts)
        if not rows.quality_counts:
            return rows
        unseen = {
            span.start: _unseen(source, batch.column(source.column))
            for source, span in self.spans()
            if quality_counts["unseen", source.column]
        }
        return replace(rows, unseen=unseen)

    def as_sparse(self, raw: Raw) -> sparse.csr_array:
        """The same cells in a sparse matrix, which stores zeros if an absent cell is missing."""
        if self.absent == "missing" and isinstance(raw, np.ndarray):
            return stored_where(raw, np.ones(raw.shape, bool))
        return sparse.csr_array(raw)

    def _side_by_side(self, parts: list[Raw]) -> Raw:
        if len(parts) == 1:
            return parts[0]
        stored = sum(part.size for part in parts)  # a sparse matrix's size is its stored cells
        all_dense = all(isinstance(part, np.ndarray) for part in parts)
        if all_dense or self._is_quicker_dense(stored, parts[0].shape[0]):
            return np.concatenate([dense(part).T for part in parts]).T
        return sparse.csr_array(sparse.hstack(list(map(self.as_sparse, parts)), format="csr"))

    def _is_quicker_dense(self, stored: int, rows: int) -> bool:
        return self.absent == "zero" and stored > _SPARSE_BELOW * rows * self.width

    def checked(self, raw: Raw, quality_counts: QualityCounts) -> RawBlock:
        """Count infinities and blank them, so that a scan can finish and report them all."""
        if isinstance(raw, sparse.csr_array) and self._is_quicker_dense(raw.nnz, raw.shape[0]):
            raw = raw.toarray()
        cells = cells_of(raw)
        if _all_finite(cells):
            return RawBlock(raw, True, quality_counts=+quality_counts, absent=self.absent)
        infinite = np.isinf(cells)
        if infinite.any():
            cells = np.where(infinite, np.nan, cells)
            if isinstance(raw, np.ndarray):
                raw, columns = cells, np.nonzero(infinite)[1]
            else:
                raw, columns = with_data(raw, cells), raw.indices[infinite]
            quality_counts.update(("infinite", self.features[column]) for column in columns)
        return RawBlock(raw, False, quality_counts=+quality_counts, absent=self.absent)

    def write(self, values: Array) -> list[pa.Array]:
        """One column per input, from rebuilt rows."""
        return [source.write(values[:, span]) for source, span in self.spans()]

    def raise_if_invalid(self, quality_counts: QualityCounts) -> None:
        """Raise for the invalid cells that no model can take."""
        if not quality_counts:
            return
        infinite = {
            name: count for (what, name), count in quality_counts.items() if what == "infinite"
        }
        if infinite:
            raise InputError(
                f"Infinity in {quoted_list(infinite)}: {sum(infinite.values()):,} cell(s). Replace "
                "them with null, which is left out of the fit, or filter those rows out."
            )
        for source in self.inputs:
            if count := quality_counts["ragged", source.column]:
                raise InputError(
                    f"Column {source.column!r} has {count:,} row(s) whose length is not "
                    f"{source.width}. Pad the arrays with null to one length, or filter them out."
                )


def _unseen(source: FeatureColumn, column: pa.Array) -> Unseen:
    rows, values, prefix = np.arange(len(column)), np.ones(len(column)), f"{source.column}="
    if source.kind == "entries":
        column, cells, lengths = map_entries(column)
        rows, values, prefix = np.repeat(rows, lengths), as_floats(cells), ""
    texts = as_text(column)
    unseen = (source.codes(column) < 0) & np.asarray(texts.is_valid()) & (values != 0)
    names = pc.binary_join_element_wise(prefix, texts.filter(pa.array(unseen)), "")
    return Unseen(rows[unseen], names, values[unseen])


def _all_finite(cells: Array) -> bool:
    """A finite sum of squares settles it in one quick pass. One that overflows proves nothing."""
    flat = cells.ravel(order="K")
    with np.errstate(all="ignore"):
        return bool(np.isfinite(flat @ flat) or np.isfinite(flat).all())
