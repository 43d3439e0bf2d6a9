"""The few operations in which dense and sparse matrices differ."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import Array

type Matrix = Array | sparse.csr_array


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


def row_slice(values: Any, rows: slice) -> Matrix:
    """``values[rows]``, without SciPy's inspection of every cell."""
    if not sparse.issparse(values):
        return values[rows]
    starts = values.indptr[rows.start : rows.stop + 1]
    cells = slice(starts[0], starts[-1])
    shape = len(starts) - 1, values.shape[1]
    return sparse.csr_array((values.data[cells], values.indices[cells], starts - starts[0]), shape=shape)
