"""A monotone function of a distribution, such as its exponential or its odds."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.base import Distribution
from bayes_ppl.conjugate.distributions.elementwise import Elementwise

# Moments are sums over evenly spaced normal scores, out to a tail probability of 1e-300.
_SCORES = np.arange(0.125, 37, 0.25)
# Quantiles of a numerical marginal are trusted up to this score, a tail probability of 1e-9.
_TRUSTED_SCORE = 6
# A value this close to a bound, as a share of it, has too few digits left of its distance.
_UNRESOLVED = 1e-9
# In sds: a smaller error of a moment counts as none, and with a larger one the moment is not given.
_NEGLIGIBLE_ERROR, _USELESS_ERROR = 1e-6, 0.01


class Monotone(NamedTuple):
    """A function that is strictly monotone from ``lowest`` up, with its inverse and its derivative."""

    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    lowest: float = -np.inf


def power(exponent: Array) -> Monotone:
    """``x ** exponent``, for an exponent other than zero."""
    return Monotone(
        "power",
        lambda x: x**exponent,
        lambda y: y ** (1 / exponent),
        lambda x: exponent * x ** (exponent - 1),
        0,
    )


def linear_fraction(a: Array, b: Array, c: Array, d: Array) -> Monotone:
    """``(a x + b) / (c x + d)``, for a positive denominator."""
    return Monotone(
        "fraction",
        lambda x: np.where(np.isinf(x), a / c, (a * x + b) / abs(c * x + d)),
        lambda y: np.where(np.isinf(y), -d / c, (d * y - b) / (a - c * y)),
        lambda x: (a * d - b * c) / (c * x + d) ** 2,
    )


def _erf_slope(x: Array) -> Array:
    return 2 / np.sqrt(np.pi) * np.exp(-(x**2))


#: By PyTensor's names.
MONOTONE = {
    function.name: function
    for function in (
        Monotone("exp", np.exp, np.log, np.exp),
        Monotone("expm1", np.expm1, np.log1p, np.exp),
        Monotone("log", np.log, np.exp, lambda x: 1 / x, 0),
        Monotone("log1p", np.log1p, np.expm1, lambda x: 1 / (1 + x), -1),
        Monotone("log2", np.log2, np.exp2, lambda x: 1 / (x * np.log(2)), 0),
        Monotone("log10", np.log10, special.exp10, lambda x: 1 / (x * np.log(10)), 0),
        Monotone("sigmoid", special.expit, special.logit, lambda x: special.expit(x) * special.expit(-x)),
        Monotone("softplus", special.softplus, lambda y: y + np.log(-np.expm1(-y)), special.expit),
        Monotone("tanh", np.tanh, np.arctanh, lambda x: np.cosh(x) ** -2),
        Monotone("erf", special.erf, special.erfinv, _erf_slope),
        Monotone("erfc", special.erfc, special.erfcinv, lambda x: -_erf_slope(x)),
        power(np.array(0.5))._replace(name="sqrt"),
        power(np.array(2.0))._replace(name="sqr"),
    )
}


class Transformed(Distribution):
    """``function(base)``, which must be monotone on the base's support, and may broadcast it."""

    # The far tail of a Student-t makes a spike at a bound, which holds no mass but would draw the HDI there.
    _hdi_log_odds = 10.0

    def __init__(self, base: Distribution, function: Monotone) -> None:
        self.base, self._function = base, function
        ends = [self._forward(np.broadcast_to(end, base.shape)) for end in base.support()]
        self._rising, self._ends = ends[1] > ends[0], (np.minimum(*ends), np.maximum(*ends))

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self._rising)

    def support(self) -> tuple[Array, Array]:
        return self._ends

    def _forward(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._function.forward(np.asarray(x, float) + 0.0))[()]  # Without -0.0.

    def _back(self, y: ArrayLike) -> Array:
        y, (lower, upper) = np.asarray(y, float), self._ends
        first, last = self.base.support()
        with np.errstate(all="ignore"):
            inner = np.clip(self._function.inverse(y), first, last)
        ends = np.where(self._rising, first, last), np.where(self._rising, last, first)
        return np.select([y <= lower, y >= upper], ends, inner)

    def _either(
        self, rising: Callable[[Array], Array], falling: Callable[[Array], Array], x: ArrayLike
    ) -> Array:
        x = np.asarray(x, float)
        if np.all(self._rising) or not np.any(self._rising):
            return (rising if np.all(self._rising) else falling)(x)
        return np.where(self._rising, rising(x), falling(x))

    def logpdf(self, x: ArrayLike) -> Array:
        inner, (lower, upper) = self._back(x), self._ends
        with np.errstate(all="ignore"):
            density = self.base.logpdf(inner) - np.log(abs(self._function.slope(inner)))
        is_outside = (x < lower) | (x > upper) | (np.isnan(density) & ~np.isnan(inner))
        return np.where(is_outside, -np.inf, density)[()]

    def pdf(self, x: ArrayLike) -> Array:
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Array:
        return self._either(self.base.cdf, self.base.sf, self._back(x))

    def sf(self, x: ArrayLike) -> Array:
        return self._either(self.base.sf, self.base.cdf, self._back(x))

    def ppf(self, q: ArrayLike) -> Array:
        inner = self._forward(self._either(self.base.ppf, self.base.isf, q))
        return np.where(np.equal(q, 0), self.support()[0], inner)[()]

    def isf(self, q: ArrayLike) -> Array:
        inner = self._forward(self._either(self.base.isf, self.base.ppf, q))
        return np.where(np.equal(q, 0), self.support()[1], inner)[()]

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        widened = (1,) * (len(self.shape) - len(self.base.shape))
        return self._forward(np.reshape(self.base.rvs(size, rng), size + widened + self.base.shape))

    def mean(self) -> Array:
        return self._moments[0].copy()

    def var(self) -> Array:
        return self._moments[1].copy()

    def mcse(self) -> Array:
        return self._moments[2].copy()

    @cached_property
    def _moments(self) -> Array:
        """The mean, the variance and the error of the mean: by how much a rule of half the points differs."""
        with np.errstate(all="ignore"):
            centre = self.ppf(0.5)
            tails = [(values - centre, known) for values, known in self._tails()]
            (mean, variance), (other_mean, other_variance) = (_add_up(tails, step) for step in (1, 2))
            scale = np.where(np.isfinite(variance), np.sqrt(variance), abs(mean) + abs(centre))
            error = np.nan_to_num(abs(mean - other_mean), posinf=np.inf)
            is_vague = abs(variance - other_variance) > _USELESS_ERROR * variance
        return np.array(
            [
                np.where(error > _USELESS_ERROR * scale, np.nan, centre + mean),
                np.where(is_vague, np.nan, variance),
                np.where(error > _NEGLIGIBLE_ERROR * scale, error, 0),
            ]
        )

    def _tails(self) -> list[tuple[Array, Array]]:
        """For each tail of the innermost distribution, the values at ``_SCORES``, and which are accurate."""
        steps: list[Callable[[Array], Array]] = [self._forward]
        root = self.base
        while isinstance(root, Transformed):
            steps, root = [root._forward, *steps], root.base
        count = len(_SCORES) if isinstance(root, Elementwise) else int(np.sum(_SCORES < _TRUSTED_SCORE))
        probabilities = special.ndtr(-_SCORES[:count]).reshape(-1, *[1] * len(self.shape))
        tails = []
        for quantile, end in zip((root.ppf, root.isf), root.support(), strict=True):
            values = quantile(probabilities)
            known = np.isinf(end) | (abs(values - end) > np.maximum(_UNRESOLVED * abs(end), 1e-290))
            for step in steps:
                values = step(values)
            tails.append((values, known & np.isfinite(values)))
        return tails

    def __repr__(self) -> str:
        return f"{self._function.name}({self.base!r})"


