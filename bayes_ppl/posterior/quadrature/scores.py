"""A Chebyshev series for each element's CDF, so that many values cost little more than a few."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.posterior.quadrature.density import Range

# The series covers normal scores out to between these two; one in a million lies beyond the first.
_NEAR, _FAR = 4.9, 7.5


@dataclass(frozen=True)
class Ruler:
    """A coordinate that is about one per standard deviation in the middle and logarithmic in the tails."""

    range: Range
    centre: Array
    width: Array

    @classmethod
    def fit(cls, span: Range, draws: Array) -> "Ruler":
        """Place the ruler by a few draws."""
        low, centre, high = np.quantile(np.clip(span.free(draws), *span.reach), [0.16, 0.5, 0.84], axis=0)
        return cls(span, centre, np.maximum((high - low) / 2, np.spacing(np.abs(centre) + 1e-300)))

    def value(self, t: Array) -> Array:
        """The values at marks ``t``."""
        return self.range.bounded(self.centre + self.width * 2 * np.sinh(t / 2))

    def mark(self, x: Array) -> Array:
        """The marks of values ``x``."""
        return 2 * np.arcsinh((self.range.free(x) - self.centre) / (2 * self.width))

    def log_slope(self, t: Array) -> Array:
        """The logarithm of the derivative of ``value``."""
        u = self.centre + self.width * 2 * np.sinh(t / 2)
        return self.range.log_slope(u) + np.log(self.width * np.cosh(t / 2))


@dataclass(frozen=True)
class Scores:
    """The normal score of the CDF, which is nearly straight, between two marks of a ruler."""

    ruler: Ruler
    middle: Array
    half: Array
    series: Array

    @classmethod
    def fit(cls, ruler: Ruler, tail: Callable[[str, Array], Array], tolerance: float) -> "Scores | None":
        """Fit to ``tail("cdf" or "sf", x)``; None if the series does not converge, as between two peaks."""
        from scipy.fft import dct

        ends = [_far_mark(ruler, tail, method) for method in ("cdf", "sf")]
        if np.isnan(ends).any():
            return None
        table = cls(ruler, (ends[0] + ends[1]) / 2, (ends[1] - ends[0]) / 2, np.empty(0))

        def scores(places: Array) -> Array:
            x = ruler.value(table.middle + np.multiply.outer(places, table.half))
            upper = places > 0
            return np.concatenate(
                [-special.ndtri(tail("sf", x[upper])), special.ndtri(tail("cdf", x[~upper]))]
            )

        values = scores(np.cos(np.linspace(0, np.pi, 17)))
        while len(values) < 300 and np.isfinite(values).all():
            between = scores(np.cos(np.linspace(0, np.pi, 2 * len(values) - 1)[1::2]))
            values = np.insert(values, np.arange(1, len(values)), between, axis=0)
            series = dct(values, type=1, axis=0) / (len(values) - 1)
            series[[0, -1]] /= 2
            if np.abs(series[-3:]).max() < tolerance:
                return replace(table, series=series)
        return None

    def place(self, x: Array) -> Array:
        """Where values lie in the series' range, from -1 to 1."""
        return (self.ruler.mark(x) - self.middle) / self.half

    def evaluate(self, method: str, places: Array) -> Array:
        """The "cdf", "sf" or "pdf" at ``places``."""
        score = chebyshev.chebval(places, self.series, tensor=False)
        if method != "pdf":
            return special.ndtr(score if method == "cdf" else -score)
        slope = chebyshev.chebval(places, chebyshev.chebder(self.series), tensor=False) / self.half
        log_rest = -(score**2 + LOG_2PI) / 2 - self.ruler.log_slope(self.middle + self.half * places)
        return np.maximum(slope, 0) * np.exp(log_rest)

    def guess(self, score: Array) -> Array:
        """Nearly the values that have a given normal score."""
        places = np.clip(score / _FAR, -1, 1) + np.zeros(self.half.shape)
        derivative = chebyshev.chebder(self.series)
        for _ in range(4):
            miss, slope = (chebyshev.chebval(places, s, tensor=False) for s in (self.series, derivative))
            places = np.clip(places - np.clip((miss - score) / slope, -0.3, 0.3), -1, 1)
        return self.ruler.value(self.middle + self.half * places)


def _far_mark(ruler: Ruler, tail: Callable[[str, Array], Array], method: str) -> Array:
    """For each element a mark far into one tail, but short of where it underflows; NaN if there is none."""
    side = -1 if method == "cdf" else 1
    # Values very near a bound are too coarsely rounded to interpolate between.
    edge = ruler.range.bounded(np.array(ruler.range.reach[side > 0] - 10.0 * side))
    last = side * ruler.mark(edge)
    mark = np.minimum(3.7, last)
    if not np.all(mark > 0):
        return np.nan * mark
    near, far = 0 * mark, np.inf * mark
    for _ in range(12):
        mark = np.minimum(mark, last)
        score = -special.ndtri(tail(method, ruler.value(side * mark)[None])[0])
        short, long = (score < _NEAR) & (mark < last), ~(score <= _FAR)
        if not (short | long).any():
            return side * mark
        near, far = np.where(short, mark, near), np.where(long, mark, far)
        mark = np.where(
            short | long,
            np.minimum((near + far) / 2, mark * np.maximum(5.8 / np.maximum(score, 3), 1.1)),
            mark,
        )
    return np.nan * mark
