"""The interface of every marginal posterior, and what follows from a density and a CDF alone."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions.solving import find_crossing, find_peak, invert_tail
from bayes_ppl.errors import InputError

type Size = int | Sequence[int] | None

# Probabilities at which a density of unknown form is inspected for peaks.
_SURVEY = special.ndtr(np.linspace(-4, 4, 41))
# Log densities closer than this count as equal.
_LEVEL = 1e-6
# The log odds between an HDI's two tails that stand for all the mass in one.
_ONE_SIDED = 30.0


def leading_shape(size: Size) -> tuple[int, ...]:
    """The axes that a number of draws puts before a distribution's own."""
    return () if size is None else tuple(np.atleast_1d(size))


class Distribution(ABC):
    """An array of random values, described element by element.

    Arguments of ``pdf``, ``cdf``, ``ppf`` and their kin broadcast against the trailing ``shape``.
    A moment that does not exist is inf or NaN. A subclass gives ``shape``, ``support``, ``mean``,
    ``var``, ``pdf`` and ``cdf``; the rest is found numerically unless it knows better.
    """

    #: Whether ``mode()`` is the peak of each element's "marginal" density or of the "joint" one.
    mode_kind = "marginal"
    #: The name of each axis, and the labels along those that have any, if it is a variable of a model.
    dims: tuple[str, ...] = ()
    coords: Mapping[str, Sequence[Hashable]] = MappingProxyType({})
    # How unevenly an HDI's two tails may share the mass outside it, before it is taken to be one-sided.
    _hdi_log_odds = 25.0

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one draw.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).shape
        (2,)
        """

    @property
    def params(self) -> dict[str, Array]:
        """The parameters by PyMC's names; empty if the distribution is of no named family.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).params["alpha"]
        array([ 3., 61.])
        """
        return {}

    @abstractmethod
    def support(self) -> tuple[Array, Array]:
        """The lowest and highest possible value of each element.

        Returns
        -------
        lower, upper : ndarray
            Infinite where there is no bound.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).support()
        (array([0., 0.]), array([1., 1.]))
        """

    @abstractmethod
    def mean(self) -> Array:
        """The mean of each element.

        Returns
        -------
        ndarray
            Of shape ``shape``; inf or NaN where the mean does not exist.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> float(Beta(3, 2).mean())
        0.6
        """

    @abstractmethod
    def var(self) -> Array:
        """The variance of each element.

        Returns
        -------
        ndarray
            Of shape ``shape``; inf or NaN where the variance does not exist.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> float(Beta(3, 2).var().round(3))
        0.04
        """

    @abstractmethod
    def pdf(self, x: ArrayLike) -> Array:
        """The density of each element.

        Parameters
        ----------
        x
            Values, which broadcast against the trailing ``shape``.

        Returns
        -------
        ndarray
            Of the broadcast shape.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta(3, 2).pdf([0.5, 2]).round(3)
        array([1.5, 0. ])
        """

    @abstractmethod
    def cdf(self, x: ArrayLike) -> Array:
        """The probability of a value at most ``x``.

        Parameters
        ----------
        x
            Values, which broadcast against the trailing ``shape``.

        Returns
        -------
        ndarray
            Of the broadcast shape.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).cdf(0.5).round(4)
        array([0.3125, 0.023 ])
        """

    def std(self) -> Array:
        """The standard deviation of each element.

        Returns
        -------
        ndarray
            Of shape ``shape``.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> float(Beta(3, 2).std().round(3))
        0.2
        """
        return np.sqrt(self.var())

    def logpdf(self, x: ArrayLike) -> Array:
        """The log density of each element.

        Parameters
        ----------
        x
            Values, which broadcast against the trailing ``shape``.

        Returns
        -------
        ndarray
            Of the broadcast shape; -inf outside the support.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta(3, 2).logpdf([0.5, 2]).round(3)
        array([0.405,  -inf])
        """
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(x))

    def sf(self, x: ArrayLike) -> Array:
        """The probability of a value above ``x``.

        Parameters
        ----------
        x
            Values, which broadcast against the trailing ``shape``.

        Returns
        -------
        ndarray
            ``1 - cdf(x)``. The named families keep its digits far into the upper tail.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).sf(0.5).round(4)
        array([0.6875, 0.977 ])
        """
        return 1 - self.cdf(x)

    def ppf(self, q: ArrayLike) -> Array:
        """The value with probability ``q`` below it.

        Parameters
        ----------
        q
            Probabilities, which broadcast against the trailing ``shape``.

        Returns
        -------
        ndarray
            Of the broadcast shape. For several quantiles of every element, use ``quantile``.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> float(Beta(3, 2).ppf(0.3125).round(3))
        0.5
        """
        q = np.asarray(q, float)
        return invert_tail(self.cdf, self.pdf, q, self._guess_quantile(q, True), self.support(), True)

    def isf(self, q: ArrayLike) -> Array:
        """The value with probability ``q`` above it.

        Parameters
        ----------
        q
            Probabilities, which broadcast against the trailing ``shape``.

        Returns
        -------
        ndarray
            Of the broadcast shape.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> float(Beta(3, 2).isf(0.6875).round(3))
        0.5
        """
        q = np.asarray(q, float)
        return invert_tail(self.sf, self.pdf, q, self._guess_quantile(q, False), self.support(), False)

    def quantile(self, q: ArrayLike) -> Array:
        """Every quantile of every element. Unlike ``ppf``, it never pairs probabilities with elements.

        Parameters
        ----------
        q
            One probability or several.

        Returns
        -------
        ndarray
            Of shape ``shape + q.shape``: the probabilities run along a last axis, as an interval's ends do.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).quantile([0.05, 0.95]).round(2)
        array([[0.25, 0.9 ],
               [0.52, 0.68]])
        """
        q = np.asarray(q, float)
        if (outside := ~((q >= 0) & (q <= 1))).any():
            raise InputError(f"q must lie between 0 and 1, got {q[outside][0]:g}.")
        values = np.asarray(self.ppf(q.reshape(-1, *[1] * len(self.shape))))
        return np.moveaxis(values, 0, -1).reshape(self.shape + q.shape)[()]

    def mcse(self) -> Array:
        """The standard error of each element's ``mean()``.

        Returns
        -------
        ndarray
            Zero where the mean is exact to 1e-6 sd, and infinite where its error cannot be known.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).mcse()
        array([0., 0.])
        """
        return np.zeros(self.shape)[()]

    def sel(self, indexers: Mapping[str, object] | None = None, /, **labels: object) -> "Distribution":
        """The distribution of some elements, picked by label.

        Parameters
        ----------
        indexers, **labels
            By dim: one label, which drops the axis; a list of labels; or a slice, which includes both ends.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> with pm.Model(coords={"arm": ["A", "B"]}):
        ...     _ = pm.Binomial("good", [3, 100], pm.Beta("p", 1, 1, dims="arm"), observed=[2, 60])
        ...     bp.exact()["p"].sel(arm="B")
        Beta(alpha=61, beta=41)
        """
        from bayes_ppl.conjugate.distributions.selected import select

        return select(self, {**(indexers or {}), **labels})

    def _labelled(self, dims: Sequence[str], coords: Mapping[str, Sequence[Hashable]]) -> Self:
        """A copy whose axes have these names and labels."""
        labelled = copy(self)
        labelled.dims, labelled.coords = tuple(dims), {dim: coords[dim] for dim in dims if dim in coords}
        return labelled

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        """Where the search for a quantile starts. It may be poor, or not finite."""
        with np.errstate(invalid="ignore"):
            return self.mean() + self.std() * special.ndtri(q) * (1 if from_below else -1)

    def rvs(self, size: Size = None, random_seed: Seed = None) -> Array:
        """Independent draws.

        Parameters
        ----------
        size
            The number of draws, or their shape; by default a single draw.
        random_seed
            A seed or a NumPy ``Generator``.

        Returns
        -------
        ndarray
            Of shape ``size + shape``.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([3, 61], [2, 41]).rvs(1000, random_seed=1).shape
        (1000, 2)
        """
        return np.asarray(self._draw(np.random.default_rng(random_seed), leading_shape(size)))[()]

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.ppf(rng.random(size + self.shape))

    def mode(self) -> Array:
        """The point of highest density, or NaN where there is no single one.

        Returns
        -------
        ndarray
            Of shape ``shape``. ``mode_kind`` says whether each element peaks alone, or all together.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta([1, 0.5], [11, 0.5]).mode()
        array([ 0., nan])
        """
        lower, upper = (np.broadcast_to(end, self.shape) for end in self.support())
        inner = self._survey()
        points = np.concatenate([[np.where(np.isfinite(lower), lower, inner[0])], inner])
        points = np.concatenate([points, [np.where(np.isfinite(upper), upper, inner[-1])]])
        heights = self.logpdf(inner)
        top = heights.argmax(axis=0)[None]
        left, right = (np.take_along_axis(points, top + shift, axis=0)[0] for shift in (0, 2))
        peak = find_peak(self.logpdf, left, right)
        for end in (lower, upper):
            peak = np.where(np.abs(peak - end) < 1e-6 * (right - left), end, peak)
        distance = np.abs(np.arange(len(inner)).reshape(-1, *[1] * len(self.shape)) - top)
        tied = ((heights > heights.max(axis=0) - _LEVEL) & (distance > 1)).any(axis=0)
        return np.where(tied, np.nan, peak)[()]

    def _survey(self) -> Array:
        return self.ppf(_SURVEY.reshape(-1, *[1] * len(self.shape)))

    def eti(self, ci_prob: float | None = None) -> Array:
        """The equal-tailed interval.

        Parameters
        ----------
        ci_prob
            The probability inside; by default ArviZ's ``stats.ci_prob``.

        Returns
        -------
        ndarray
            Of shape ``shape + (2,)``: the lower and the upper end.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta(1, 11).eti(0.95).round(3)
        array([0.002, 0.285])
        """
        tail = (1 - Interval.resolve(ci_prob, "eti").prob) / 2
        return self.quantile([tail, 1 - tail])

    def hdi(self, ci_prob: float | None = None) -> Array:
        """The highest-density interval.

        Where the region of highest density is in several pieces, as for a U shape, the bounds
        are NaN and a warning says so. A flat density gets the central interval.

        Parameters
        ----------
        ci_prob
            The probability inside; by default ArviZ's ``stats.ci_prob``.

        Returns
        -------
        ndarray
            Of shape ``shape + (2,)``: the lower and the upper end.

        Examples
        --------
        >>> from bayes_ppl.conjugate.distributions import Beta
        >>> Beta(1, 11).hdi(0.95).round(3)
        array([0.   , 0.238])
        """
        outside = 1 - Interval.resolve(ci_prob, "hdi").prob

        def bounds(log_odds: Array) -> tuple[Array, Array]:
            below = np.where(np.abs(log_odds) < _ONE_SIDED, special.expit(log_odds), log_odds > 0)
            return self.ppf(outside * below), self.isf(outside * (1 - below))

        def imbalance(log_odds: Array) -> Array:
            # Stopping short of the ends keeps both densities finite.
            lower, upper = bounds(np.clip(log_odds, -self._hdi_log_odds, self._hdi_log_odds))
            with np.errstate(invalid="ignore"):
                gap = np.nan_to_num(self.logpdf(lower) - self.logpdf(upper))
            # The slight tilt gives a flat density its central interval.
            return gap + 1e-13 * log_odds

        limit = np.full(self.shape, _ONE_SIDED)
        balance = find_crossing(imbalance, -limit, limit, 1e-9)
        lower, upper = bounds(np.where(np.abs(imbalance(0 * limit)) < 1e-12, 0, balance))
        split = self._is_split(lower, upper)
        if np.any(split):
            warnings.warn(
                "The density has several peaks, so no single interval holds its highest values. "
                "Those bounds are NaN; use ci_kind='eti'.",
                stacklevel=2,
            )
        return np.where(np.asarray(split)[..., None], np.nan, np.stack([lower, upper], axis=-1))

    def _is_split(self, lower: Array, upper: Array) -> Array:
        """Whether some point outside the interval is denser than some point inside."""
        points = self._survey()
        heights, inside = self.logpdf(points), (points >= lower) & (points <= upper)
        densest_outside = np.where(inside, -np.inf, heights).max(axis=0)
        return densest_outside > np.where(inside, heights, np.inf).min(axis=0) + _LEVEL

    def describe(self, interval: Interval) -> dict[str, Array]:
        """The columns of a summary table, each of this distribution's shape."""
        bounds = self.hdi(interval.prob) if interval.kind == "hdi" else self.eti(interval.prob)
        lower, upper = interval.columns
        columns = {"mean": self.mean(), "sd": self.std(), lower: bounds[..., 0], upper: bounds[..., 1]}
        return {name: np.asarray(values) for name, values in (columns | {"mode": self.mode()}).items()}

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={_format(values)}" for name, values in self.params.items())
        return f"{type(self).__name__}({listed or f'shape={self.shape}'})"


class Delegating(Distribution):
    """A distribution that passes questions about values on to the ones that it is made of."""

    @abstractmethod
    def _apply(self, method: str, x: ArrayLike) -> Array:
        """The answer of the method of this name."""

    def pdf(self, x: ArrayLike) -> Array:
        return self._apply("pdf", x)

    def logpdf(self, x: ArrayLike) -> Array:
        return self._apply("logpdf", x)

    def cdf(self, x: ArrayLike) -> Array:
        return self._apply("cdf", x)

    def sf(self, x: ArrayLike) -> Array:
        return self._apply("sf", x)

    def ppf(self, q: ArrayLike) -> Array:
        return self._apply("ppf", q)

    def isf(self, q: ArrayLike) -> Array:
        return self._apply("isf", q)


def _format(values: Array) -> str:
    text = np.array2string(
        np.asarray(values), separator=", ", threshold=12, formatter={"float_kind": "{:.10g}".format}
    )
    return " ".join(text.split())
