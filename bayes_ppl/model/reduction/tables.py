"""Rows of data compressed cell by cell. Tables add, so they can be built from chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.least_squares import sum_by_group, triangular_factor


@dataclass(frozen=True)
class Table:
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
        cell, size = _number_cells(self.keys, len(self), most_cells)
        if size > most_cells:
            return self
        member = np.zeros(size, np.intp)
        member[cell] = np.arange(len(cell))
        values, cells = self._compress(cell, size)
        return replace(self, keys=tuple(key[member[cells]] for key in self.keys), values=values)

    def _compress(self, cell: Array, size: int) -> tuple[Array, Array]:
        """The new rows, and the cell of each."""
        return sum_by_group(self.values, cell, size), np.arange(size)


@dataclass(frozen=True)
class SquaresTable(Table):
    """After the count, the columns matter only through sums of squares of their linear combinations.

    The first ``local`` columns have other multipliers in each cell; the rest have the same in all. An
    orthogonal map of a cell's rows changes no such sum, and leaves ``local`` rows that are the cell's own.
    What remains is pooled over cells and triangularised.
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
    length = np.sqrt(sum_by_group(pivot**2, cell, size))
    direction = pivot / np.where(length > 0, length, 1)[cell]
    along = np.zeros((size, rest.shape[1]))
    for _ in range(2 if rest.size else 0):  # The second pass recovers the digits of data such as 1e9 ± 1.
        step = sum_by_group(direction * rest, cell, size)
        rest -= direction * step.take(cell, axis=0)
        along += step
    return np.hstack([length, along]), rest


def _number_cells(keys: Sequence[Array], rows: int, most: float) -> tuple[Array, int]:
    """The cell of each row and the number of cells. Counting stops once that passes ``most``."""
    cell, size = np.zeros(rows, np.intp), 1
    for column in (column for key in keys for column in key.reshape(rows, -1).T):
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if size > 1:
            codes, distinct = pd.factorize(cell * len(distinct) + codes)
        cell, size = codes, len(distinct)
        if size > most:
            break
    return cell, size
