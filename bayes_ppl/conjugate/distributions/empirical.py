"""A distribution that is known only through independent draws, which may be weighted."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array, batches
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions.base import Distribution

# Density estimates take this many equally weighted quantiles in place of the draws.
_QUANTILES = 4000
# A tail of Pareto shape k has moments of order under 1 / k. Both limits leave room for the error of its
# estimate; the first is ArviZ's.
_HEAVIEST_WITH_MEAN, _HEAVIEST_WITH_VARIANCE = 0.7, 0.4
# Unless some draw lies this many sds out, no tail is heavy enough to be worth a fit.
_FAR_OUT = 6


class Empirical(Distribution):
    """``draws`` has the draw as its first axis. The density, mode and HDI are ArviZ's estimates.

    A moment is NaN where the tail is so heavy that it may not exist, and where an element ``has_pole``: it
    divides by something that can be zero. An element that is NaN in some draws is NaN in every respect.
    The draws may come from a posterior that is itself worth only ``source_ess`` draws.
    """

    def __init__(
        self,
        draws: Array,
        weights: Array | None = None,
        support: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
        source_ess: float = np.inf,
        has_pole: ArrayLike = False,
    ) -> None:
        self._shape, self._support, self._source_ess = draws.shape[1:], support, source_ess
        self._is_undefined = np.isnan(draws).any(axis=0)
        self._lacks_moments = self._is_undefined | np.asarray(has_pole, bool)
        defined = np.where(self._is_undefined, 0.0, draws) if self._is_undefined.any() else draws
        self._draws = defined.reshape(len(draws), -1)
        self._weights = np.full(len(draws), 1 / len(draws)) if weights is None else weights
        #: The number of unweighted draws that would be as precise.
        self.ess = float(1 / (self._weights @ self._weights + 1 / source_ess))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def support(self) -> tuple[Array, Array]:
        lower, upper = (np.broadcast_to(np.asarray(end, float), self.shape) for end in self._support)
        return lower, upper

    @cached_property
    def _moments(self) -> Array:
        """The mean, the variance and the variance of the mean, of each element."""
        moments, weights = np.empty((3, self._draws.shape[1])), self._weights
        with np.errstate(all="ignore"):
            for columns in batches(self._draws.shape[1], len(self._draws)):
                draws = self._draws[:, columns]
                # A constant would otherwise get the variance of its mean's rounding.
                moments[0, columns] = np.where(np.ptp(draws, axis=0) == 0, draws[0], weights @ draws)
                squares = (draws - moments[0, columns]) ** 2
                moments[1:, columns] = np.array([weights, weights**2 + weights / self._source_ess]) @ squares
                scores = squares / moments[1, columns]
                far_share = weights @ np.where(scores > _FAR_OUT**2, scores, 0)
                # Less than half of one far draw's share is a chance hit of the proposal's heavy tails.
                for k in columns.start + np.flatnonzero(far_share > _FAR_OUT**2 / 2 * (weights @ weights)):
                    heaviness = _pareto_shape(self._draws[:, k], weights)
                    moments[0, k] = moments[0, k] if heaviness < _HEAVIEST_WITH_MEAN else np.nan
                    moments[1, k] = moments[1, k] if heaviness < _HEAVIEST_WITH_VARIANCE else np.nan
        moments[:2, np.ravel(self._lacks_moments)] = np.nan
        moments[2, np.isnan(moments[1])] = np.inf
        return moments.reshape(3, *self.shape)

    def mean(self) -> Array:
        return self._moments[0].copy()

    def var(self) -> Array:
        return self._moments[1].copy()

    def mcse(self) -> Array:
        return np.sqrt(self._moments[2])

    @property
    def error(self) -> float:
        """The largest standard error of a mean, in standard deviations."""
        with np.errstate(invalid="ignore"):
            return float(np.sqrt(np.nanmax(self._moments[2] / self._moments[1], initial=1 / self.ess)))

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """By element: the draws in order, and the weight of each together with those below."""
        order = np.argsort(self._draws.T, axis=1)
        return np.take_along_axis(self._draws.T, order, axis=1).astype(float), np.cumsum(
            self._weights[order], axis=1
        )

    def _by_element(self, function: Callable[[int, Array], Array], x: ArrayLike) -> Array:
        elements = np.arange(self._draws.shape[1]).reshape(self.shape)
        x, elements = np.broadcast_arrays(np.asarray(x, float), elements)
        by_element = np.argsort(elements, axis=None, kind="stable").reshape(self._draws.shape[1], -1)
        result, flat = np.empty(x.size), x.ravel()
        for element, positions in enumerate(by_element):
            result[positions] = function(element, flat[positions])
        return np.where(np.isnan(x) | self._is_undefined, np.nan, result.reshape(x.shape))[()]

    def cdf(self, x: ArrayLike) -> Array:
        values, below = self._sorted

        def of_element(k: int, x: Array) -> Array:
            count = np.searchsorted(values[k], x, side="right")
            return np.where(count > 0, below[k, count - 1] / below[k, -1], 0)

        return self._by_element(of_element, x)

    def ppf(self, q: ArrayLike) -> Array:
        values, below = self._sorted
        q = np.asarray(q, float)
        inner = self._by_element(lambda k, q: values[k, np.searchsorted(below[k, :-1], q)], q)
        lower, upper = self.support()
        return np.select([q == 0, q == 1, (q > 0) & (q < 1)], [lower, upper, inner], np.nan)[()]

    def isf(self, q: ArrayLike) -> Array:
        return self.ppf(1 - np.asarray(q, float))

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._draws[rng.choice(len(self._draws), size, p=self._weights)].reshape(size + self.shape)

    @cached_property
    def _even(self) -> Array:
        """Equally weighted values, by element."""
        shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        return np.nan_to_num(self.quantile(shares).reshape(-1, _QUANTILES), posinf=np.inf, neginf=-np.inf)

    @cached_property
    def _densities(self) -> list[tuple[Array, Array]]:
        from arviz_stats.base import array_stats

        densities = []
        for values in self._even:
            levels, counts = np.unique(values, return_counts=True)
            if len(levels) < _QUANTILES // 100:  # So few values are no density.
                densities.append((levels, np.where(counts == counts.max(), np.inf, 0)))
            else:  # A long tail would leave the bulk a few cells of the grid.
                quartiles = values[[_QUANTILES // 4, -_QUANTILES // 4]]
                is_near = abs(values - quartiles.mean()) <= 10 * (np.ptp(quartiles) or np.inf)
                grid, density, _ = array_stats.kde(values[is_near], bw="silverman")
                densities.append((grid, density * is_near.mean()))
        return densities

    def pdf(self, x: ArrayLike) -> Array:
        return self._by_element(lambda k, x: np.interp(x, *self._densities[k], left=0, right=0), x)

    def mode(self) -> Array:
        modes = np.reshape([grid[density.argmax()] for grid, density in self._densities], self.shape)
        return np.where(self._is_undefined, np.nan, modes)[()]

    def hdi(self, ci_prob: float | None = None) -> Array:
        from arviz_stats.base import array_stats

        ends = array_stats.hdi(self._even, Interval.resolve(ci_prob, "hdi").prob).reshape(*self.shape, 2)
        return np.where(self._is_undefined[..., None], np.nan, ends)


class EmpiricalCounts(Empirical):
    """The same for whole numbers, or for true and false as 1 and 0."""

    def pmf(self, x: ArrayLike) -> Array:
        """The probability of each value."""
        return self.cdf(x) - self.cdf(np.nextafter(np.asarray(x, float), -np.inf))

    def pdf(self, x: ArrayLike) -> Array:
        return self.pmf(x)

    def mode(self) -> Array:
        counted = (np.unique(column, return_counts=True) for column in self._draws.T)
        return np.reshape([levels[counts.argmax()] for levels, counts in counted], self.shape)[()]


def _pareto_shape(draws: Array, weights: Array) -> float:
    """ArviZ's estimate for the heavier tail, or zero for a tail that is a few repeated values."""
    from arviz_stats.base import array_stats

    count, order = round(1 / (weights @ weights)), np.argsort(draws)
    # As many equally weighted values as the draws are worth.
    ordered = draws[order[np.searchsorted(np.cumsum(weights[order])[:-1], (np.arange(count) + 0.5) / count)]]
    length = int(3 * np.sqrt(count))
    tails = {"left": ordered[:length], "right": ordered[-length:]}
    with np.errstate(all="ignore"):
        shapes = [
            float(array_stats.pareto_khat(ordered[None], r_eff=1, tail=side))
            for side, tail in tails.items()
            if len(np.unique(tail)) > length // 20 and np.ptp(tail) > ordered.std()
        ]
    return float(np.nanmax([0, *shapes]))
