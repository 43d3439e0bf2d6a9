"""A Chebyshev series for each element's CDF, so that many values cost little more than a few."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.posterior.integrators.quadrature.density import Range

# The series covers normal scores out to between these two; one in a million lies beyond the first.
_NEAR, _FAR = 4.9, 7.5
_PANEL_DEGREE, _MOST_PANELS = 8, 60

type Tail = Callable[[str, Array], Array]


@dataclass(frozen=True)
class AsinhScale:
    """A coordinate that is about one per standard deviation in the middle and logarithmic in the tails."""

    range: Range
    centre: Array
    width: Array

    @classmethod
    def fit(cls, span: Range, draws: Array) -> "AsinhScale":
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
    """The normal score of the CDF, which is nearly straight, as a series on each of some panels of a ruler.

    All elements have the same number of panels, in no order. Arrays have the axes (panel, *shape), and
    ``series`` has that of the degree before them.
    """

    ruler: AsinhScale
    starts: Array
    stops: Array
    series: Array

    @classmethod
    def fit(cls, ruler: AsinhScale, tail: Tail, tolerance: float) -> "Scores | None":
        """Fit to ``tail("cdf" or "sf", x)``; None if no series converges."""
        start, stop = (_far_mark(ruler, tail, method)[None] for method in ("cdf", "sf"))
        if np.isnan([start, stop]).any():
            return None
        values = _scores_at(ruler, tail, start, stop, _points(16))
        while len(values) < 65:
            between = _scores_at(ruler, tail, start, stop, _points(2 * len(values) - 2)[1::2])
            values = np.insert(values, np.arange(1, len(values)), between, axis=0)
            table = cls(ruler, start, stop, _series(values))
            if np.abs(table.series[-3:]).max() < tolerance:
                return table
        return cls._fit_panels(ruler, tail, start, stop, tolerance)

    @classmethod
    def _fit_panels(
        cls, ruler: AsinhScale, tail: Tail, starts: Array, stops: Array, tolerance: float
    ) -> "Scores | None":
        """Keep halving each element's worst panel. A scale that may be zero puts a spike in the density."""
        series = np.ones((_PANEL_DEGREE + 1, *starts.shape))
        for _ in range(_MOST_PANELS):
            # An error in the score matters less where the probability is small.
            errors = np.abs(series[-2:]).max(axis=0) * np.exp(-np.square(series[0]) / 4)
            if not errors.max() > tolerance:
                return cls(ruler, starts, stops, series) if np.isfinite(series).all() else None
            worst = errors.argmax(axis=0)[None]
            start, stop = (np.take_along_axis(ends, worst, axis=0) for ends in (starts, stops))
            middle = (start + stop) / 2
            halves = np.concatenate([start, middle]), np.concatenate([middle, stop])
            fitted = _series(_scores_at(ruler, tail, *halves, _points(_PANEL_DEGREE)))
            starts, stops = np.concatenate([starts, middle]), np.concatenate([stops, stop])
            series = np.concatenate([series, fitted[:, 1:]], axis=1)
            np.put_along_axis(stops, worst, middle, axis=0)
            np.put_along_axis(series, worst[None], fitted[:, :1], axis=1)
        return None

    def _score(self, marks: Array, with_slope: bool) -> tuple[Array, Array]:
        """The score at marks of shape (k, *shape), and its derivative if wanted; NaN beyond the panels."""
        start, stop, series = self.starts, self.stops, self.series
        if len(start) > 1:
            panel = ((start[:, None] <= marks) & (marks <= stop[:, None])).argmax(axis=0)
            start, stop = (np.take_along_axis(ends, panel, axis=0) for ends in (start, stop))
            series = np.take_along_axis(series, panel[None], axis=1)
        places = np.where(
            (start <= marks) & (marks <= stop), 2 * (marks - start) / (stop - start) - 1, np.nan
        )
        score = chebyshev.chebval(places, series, tensor=False)
        if not with_slope:
            return score, score
        return score, chebyshev.chebval(places, chebyshev.chebder(series), tensor=False) * 2 / (stop - start)

    def evaluate(self, method: str, x: Array) -> Array:
        """The "cdf", "sf" or "pdf" at values of shape (k, *shape); NaN beyond the panels."""
        marks = self.ruler.mark(x)
        score, slope = self._score(marks, with_slope=method == "pdf")
        if method != "pdf":
            return special.ndtr(score if method == "cdf" else -score)
        return np.maximum(slope, 0) * np.exp(-(score**2 + LOG_2PI) / 2 - self.ruler.log_slope(marks))

    def guess(self, scores: Array) -> Array:
        """Nearly the values that have normal scores of shape (k, *shape)."""
        low, high = self.starts.min(axis=0), self.stops.max(axis=0)
        marks = np.clip(2 * np.arcsinh(scores / 2), low, high)
        for _ in range(4):
            score, slope = self._score(marks, with_slope=True)
            marks = np.clip(marks - np.clip((score - scores) / slope, -1, 1), low, high)
        return self.ruler.value(marks)


def _points(degree: int) -> Array:
    """Chebyshev's points, from one down to zero."""
    return (1 + np.cos(np.linspace(0, np.pi, degree + 1))) / 2


def _series(values: Array) -> Array:
    """The Chebyshev series through values at ``_points``."""
    from scipy.fft import dct

    series = dct(values, type=1, axis=0) / (len(values) - 1)
    series[[0, -1]] /= 2
    return series


def _scores_at(ruler: AsinhScale, tail: Tail, starts: Array, stops: Array, points: Array) -> Array:
    """The normal scores at points of each panel, as (point, panel, *shape)."""
    marks = starts + np.multiply.outer(points, stops - starts)
    x = ruler.value(marks).reshape(-1, *starts.shape[1:])
    # One minus a CDF that is nearly one has too few digits.
    upper = marks.reshape(len(x), -1).max(axis=1) > 1
    lower = marks.reshape(len(x), -1).min(axis=1) < -1
    below, above = np.full((2, *x.shape), np.nan)
    below[lower | ~upper], above[upper] = tail("cdf", x[lower | ~upper]), tail("sf", x[upper])
    scores = np.where(np.isnan(below) | (above < below), -special.ndtri(above), special.ndtri(below))
    return scores.reshape(marks.shape)


def _far_mark(ruler: AsinhScale, tail: Tail, method: str) -> Array:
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
