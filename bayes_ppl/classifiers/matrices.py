"""Dense and sparse matrices behind the same few operations, and work on them in blocks of rows."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import BATCH_VALUES, Array, batches
from bayes_ppl.threads import on_threads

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
        changed = copy(values)
        changed.data = cells
        return changed
    return cells


def canonical(values: Any) -> Matrix:
    """The matrix with each cell stored once, in order. A sparse one may hold a cell as several parts."""
    if sparse.issparse(values) and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


def without_gaps(values: Matrix) -> Matrix:
    """The matrix with zero for NaN; the same object if it holds none."""
    gaps = np.isnan(stored(values))
    return with_stored(values, np.where(gaps, 0.0, stored(values))) if gaps.any() else values


def row_slice(values: Any, rows: slice) -> Matrix:
    """``values[rows]`` as a view. SciPy would inspect and copy every cell."""
    if not sparse.issparse(values):
        return values[rows]
    starts = values.indptr[rows.start : rows.stop + 1]
    cells = slice(starts[0], starts[-1])
    part = sparse.csr_array((len(starts) - 1, values.shape[1]))
    part.data, part.indices, part.indptr = values.data[cells], values.indices[cells], starts - starts[0]
    return part


def map_blocks[T](
    work: Callable[[slice], T], n_rows: int, row_cells: float, fixed_cells: int = 0
) -> Iterator[T]:
    """Yield ``work(rows)`` for consecutive blocks of rows, computed on several threads.

    A row takes ``row_cells`` numbers. A block also costs ``fixed_cells`` whatever its length, and
    is made long enough to be worth that.
    """
    return on_threads(work, batches(n_rows, round(row_cells), max(BATCH_VALUES, 2 * fixed_cells)))
