"""Distributions on finitely many values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions.base import Distribution

# Probabilities closer than this share count as equal.
_ROUNDING = 1e-9


class Discrete(Distribution):
    """Each element takes one of some values.

    Parameters
    ----------
    values
        Ascending along the last axis. They broadcast against ``p``.
    p
        The probability of each value, along the last axis.

    Examples
    --------
    >>> from bayes_ppl.conjugate.distributions import Discrete
    >>> year = Discrete([1890, 1891, 1892], [0.2, 0.7, 0.1])
    >>> print(year.mode(), year.pmf(1890), year.sf(1891.5), year.hdi(0.85))
    1891.0 0.2 0.1 [1890. 1891.]
    """

    def __init__(self, values: ArrayLike, p: ArrayLike) -> None:
        self.values, self.p = np.broadcast_arrays(np.asarray(values, float), np.asarray(p, float))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.p.shape[:-1]

    @property
    def params(self) -> dict[str, Array]:
        return {"values": self.values, "p": self.p}

    def support(self) -> tuple[Array, Array]:
        return self.values[..., 0][()], self.values[..., -1][()]

    def mean(self) -> Array:
        first = self.values[..., :1]
        return (first[..., 0] + np.vecdot(self.p, self.values - first))[()]

    def var(self) -> Array:
        return np.vecdot(self.p, (self.values - np.asarray(self.mean())[..., None]) ** 2)

    def mode(self) -> Array:
        """The most probable value; NaN if several tie."""
        is_top = self.p >= self.p.max(axis=-1, keepdims=True) * (1 - _ROUNDING)
        return np.where(is_top.sum(axis=-1) == 1, _take(self.values, is_top.argmax(axis=-1)), np.nan)[()]

    def pmf(self, x: ArrayLike) -> Array:
        """The probability of each value in ``x``.

        Parameters
        ----------
        x
            Broadcasts against the shape.

        Returns
        -------
        ndarray
            Zero for a value that the variable cannot take.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Discrete
        >>> Discrete([0, 1], [0.25, 0.75]).pmf([1, 0.5])
        array([0.75, 0.  ])
        """
        x = np.asarray(x, float)
        place = np.maximum(_count(self.values, x, np.less_equal) - 1, 0)
        return np.select([_take(self.values, place) == x, np.isnan(x)], [_take(self.p, place), np.nan], 0.0)[
            ()
        ]

    def pdf(self, x: ArrayLike) -> Array:
        """The same as ``pmf``."""
        return self.pmf(x)

    @property
    def _below(self) -> Array:
        """The probability of the first 0, 1, 2, ... values."""
        sums = np.cumsum(np.insert(self.p, 0, 0, axis=-1), axis=-1)
        return sums / sums[..., -1:]

    @property
    def _above(self) -> Array:
        return Discrete(0, self.p[..., ::-1])._below[..., ::-1]

    def _tail(self, sums: Array, x: ArrayLike) -> Array:
        x = np.asarray(x, float)
        return np.where(np.isnan(x), np.nan, _take(sums, _count(self.values, x, np.less_equal)))[()]

    def cdf(self, x: ArrayLike) -> Array:
        return self._tail(self._below, x)

    def sf(self, x: ArrayLike) -> Array:
        return self._tail(self._above, x)

    def _quantile(self, q: Array, place: Array) -> Array:
        return np.where(
            (q >= 0) & (q <= 1), _take(self.values, np.minimum(place, self.p.shape[-1] - 1)), np.nan
        )[()]

    def ppf(self, q: ArrayLike) -> Array:
        """The least value with probability at least ``q`` up to and including it."""
        q = np.asarray(q, float)
        return self._quantile(q, _count(self._below[..., 1:], q * (1 - 1e-14), np.less))

    def isf(self, q: ArrayLike) -> Array:
        """The least value with probability at most ``q`` above it."""
        q = np.asarray(q, float)
        return self._quantile(q, _count(-self._above[..., 1:], -q * (1 + 1e-14), np.less))

    def hdi(self, ci_prob: float | None = None) -> Array:
        """The shortest run of values that holds the probability; of several, the most probable."""
        below, size = self._below, self.p.shape[-1]
        starts = np.moveaxis(below[..., :-1], -1, 0)
        stops = _count(below, starts + Interval.resolve(ci_prob, "hdi").prob - 1e-14, np.less)
        firsts, lasts = np.moveaxis(self.values, -1, 0), _take(self.values, np.minimum(stops, size) - 1)
        lengths = np.where(stops <= size, lasts - firsts, np.inf)
        masses = _take(below, np.minimum(stops, size)) - starts
        best = np.where(lengths <= lengths.min(axis=0) * (1 + _ROUNDING), masses, -1).argmax(axis=0)[None]
        return np.stack([np.take_along_axis(ends, best, axis=0)[0] for ends in (firsts, lasts)], axis=-1)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        drawn = np.asarray(self.ppf(1 - rng.random(size + self.shape)))
        return drawn.astype(np.int64) if np.all(self.values % 1 == 0) else drawn


def _take(table: Array, places: Array) -> Array:
    """Each element's entry of a table, for places that broadcast against the elements."""
    shape = np.broadcast_shapes(np.shape(places), table.shape[:-1])
    table = np.broadcast_to(table, shape + table.shape[-1:])
    return np.take_along_axis(table, np.broadcast_to(places, shape)[..., None], axis=-1)[..., 0]


def _count(table: Array, x: Array, comes_before: Callable[[Array, Array], Array]) -> Array:
    """How many entries of each element's ascending table come before ``x``, by bisection."""
    size, count = table.shape[-1], np.zeros(np.broadcast_shapes(x.shape, table.shape[:-1]), int)
    for stride in 2 ** np.arange(size.bit_length())[::-1]:
        trial = count + stride
        count = np.where(
            (trial <= size) & comes_before(_take(table, np.minimum(trial, size) - 1), x), trial, count
        )
    return count
