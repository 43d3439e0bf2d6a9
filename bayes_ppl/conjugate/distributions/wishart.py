"""The Wishart distribution of a precision matrix."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array, Seed, batches
from bayes_ppl.conjugate.distributions.base import Distribution, Size, leading_shape
from bayes_ppl.conjugate.distributions.positive import Gamma
from bayes_ppl.errors import InputError

type _GammaMethod = Callable[[Gamma, Array], Array]


class Wishart(Distribution):
    """A positive definite matrix with ``nu`` degrees of freedom and mean ``nu V``.

    ``pdf``, ``cdf``, quantiles and intervals are those of each element's marginal: Gamma on the
    diagonal, variance-gamma off it. ``mode`` and ``rvs`` are joint. Leading axes are a batch.
    """

    mode_kind = "joint"

    def __init__(self, nu: ArrayLike, V: ArrayLike) -> None:
        nu, V = np.asarray(nu, float), np.asarray(V, float)
        try:
            factor = np.linalg.cholesky(V)
        except np.linalg.LinAlgError:
            raise InputError("V must be a square, positive definite matrix.") from None
        self.dimension = V.shape[-1]
        if np.any(nu <= self.dimension - 1):
            raise InputError(f"nu must exceed {self.dimension - 1}, got {nu.min():g}.")
        self.nu = np.broadcast_to(nu, np.broadcast_shapes(nu.shape, V.shape[:-2]))
        self.V = np.broadcast_to(V, self.nu.shape + V.shape[-2:])
        self._factor = factor
        self._nu = self.nu[..., None, None]
        self._diagonal = np.eye(self.dimension, dtype=bool)
        root = np.sqrt(np.diagonal(self.V, axis1=-2, axis2=-1))
        self._size = root[..., :, None] * root[..., None, :]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.V.shape

    @property
    def params(self) -> dict[str, Array]:
        return {"nu": self.nu[()], "V": self.V}

    def support(self) -> tuple[Array, Array]:
        return np.where(self._diagonal, 0.0, np.full(self.shape, -np.inf)), np.full(self.shape, np.inf)

    def mean(self) -> Array:
        return self._nu * self.V

    def var(self) -> Array:
        return self._nu * (self.V**2 + self._size**2)

    def mode(self) -> Array:
        """The joint mode; NaN if ``nu`` is so small that the density is unbounded."""
        excess = self._nu - self.dimension - 1
        return np.where(excess < 0, np.nan, excess) * self.V

    def pdf(self, x: ArrayLike) -> Array:
        return self._marginal(x, Gamma.pdf, Gamma.pdf)

    def cdf(self, x: ArrayLike) -> Array:
        return np.minimum(self._marginal(x, Gamma.cdf, Gamma.sf), 1)

    def sf(self, x: ArrayLike) -> Array:
        return np.minimum(self._marginal(x, Gamma.sf, Gamma.cdf), 1)

    def _marginal(self, x: ArrayLike, method: _GammaMethod, mirrored: _GammaMethod) -> Array:
        """Evaluate a function of each element, which is a difference of two Gamma variables.

        Given the one that pulls against the sign of ``x``, the other has a closed form whose
        argument stays positive, so the integrand is smooth.
        """
        x = np.asarray(x, float)
        covariance = np.where(self._diagonal, 0.0, self.V)
        toward = np.where(x < 0, -covariance, covariance)
        own_scale, other_scale = self._size + toward, self._size - toward
        standard = Gamma(self._nu / 2, 1)
        total = np.zeros(toward.shape)
        for run in batches(len(self._rule[0]), toward.size):
            nodes, weights = (part[run] for part in self._rule)
            leading = (slice(None), *[None] * (toward.ndim - len(self.shape)))
            points = (np.abs(x) + other_scale * nodes[leading]) / own_scale
            values = np.where(x < 0, mirrored(standard, points), method(standard, points))
            total += (weights[leading] * values).sum(axis=0)
        off_diagonal = total / own_scale if method is mirrored else total
        return np.where(self._diagonal, method(Gamma(self._nu / 2, 0.5 / self._size), x), off_diagonal)

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        """Nodes and weights for a standard Gamma(nu / 2): the trapezoid rule on the log scale."""
        standard = Gamma(self._nu / 2, 1)
        lowest, highest = np.log(standard.ppf(1e-18)), np.log(standard.isf(1e-18))
        count = np.max((highest - lowest) / np.minimum(0.2, 0.3 / np.sqrt(standard.alpha)))
        nodes = np.exp(np.linspace(lowest, highest, int(count) + 2))
        return nodes, special.softmax(standard.logpdf(nodes) + np.log(nodes), axis=0)

    def _is_split(self, lower: Array, upper: Array) -> Array:
        return np.zeros(self.shape, bool)

    def joint_logpdf(self, x: ArrayLike) -> Array:
        """The log density of whole matrices.

        Parameters
        ----------
        x
            Positive definite matrices, on the last two axes.

        Returns
        -------
        ndarray
            One value for each matrix.

        Examples
        --------
        >>> float(Wishart(3, np.eye(2)).joint_logpdf(np.eye(2)).round(3))
        -3.531
        """
        x, half = np.asarray(x, float), self.nu / 2
        trace = np.trace(np.linalg.solve(self.V, x), axis1=-2, axis2=-1)
        kernel = (half - (self.dimension + 1) / 2) * np.linalg.slogdet(x).logabsdet - trace / 2
        volume = half * np.linalg.slogdet(2 * self.V).logabsdet
        return kernel - volume - special.multigammaln(half, self.dimension)

    def draw_factors(self, size: Size = None, random_seed: Seed = None) -> Array:
        """The Cholesky factors of independent draws, by Bartlett's decomposition."""
        rng = np.random.default_rng(random_seed)
        shape, axis = leading_shape(size) + self.shape, np.arange(self.dimension)
        triangle = np.tril(rng.standard_normal(shape), -1)
        triangle[..., axis, axis] = np.sqrt(rng.chisquare(self.nu[..., None] - axis, shape[:-1]))
        return self._factor @ triangle

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        root = self.draw_factors(size, rng)
        return root @ root.mT
