"""The compiled loops of the QR factorisations, for parts of a matrix that are too small to hand to LAPACK.

A sparse matrix is ``(starts, columns)``: row i owns the entries from ``starts[i]`` to ``starts[i + 1]``. The
triangular factor R has its pivot first in each row, and its columns in order. The last axis of every array of
values is a batch of matrices with one pattern, and the innermost loops run over it.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numba import njit

from bayes_ppl.arrays import Array

_compiled = njit(cache=True, nogil=True, error_model="numpy")
# Up to this many numbers the interpreter finishes long before Numba would have started.
_INTERPRETED = 400
# Substitution adds squares, and so cannot cancel. This many steps finish the effects of one group.
_SUBSTITUTIONS = 6


def run(kernel: Any, size: int) -> Callable[..., Any]:
    """The kernel, interpreted if it has to work on few numbers and is not loaded yet."""
    return kernel if size > _INTERPRETED or kernel.signatures else np.errstate(all="ignore")(kernel.py_func)


@_compiled
def project_out(columns: Array, cell: Array, n_cells: int) -> Array:
    """A step of modified Gram-Schmidt on the first of some dense ``columns``, within each cell of their rows.

    The other columns are left with their remainders. The result is a row of R for each cell.
    """
    products = np.zeros((n_cells, len(columns)))
    for i in range(len(cell)):
        for j in range(len(columns)):
            products[cell[i], j] += columns[0, i] * columns[j, i]
    slopes = np.zeros(n_cells)
    for j in range(len(columns) - 1, -1, -1):
        for k in range(n_cells):
            slopes[k] = products[k, j] / products[k, 0] if products[k, 0] > 0 else 0.0
            products[k, j] = slopes[k] * np.sqrt(products[k, 0])
        for i in range(len(cell) if j else 0):
            columns[j, i] -= columns[0, i] * slopes[cell[i]]
    return products


@_compiled
def fill_pattern(
    starts: Array, columns: Array, visits: Array, leads: Array, size: int, most: Array
) -> tuple[Array, Array]:
    """The pattern of R, unsorted, up to the first row j with more than ``most[j]`` entries.

    ``visits`` lists the rows of the matrix in the order of their ``leads``, or first columns.
    """
    found, ends = np.empty(2 * size, np.int64), np.zeros(len(most) + 1, np.int64)
    seen, child, sibling = np.full(size, -1), np.full(size + 1, -1), np.full(size, -1)
    visit = 0
    for j in range(len(most)):
        end = ends[j]
        if end + size > len(found):
            grown = np.empty(2 * len(found), np.int64)
            for p in range(end):
                grown[p] = found[p]
            found = grown
        found[end], end, parent, other = j, end + 1, size, child[j]
        # Row j unites the rows that start at j with what earlier rows of R pass on to it.
        while other >= 0 or (visit < len(visits) and leads[visits[visit]] == j):
            if other >= 0:
                source, first, last, other = found, ends[other], ends[other + 1], sibling[other]
            else:
                source, first, last = columns, starts[visits[visit]], starts[visits[visit] + 1]
                visit += 1
            for p in range(first, last):
                column = source[p]
                if column > j and seen[column] != j:
                    seen[column], found[end], end, parent = j, column, end + 1, min(parent, column)
        if end - ends[j] > most[j]:
            return ends[: j + 1], found
        ends[j + 1], sibling[j], child[parent] = end, child[parent], j
    return ends, found


@_compiled
def rotate_rows(
    matrix: tuple[Array, Array, Array, Array],
    scales: Array,
    visits: Array,
    leads: Array,
    factor: tuple[Array, Array, Array],
    filled: Array,
    leftover: Array,
) -> int:
    """Rotate rows into R one by one (George and Heath, 1980), and count those that reach ``leftover``.

    That array takes the columns beyond the last row of R. ``filled`` marks the entries of R in use so far.
    """
    starts, columns, values, scale_of = matrix
    r_starts, r_columns, r = factor
    pivots, batch = len(r_starts) - 1, r.shape[1]
    size = pivots + leftover.shape[1]
    work, live = np.zeros((size, batch)), np.zeros(size, np.bool_)
    cosine, sine, count = np.empty(batch), np.empty(batch), 0
    for i in visits:
        for p in range(starts[i], starts[i + 1]):
            column, value, scale = columns[p], values[p], scale_of[p]
            live[column] = True
            for k in range(batch):
                work[column, k] += value * scales[scale, k]
        j = leads[i]
        while j < pivots:
            pivot, following = r_starts[j], size
            is_taken = filled[pivot]
            if is_taken:
                for k in range(batch):
                    # Rescaling keeps the squares within the range of floats.
                    a, b = r[pivot, k], work[j, k]
                    total = abs(a) + abs(b)
                    unit = 1e-170 if total > 1e140 else 1e170 if total < 1e-140 else 1.0
                    a, b = (a * unit if total != 0 else 1.0), b * unit
                    shrink = 1 / np.sqrt(a * a + b * b)
                    cosine[k], sine[k] = a * shrink, b * shrink
            for p in range(pivot, r_starts[j + 1]):
                column = r_columns[p]
                if not is_taken:
                    filled[p], live[column] = live[column], False
                    for k in range(batch):
                        r[p, k], work[column, k] = work[column, k], 0.0
                elif live[column] or filled[p]:
                    filled[p], live[column] = True, p > pivot
                    following = min(following, column if p > pivot else size)
                    for k in range(batch):
                        a, b = r[p, k], work[column, k]
                        r[p, k], work[column, k] = cosine[k] * a + sine[k] * b, cosine[k] * b - sine[k] * a
            for k in range(batch):
                work[j, k] = 0.0
            j = following
        if j < size:
            for column in range(pivots, size):
                live[column] = False
                for k in range(batch):
                    leftover[count, column - pivots, k], work[column, k] = work[column, k], 0.0
            count += 1
    return count


@_compiled
def substitute_back(factor: tuple[Array, Array, Array], x: Array) -> None:
    """Solve R for ``x`` of shape (columns, cases, batch) in place. The columns beyond its rows are known."""
    starts, columns, r = factor
    # The inverse of a triangle is a triangle, so trailing zeros spare two thirds of its work.
    ends = np.zeros(x.shape[1], np.int64)
    for j in range(len(x)):
        for case in range(x.shape[1]):
            for k in range(x.shape[2]):
                if x[j, case, k] != 0:
                    ends[case] = j + 1
    for j in range(len(starts) - 2, -1, -1):
        pivot = starts[j]
        for case in range(x.shape[1]):
            for p in range(pivot + 1, starts[j + 1]):
                column = columns[p]
                if column >= ends[case]:
                    break
                for k in range(x.shape[2]):
                    x[j, case, k] -= r[p, k] * x[column, case, k]
            for k in range(x.shape[2]):
                x[j, case, k] /= r[pivot, k]


@_compiled
def selected_inverse(factor: tuple[Array, Array, Array]) -> Array:
    """The entries of ``inv(R.T @ R)`` on the pattern of R (Takahashi, 1973), for its square part."""
    starts, columns, r = factor
    size, batch = len(starts) - 1, r.shape[1]
    inverse, slot = np.zeros(r.shape), np.full(size, -1)
    for j in range(size - 1, -1, -1):
        pivot, end = starts[j], starts[j] + 1
        while end < starts[j + 1] and columns[end] < size:
            slot[columns[end]], end = end, end + 1
        for p in range(pivot + 1, end):
            for q in range(starts[columns[p]], starts[columns[p] + 1]):
                other = slot[columns[q]] if columns[q] < size else -1
                if pivot < other < end:
                    for k in range(batch):
                        inverse[other, k] -= r[p, k] * inverse[q, k]
                    for k in range(batch if other != p else 0):
                        inverse[p, k] -= r[other, k] * inverse[q, k]
        for p in range(pivot + 1, end):
            for k in range(batch):
                inverse[p, k] /= r[pivot, k]
                inverse[pivot, k] -= r[p, k] * inverse[p, k]
        for k in range(batch):
            inverse[pivot, k] = (inverse[pivot, k] + 1 / r[pivot, k]) / r[pivot, k]
    return inverse


@_compiled
def quadratic_forms(
    matrix: tuple[Array, Array, Array, Array],
    scales: Array,
    factor: tuple[Array, Array, Array],
    inverse: Array,
) -> Array:
    """``c @ inv(R.T @ R) @ c`` for each row c of a matrix, over the square part of R.

    Forward substitution would run to the end of a time series for every row, so it stops once the
    ``selected_inverse`` covers what is left of the row.
    """
    starts, columns, values, scale_of = matrix
    r_starts, r_columns, r = factor
    size, batch = len(r_starts) - 1, r.shape[1]
    forms, work, live = np.zeros((len(starts) - 1, batch)), np.zeros((size, batch)), np.zeros(size, np.bool_)
    waiting = [0 for _ in range(0)]
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1]):
            column, value, scale = columns[p], values[p], scale_of[p]
            if not live[column]:
                live[column] = True
                heappush(waiting, column)
            for k in range(batch):
                work[column, k] += value * scales[scale, k]
        steps, is_covered = 0, False
        while waiting:
            j = heappop(waiting)
            pivot, end, shared = r_starts[j], r_starts[j], 0
            while end < r_starts[j + 1] and r_columns[end] < size:
                shared, end = shared + live[r_columns[end]], end + 1
            is_due = steps >= (_SUBSTITUTIONS if waiting else 1)
            is_covered = is_covered or (is_due and shared > len(waiting))
            if is_covered:
                for p in range(pivot, end):
                    column, times = r_columns[p], 1.0 if p == pivot else 2.0
                    for k in range(batch):
                        forms[i, k] += times * work[j, k] * inverse[p, k] * work[column, k]
            else:
                for k in range(batch):
                    work[j, k] /= r[pivot, k]
                    forms[i, k] += work[j, k] ** 2
                for p in range(pivot + 1, end):
                    column = r_columns[p]
                    if not live[column]:
                        live[column] = True
                        heappush(waiting, column)
                    for k in range(batch):
                        work[column, k] -= r[p, k] * work[j, k]
            live[j], steps = False, steps + 1
            for k in range(batch):
                work[j, k] = 0.0
    return forms
