"""A derived quantity that is known through draws, and whose moments may not exist."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.empirical import Empirical

# A tail of Pareto shape k has moments of order under 1 / k. Both limits leave room for the error of its
# estimate; the first is ArviZ's.
_HEAVIEST_WITH_MEAN, _HEAVIEST_WITH_VARIANCE = 0.7, 0.4
# Unless some draw lies this many sds out, no tail is heavy enough to be worth a fit.
_FAR_OUT = 6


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
        with np.errstate(all="ignore"):
            mean, variance = self._draws.mean(axis=0), self._draws.var(axis=0)
            variance[np.ptp(self._draws, axis=0) == 0] = 0
            reach = np.maximum(self._draws.max(axis=0) - mean, mean - self._draws.min(axis=0))
        heaviness = np.where(self._has_pole | self._is_undefined, np.inf, 0).ravel()
        for k in np.flatnonzero((reach > _FAR_OUT * np.sqrt(variance)) & (variance > 0) & (heaviness == 0)):
            heaviness[k] = _pareto_shape(self._draws[:, k])
        has_variance = heaviness < _HEAVIEST_WITH_VARIANCE
        moments = [
            np.where(heaviness < _HEAVIEST_WITH_MEAN, mean, np.nan),
            np.where(has_variance, variance, np.nan),
            np.where(has_variance, variance / self.ess, np.inf),
        ]
        return np.reshape(moments, (3, *self.shape))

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


def _pareto_shape(draws: Array) -> float:
    """ArviZ's estimate for the heavier tail, or zero for a tail that is a few repeated values."""
    from arviz_stats.base import array_stats

    ordered, length = np.sort(draws), int(3 * np.sqrt(len(draws)))
    tails = {"left": ordered[:length], "right": ordered[-length:]}
    with np.errstate(all="ignore"):
        shapes = [
            float(array_stats.pareto_khat(ordered[None], r_eff=1, tail=side))
            for side, tail in tails.items()
            if len(np.unique(tail)) > length // 20 and np.ptp(tail) > ordered.std()
        ]
    return float(np.nanmax([0, *shapes]))
