"""Symmetric distributions on the whole line."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.elementwise import Elementwise, positive
from bayes_ppl.conjugate.special import LOG_2PI, log_rising


class _Symmetric(Elementwise):
    mu: Array
    sigma: Array

    def _standardise(self, x: ArrayLike) -> Array:
        return (np.asarray(x, float) - self.mu) / self.sigma

    def mode(self) -> Array:
        return self.mu.copy()[()]

    def hdi(self, ci_prob: float | None = None) -> Array:
        return self.eti(ci_prob)


class Normal(_Symmetric):
    """Mean ``mu`` and standard deviation ``sigma``."""

    _names = ("mu", "sigma")

    def __init__(self, mu: ArrayLike, sigma: ArrayLike) -> None:
        self.mu, self.sigma = np.broadcast_arrays(np.asarray(mu, float), positive("sigma", sigma))

    def mean(self) -> Array:
        return self.mode()

    def var(self) -> Array:
        return self.sigma**2

    def _logpdf(self, x: Array) -> Array:
        return -(self._standardise(x) ** 2 + LOG_2PI) / 2 - np.log(self.sigma)

    def cdf(self, x: ArrayLike) -> Array:
        return special.ndtr(self._standardise(x))

    def sf(self, x: ArrayLike) -> Array:
        return special.ndtr(-self._standardise(x))

    def ppf(self, q: ArrayLike) -> Array:
        return self.mu + self.sigma * special.ndtri(q)

    def isf(self, q: ArrayLike) -> Array:
        return self.mu - self.sigma * special.ndtri(q)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.mu + self.sigma * rng.standard_normal(size + self.shape)


class StudentT(_Symmetric):
    """``nu`` degrees of freedom, location ``mu`` and scale ``sigma``."""

    _names = ("nu", "mu", "sigma")

    def __init__(self, nu: ArrayLike, mu: ArrayLike, sigma: ArrayLike) -> None:
        self.nu, self.mu, self.sigma = np.broadcast_arrays(
            positive("nu", nu), np.asarray(mu, float), positive("sigma", sigma)
        )

    def mean(self) -> Array:
        return np.where(self.nu > 1, self.mu, np.nan)[()]

    def var(self) -> Array:
        with np.errstate(divide="ignore"):
            finite = self.sigma**2 * self.nu / (self.nu - 2)
        return np.select([self.nu > 2, self.nu > 1], [finite, np.inf], np.nan)[()]

    def _logpdf(self, x: Array) -> Array:
        constant = log_rising(self.nu / 2, 0.5) - np.log(np.pi * self.nu) / 2 - np.log(self.sigma)
        distance = np.abs(self._standardise(x)) / np.sqrt(self.nu)
        # The square overflows long before the density underflows.
        log_term = np.where(distance < 1e100, np.log1p(distance**2), 2 * np.log(distance))
        return constant - (self.nu + 1) / 2 * log_term

    def cdf(self, x: ArrayLike) -> Array:
        return special.stdtr(self.nu, self._standardise(x))

    def sf(self, x: ArrayLike) -> Array:
        return special.stdtr(self.nu, -self._standardise(x))

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        return self.mu + self.sigma * special.stdtrit(self.nu, q) * (1 if from_below else -1)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.mu + self.sigma * rng.standard_t(self.nu, size + self.shape)
