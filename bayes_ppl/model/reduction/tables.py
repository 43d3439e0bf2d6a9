"""Sufficient statistics for each cell: a set of rows whose parameters are equal whatever the unknowns are.

They add, so they can be built from chunks.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array, distinct_rows
from bayes_ppl.conjugate.row_stats import group_sum
from bayes_ppl.conjugate.sparse_qr import triangular_factor


@dataclass(frozen=True)
class CellSums:
    """Rows that agree in every key form a cell, and the cell's ``values`` are the sums of theirs."""

    keys: tuple[Array, ...]
    values: Array  # (rows, statistics); the first is the number of observations.

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: Self) -> Self:
        keys = tuple(map(np.concatenate, zip(self.keys, other.keys, strict=True)))
        return replace(self, keys=keys, values=np.vstack([self.values, other.values])).compressed()

    def halved(self) -> Self:
        """The table in which each row counts half."""
        return replace(self, values=self.values / 2)

    def compressed(self, most_cells: float = np.inf) -> Self:
        """An equivalent table with few rows for each cell, or this one if there are too many cells."""
        columns = (column for key in self.keys for column in key.reshape(len(self), -1).T)
        cell, member = distinct_rows(columns, len(self), most_cells)
        if len(member) > most_cells:
            return self
        values, cells = self._compress(cell, len(member))
        return replace(self, keys=tuple(key[member[cells]] for key in self.keys), values=values)

    def _compress(self, cell: Array, size: int) -> tuple[Array, Array]:
        """The new rows, and the cell of each."""
        return group_sum(self.values, cell, size), np.arange(size)


@dataclass(frozen=True)
class CellSquares(CellSums):
    """Statistics of a Gaussian likelihood: a QR factor of the covariates and the outcome.

    After the count, the columns enter the likelihood only through squared residuals, which a rotation of
    a cell's rows leaves unchanged. The first ``local`` columns have other slopes in each cell, so each cell
    keeps that many rows. The rest have the same slopes in all, so one triangle holds what remains of them.
    """

    local: int = 0

    def halved(self) -> Self:
        return replace(self, values=np.hstack([self.values[:, :1] / 2, self.values[:, 1:] / np.sqrt(2)]))

    def _compress(self, cell: Array, size: int) -> tuple[Array, Array]:
        columns = self.values[:, 1:]
        width = columns.shape[1]
        own = np.zeros((self.local, size, 1 + width))
        for position, rows in enumerate(own, start=1):
            rows[:, position:], columns = _eliminate_first(columns, cell, size)
        pooled = np.zeros((width - self.local, 1 + width))
        if len(pooled):
            pooled[:, 1 + self.local :] = triangular_factor(columns)
        values = np.vstack([*own, pooled])
        values[:size, 0] = np.bincount(cell, self.values[:, 0], size)
        return values, np.concatenate([np.tile(np.arange(size), self.local), np.zeros(len(pooled), int)])


def _eliminate_first(columns: Array, cell: Array, size: int) -> tuple[Array, Array]:
    """One Gram-Schmidt step in every cell: its row of the triangle, and the other columns' residuals."""
    pivot, rest = columns[:, :1], np.array(columns[:, 1:], order="C")
    length = np.sqrt(group_sum(pivot**2, cell, size))
    direction = pivot / np.where(length > 0, length, 1)[cell]
    along = np.zeros((size, rest.shape[1]))
    for _ in range(2 if rest.size else 0):  # The second pass recovers the digits of data such as 1e9 ± 1.
        step = group_sum(direction * rest, cell, size)
        rest -= direction * step.take(cell, axis=0)
        along += step
    return np.hstack([length, along]), rest
