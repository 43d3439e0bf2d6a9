"""The linear-Gaussian posterior. Priors and data alike are rows ``A θ + b`` of standard Normal residuals."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.rotations import quadratic_forms, run, selected_inverse, substitute_back
from bayes_ppl.conjugate.sparse_qr import Elimination, ScaledMatrix
from bayes_ppl.conjugate.special import LOG_2PI


class LinearFit:
    """The Normal whose density is proportional to ``exp(-|A θ + b|² / 2)``, for a batch of matrices.

    The matrix ends with the column ``b``, and θ likewise with a one. The batch is the last axis of every
    array. If there is an ``anchor``, the matrix measures θ from there.
    """

    def __init__(self, plan: Elimination, scales: Array, anchor: Array | None = None) -> None:
        self.plan, self._anchor = plan, anchor
        #: The number of unknowns, and of matrices.
        self.size, self.batch = plan.size - 1, scales.shape[1]
        factor = plan.factorise(scales)
        self._sparse, self._border = factor.sparse, factor.border
        self._work = self._sparse[2].size

    @property
    def squares(self) -> Array:
        """The least sum of squares."""
        return self._border[:, -1, -1] ** 2

    @cached_property
    def pivots(self) -> Array:
        """The size of the factor's diagonal, in the order of elimination."""
        starts, _, values = self._sparse
        return abs(np.concatenate([values[starts[:-1]], np.diagonal(self._border, 0, 1, 2).T[:-1]]))

    @property
    def log_volume(self) -> Array:
        """The log integral over θ of ``exp(-distance(θ) / 2)``."""
        return self.size / 2 * LOG_2PI - np.log(self.pivots).sum(axis=0)

    def has_large_offset(self) -> bool:
        """Whether the fitted values so dwarf the residuals that rounding the former blurs the latter."""
        fitted = abs(self._border[:, :-1, -1]).max(axis=-1, initial=0)
        return bool((fitted**2 > 1e8 * self.squares).any() and self.pivots.all())

    @cached_property
    def mean(self) -> Array:
        """The least-squares solution, of shape (size + 1, batch)."""
        x = np.zeros((self.size + 1, 1, self.batch))
        x[self.plan.n_sparse : -1, 0] = np.linalg.solve(self._triangle, -self._border[:, :-1, -1:])[..., 0].T
        x[-1] = 1
        mean = self._solved(x)[self.plan.position, 0]
        if self._anchor is not None:
            mean[:-1] += self._anchor[:-1]
        return mean

    def deviation(self, rng: np.random.Generator, cases: int) -> Array:
        """Draws of θ - mean, of shape (size + 1, cases, batch)."""
        x = rng.standard_normal((self.size + 1, cases, self.batch))
        x[self.plan.n_sparse : -1] = (x[self.plan.n_sparse : -1].T @ self._inverse.mT).T
        x[-1] = 0
        return self._solved(x)[self.plan.position]

    def distance(self, theta: Array) -> Array:
        """The squared Mahalanobis distance of one point from the mean."""
        starts, columns, values = self._sparse
        gap = (np.append(theta, 1)[:, None] - self.mean)[self.plan.order]
        sparse = np.add.reduceat(values * gap[columns], starts[:-1])
        border = np.matvec(self._border, gap[self.plan.n_sparse :].T)
        return (sparse**2).sum(axis=0) + (border**2).sum(axis=1)

    def independence(self, lengths: Array) -> Array:
        """For one matrix, the share of each column's length that the other columns leave unexplained."""
        if not self.pivots.all():
            return (self.pivots[self.plan.position[:-1], 0] > 0) * 1.0
        early = np.arange(self.plan.n_sparse)
        units = ScaledMatrix.of((len(early), self.size + 1), early, early, 1)
        white = np.concatenate([self._slopes[early, :, 0] @ self._inverse[0], self._inverse[0]])
        variances = np.vecdot(white, white)
        variances[early] += self._given_border(units, np.ones((1, 1))).ravel()
        return 1 / np.maximum(np.sqrt(variances[self.plan.position[:-1]]) * lengths[:-1], 1)

    def means(self, matrix: ScaledMatrix, scales: Array) -> Array:
        """The mean of each element of ``matrix @ θ``."""
        return matrix.times(scales, self.mean[:, None])[:, 0]

    def variances(self, matrix: ScaledMatrix, scales: Array) -> Array:
        """The variance of each element: what it has given the border, and what it inherits from that."""
        sparse, border = self.plan.split(matrix)
        white = self._inherited(sparse, border, scales)
        return self._given_border(sparse, scales) + np.einsum("bij,bij->ib", white, white)

    def covariances(self, matrix: ScaledMatrix, scales: Array, together: int) -> Array:
        """The covariance matrix of each run of ``together`` elements, with the batch first."""
        runs, (sparse, border) = matrix.shape[0] // together, self.plan.split(matrix)
        white = self._inherited(sparse, border, scales)
        white = white.reshape(len(white), runs, together, white.shape[-1])
        covariances = white @ white.mT
        if len(sparse.value):
            own = self._given_border(sparse, scales).T.reshape(len(white), runs, together)
            merged = replace(sparse, shape=(runs, sparse.shape[1]), row=sparse.row // together)
            covariances += own[..., None] * np.eye(together)
            for i, j in zip(*np.triu_indices(together, 1), strict=True):
                summed = self._given_border(merged[np.isin(sparse.row % together, (i, j))], scales).T
                covariances[..., [i, j], [j, i]] += (summed - own[..., i] - own[..., j])[..., None] / 2
        return covariances

    def _given_border(self, sparse: ScaledMatrix, scales: Array) -> Array:
        if not len(sparse.value):
            return np.zeros(())
        kernel = run(quadratic_forms, self._work + len(sparse.value) * self.batch)
        starts, columns, values = self._sparse
        # Either side may be one matrix for the whole batch of the other.
        [batch] = np.broadcast_shapes(self.batch, scales.shape[1])
        scales, values, inverse = (
            x if x.shape[1] == batch else np.repeat(x, batch, axis=1)
            for x in (scales, values, self._selected_inverse)
        )
        return kernel(sparse.by_rows, scales, (starts, columns, values), inverse)

    def _inherited(self, sparse: ScaledMatrix, border: ScaledMatrix, scales: Array) -> Array:
        """Each row's slopes on the whitened border, of shape (batch, rows, border)."""
        slopes = border.dense(scales)
        if len(sparse.value) and slopes.size:
            slopes = slopes + sparse.times(scales, self._slopes).transpose(2, 0, 1)
        return slopes @ self._inverse

    @cached_property
    def _slopes(self) -> Array:
        """How the mean of each unknown moves with each unknown of the border."""
        x = np.zeros((self.size + 1, self.plan.n_border - 1, self.batch))
        x[self.plan.n_sparse : -1] = np.eye(self.plan.n_border - 1)[..., None]
        return self._solved(x)

    def _solved(self, x: Array) -> Array:
        if self.plan.n_sparse:
            run(substitute_back, self._work * x.shape[1])(self._sparse, x)
        return x

    @cached_property
    def _selected_inverse(self) -> Array:
        return run(selected_inverse, self._work)(self._sparse)

    @cached_property
    def _triangle(self) -> Array:
        """The border's unknowns. A singular matrix becomes NaN, so that it does not stop the batch."""
        is_regular = self.pivots[self.plan.n_sparse :].all(axis=0)
        return np.where(is_regular[:, None, None], self._border[:, :-1, :-1], np.nan)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self._triangle)
