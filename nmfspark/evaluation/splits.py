"""The rows that are scored, and their division into folds."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from sklearn.model_selection import StratifiedGroupKFold

from nmfspark.blocks.matrix import Array, Arrays, cells_of, with_cells
from nmfspark.blocks.partitions import Merge, Partitions
from nmfspark.data.layout import FeatureLayout, RawBlock
from nmfspark.data.moments import Raw
from nmfspark.data.packing import PackedBlock
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.errors import InputError

FOLDS = 5
MIN_ROWS = 20
_PER_ROW = ("labels", "groups", "row_numbers", "weights")


def as_rows(
    values: Raw, absent: str, labels: Array | None = None, weights: Array | None = None
) -> RawBlock:
    return RawBlock(
        values, not np.isnan(cells_of(values)).any(), labels, absent=absent, weights=weights
    )


def are_numbers(labels: Array | None) -> bool:
    """Whether labels are a quantity to predict, and not class numbers."""
    return labels is not None and labels.dtype.kind == "f"


@dataclass(frozen=True, eq=False)
class SampledRows:
    """A sample of a table, in the user's units."""

    values: Raw
    labels: Array | None  # class numbers, or floats
    groups: Array | None  # a number for each subject
    row_numbers: Array  # in the table
    table_rows: int
    weights: Array | None = None  # all above 0

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, rows: Array) -> SampledRows:
        """`rows` are numbers, not a mask."""
        columns = {name: getattr(self, name) for name in _PER_ROW}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, values=self.values[rows, :], **taken)

    @property
    def classes(self) -> Array:
        """What folds are stratified by: the label's classes, or a quantity's fifths."""
        if are_numbers(self.labels):
            return np.asarray((stats.rankdata(self.labels, "min") - 1) * 5 // len(self), int)
        return np.zeros(len(self), int) if self.labels is None else self.labels

    def shuffled(self, seed: int) -> SampledRows:
        """In an order that depends only on the seed and the values, not on the partitioning."""
        random, values = np.random.default_rng(seed), self.values
        known = with_cells(values, np.nan_to_num(cells_of(values)))
        columns = [known @ random.random(values.shape[1]), self.weights, self.groups, self.labels]
        order = np.lexsort([column for column in columns if column is not None])
        return self[random.permutation(order)]

    def folds(self) -> Array:
        """Each row's fold. Folds are stratified by class, and a group is never split."""
        if len(self) < MIN_ROWS:
            raise InputError(
                f"Only {len(self)} row(s) can be scored, and an evaluation needs {MIN_ROWS}. "
                "Check the input, its filter and its label."
            )
        folds = np.empty(len(self), int)
        if self.groups is None:
            folds[np.argsort(self.classes, kind="stable")] = np.arange(len(self)) % FOLDS
            return folds
        # Numbered by first appearance, so that the shuffle decides between equal groups.
        _, first, members = np.unique(self.groups, return_index=True, return_inverse=True)
        if len(first) < 2:
            raise InputError("--group has one value, so no rows can be held out. Leave it out.")
        splitter = StratifiedGroupKFold(min(FOLDS, len(first)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a class may have fewer rows than there are folds
            for fold, (_, test) in enumerate(splitter.split(folds, self.classes, first[members])):
                folds[test] = fold
        return np.asarray(np.unique(folds, return_inverse=True)[1])  # skip any empty fold

    @contextmanager
    def table_without(self, layout: FeatureLayout, held_out: Array) -> Iterator[ScannedTable]:
        """The rest of these rows, as a table to fit in memory."""
        rest = self[np.flatnonzero(~held_out)]
        rows = as_rows(
            rest.values, layout.absent, rest.labels if layout.label else None, rest.weights
        )
        yield ScannedTable.in_memory(layout, [pack_with_stats(rows)])


def without_labels(table: ScannedTable) -> ScannedTable:
    """For a fit that should not depend on the label. Labels would change the rows it samples."""
    if table.layout.label is None:
        return table
    layout = replace(table.layout, label=None)
    return ScannedTable(_UnlabelledPartitions(table.partitions), layout, table.stats)


@dataclass(frozen=True)
class _UnlabelledPartitions:
    partitions: Partitions

    def run(self, summarise: Callable[[Iterator[PackedBlock]], Arrays], merge: Merge) -> Arrays:
        return self.partitions.run(
            lambda blocks: summarise(replace(block, labels=None) for block in blocks), merge
        )


def quotas(counts: Array, size: int) -> Array:
    """How many rows to sample of each class: its share, but at least one for every fold."""
    floor = np.minimum(counts, min(FOLDS, size // len(counts)))
    if counts.sum() <= size:
        return counts
    spare = np.cumsum(counts - floor) / (counts - floor).sum() * (size - floor.sum())
    return np.asarray(floor + np.diff(np.rint(spare), prepend=0).astype(int))
