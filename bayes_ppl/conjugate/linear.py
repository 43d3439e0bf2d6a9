"""The linear-Gaussian posterior. Priors and data alike are rows ``A θ + b`` of standard Normal residuals."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.rotations import quadratic_forms, run, selected_inverse, substitute_back
from bayes_ppl.conjugate.sparse_qr import Elimination, ScaledMatrix, SparseRows
from bayes_ppl.conjugate.special import LOG_2PI


class LinearFit:
    """The Normal whose density is proportional to ``exp(-|A θ + b|² / 2)``, for a batch of matrices.

    The matrix ends with the column ``b``, and θ likewise with a one. The batch is the last axis of every
    array. If there is an ``anchor``, the matrix measures θ from there.
    """

    def __init__(self, plan: Elimination, scales: Array, anchor: Array | None = None) -> None:
        self.plan, self._anchor, self.has_anchor = plan, anchor, anchor is not None
        #: The number of unknowns, and of matrices.
        self.size, self.batch = plan.size - 1, scales.shape[1]
        self._rows, self._corner = plan.factorise(scales)
        self._corner_start = plan.size - self._corner.shape[1]

    @property
    def squares(self) -> Array:
        """The least sum of squares."""
        return self._corner[:, -1, -1] ** 2

    @cached_property
    def pivots(self) -> Array:
        """The size of the factor's diagonal, in the order of elimination."""
        starts, _, values = self._rows
        return abs(np.concatenate([values[starts[:-1]], np.diagonal(self._corner, 0, 1, 2).T[:-1]]))

    @property
    def log_volume(self) -> Array:
        """The log integral over θ of ``exp(-distance(θ) / 2)``."""
        return self.size / 2 * LOG_2PI - np.log(self.pivots).sum(axis=0)

    def has_large_offset(self) -> bool:
        """Whether the fitted values so dwarf the residuals that rounding the former blurs the latter."""
        _, columns, values = self._rows
        fitted = abs(np.vstack([values[columns == self.size], self._corner[..., -1].T])).max(axis=0)
        return bool((fitted**2 > 1e8 * self.squares).any() and self.pivots.all())

    @cached_property
    def mean(self) -> Array:
        """The least-squares solution, of shape (size + 1, batch)."""
        x = np.zeros((self.size + 1, 1, self.batch))
        x[self._corner_start : -1, 0], x[-1] = -self._corner[:, :-1, -1].T, 1
        mean = self._original(self._solved(x))[:, 0]
        if self._anchor is not None:
            mean[:-1] += self._anchor[:-1]
        return mean

    def deviation(self, rng: np.random.Generator, cases: int) -> Array:
        """Draws of θ - mean, of shape (size + 1, cases, batch)."""
        x = rng.standard_normal((self.size + 1, cases, self.batch))
        x[-1] = 0
        return self._original(self._solved(x))

    def _original(self, x: Array) -> Array:
        """From the unknowns of the factor to those of θ, along the first axis."""
        return x[self.plan.position]

    def _eliminated(self, x: Array) -> Array:
        """The inverse of ``_original``."""
        return x[self.plan.order]

    def distance(self, theta: Array) -> Array:
        """The squared Mahalanobis distance of one point from the mean."""
        starts, columns, values = self._rows
        gap = self._eliminated(np.append(theta, 1)[:, None] - self.mean)
        sparse = np.add.reduceat(values * gap[columns], starts[:-1])
        dense = np.matvec(self._corner, gap[self._corner_start :].T)
        return (sparse**2).sum(axis=0) + (dense**2).sum(axis=1)

    def independence(self, lengths: Array) -> Array:
        """For one matrix, the share of each column's length that the other columns leave unexplained."""
        if not self.pivots.all():
            return (self.pivots[self.plan.position[:-1], 0] > 0) * 1.0
        early = np.arange(self.plan.n_sparse)
        units = ScaledMatrix.of((len(early), self.size + 1), early, early, 1)
        variances = np.vecdot(self._loadings[..., 0], self._loadings[..., 0])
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
        starts, columns, values = self._sparse
        kernel = run(quadratic_forms, values.size + len(sparse.value) * self.batch)
        # Either side may be one matrix for the whole batch of the other.
        [batch] = np.broadcast_shapes(self.batch, scales.shape[1])
        scales, values, inverse = (
            x if x.shape[1] == batch else np.repeat(x, batch, axis=1)
            for x in (scales, values, self._selected_inverse)
        )
        return kernel(sparse.by_rows, scales, (starts, columns, values), inverse)

    def _inherited(self, sparse: ScaledMatrix, border: ScaledMatrix, scales: Array) -> Array:
        """Each row's loadings, of shape (batch, rows, border)."""
        loadings = np.ascontiguousarray(border.dense(scales)) @ self._border_loadings
        if len(sparse.value) and loadings.size:
            loadings += sparse.times(scales, self._loadings).transpose(2, 0, 1)
        return loadings

    @cached_property
    def _loadings(self) -> Array:
        """How each unknown moves with the independent standard Normals that make up the border."""
        x = np.zeros((self.size + 1, self.plan.n_border - 1, self.batch))
        x[self.plan.n_sparse : -1] = np.eye(self.plan.n_border - 1)[..., None]
        return self._solved(x)

    @cached_property
    def _border_loadings(self) -> Array:
        return np.ascontiguousarray(self._loadings[self.plan.n_sparse : -1].transpose(2, 0, 1))

    def _solved(self, x: Array) -> Array:
        """Replace ``x`` of shape (size + 1, cases, batch) by ``inv(R) @ x``, but for its last row."""
        # A singular matrix becomes NaN, so that it does not stop the batch.
        is_regular = self.pivots[self._corner_start :].all(axis=0)
        triangle = np.where(is_regular[:, None, None], self._corner[:, :-1, :-1], np.nan)
        dense = x[self._corner_start : -1].transpose(2, 0, 1)
        dense[:] = np.linalg.solve(triangle, dense)
        if self._corner_start:
            run(substitute_back, self._rows[2].size * x.shape[1])(self._rows, x)
        return x

    @property
    def _sparse(self) -> SparseRows:
        """The rows of the factor that come before the border."""
        starts, columns, values = self._rows
        end = starts[self.plan.n_sparse]
        return starts[: self.plan.n_sparse + 1], columns[:end], values[:end]

    @cached_property
    def _selected_inverse(self) -> Array:
        return run(selected_inverse, self._sparse[2].size)(self._sparse)
