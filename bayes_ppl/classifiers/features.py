"""A DataFrame, an array or a sparse matrix behind one interface, without copying it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.tables import as_frame, cell_error, find_column, numbers

type Names = Sequence[Hashable]
type Matrix = Array | sparse.csr_array


@dataclass(frozen=True)
class Features:
    """Rows and columns of ``X``. An array holds numbers or booleans; all else is a DataFrame."""

    data: Any
    #: A DataFrame's column names, or else positions. A range keeps a million columns cheap.
    names: Names
    #: Row labels, for errors and results.
    rows: Any

    @classmethod
    def of(cls, X: Any) -> Self:
        """Wrap whatever scikit-learn or pandas would call a table."""
        if isinstance(X, Mapping) and not sparse.issparse(X):
            X = as_frame(X)
        elif hasattr(X, "to_pandas"):
            X = X.to_pandas()
        if not isinstance(X, pd.DataFrame):
            X = _as_matrix(X)
            if X.dtype.kind in "biuf":
                return cls(X, range(X.shape[1]), range(X.shape[0]))
            return cls(pd.DataFrame(X), range(X.shape[1]), range(X.shape[0]))
        if not X.columns.is_unique:
            raise InputError(f"More than one column is called {X.columns[X.columns.duplicated()][0]!r}.")
        return cls(X, tuple(X.columns.tolist()), X.index)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.data, pd.DataFrame)

    def row_cells(self, names: Names, keeps_sparse: bool) -> float:
        """How many numbers it takes to work on one row of some columns."""
        if keeps_sparse and sparse.issparse(self.data):
            return self.data.nnz / max(len(self), 1)
        return len(names)

    def matched_to(self, names: Names) -> "Features":
        """The columns that a classifier was fitted on: by name where both have names, else by position."""
        if self.names == names:
            return self
        if isinstance(self.names, range) or isinstance(names, range):
            if len(self.names) != len(names):
                raise InputError(
                    f"X has {len(self.names)} features, but NaiveBayes is expecting {len(names)} "
                    "features as input."
                )
            return Features(self.data, names, self.rows)
        present = set(self.names)
        found = [name if name in present else find_column(present.difference(names), name) for name in names]
        if absent := [name for name, match in zip(names, found, strict=True) if match is None]:
            raise InputError(
                f"X lacks columns that the classifier was fitted on: {', '.join(map(repr, absent[:10]))}. "
                "A column whose values are unknown can be given as NaN."
            )
        return Features(self.select(found).data, names, self.rows)

    def select(self, names: Names) -> "Features":
        """Some of the columns."""
        if names == self.names:
            return self
        if isinstance(self.names, range):
            positions = list(names)
        else:
            position_of = {name: position for position, name in enumerate(self.names)}
            positions = [position_of[name] for name in names]
        data = self.data.take(positions, axis=1) if self.is_frame else self.data[:, positions]
        return Features(data, names, self.rows)

    def take(self, rows: slice | Array) -> "Features":
        """Some of the rows."""
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        labels = self.rows[rows] if isinstance(rows, slice) else pd.Index(self.rows)[rows]
        return Features(self.data.iloc[rows] if self.is_frame else self.data[rows], self.names, labels)

    def columns(self) -> Iterator[Any]:
        """Each column, as a Series or a vector."""
        if self.is_frame:
            return (column for _, column in self.data.items())
        return iter(dense(self.data).T)

    def plain(self) -> Array | None:
        """The cells as they are stored, if they all have one NumPy number type."""
        if not self.is_frame:
            return dense(self.data)
        dtype, *others = set(self.data.dtypes)
        is_plain = not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return self.data.to_numpy() if is_plain else None

    def numbers(self) -> Matrix:
        """The cells as finite float64, with NaN for gaps; sparse if they are stored so."""
        if self.is_frame:
            values = self._frame_numbers()
        elif sparse.issparse(self.data) and not self.data.has_canonical_format:
            values = self.data.astype(float)
            values.sum_duplicates()
        else:
            values = self.data.astype(float, copy=False)
        self.refuse(values, np.isinf(stored(values)), "is not finite")
        return values

    def _frame_numbers(self) -> Array:
        kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(self.data.dtypes)}
        if kinds <= set("biuf"):
            return self.data.to_numpy(float)
        values = np.empty(self.data.shape, order="F")
        for position, (name, column) in enumerate(zip(self.names, self.columns(), strict=True)):
            if column.dtype.kind in "biuf":
                values[:, position] = column.to_numpy(float, na_value=np.nan)
            else:
                table = pd.DataFrame({name: column.set_axis(self.rows)})
                table.attrs = self.data.attrs
                values[:, position] = numbers(table, name, missing=True)
        return values

    def refuse(self, values: Matrix, bad: Array, problem: str) -> None:
        """Name the first of the stored cells of ``values`` that ``bad`` marks, if it marks any."""
        if not bad.any():
            return
        marks = with_stored(values, bad)
        position = marks.nonzero()[1][0]
        name, cells = self.names[position], dense(values[:, [position]])[:, 0]
        table = {name: pd.Series(cells, index=self.rows)}
        raise cell_error(table, name, dense(marks[:, [position]])[:, 0], problem)


def _as_matrix(X: Any) -> Matrix:
    if np.ma.isMaskedArray(X):
        X = np.where(
            np.ma.getmaskarray(X), np.nan, X.data if X.dtype.kind in "iuf" else X.data.astype(object)
        )
    elif isinstance(X, list | tuple):
        # NumPy would turn rows of numbers and text into text alone.
        cells = np.asarray(X)
        X = np.asarray(X, dtype=object) if cells.dtype.kind in "US" else cells
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
        return X
    X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    return sparse.csr_array(X) if sparse.issparse(X) else X


def dense(values: Any) -> Array:
    """A matrix as an array."""
    return values.toarray() if sparse.issparse(values) else values


def stored(values: Any) -> Array:
    """The cells that a matrix stores: all of a dense one, and those of a sparse one that are not zero."""
    return values.data if sparse.issparse(values) else values


def with_stored(values: Any, cells: Array) -> Matrix:
    """A matrix like ``values`` that stores ``cells``."""
    if sparse.issparse(values):
        return sparse.csr_array((cells, values.indices, values.indptr), shape=values.shape)
    return cells


def without_gaps(values: Matrix) -> Matrix:
    """The matrix with zero for NaN; the same object if it holds none."""
    gaps = np.isnan(stored(values))
    return with_stored(values, np.where(gaps, 0.0, stored(values))) if gaps.any() else values
