"""The linear-Gaussian posterior. Priors and data alike are rows ``A θ + b`` of standard Normal residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.least_squares import Groups, QRFactor, sparse_product


@dataclass(frozen=True)
class LinearFit:
    """The Normal over θ = (grouped, dense) whose density is proportional to ``exp(-sum of squares / 2)``.

    The triangle's last column is ``b``. Leading axes are a batch.
    """

    triangle: QRFactor
    #: The point from which the triangle measures the dense unknowns.
    anchor: Array

    @property
    def n_grouped(self) -> int:
        """The number of grouped unknowns, which come first."""
        return self.triangle.diagonal.shape[-1]

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.n_grouped + self.triangle.rest.shape[-1] - 1

    @property
    def squares(self) -> Array:
        """The least sum of squares."""
        return self.triangle.rest[..., -1, -1] ** 2

    @property
    def log_volume(self) -> Array:
        """The log integral over θ of ``exp(-distance(θ) / 2)``."""
        logs = np.log(abs(self.triangle.diagonal)).sum(axis=-1) + np.log(abs(self._pivots)).sum(axis=-1)
        return self.size / 2 * np.log(2 * np.pi) - logs

    def independence(self, from_groups: bool) -> Array:
        """For each unknown, the share of its column that earlier columns leave unexplained, at one node."""
        parts = (self.triangle.cross, self.triangle.rest) if from_groups else (self.triangle.rest,)
        squares = sum((rows[..., :-1] ** 2).sum(axis=-2) for rows in parts)
        dense = abs(self._pivots) / np.sqrt(np.where(squares, squares, 1))
        return np.concatenate([np.ravel(self.triangle.diagonal != 0), dense.ravel()])

    def has_large_offset(self) -> bool:
        """Whether the fitted values so dwarf the residuals that rounding the former blurs the latter."""
        fitted = abs(self.triangle.rest[..., :-1, -1]).max(axis=-1, initial=0)
        return bool(np.any(fitted**2 > 1e8 * self.squares) and np.all(self._pivots))

    def dense_mean(self) -> Array:
        """The least-squares solution for the dense unknowns, less the anchor."""
        return np.linalg.solve(self._factor, -self.triangle.rest[..., :-1, -1:])[..., 0]

    @cached_property
    def mean(self) -> Array:
        """The least-squares solution."""
        mean = self._with_grouped(self.dense_mean(), -self.triangle.cross[..., -1])
        mean[..., self.n_grouped :] += self.anchor
        return mean

    def deviation(self, noise: Array) -> Array:
        """Turn standard Normal ``noise`` into draws of θ - mean."""
        grouped, dense = np.split(noise, [self.n_grouped], axis=-1)
        return self._with_grouped(np.matvec(self._inverse, dense), grouped)

    def distance(self, theta: Array) -> Array:
        """The squared Mahalanobis distance from the mean."""
        grouped, dense = np.split(theta - self.mean, [self.n_grouped], axis=-1)
        within = self.triangle.diagonal * grouped + np.matvec(self.triangle.cross[..., :-1], dense)
        return (within**2).sum(axis=-1) + (np.matvec(self._factor, dense) ** 2).sum(axis=-1)

    def variances(self, slot: slice) -> Array:
        """The variances of all the grouped unknowns, or of a run of dense ones."""
        if slot.start >= self.n_grouped:
            return (self._inverse[..., slot.start - self.n_grouped : slot.stop - self.n_grouped, :] ** 2).sum(
                -1
            )
        inherited = ((self.triangle.cross[..., :-1] @ self._inverse) ** 2).sum(axis=-1)
        return (1 + inherited) / self.triangle.diagonal**2

    def moments(self, combinations: Sequence[tuple[Array, csr_array]]) -> tuple[Array, Array]:
        """Mean and variance of each element of the sum of ``scale * (matrix @ θ)``."""
        split = self.n_grouped
        slopes = self.triangle.cross[..., :-1] / self.triangle.diagonal[..., None]
        own_variance = self.triangle.diagonal[..., None] ** -2.0
        mean = variance = dense = np.zeros(())
        for scale, matrix in combinations:
            mean = mean + scale * sparse_product(matrix, self.mean[..., None])[..., 0]
            dense = dense + scale[..., None] * (
                matrix[:, split:].toarray() - sparse_product(matrix[:, :split], slopes)
            )
            for other_scale, other in combinations:
                shared = matrix[:, :split] * other[:, :split]
                variance = variance + scale * other_scale * sparse_product(shared, own_variance)[..., 0]
        return mean, variance + ((dense @ self._inverse) ** 2).sum(axis=-1)

    def influence(self, columns: Array, groups: Groups | None, together: int) -> tuple[Array, Array]:
        """For runs of ``together`` fitted rows: their residuals, and their block of the hat matrix."""
        slopes, own = columns[..., :-1], np.zeros(())
        residuals = np.matvec(slopes, self.mean[..., self.n_grouped :]) + columns[..., -1]
        if groups:
            residuals = residuals + groups.loading * self.mean[..., groups.index]
            share = groups.loading / self.triangle.diagonal[..., groups.index]
            slopes = slopes - share[..., None] * self.triangle.cross[..., groups.index, :-1]
            share, index = (
                share.reshape(*share.shape[:-1], -1, together, 1),
                groups.index.reshape(-1, together, 1),
            )
            own = share * share.mT * (index == index.mT)
        white = slopes @ self._inverse
        white = white.reshape(*white.shape[:-2], white.shape[-2] // together, together, white.shape[-1])
        return residuals.reshape(*residuals.shape[:-1], -1, together), own + white @ white.mT

    @property
    def _factor(self) -> Array:
        return self.triangle.rest[..., :-1, :-1]

    @property
    def _pivots(self) -> Array:
        return np.diagonal(self._factor, axis1=-2, axis2=-1)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self._factor)

    def _with_grouped(self, dense: Array, right_side: Array) -> Array:
        grouped = (right_side - np.matvec(self.triangle.cross[..., :-1], dense)) / self.triangle.diagonal
        return np.concatenate(
            [grouped, np.broadcast_to(dense, grouped.shape[:-1] + dense.shape[-1:])], axis=-1
        )
