"""A DataFrame, an array or a sparse matrix behind one interface, without copying it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.matrices import Matrix, canonical, dense, row_slice, stored, with_stored
from bayes_ppl.errors import InputError, listed_names
from bayes_ppl.tables import as_frame, cell_error, find_column, is_chunked, numbers

type FeatureNames = Sequence[Any]

# A block has at least the rows of a table this wide: columns that are stored apart are visited one by one,
# which very few rows would not repay.
_WIDEST_ROW = 512


@dataclass(frozen=True)
class Features:
    """The rows and columns of ``X``."""

    #: A matrix of numbers or booleans, or else a list of columns, each a NumPy or pandas array.
    #: Slicing those costs far less than slicing a DataFrame, and is safe on threads.
    data: Any
    #: A DataFrame's column names, or else positions. A range keeps a million columns cheap.
    names: FeatureNames
    #: Row labels, for errors and results.
    rows: Any
    #: A DataFrame's ``attrs``, which say how a file wrote its numbers.
    attrs: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Any) -> Self:
        """Wrap whatever scikit-learn or pandas would call a table."""
        if comes_in_chunks(X):
            raise InputError("This needs one table in memory; only fit and the predict methods take chunks.")
        if _is_record(X):
            X = pd.DataFrame([X])
        elif _is_records(X):
            X = pd.DataFrame(X)
        elif isinstance(X, Mapping) and not sparse.issparse(X):
            X = as_frame(X)
        elif hasattr(X, "to_pandas"):
            X = X.to_pandas()
        if not isinstance(X, pd.DataFrame):
            X = _as_matrix(X)
            return cls(X if _is_plain(X.dtype) else list(X.T), range(X.shape[1]), range(X.shape[0]))
        if not X.columns.is_unique:
            raise InputError(f"More than one column is called {X.columns[X.columns.duplicated()][0]!r}.")
        return cls(_contents(X), tuple(X.columns.tolist()), X.index, X.attrs)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_matrix(self) -> bool:
        return not isinstance(self.data, list)

    def row_cells(self, names: FeatureNames, keeps_sparse: bool) -> float:
        """How many numbers it takes to work on one row of some columns."""
        if keeps_sparse and sparse.issparse(self.data):
            return self.data.nnz / max(len(self), 1)
        return len(names) if self.is_matrix else min(len(names), _WIDEST_ROW)

    def matched_to(self, names: FeatureNames) -> "Features":
        """The columns that a classifier was fitted on: by name where both have names, else by position."""
        if self.names == names:
            return self
        if isinstance(self.names, range) or isinstance(names, range):
            if len(self.names) != len(names):
                raise InputError(
                    f"X has {len(self.names)} features, but NaiveBayes is expecting {len(names)} "
                    "features as input."
                )
            return replace(self, names=names)
        present = set(self.names)
        spare = present.difference(names)
        found = [name if name in present else find_column(spare, name) for name in names]
        if absent := [name for name, match in zip(names, found, strict=True) if match is None]:
            raise InputError(
                f"X lacks columns that the classifier was fitted on: {listed_names(absent)}. "
                "A column whose values are unknown can be given as NaN."
            )
        # As a list of columns, an array is put in order without a copy.
        by_column = replace(self, data=list(self.columns()))
        return replace(by_column.select(tuple(found)), names=names)

    def select(self, names: FeatureNames) -> "Features":
        """Some of the columns."""
        if names == self.names:
            return self
        if isinstance(self.names, range):
            positions: list[Any] = list(names)
        else:
            position_of = {name: position for position, name in enumerate(self.names)}
            positions = [position_of[name] for name in names]
        data = self.data[:, positions] if self.is_matrix else [self.data[each] for each in positions]
        return replace(self, data=data, names=names)

    def take(self, rows: slice | Array) -> "Features":
        """Some of the rows."""
        if not isinstance(rows, slice):
            data = self.data[rows] if self.is_matrix else [column[rows] for column in self.data]
            return replace(self, data=data, rows=pd.Index(self.rows)[rows])
        if rows.start == 0 and rows.stop >= len(self):
            return self
        data = row_slice(self.data, rows) if self.is_matrix else [column[rows] for column in self.data]
        return replace(self, data=data, rows=self.rows[rows])

    def columns(self) -> Sequence[Any]:
        """Each column, as a NumPy or pandas array."""
        return list(dense(self.data).T) if self.is_matrix else self.data

    def numbers(self, raw: bool = False) -> Matrix:
        """The cells as finite float64, with NaN for gaps; sparse if they are stored so.

        ``raw`` leaves infinities, and sparse cells that are stored in parts, to the caller.
        """
        if not self.is_matrix:
            values = np.empty((len(self), len(self.names)), order="F")
            for position, (name, column) in enumerate(zip(self.names, self.data, strict=True)):
                values[:, position] = self._column_numbers(name, column)
        else:
            values = with_stored(self.data, stored(self.data).astype(float, copy=False))
        if not raw:
            values = canonical(values)
            self.refuse(values, np.isinf(stored(values)), "is not finite")
        return values

    def _column_numbers(self, name: Hashable, column: Any) -> Array:
        if column.dtype.kind in "biuf":
            return column if isinstance(column, np.ndarray) else column.to_numpy(float, na_value=np.nan)
        table = pd.DataFrame({name: column}, index=self.rows)
        table.attrs = self.attrs
        return numbers(table, name, missing=True)

    def refuse(self, values: Matrix, bad: Array, problem: str) -> None:
        """Name the first of the stored cells of ``values`` that ``bad`` marks, if it marks any."""
        if not bad.any():
            return
        marks = with_stored(values, bad)
        position = marks.nonzero()[1][0]
        name, cells = self.names[position], dense(values[:, [position]])[:, 0]
        table = {name: pd.Series(cells, index=self.rows)}
        raise cell_error(table, name, dense(marks[:, [position]])[:, 0], problem)


def comes_in_chunks(X: Any) -> bool:
    """Whether ``X`` is many tables. A list of dicts, one for each row, is one."""
    return is_chunked(X) and not _is_records(X)


def _is_record(X: Any) -> bool:
    return type(X) is dict and not any(map(pd.api.types.is_list_like, X.values()))


def _is_records(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and _is_record(X[0])


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _contents(frame: pd.DataFrame) -> Matrix | list[Any]:
    """The one array that a DataFrame wraps, if it does; or else its columns."""
    dtypes = frame.dtypes.tolist()
    if frame.size and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return sparse.csr_array(frame.sparse.to_coo())
    if frame.size and all(_is_plain(dtype) and dtype == dtypes[0] for dtype in dtypes):
        # pandas hands out views of an array that it wraps, and copies of columns that it must join.
        first_row = frame.iloc[:1]
        if np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()):
            return frame.to_numpy()
    return [
        column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        for _, column in frame.items()
    ]


def _as_matrix(X: Any) -> Matrix:
    if np.ma.isMaskedArray(X):
        cells = X.data if X.dtype.kind in "iuf" else X.data.astype(object)
        X = np.where(np.ma.getmaskarray(X), np.nan, cells)
    elif isinstance(X, list | tuple):
        # NumPy would turn rows of numbers and text into text alone.
        cells = np.asarray(X)
        X = np.asarray(X, dtype=object) if cells.dtype.kind in "US" else cells
    is_usual = type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
    if not (is_usual and X.ndim == 2 and X.size and X.dtype.kind != "c"):
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    return sparse.csr_array(X) if sparse.issparse(X) else X
