"""QR factors of many sparse matrices that share one pattern.

The columns are ordered so that the factor stays sparse: effects of one group end up in small blocks, and the
steps of a series in a band. Columns that meet most others come last, as a dense *border*. SuperLU finds the
order, rotations eliminate the sparse columns, and LAPACK factorises the border. Normal equations would be
quicker, but lose twice the digits, and all of them as a group's sd nears zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dgeqrf
from scipy.sparse import coo_array, csr_array, diags_array

from bayes_ppl.arrays import BATCH_VALUES, Array, batches, distinct_rows
from bayes_ppl.conjugate.rotations import fill_pattern, rotate_rows, run
from bayes_ppl.errors import NotConjugateError

#: The widest border. Its factorisation takes about a second.
MOST_DENSE = 3000
# A row of the factor counts as short up to this length.
_SHORT = 40
# A product with a matrix of no more entries is quick as it is.
_FEW_ENTRIES = 2000
# Up to this width, rotating a batch of borders is quicker than calling LAPACK for each.
_NARROW = 256
# Below this, the rotations save less time than Numba takes to load them. See ``factorise``.
_LITTLE_WORK = 5e6

#: The first rows of a factor: where each starts, its columns, and values of shape (entries, batch).
type SparseRows = tuple[Array, Array, Array]


@dataclass(eq=False)
class ScaledMatrix:
    """A batch of sparse matrices: entry k adds ``value[k] * scales[scale[k]]`` at ``(row[k], column[k])``.

    The ``scales``, of shape (scales, batch), are given with each use. The first of them is one.
    """

    shape: tuple[int, int]
    row: Array
    column: Array
    value: Array
    scale: Array

    @classmethod
    def of(
        cls, shape: tuple[int, int], row: ArrayLike, column: ArrayLike, value: ArrayLike, scale: ArrayLike = 0
    ) -> "ScaledMatrix":
        """From arrays that broadcast. Zeros are dropped."""
        extent = np.broadcast(row, column, value, scale).shape
        positions, values = np.empty((3, *extent), np.int64), np.full(extent, value, float).ravel()
        positions[0], positions[1], positions[2] = row, column, scale
        kept = slice(None) if values.all() else np.flatnonzero(values)
        positions = positions.reshape(3, len(values))
        return cls(shape, positions[0][kept], positions[1][kept], values[kept], positions[2][kept])

    @classmethod
    def total(cls, shape: tuple[int, int], parts: Sequence["ScaledMatrix"]) -> "ScaledMatrix":
        """The sum of matrices that fit in this shape."""
        if len(parts) == 1:
            return replace(parts[0], shape=shape)
        empty = np.zeros(0, np.int64)
        fields = [(empty, empty, np.zeros(0), empty), *((x.row, x.column, x.value, x.scale) for x in parts)]
        return cls(shape, *map(np.concatenate, zip(*fields, strict=True)))

    @classmethod
    def stack(cls, parts: Sequence["ScaledMatrix"], n_columns: int) -> "ScaledMatrix":
        """The rows of each matrix in turn."""
        starts = [0, *accumulate(part.shape[0] for part in parts)]
        moved = [replace(part, row=part.row + start) for part, start in zip(parts, starts, strict=False)]
        return cls.total((int(starts[-1]), n_columns), moved)

    def __getitem__(self, entries: Array | slice) -> "ScaledMatrix":
        return ScaledMatrix(
            self.shape, self.row[entries], self.column[entries], self.value[entries], self.scale[entries]
        )

    @cached_property
    def by_rows(self) -> tuple[Array, Array, Array, Array]:
        """Where each row starts, then the columns, values and scales in the order of the rows."""
        ordered = self if np.all(self.row[1:] >= self.row[:-1]) else self[np.argsort(self.row, kind="stable")]
        starts = np.concatenate([[0], np.cumsum(np.bincount(self.row, minlength=self.shape[0]))])
        return starts, ordered.column, ordered.value, ordered.scale

    @cached_property
    def splits(self) -> dict["Elimination", tuple["ScaledMatrix", "ScaledMatrix"]]:
        """What ``Elimination.split`` has made of it, kept for the next batch of nodes."""
        return {}

    def dense(self, scales: Array) -> Array:
        """The matrices, of shape (batch, rows, columns)."""
        cells, size = self.row * self.shape[1] + self.column, self.shape[0] * self.shape[1]
        if scales.shape[1] == 1:
            flat = np.bincount(cells, self.value * scales[self.scale, 0], size).astype(float, copy=False)
        else:
            flat = (coo_array((self.value, (cells, self.scale)), (size, len(scales))) @ scales).T
        return flat.reshape(scales.shape[1], *self.shape)

    def times(self, scales: Array, x: Array) -> Array:
        """The product with ``x`` of shape (columns, cases, batch), as (rows, cases, batch)."""
        columns, scale, summing = self._scaled_columns
        terms = x[columns] * scales[scale, None] if scale.any() else x[columns]
        product = summing @ terms.reshape(len(terms), terms.shape[1] * terms.shape[2])
        return product.reshape(self.shape[0], *terms.shape[1:])

    @cached_property
    def _scaled_columns(self) -> tuple[Array, Array, csr_array]:
        """Pairs of a column and a scale, and the values with a column for each. Dense rows share them."""
        starts, columns, values, scale = self.by_rows
        numbers = examples = np.arange(len(values))
        if len(values) > max(8 * self.shape[1], _FEW_ENTRIES):
            numbers, examples = distinct_rows([columns, scale], len(values))
        summing = csr_array((values, numbers, starts), (self.shape[0], len(examples)))
        return columns[examples], scale[examples], summing


class Elimination:
    """The plan for factorising one matrix at any scales. The ``last`` columns end the border, in order."""

    def __init__(self, matrix: ScaledMatrix, last: Array) -> None:
        self.size = matrix.shape[1]
        early, late = _order_columns(matrix, last)
        self.order = np.concatenate([early, late, last])
        self.position = np.argsort(self.order)
        self._matrix = replace(matrix, column=self.position[matrix.column])
        self._starts, self._columns = self._fill(len(early)) if len(early) else (np.zeros(1, int), early)
        #: The number of columns before the border.
        self.n_sparse = len(self._starts) - 1
        self.n_border = self.size - self.n_sparse
        if self.n_border - 2 > MOST_DENSE:
            raise too_dense(self.n_border - 1)
        #: The numbers in one factor.
        self.width = len(self._columns) + self.n_border**2
        #: Whether the borders of a batch can be rotated too.
        self.is_narrow = self.n_border <= _NARROW

    def split(self, matrix: ScaledMatrix) -> tuple[ScaledMatrix, ScaledMatrix]:
        """Other rows in the order of elimination: their sparse part, and their border but its last column."""
        if self not in matrix.splits:
            moved, n = replace(matrix, column=self.position[matrix.column]), self.n_sparse
            border = moved[(moved.column >= n) & (moved.column < self.size - 1)]
            border = replace(border, shape=(matrix.shape[0], self.n_border - 1), column=border.column - n)
            matrix.splits[self] = moved[moved.column < n], border
        return matrix.splits[self]

    @cached_property
    def _visits(self) -> tuple[Array, Array]:
        """The rows that have entries, in the order of their first columns; and each row's first column."""
        starts, columns, _, _ = self._matrix.by_rows
        used, leads = np.flatnonzero(np.diff(starts)), np.zeros(len(starts) - 1, np.int64)
        leads[used] = np.minimum.reduceat(columns, starts[used])
        # NumPy sorts short integers by radix.
        return used[np.argsort(leads[used].astype(np.min_scalar_type(self.size)), kind="stable")], leads

    def _fill(self, n_early: int) -> tuple[Array, Array]:
        """The pattern of the factor's rows, as far as they are sparse."""
        starts, columns, _, _ = self._matrix.by_rows
        # Once a long row holds a quarter of the columns to come, the rest is dense enough for LAPACK.
        most = self.size - n_early + np.clip(np.arange(n_early, 0, -1) // 4, _SHORT, MOST_DENSE // 4)
        ends, found = run(fill_pattern, len(columns))(starts, columns, *self._visits, self.size, most)
        # Small models have shared columns too, and the border treats collinear ones more accurately.
        shared = (
            np.bincount(found[: ends[-1]], minlength=self.size)[: len(ends) - 1] * 2
            > np.arange(len(ends) - 1) + 2
        )
        ends = ends[: 2 + np.flatnonzero(~shared).max(initial=-1)]
        rows = np.repeat(np.arange(len(ends) - 1), np.diff(ends)) * self.size
        return ends, np.sort(rows + found[: ends[-1]]) - rows

    def factorise(self, scales: Array) -> tuple[SparseRows, Array]:
        """Upper triangular R with ``R.T @ R == A.T @ A`` for each matrix A, in the order of elimination.

        Its first rows are sparse, and the rest are a dense corner of shape (batch, width, width).
        """
        batch = scales.shape[1]
        # Gathering and sorting a row for LAPACK costs as much as eight more columns would.
        work = batch * self._matrix.shape[0] * (self.n_border + 8) ** 2
        rotates_all = self.is_narrow and batch > 1 and (self.n_sparse or work > _LITTLE_WORK)
        starts, columns = self._with_border if rotates_all else (self._starts, self._columns)
        values, filled = np.zeros((len(columns), batch)), np.zeros(len(columns), bool)
        factor = starts, columns, values
        if not len(columns):
            return factor, _sorted_factor(self._matrix.dense(scales))
        order, leads = self._visits
        width = 0 if rotates_all else self.n_border
        corner, rotate = np.zeros((batch, width, width)), run(rotate_rows, batch * len(self._matrix.value))
        for rows in batches(len(order), width * batch, max(4 * BATCH_VALUES, 4 * width**2 * batch)):
            leftover = np.empty((rows.stop - rows.start, width, batch))
            if count := rotate(self._matrix.by_rows, scales, order[rows], leads, factor, filled, leftover):
                corner = _sorted_factor(np.concatenate([corner, leftover[:count].transpose(2, 0, 1)], axis=1))
        if rotates_all:
            return (starts[:-1], columns[:-1], values[:-1]), values[-1, :, None, None]
        return factor, corner

    @cached_property
    def _with_border(self) -> tuple[Array, Array]:
        ends = len(self._columns) + np.cumsum(np.arange(self.n_border, 0, -1))
        columns = self.n_sparse + np.triu_indices(self.n_border)[1]
        return np.concatenate([self._starts, ends]), np.concatenate([self._columns, columns])


def too_dense(count: int) -> NotConjugateError:
    """The refusal of a border of this many coefficients."""
    return NotConjugateError(
        f"No exact posterior: about {count:,} jointly Normal coefficients all depend on each other, as in a "
        f"regression or the smaller of two crossed groupings. The limit is {MOST_DENSE:,}; "
        "bp.sample takes any model."
    )


def _order_columns(matrix: ScaledMatrix, last: Array) -> tuple[Array, Array]:
    """The columns that may be sparse, in an order that keeps them so; and the others, but for ``last``."""
    n_rows, size = matrix.shape
    is_free = np.ones(size, bool)
    is_free[last] = False
    counts = np.bincount(matrix.column, minlength=size)
    is_early = is_free & (counts <= max(n_rows // 4, 4))
    if is_early.any():
        kept = is_early[matrix.column]
        rows, columns = matrix.row[kept], matrix.column[kept]
        lengths = np.bincount(rows, minlength=1)
        # A row makes all its columns depend on each other.
        longest = int(np.count_nonzero(np.bincount(columns[rows == lengths.argmax()])))
        if longest > MOST_DENSE:
            raise too_dense(longest)
        if longest == int(is_early.sum()) or longest > max(int(is_early.sum()) // 2, _SHORT):
            is_early[:] = False
        elif not _is_block_diagonal(rows, columns, matrix.shape, longest):
            return _minimum_degree(
                csr_array((np.ones(len(rows)), (rows, columns)), matrix.shape), is_early, is_free
            )
    return np.flatnonzero(is_early), np.flatnonzero(is_free & ~is_early)


def _is_block_diagonal(rows: Array, columns: Array, shape: tuple[int, int], widest: int) -> bool:
    """Whether the columns fall into small groups that share no row. Any order then suits them."""
    first, group = np.full(shape[0], shape[1]), np.arange(shape[1])
    np.minimum.at(first, rows, columns)
    np.minimum.at(group, columns, first[rows])
    return bool(np.all(group[columns] == group[first[rows]]) and np.bincount(group).max() <= max(widest, 1))


def _minimum_degree(pattern: csr_array, is_early: Array, is_free: Array) -> tuple[Array, Array]:
    from scipy.sparse.linalg import spilu

    graph = pattern.T @ pattern
    # Minimum degree takes quadratic time on columns with very many neighbours. This is AMD's bound.
    early = np.flatnonzero(is_early & (np.diff(graph.indptr) <= 10 * np.sqrt(is_early.sum())))
    if len(early):
        graph = graph[early][:, early]
        if len(early) > 3 * MOST_DENSE and (count := _entangled(graph)) > 1.5 * MOST_DENSE:
            raise too_dense(count)
        # SciPy gives SuperLU's order only with a factorisation, so ask for one that drops everything.
        dominant = (graph + diags_array(1e3 * graph.sum(axis=0) + 1)).tocsc()
        options = {
            "drop_tol": 1,
            "fill_factor": 1,
            "diag_pivot_thresh": 0,
            "options": {"SymmetricMode": True},
        }
        early = early[np.argsort(spilu(dominant, permc_spec="MMD_AT_PLUS_A", **options).perm_c)]
    return early, np.setdiff1d(np.flatnonzero(is_free), early, assume_unique=True)


def _entangled(graph: csr_array) -> int:
    """A quick guess at the border, for which minimum degree could take minutes.

    Two large crossed groupings show in a breadth-first search as consecutive wide levels, with more links
    between them than a tree has.
    """
    from scipy.sparse.csgraph import dijkstra

    distance = dijkstra(graph, indices=np.diff(graph.indptr).argmax(), unweighted=True)
    level, (row, column) = np.nan_to_num(distance, posinf=0).astype(int), graph.nonzero()
    widths = np.bincount(level)
    links = np.bincount(level[row[level[row] > level[column]]], minlength=len(widths))
    return int(np.minimum(widths[1:], widths[:-1])[links[1:] > 1.5 * widths[1:]].max(initial=0))


def _sorted_factor(rows: Array) -> Array:
    """Householder QR keeps the digits of light rows only if the heavy ones come first."""
    order = np.argsort(-abs(rows[..., :-1]).max(axis=-1, initial=0), axis=-1)
    return triangular_factor(rows[np.arange(len(rows))[:, None], order])


def triangular_factor(rows: Array) -> Array:
    """The square upper triangular R with ``R.T @ R == rows.T @ rows``."""
    missing = rows.shape[-1] - rows.shape[-2]
    if missing > 0:
        rows = np.concatenate([rows, np.zeros((*rows.shape[:-2], missing, rows.shape[-1]))], axis=-2)
    if prod(rows.shape[:-2]) != 1 or not 0 < rows.shape[-1] <= _SHORT:
        return np.linalg.qr(rows, mode="r")
    # On few columns, NumPy's copies take longer than the factorisation.
    width = rows.shape[-1]
    return np.triu(dgeqrf(rows.reshape(-1, width))[0][:width]).reshape(*rows.shape[:-2], width, width)
