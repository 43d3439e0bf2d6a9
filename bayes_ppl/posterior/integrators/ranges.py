"""Intervals, each with a free coordinate that runs over the whole real line."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array

# A model can still square and invert numbers of this size.
_HUGE = 1e60
# Closer than this share of a bound's size, floating point no longer resolves the distance to it.
_CLOSEST = 2.0**-44
#: A free coordinate with mass beyond these has run away: on the real line, and as a logarithm.
RUNAWAY, LOG_RUNAWAY = 1e50, 1e7


@dataclass(frozen=True)
class Range:
    """An interval, and an increasing map onto it from the real line: identity, exponential or logistic."""

    lower: float
    upper: float

    @cached_property
    def bounds(self) -> int:
        """How many of the two ends are finite."""
        return int(np.isfinite(self.lower)) + int(np.isfinite(self.upper))

    def bounded(self, u: Array) -> Array:
        """The values at free coordinates ``u``."""
        if self.bounds == 0:
            return u
        if self.bounds == 1:
            with np.errstate(over="ignore"):
                return self.lower + np.exp(u) if np.isfinite(self.lower) else self.upper - np.exp(-u)
        # Measuring from the nearest of the ends and the middle keeps the most digits.
        width = self.upper - self.lower
        gap = width * special.expit(-np.abs(u))
        central = (self.lower + self.upper) / 2 + width / 2 * np.tanh(u / 2)
        return np.where(np.abs(u) < 1, central, np.where(u < 0, self.lower + gap, self.upper - gap))

    def free(self, x: Array) -> Array:
        """The free coordinates of values ``x``; infinite at the ends and beyond."""
        if self.bounds == 0:
            return np.asarray(x, float)
        with np.errstate(divide="ignore"):
            below = np.log(np.maximum(x - self.lower, 0)) if np.isfinite(self.lower) else 0
            above = np.log(np.maximum(self.upper - x, 0)) if np.isfinite(self.upper) else 0
        return np.asarray(below - above)

    def log_slope(self, u: Array) -> Array:
        """The logarithm of the derivative of ``bounded``."""
        if self.bounds == 2:
            return np.log(self.upper - self.lower) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u)))
        if self.bounds == 1:
            return u if np.isfinite(self.lower) else -u
        return np.zeros_like(u)

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The free coordinates between which a model can be evaluated."""
        if self.bounds == 0:
            return -1e100, 1e100
        width = self.upper - self.lower if self.bounds == 2 else 1.0
        gaps = [
            max(abs(end) * _CLOSEST, width / _HUGE) if np.isfinite(end) else _HUGE
            for end in (self.lower, self.upper)
        ]
        low, high = np.log(np.array(gaps) / width)
        if self.bounds == 2:
            return min(low, -6), max(-high, 6)
        return (low, high) if np.isfinite(self.lower) else (-low, -high)

    def is_remote(self, u: Array) -> Array:
        """Which free coordinates lie near or past the edge of reach."""
        if self.bounds == 0:
            return np.abs(u) > RUNAWAY
        low, high = self.reach
        return (u < low + abs(low) / 5) | (u > high - abs(high) / 5)