class Rescaled(Transformed):
    """``shift + scale * base``, whose moments, mode and HDI follow from the base's."""

    def __init__(self, base: Distribution, shift: Array, scale: Array) -> None:
        shift, scale = np.broadcast_arrays(shift, scale)
        line = Monotone(
            "Rescaled", lambda x: shift + scale * x, lambda y: (y - shift) / scale, lambda _: scale
        )
        super().__init__(base, line)
        self._shift, self._scale, self.mode_kind = shift, scale, base.mode_kind

    def mean(self) -> Array:
        return self._forward(self.base.mean())

    def var(self) -> Array:
        return self._scale**2 * self.base.var()

    def mcse(self) -> Array:
        return abs(self._scale) * self.base.mcse()

    def mode(self) -> Array:
        return self._forward(self.base.mode())

    def hdi(self, ci_prob: float | None = None) -> Array:
        return np.sort(self._shift[..., None] + self._scale[..., None] * self.base.hdi(ci_prob), axis=-1)


def _add_up(tails: list[tuple[Array, Array]], step: int) -> tuple[Array, Array]:
    """The mean and variance by the trapezoid rule. Past its accurate values a tail goes on as a power law."""
    sums = np.zeros((2, *tails[0][0].shape[1:]))
    for side, (values, known) in enumerate(tails):
        # To stay evenly spaced across zero, the coarser rule starts one point later on one side.
        kept = slice(side * (step - 1), None, step)
        scores = _SCORES[kept].reshape(-1, *[1] * (values.ndim - 1))
        depths, log_sizes = -special.log_ndtr(-scores), np.log(abs(values[kept]) + 1e-320)
        last = np.cumprod(known[kept], axis=0).sum(axis=0, keepdims=True) - 1
        size, before = (np.take_along_axis(log_sizes, np.maximum(last - i, 0), 0) for i in (0, 1))
        growth = np.where(
            last > 0, (size - before) / (depths.ravel()[last] - depths.ravel()[last - 1]), np.nan
        )
        rows = np.arange(len(scores)).reshape(scores.shape)
        inner = log_sizes[np.minimum(rows.ravel(), len(log_sizes) - 1)]
        log_sizes = np.where(rows <= last, inner, size + growth * (depths - depths.ravel()[last]))
        sign = np.sign(np.take_along_axis(values[kept], np.maximum(last, 0), 0)[0])
        log_weights = np.log(step * (_SCORES[1] - _SCORES[0]) / np.sqrt(2 * np.pi)) - scores**2 / 2
        for order in (1, 2):
            terms = np.exp(order * log_sizes + log_weights)
            total = np.where(terms[-1] > 1e-9 * terms.sum(axis=0), np.nan, terms.sum(axis=0))
            sums[order - 1] += sign**order * np.where(order * growth[0] > 1 - 1e-4, np.inf, total)
    return sums[0], np.where(np.isinf(sums[1]), np.inf, sums[1] - sums[0] ** 2)
