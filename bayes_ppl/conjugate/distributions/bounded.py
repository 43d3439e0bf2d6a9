"""Distributions of probabilities."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.base import Delegating
from bayes_ppl.conjugate.distributions.elementwise import Elementwise, positive
from bayes_ppl.conjugate.special import SHARP_BETA, beta_tail, log_gamma_kernel
from bayes_ppl.errors import InputError


class Beta(Elementwise):
    """Density proportional to ``x^(alpha - 1) (1 - x)^(beta - 1)``."""

    _names = ("alpha", "beta")
    _bounds = (0.0, 1.0)

    def __init__(self, alpha: ArrayLike, beta: ArrayLike) -> None:
        self.alpha, self.beta = np.broadcast_arrays(positive("alpha", alpha), positive("beta", beta))

    def mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def var(self) -> Array:
        total = self.alpha + self.beta
        return (self.alpha / total) * (self.beta / total) / (total + 1)

    def mode(self) -> Array:
        """The point of highest density; NaN for a flat or U-shaped one."""
        a, b = self.alpha, self.beta
        with np.errstate(all="ignore"):
            inner = (a - 1) / ((a - 1) + (b - 1))
        return np.select([(a < 1) & (b < 1), a < 1, b < 1], [np.nan, 0.0, 1.0], np.abs(inner))[()]

    def _logpdf(self, x: Array) -> Array:
        a, b, total = self.alpha, self.beta, self.alpha + self.beta
        kernels = log_gamma_kernel(a, total * x) + log_gamma_kernel(b, total * (1 - x))
        inner = kernels - log_gamma_kernel(total, total) - np.log(x) - np.log1p(-x)
        at_end = (x == 0) | (x == 1)
        if not at_end.any():
            return inner
        direct = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        return np.where(at_end, direct, inner)

    def cdf(self, x: ArrayLike) -> Array:
        return beta_tail(self.alpha, self.beta, np.clip(x, 0.0, 1.0), upper=False)[()]

    def sf(self, x: ArrayLike) -> Array:
        return beta_tail(self.alpha, self.beta, np.clip(x, 0.0, 1.0), upper=True)[()]

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        # Only a guess: for Beta(1000, 1e9) SciPy puts the 2.5% point above the 97.5% point.
        inverse = special.betaincinv if from_below else special.betainccinv
        is_sharp = np.minimum(self.alpha, self.beta) > SHARP_BETA
        guess = inverse(np.where(is_sharp, 1, self.alpha), self.beta, q)
        return np.where(is_sharp, super()._guess_quantile(q, from_below), guess) if is_sharp.any() else guess

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.beta(self.alpha, self.beta, size + self.shape)

    def _is_split(self, lower: Array, upper: Array) -> Array:
        return (self.alpha < 1) & (self.beta < 1)


class Dirichlet(Delegating):
    """Probabilities that sum to one along the last axis.

    ``pdf``, ``cdf``, quantiles and intervals are those of each element's Beta marginal.
    ``mode`` and ``rvs`` are joint, so they sum to one.
    """

    mode_kind = "joint"

    def __init__(self, a: ArrayLike) -> None:
        self.a = positive("a", a)
        if self.a.ndim == 0:
            raise InputError(f"a needs one entry for each category, got the single number {self.a:g}.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.a.shape

    @property
    def params(self) -> dict[str, Array]:
        return {"a": self.a}

    def marginals(self) -> Beta:
        """The distribution of each element on its own.

        Returns
        -------
        Beta

        Examples
        --------
        >>> Dirichlet([1, 2, 3]).marginals()
        Beta(alpha=[1, 2, 3], beta=[5, 4, 3])
        """
        # Summing the others, not subtracting from the total, keeps 0.001 beside 1e15.
        others = np.zeros(self.shape)
        others[..., 1:] += np.cumsum(self.a[..., :-1], axis=-1)
        others[..., :-1] += np.cumsum(self.a[..., :0:-1], axis=-1)[..., ::-1]
        return Beta(self.a, np.maximum(others, np.finfo(float).tiny))

    def support(self) -> tuple[Array, Array]:
        return np.zeros(self.shape), np.ones(self.shape)

    def mean(self) -> Array:
        return self.a / self.a.sum(axis=-1, keepdims=True)

    def var(self) -> Array:
        return self.marginals().var()

    def mode(self) -> Array:
        """The joint mode; NaN if the density is flat, or unbounded along a whole face."""
        if self.shape[-1] <= 2:
            return self.marginals().mode()
        excess = np.where(self.a < 1, np.nan, self.a - 1)
        with np.errstate(invalid="ignore"):
            return excess / excess.sum(axis=-1, keepdims=True)

    def _apply(self, method: str, x: ArrayLike) -> Array:
        return getattr(self.marginals(), method)(x)

    def hdi(self, ci_prob: float | None = None) -> Array:
        return self.marginals().hdi(ci_prob)

    def joint_logpdf(self, x: ArrayLike) -> Array:
        """The log density of whole probability vectors.

        Parameters
        ----------
        x
            Points inside the simplex, with the categories on the last axis.

        Returns
        -------
        ndarray
            One value for each vector.

        Examples
        --------
        >>> float(np.exp(Dirichlet([1, 1, 1]).joint_logpdf([0.2, 0.3, 0.5])).round(3))
        2.0
        """
        x, total = np.asarray(x, float), self.a.sum(axis=-1)
        kernels = log_gamma_kernel(self.a, total[..., None] * x) - np.log(x)
        return kernels.sum(axis=-1) - log_gamma_kernel(total, total)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        shape = size + self.shape
        if np.any(self.a.max(axis=-1) < 0.5):  # Gamma draws this small can all underflow, unlike their logs.
            logs = np.log(rng.standard_gamma(self.a + 1, shape)) - rng.standard_exponential(shape) / self.a
            return special.softmax(logs, axis=-1)
        weights = rng.standard_gamma(self.a, shape)
        # On a short last axis, einsum is several times quicker than sum.
        weights /= np.einsum("...k->...", weights)[..., None]
        return weights
