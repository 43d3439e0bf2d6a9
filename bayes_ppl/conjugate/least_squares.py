"""Sufficient statistics of linear residuals, kept as QR factors because sums of squares lose digits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array, distinct_rows
from bayes_ppl.conjugate.rotations import project_out, run
from bayes_ppl.conjugate.sparse_qr import Elimination, ScaledMatrix, triangular_factor


@dataclass(frozen=True, eq=False)
class CompressedRows:
    """A sparse factor R with the same ``R.T @ R`` as many rows. Factors of different rows add.

    Column 0 of the rows is their weight, and each other is stored less ``origin`` times that, so that data at
    1e8 ± 1 keep every digit.
    """

    origin: Array
    row: Array
    column: Array
    value: Array

    @classmethod
    def of(
        cls, width: int, count: int, weights: Array, columns: Iterable[tuple[Array, Array]]
    ) -> "CompressedRows":
        """Compress ``count`` rows times their weights.

        Each of the ``columns`` is a column number and a value, either for each row or one for all.
        """
        dense: dict[int, Array] = {}
        sparse = []
        for numbers, values in columns:
            if numbers[0] != numbers[-1] or np.ptp(numbers):
                sparse.append((numbers, values))
            else:
                dense[numbers[0]] = dense[numbers[0]] + values if numbers[0] in dense else values
        k, shared, origin = len(sparse), np.array([0, *dense]), np.zeros(width)
        origin[shared[1:]] = [_nearest_zero(values) for values in dense.values()]
        rows = np.empty((k + len(shared), count))
        for row, (_, values) in zip(rows, sparse, strict=False):
            row[:] = values
        rows[k] = 1
        for row, (number, values) in zip(rows[k + 1 :], dense.items(), strict=True):
            np.subtract(values, origin[number], out=row)
        if len(weights) > 1 or weights[0] != 1:
            rows *= weights
        parts = []
        if k:
            # Rows with the same sparse columns make a cell. They leave k rows, and their dense remainders.
            cell, of_cells = _cells([numbers for numbers, _ in sparse], width)
            of_cells = np.hstack([of_cells, np.broadcast_to(shared, (len(of_cells), len(shared)))])
            if k > 1 and k * len(of_cells) > count:
                return cls._factorised(origin, _as_matrix(width, of_cells[cell], rows.T), shared)
            project = run(project_out, rows.size + len(of_cells))
            parts = [
                _as_matrix(width, of_cells[:, j:], project(rows[j:], cell, len(of_cells))) for j in range(k)
            ]
        matrix = ScaledMatrix.stack([*parts, _as_matrix(width, shared, triangular_factor(rows[k:].T))], width)
        if k > 1:
            return cls._factorised(origin, matrix, shared)
        return cls(origin, _renumbered(matrix.row), matrix.column, matrix.value)

    @classmethod
    def merged(cls, parts: Sequence["CompressedRows"]) -> "CompressedRows":
        """The statistics of all the rows of the parts."""
        if len(parts) == 1:
            return parts[0]
        width = max(len(part.origin) for part in parts)
        origin = _nearest_zero(np.array([np.pad(x.origin, (0, width - len(x.origin))) for x in parts]))
        matrix = ScaledMatrix.stack([part._about(origin) for part in parts], width)
        return cls._factorised(origin, matrix, np.append(0, np.flatnonzero(origin)))

    @classmethod
    def _factorised(cls, origin: Array, matrix: ScaledMatrix, last: Array) -> "CompressedRows":
        plan = Elimination(matrix, last)
        (starts, columns, values), [border] = plan.factorise(np.ones((1, 1)))
        # Group intercepts leave nothing of the weights' column but rounding, which the origin would magnify.
        pivot = plan.n_border - len(last)
        if abs(border[pivot, pivot]) < 1e-14 * np.linalg.norm(matrix.value[matrix.column == 0]):
            border[pivot, pivot] = 0
        i, j = np.nonzero(border)
        row = np.concatenate([np.repeat(np.arange(plan.n_sparse), np.diff(starts)), plan.n_sparse + i])
        column, value = plan.order[np.append(columns, plan.n_sparse + j)], np.append(values, border[i, j])
        kept = value != 0
        return cls(origin, _renumbered(row[kept]), column[kept], value[kept])

    def __add__(self, other: "CompressedRows") -> "CompressedRows":
        return self.merged([self, other])

    @property
    def matrix(self) -> ScaledMatrix:
        """The factor, about the origin."""
        shape = int(self.row.max(initial=-1)) + 1, len(self.origin)
        return ScaledMatrix(shape, self.row, self.column, self.value, np.zeros(len(self.row), np.int64))

    @property
    def weights(self) -> Array:
        """The factor's column 0."""
        return np.bincount(self.row, self.value * (self.column == 0))

    def anonymised(self) -> "CompressedRows":
        """The same about the columns' means, since the origin is otherwise the value of a real row."""
        weights = self.weights
        means = np.bincount(self.column, self.value * weights[self.row], len(self.origin)) / (
            weights @ weights
        )
        origin = np.where(self.origin, self.origin + means, 0)
        return self._factorised(origin, self._about(origin), np.append(0, np.flatnonzero(origin)))

    def _about(self, origin: Array) -> ScaledMatrix:
        own, shift = self.matrix, np.pad(self.origin, (0, len(origin) - len(self.origin))) - origin
        weights, moved = own[own.column == 0], np.flatnonzero(shift)
        shape = own.shape[0], len(origin)
        return ScaledMatrix.total(
            shape,
            [own, ScaledMatrix.of(shape, weights.row[:, None], moved, np.outer(weights.value, shift[moved]))],
        )


def read_version_1(origin: Array, shifted: dict[str, Array]) -> CompressedRows:
    """From the layout of old files: a diagonal for the first columns, then the weights and the others."""
    diagonal, rows = shifted["diagonal"], np.vstack([shifted["cross"], shifted["rest"]])
    groups, columns = np.arange(len(diagonal)), np.append(0, 1 + len(diagonal) + np.arange(len(origin)))
    shape = len(rows), 1 + len(diagonal) + len(origin)
    parts = (groups, 1 + groups, diagonal), (np.arange(len(rows))[:, None], columns, rows)
    matrix = ScaledMatrix.total(shape, [ScaledMatrix.of(shape, *part) for part in parts])
    return CompressedRows(np.pad(origin, (1 + len(diagonal), 0)), matrix.row, matrix.column, matrix.value)


def _as_matrix(width: int, columns: Array, values: Array) -> ScaledMatrix:
    return ScaledMatrix.of((len(values), width), np.arange(len(values))[:, None], columns, values)


def _cells(numbers: Sequence[Array], width: int) -> tuple[Array, Array]:
    """Each row's cell, and the column numbers of each cell."""
    if len(numbers) == 1:
        return np.ascontiguousarray(numbers[0], np.int64), np.arange(width)[:, None]
    cell, examples = distinct_rows(numbers, len(numbers[0]))
    return cell, np.transpose([x[examples] for x in numbers])


def _renumbered(ordered: Array) -> Array:
    """Close the gaps in a sorted array of numbers."""
    return (np.bincount(ordered) > 0).cumsum()[ordered] - 1


def _nearest_zero(columns: Array) -> Array:
    """The point of each column's range nearest zero: subtracting it makes no value larger."""
    return np.maximum(columns.min(axis=0), np.minimum(columns.max(axis=0), 0))
