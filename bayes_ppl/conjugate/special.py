"""Special functions that stay accurate at large arguments, where the textbook forms cancel."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))


def stirling_error(a: Array) -> Array:
    """``log Γ(a)`` minus Stirling's approximation to it."""
    small = np.minimum(a, 30.0)
    direct = special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_2PI / 2
    return np.where(a < 30, direct, _stirling_series(np.maximum(a, 30.0)))


def _stirling_series(a: Array) -> Array:
    square = (1 / a) ** 2
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / a


def log_rising(start: ArrayLike, steps: ArrayLike) -> Array:
    """``log Γ(start + steps) - log Γ(start)``, accurate when ``start`` dwarfs ``steps``."""
    a, n = np.asarray(start, float), np.asarray(steps, float)
    result = np.asarray(special.gammaln(a + n) - special.gammaln(a))
    if np.any(a > 1e3):
        large = (a > 1e3) & (a + n > 30)
        a, n = (np.broadcast_to(value, large.shape)[large] for value in (a, n))
        leading = (a - 0.5) * np.log1p(n / a) + n * (np.log(a + n) - 1)
        result[large] = leading + _stirling_series(a + n) - _stirling_series(a)
    return result


def deviance(a: Array, x: Array) -> Array:
    """``a log(a / x) + x - a``, which is small near ``x = a`` though its terms are not."""
    excess = (x - a) / a
    with np.errstate(divide="ignore", invalid="ignore"):
        return a * (excess - np.where(excess > -0.5, np.log1p(excess), np.log(x) - np.log(a)))


def log_gamma_kernel(a: Array, x: Array) -> Array:
    """``log(x^a exp(-x) / Γ(a))``: the log density of the logarithm of a standard Gamma variable."""
    return (np.log(a) - LOG_2PI) / 2 - stirling_error(a) - deviance(a, x)


def gamma_cdf(a: Array, x: Array) -> Array:
    """The regularised lower incomplete gamma function.

    SciPy's series stops early in the lower tail of a large shape (74% short at a = 1e9), so
    that corner uses the first two terms of Temme's uniform expansion.
    """
    a, x = np.broadcast_arrays(a, x)
    far = _in_far_lower_tail(a, x)
    result = np.asarray(special.gammainc(a, np.where(far, 0.0, x)))
    if far.any():
        a, x = a[far], x[far]
        excess, exponent = (x - a) / a, deviance(a, x)
        eta = -np.sqrt(2 * exponent / a)
        first = 1 / excess - 1 / eta
        second = -1 / 540 - eta / 288
        remainder = np.exp(-exponent) / np.sqrt(2 * np.pi * a) * (first + second / a)
        result[far] = special.ndtr(eta * np.sqrt(a)) - remainder
    return result


def gamma_sf(a: Array, x: Array) -> Array:
    """The regularised upper incomplete gamma function."""
    far = _in_far_lower_tail(a, x)
    result = special.gammaincc(a, np.where(far, 0.0, x))
    return result - gamma_cdf(a, np.where(far, x, 0.0)) if far.any() else result


def _in_far_lower_tail(a: Array, x: Array) -> Array:
    return (a > 1e5) & (x > a / 2) & (x < a - 4 * np.sqrt(a))
