"""Distributions of positive quantities."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.elementwise import Elementwise, positive
from bayes_ppl.conjugate.special import gamma_cdf, gamma_sf, log_gamma_kernel


def _ratio_or_inf(numerator: Array, denominator: Array) -> Array:
    """The ratio where the denominator is positive; elsewhere infinite, as a divergent moment is."""
    with np.errstate(all="ignore"):
        return np.where(denominator <= 0, np.inf, numerator / denominator)[()]


class Gamma(Elementwise):
    """Density proportional to ``x^(alpha - 1) exp(-beta x)``; ``beta`` is a rate."""

    _names = ("alpha", "beta")
    _bounds = (0.0, np.inf)

    def __init__(self, alpha: ArrayLike, beta: ArrayLike) -> None:
        self.alpha, self.beta = np.broadcast_arrays(positive("alpha", alpha), positive("beta", beta))

    def mean(self) -> Array:
        return self.alpha / self.beta

    def var(self) -> Array:
        return self.mean() / self.beta

    def mode(self) -> Array:
        return np.maximum(self.alpha - 1, 0) / self.beta

    def _logpdf(self, x: Array) -> Array:
        at_zero = special.xlogy(self.alpha - 1, 0) + np.log(self.beta)
        scaled = self.beta * x
        return np.where(scaled == 0, at_zero, log_gamma_kernel(self.alpha, scaled) - np.log(x))

    def cdf(self, x: ArrayLike) -> Array:
        return gamma_cdf(self.alpha, self.beta * np.maximum(x, 0))[()]

    def sf(self, x: ArrayLike) -> Array:
        return gamma_sf(self.alpha, self.beta * np.maximum(x, 0))

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        return (special.gammaincinv if from_below else special.gammainccinv)(self.alpha, q) / self.beta

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.standard_gamma(self.alpha, size + self.shape) / self.beta


class InverseGamma(Elementwise):
    """The distribution of ``1 / x`` for ``x ~ Gamma(alpha, beta)``."""

    _names = ("alpha", "beta")
    _bounds = (0.0, np.inf)

    def __init__(self, alpha: ArrayLike, beta: ArrayLike) -> None:
        self.alpha, self.beta = np.broadcast_arrays(positive("alpha", alpha), positive("beta", beta))

    def mean(self) -> Array:
        return _ratio_or_inf(self.beta, self.alpha - 1)

    def var(self) -> Array:
        return _ratio_or_inf(self.mean() ** 2, self.alpha - 2)

    def mode(self) -> Array:
        return self.beta / (self.alpha + 1)

    def _logpdf(self, x: Array) -> Array:
        scaled = self.beta / x
        return np.where(np.isinf(scaled), -np.inf, log_gamma_kernel(self.alpha, scaled) - np.log(x))

    def cdf(self, x: ArrayLike) -> Array:
        return gamma_sf(self.alpha, _ratio_or_inf(self.beta, np.asarray(x, float)))

    def sf(self, x: ArrayLike) -> Array:
        return gamma_cdf(self.alpha, _ratio_or_inf(self.beta, np.asarray(x, float)))[()]

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        inverse = special.gammainccinv if from_below else special.gammaincinv
        return _ratio_or_inf(self.beta, inverse(self.alpha, q))

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return _ratio_or_inf(self.beta, rng.standard_gamma(self.alpha, size + self.shape))


class Pareto(Elementwise):
    """Density proportional to ``x^-(alpha + 1)`` from ``m`` upward."""

    _names = ("alpha", "m")

    def __init__(self, alpha: ArrayLike, m: ArrayLike) -> None:
        self.alpha, self.m = np.broadcast_arrays(positive("alpha", alpha), positive("m", m))

    def support(self) -> tuple[Array, Array]:
        return self.mode(), np.full(self.shape, np.inf)[()]

    def mean(self) -> Array:
        return _ratio_or_inf(self.alpha * self.m, self.alpha - 1)

    def var(self) -> Array:
        return _ratio_or_inf(self.mean() ** 2, self.alpha * (self.alpha - 2))

    def mode(self) -> Array:
        return self.m.copy()[()]

    def _log_sf(self, x: ArrayLike) -> Array:
        return -self.alpha * np.log1p((np.maximum(x, self.m) - self.m) / self.m)

    def _logpdf(self, x: Array) -> Array:
        return np.log(self.alpha / x) + self._log_sf(x)

    def cdf(self, x: ArrayLike) -> Array:
        return -np.expm1(self._log_sf(x))

    def sf(self, x: ArrayLike) -> Array:
        return np.exp(self._log_sf(x))

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        with np.errstate(all="ignore"):
            return self.m * np.exp(-(np.log1p(-q) if from_below else np.log(q)) / self.alpha)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.m * (1 + rng.pareto(self.alpha, size + self.shape))
