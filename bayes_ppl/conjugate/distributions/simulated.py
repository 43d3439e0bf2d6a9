"""A derived quantity that is known through draws, and whose moments may not exist."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.empirical import Empirical


class Simulated(Empirical):
    """Independent ``draws`` of a posterior that is itself worth ``source_ess`` draws.

    An element with ``has_pole`` divides by something that can be zero, and so has no moments. One that is
    NaN in some draws is NaN in every respect.
    """

    def __init__(self, draws: Array, source_ess: float = np.inf, has_pole: ArrayLike = False) -> None:
        self._is_undefined = np.isnan(draws).any(axis=0)
        super().__init__(np.where(self._is_undefined, 0.0, draws))
        self._has_pole = np.broadcast_to(has_pole, self.shape)
        self.ess = 1 / (1 / len(draws) + 1 / source_ess)

    @cached_property
    def _moments(self) -> Array:
        mean, variance, _ = super()._moments
        # A constant would otherwise get the variance of its rounding.
        variance = np.where(np.ptp(self._draws, axis=0).reshape(self.shape) == 0, 0, variance)
        moments = np.array([mean, variance, np.where(np.isnan(variance), np.inf, variance / self.ess)])
        unknown = np.reshape([np.nan, np.nan, np.inf], (3, *[1] * len(self.shape)))
        return np.where(self._has_pole | self._is_undefined, unknown, moments)

    @property
    def error(self) -> float:
        """The standard error of a mean, in standard deviations, where those exist."""
        return self.ess**-0.5

    def _by_element(self, function: Callable[[int, Array], Array], x: ArrayLike) -> Array:
        return np.where(self._is_undefined, np.nan, super()._by_element(function, x))[()]

    def mode(self) -> Array:
        return np.where(self._is_undefined, np.nan, super().mode())[()]

    def hdi(self, ci_prob: float | None = None) -> Array:
        return np.where(self._is_undefined[..., None], np.nan, super().hdi(ci_prob))


class SimulatedCounts(Simulated):
    """The same for whole numbers, or for true and false as 1 and 0."""

    def pmf(self, x: ArrayLike) -> Array:
        """The probability of each value."""
        return self.cdf(x) - self.cdf(np.nextafter(np.asarray(x, float), -np.inf))

    def pdf(self, x: ArrayLike) -> Array:
        return self.pmf(x)

    def mode(self) -> Array:
        counted = (np.unique(column, return_counts=True) for column in self._draws.T)
        return np.reshape([levels[counts.argmax()] for levels, counts in counted], self.shape)[()]
