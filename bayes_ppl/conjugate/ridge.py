"""Many coefficients under one prior scale and one noise, as in ridge regression.

Along the singular vectors of their columns such coefficients are independent, whatever the two scales are.
One SVD so replaces a dense factorisation at every node by a sparse one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayes_ppl.arrays import Array, distinct_rows
from bayes_ppl.conjugate.linear import LinearFit
from bayes_ppl.conjugate.sparse_qr import MOST_DENSE, Elimination, ScaledMatrix

# With fewer coefficients, a dense factorisation is as quick.
_FEWEST = 40
# An SVD blurs every column as much as the longest, so any this many times off the median length stays out.
_SPREAD = 30


@dataclass(frozen=True, eq=False)
class Rotation:
    """A matrix with some columns turned onto their singular vectors, and its rows turned to match."""

    matrix: ScaledMatrix
    #: The turned columns, and the size of each one's prior entry. θ is ``right @ turned / precisions``.
    columns: Array
    precisions: Array
    right: Array
    #: For the priors' rows and then the data's: their positions, and the orthogonal matrix that turns them.
    turns: list[tuple[Array, Array]]
    #: The plan of the matrix as it was.
    dense: Elimination

    @classmethod
    def find(cls, matrix: ScaledMatrix, plan: Elimination, is_data: Array, last: Array) -> "Rotation | None":
        """The rotation, if such coefficients make up most of the columns. ``is_data`` is by row."""
        if plan.n_border < max(_FEWEST, 0.8 * plan.size) or matrix.shape[0] > 3 * MOST_DENSE:
            return None
        is_turned = _alike_columns(matrix, is_data, last)
        columns, inside = np.flatnonzero(is_turned), is_turned[matrix.column]
        if len(columns) < max(_FEWEST, 0.8 * plan.size):
            return None
        prior, data = matrix[inside & ~is_data[matrix.row]], matrix[inside & is_data[matrix.row]]
        prior, rows = prior[np.argsort(prior.column)], np.unique(data.row)
        mixed = ~inside & np.isin(matrix.row, np.append(prior.row, rows))
        # The other entries of those rows turn as one vector for each column and scale.
        others = matrix[mixed]
        numbers, examples = distinct_rows([others.column, others.scale], len(others.row))
        if len(examples) > len(columns) / 2:
            return None
        left, singular, right = np.linalg.svd(_values(data)[rows][:, columns].toarray() / prior.value)
        turns = [(prior.row, right), (rows, left.T)]
        vectors = _values(replace(others, shape=(matrix.shape[0], len(examples)), column=numbers)).toarray()
        parts = [
            matrix[~inside & ~mixed],
            replace(prior, value=np.ones(len(columns))),
            ScaledMatrix.of(
                matrix.shape, rows[: len(singular)], columns[: len(singular)], singular, data.scale[0]
            ),
            ScaledMatrix.of(
                matrix.shape,
                np.arange(matrix.shape[0])[:, None],
                others.column[examples],
                turned(turns, vectors),
                others.scale[examples],
            ),
        ]
        return cls(ScaledMatrix.total(matrix.shape, parts), columns, prior.value, right.T, turns, plan)

    @cached_property
    def basis(self) -> Array:
        """From the turned coefficients to the original ones."""
        return self.right / self.precisions[:, None]


def turned(turns: list[tuple[Array, Array]], values: Array) -> Array:
    """Values by row, after the rows have been turned."""
    values = values.copy()
    for rows, orthogonal in turns:
        values[rows] = orthogonal @ values[rows]
    return values


def _values(matrix: ScaledMatrix) -> csr_array:
    return csr_array((matrix.value, (matrix.row, matrix.column)), matrix.shape)


def _alike_columns(matrix: ScaledMatrix, is_data: Array, last: Array) -> Array:
    """The largest set of columns with a prior row each, one scale in those, and one in all the data."""
    size = matrix.shape[1]
    free = matrix[~np.isin(matrix.column, last)]
    prior, data = free[~is_data[free.row]], free[is_data[free.row]]
    prior_scale, data_scale, precision = np.zeros(size, int), np.zeros(size, int), np.ones(size)
    prior_scale[prior.column], data_scale[data.column], precision[prior.column] = (
        prior.scale,
        data.scale,
        prior.value,
    )
    lengths = np.sqrt(np.bincount(data.column, data.value**2, size)) / abs(precision)
    is_alike = (np.bincount(prior.column, minlength=size) == 1) & (lengths > 0)
    is_alike[prior.column[np.bincount(prior.row)[prior.row] > 1]] = False
    is_alike[data.column[data.scale != data_scale[data.column]]] = False
    if is_alike.any():
        kinds = distinct_rows([prior_scale, data_scale], size)[0]
        is_alike &= kinds == np.bincount(kinds[is_alike]).argmax()
        typical = np.median(lengths[is_alike])
        is_alike &= (typical / _SPREAD < lengths) & (lengths < typical * _SPREAD)
    return is_alike


class RotatedFit(LinearFit):
    """The fit of a turned matrix, which answers in the original coefficients.

    The turned columns are the sparse ones of the ``plan``, and are independent given its border.
    """

    def __init__(self, rotation: Rotation, plan: Elimination, scales: Array, anchor: Array | None) -> None:
        super().__init__(plan, scales, anchor)
        self._rotation, self._scales = rotation, scales

    @property
    def log_volume(self) -> Array:
        return np.asarray(super().log_volume - np.log(abs(self._rotation.precisions)).sum())

    def _original(self, x: Array) -> Array:
        x, columns = super()._original(x), self._rotation.columns
        x[columns] = np.tensordot(self._rotation.basis, x[columns], 1)
        return x

    def _eliminated(self, x: Array) -> Array:
        x, rotation = x.copy(), self._rotation
        x[rotation.columns] = rotation.right.T @ (x[rotation.columns] * rotation.precisions[:, None])
        return super()._eliminated(x)

    def independence(self, lengths: Array) -> Array:
        if not self.pivots.all():
            return super().independence(lengths)
        columns, precisions = self._rotation.columns, abs(self._rotation.precisions)
        lengths, each = lengths.copy(), np.arange(self.size)
        lengths[columns] = (lengths[columns] / precisions).max() * precisions
        variances = self.variances(
            ScaledMatrix.of((self.size, self.size + 1), each, each, 1), np.ones((1, 1))
        )
        return 1 / np.maximum(np.sqrt(variances[:, 0]) * lengths[:-1], 1)

    def variances(self, matrix: ScaledMatrix, scales: Array) -> Array:
        columns = self._rotation.columns
        inside = np.isin(matrix.column, columns)
        own, row_scale = matrix[inside], np.zeros(matrix.shape[0], int)
        row_scale[own.row] = own.scale
        if np.any(row_scale[own.row] != own.scale):
            return self._densely(matrix, scales, 1)[..., 0, 0].T
        loadings, factors = _values(own)[:, columns] @ self._rotation.basis, scales[row_scale]
        inherited = factors[:, None] * np.tensordot(loadings, self._loadings[: len(columns)], 1)
        inherited += matrix[~inside].times(scales, self._loadings[self.plan.position])
        return np.asarray(
            factors**2 * (loadings**2 @ self.pivots[: len(columns)] ** -2) + (inherited**2).sum(axis=1)
        )

    def covariances(self, matrix: ScaledMatrix, scales: Array, together: int) -> Array:
        if together > 1:
            return self._densely(matrix, scales, together)
        return self.variances(matrix, scales).T[..., None, None]

    def _densely(self, matrix: ScaledMatrix, scales: Array, together: int) -> Array:
        """Covariances from the matrix as it was, a node at a time."""
        pairs = zip(self._scales.T, np.broadcast_to(scales.T, (self.batch, len(scales))), strict=True)
        fits = ((LinearFit(self._rotation.dense, own[:, None]), given[:, None]) for own, given in pairs)
        return np.concatenate([fit.covariances(matrix, given, together) for fit, given in fits])
