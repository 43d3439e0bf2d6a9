"""How surprising a difference is, given that its Monte Carlo error is itself estimated."""

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array

# The chance of any false alarm in one check, and how the kinds of comparison share it.
LEVEL = 0.005
SHARES = {"mean": 0.25, "spread": 0.25, "quantiles": 0.2, "extremes": 0.05, "dependence": 0.25}
# An error counts as "seen" if it would be caught this often.
POWER = 0.9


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


def corrected(p: Array, kind: str, comparisons: int) -> Array:
    """Bonferroni's correction, after which every kind of p-value is compared with ``LEVEL``."""
    return np.minimum(np.nan_to_num(p, nan=1.0) * comparisons / SHARES[kind], 1)


def detectable(freedom: Array, kind: str, comparisons: int) -> Array:
    """The smallest difference, in Monte Carlo errors, that is caught with probability ``POWER``."""
    limit = -special.stdtrit(freedom, LEVEL * SHARES[kind] / comparisons / 2)
    return limit + special.ndtri(POWER)
