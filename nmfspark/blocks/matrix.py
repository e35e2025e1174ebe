"""Dense and sparse rows behind one set of operations, so that methods are written once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The matrix `stored + fill`: a sparse matrix plus one row that is added to every row.

    Centring and folding a sparse table keep this form, so products cost only the non-zeros.
    It supports `X @ M`, `M @ X` and `X[rows]`. For XᵀM write `(M.T @ X).T`.
    """

    stored: sparse.csr_array  # rows × n
    fill: Array  # n

    __array_ufunc__ = None  # makes numpy leave `M @ X` to __rmatmul__

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape[0], len(self.fill)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.fill.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Array) -> SparseRows:
        return SparseRows(self.stored[rows, :], self.fill)

    def __matmul__(self, right: Array) -> Array:
        product: Array = self.stored @ right
        if self.fill.any():
            product += self.fill @ right
        return product

    def __rmatmul__(self, left: Array) -> Array:
        product: Array = (self.stored.T @ left.T).T
        if self.fill.any():
            product += np.multiply.outer(left.sum(axis=-1), self.fill)
        return product


@dataclass(frozen=True, eq=False)
class Unstored:
    """A mask that is true wherever `stored` has no entry. It costs no more than the entries."""

    stored: sparse.csr_array

    def sum(self, axis: int) -> Array:
        rows, width = self.stored.shape
        if axis == 0:
            return np.asarray(rows - np.bincount(self.stored.indices, minlength=width))
        return np.asarray(width - np.diff(self.stored.indptr))

    def __matmul__(self, column: Array) -> Array:
        return np.asarray(column.sum() - with_data(self.stored, np.ones(self.stored.nnz)) @ column)

    def toarray(self) -> Array:
        return np.asarray(~with_data(self.stored, np.ones(self.stored.nnz, bool)).toarray())


Matrix: TypeAlias = Array | SparseRows
Mask: TypeAlias = Array | sparse.csr_array  # or Unstored, for the methods that are Completing


def with_data(pattern: sparse.csr_array, data: Array) -> sparse.csr_array:
    """Other numbers in the stored positions of `pattern`, which shares its indices."""
    return sparse.csr_array((data, pattern.indices, pattern.indptr), shape=pattern.shape)


def cells_of(matrix: Array | sparse.csr_array) -> Array:
    """Every cell of a dense matrix, or the stored ones of a sparse matrix."""
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.data)


def with_cells(matrix: Array | sparse.csr_array, cells: Array) -> Array | sparse.csr_array:
    """A matrix of the same form, with other `cells_of`."""
    return cells if isinstance(matrix, np.ndarray) else with_data(matrix, cells)


def stored_where(values: Array, kept: Array) -> sparse.csr_array:
    """The cells of `values` that are `kept`, stored even if they are 0."""
    pattern = sparse.csr_array(kept)
    return with_data(pattern, values[kept])


def per_cell(pattern: sparse.csr_array, by_row: Array) -> Array:
    """For each stored cell, its row's entry in `by_row`."""
    return np.repeat(by_row, np.diff(pattern.indptr), axis=0)


def stored_products(pattern: sparse.csr_array, left: Array, right: Array) -> Array:
    """The entries of `left @ right` at the stored positions of `pattern`, and no others."""
    rows, columns = per_cell(pattern, np.arange(len(left))), pattern.indices
    return np.asarray(sum(code[rows] * part[columns] for code, part in zip(left.T, right)))


def dense(matrix: Matrix | Mask) -> Array:
    """The matrix as an ndarray. For wide sparse rows, call it on one tile at a time."""
    if isinstance(matrix, SparseRows):
        return np.asarray(matrix.stored.toarray() + matrix.fill)
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def as_float64(values: Matrix) -> Matrix:
    if isinstance(values, SparseRows):
        return SparseRows(values.stored.astype(np.float64), values.fill.astype(np.float64))
    return values.astype(np.float64, copy=False)


def elementwise(matrix: Matrix, function: Callable[[Array], Array]) -> Matrix:
    """Apply `function` to every cell, without densifying."""
    if not isinstance(matrix, SparseRows):
        return function(matrix)
    stored, fill = matrix.stored, function(matrix.fill)
    if not (matrix.fill.any() or fill.any()):
        return SparseRows(with_data(stored, function(stored.data)), fill)
    data = function(stored.data + matrix.fill[stored.indices]) - fill[stored.indices]
    return SparseRows(with_data(stored, data), fill)


def shifted(values: Matrix, origin: Array) -> Matrix:
    """Each row less `origin`, without densifying."""
    if isinstance(values, SparseRows):
        return SparseRows(values.stored, values.fill - origin)
    return np.asarray(values - origin)


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where they are 0."""
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values != 0))


def row_energy(matrix: Matrix) -> Array:
    """Each row's sum of squares."""
    if not isinstance(matrix, SparseRows):
        return np.asarray(np.einsum("ij,ij->i", matrix, matrix))
    return elementwise(matrix, np.square) @ np.ones(matrix.shape[1], matrix.dtype)


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """Rows of one table, one matrix under the other: sparse if any of them is."""
    fill = next((part.fill for part in matrices if isinstance(part, SparseRows)), None)
    if fill is None:
        return np.concatenate([dense(part) for part in matrices])
    parts = [
        part.stored if isinstance(part, SparseRows) else sparse.csr_array(part - fill)
        for part in matrices
    ]
    return SparseRows(sparse.csr_array(sparse.vstack(parts, format="csr")), fill)


def prefixed(group: str, arrays: Arrays) -> Arrays:
    return {f"{group}.{name}": array for name, array in arrays.items()}


def unprefixed(group: str, arrays: Arrays) -> Arrays:
    start = f"{group}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def csr_to_arrays(name: str, matrix: sparse.csr_array) -> Arrays:
    return {
        name: matrix.data,
        f"{name}.indices": matrix.indices,
        f"{name}.indptr": matrix.indptr,
    }


def matrix_to_arrays(matrix: Array | sparse.csr_array) -> Arrays:
    if isinstance(matrix, np.ndarray):
        return {"dense": matrix}
    return csr_to_arrays("sparse", matrix) | {"width": np.array(matrix.shape[1])}


def matrix_from_arrays(arrays: Arrays) -> Array | sparse.csr_array:
    if "dense" in arrays:
        return arrays["dense"]
    return csr_from_arrays("sparse", arrays, int(arrays["width"]))


def csr_from_arrays(name: str, arrays: Arrays, width: int) -> sparse.csr_array:
    indptr = arrays[f"{name}.indptr"]
    parts = (arrays[name], arrays[f"{name}.indices"], indptr)
    return sparse.csr_array(parts, shape=(len(indptr) - 1, width))
