"""How surprising a difference is, given that its Monte Carlo error is itself estimated."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array

# The chance of any false alarm in one check.
LEVEL = 0.005
# How the comparisons with a reference share it. A shift in any direction is the hardest to see.
SHARES = {
    "mean": 0.13,
    "spread": 0.13,
    "quantiles": 0.1,
    "extremes": 0.03,
    "dependence": 0.12,
    "combined mean": 0.4,
    "combined spread": 0.09,
}
# An error counts as "seen" if it would be caught this often.
POWER = 0.9
# No smaller z is significant, so a test's own ESS, which can only lower it, is not worth estimating.
SUSPECT_Z = 3


class Finding(NamedTuple):
    """The outcome of one test. ``p`` is corrected for the number of tests."""

    statistic: str
    z: float
    p: float
    description: str = ""

    @property
    def strength(self) -> float:
        """Orders findings: positive if significant, and then by z, since p may underflow."""
        size = 0.0 if math.isnan(self.z) else abs(self.z)
        if self.p >= LEVEL:
            return -self.p - 1e-6 / (1 + size)
        if self.statistic in ("support", "value"):
            return math.inf
        # A wrong mean or spread moves the quantiles, tails and extremes too, and is the plainer explanation.
        if self.statistic.endswith("draw"):
            return 1 - 1 / (2 + size)
        return size * (0.7 if self.statistic.endswith(("quantile", "tail")) else 1)


#: A finding that involves several elements, with their positions.
type JointFinding = tuple[list[int], Finding]


def unskewed(z: Array, skew: Array) -> Array:
    """Wilson and Hilferty's cube root: a standardised average with this skewness, made nearly normal."""
    root = np.cbrt(1 + skew * z / 2)
    # This is 6 (root - 1) / skew, in a form that holds at zero skewness.
    return 3 * z / (root**2 + root + 1)


def degrees_of_freedom(ess: Array) -> Array:
    """Of an error that rests on ``ess``, which sums a window about four correlation times wide."""
    return 2 + ess / 4


def p_value(z: Array, freedom: Array) -> Array:
    """Two-sided, by Student's t."""
    return 2 * special.stdtr(freedom, -np.abs(z))


def corrected(p: Array, share: float, comparisons: int) -> Array:
    """Bonferroni's correction, after which every kind of p-value is compared with ``LEVEL``. NaN gives 1."""
    return np.fmin(p * comparisons / share, 1)


def detectable(freedom: Array, share: float, comparisons: int) -> Array:
    """The smallest difference, in Monte Carlo errors, that is caught with probability ``POWER``."""
    limit = -special.stdtrit(freedom, LEVEL * share / comparisons / 2)
    return limit + special.ndtri(POWER)


def against(sampled: float, expected: float, digits: int = 3) -> str:
    """Both numbers, with digits enough to show their difference."""
    if sampled != expected and math.isfinite(sampled - expected):
        needed = 2 + math.log10(max(abs(sampled), abs(expected))) - math.log10(abs(sampled - expected))
        digits = int(min(max(needed, digits), 17))
    return f"{sampled:.{digits}g} against {expected:.{digits}g}"
