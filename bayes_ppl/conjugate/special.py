"""Special functions that stay accurate at large arguments, where the textbook forms cancel."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array

LOG_2PI = float(np.log(2 * np.pi))
#: With both shapes above this, the saddlepoint form of a Beta's tail is right to 1e-11.
SHARP_BETA = 1e7
# With one shape above this and the other below that, the Gamma limit is right to 1e-11.
_LOPSIDED_BETA = 1e25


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


def log_factorial(n: Array) -> Array:
    """``log n!``. Many small counts are looked up in a table, which is ten times quicker."""
    if n.dtype.kind == "i" and n.size and n.min() >= 0 and (largest := n.max()) < n.size:
        return special.gammaln(np.arange(largest + 1) + 1.0)[n]
    return special.gammaln(n + 1.0)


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


def beta_tail(a: Array, b: Array, x: Array, upper: bool) -> Array:
    """The probability that a Beta variable lies below ``x``, or above it if ``upper``.

    SciPy is off by 2e-4 at Beta(1e15, 1e15) and NaN beyond, so large shapes use limiting forms.
    """
    is_sharp, is_lopsided = np.minimum(a, b) > SHARP_BETA, np.maximum(a, b) > _LOPSIDED_BETA
    if not np.any(is_sharp | is_lopsided):
        return _beta_by_scipy(a, b, x, upper)
    a, b, x, is_sharp, is_lopsided = np.broadcast_arrays(a, b, x, is_sharp, is_lopsided)
    result = np.empty(x.shape)
    for formula, used in (
        (_beta_by_saddlepoint, is_sharp),
        (_beta_by_gamma, is_lopsided & ~is_sharp),
        (_beta_by_scipy, ~(is_sharp | is_lopsided)),
    ):
        result[used] = formula(a[used], b[used], x[used], upper)
    return result


def _beta_by_scipy(a: Array, b: Array, x: Array, upper: bool) -> Array:
    if not upper:
        return np.asarray(special.betainc(a, b, x))
    a, b, x = np.broadcast_arrays(a, b, x)
    # betaincc is ten times slower, so it is kept for where 1 - x would lose digits.
    small = x < 1e-3
    above = np.asarray(special.betainc(b, a, np.where(small, 1.0, 1 - x)))
    above[small] = special.betaincc(a[small], b[small], x[small])
    return above


def _beta_by_gamma(a: Array, b: Array, x: Array, upper: bool) -> Array:
    """As b grows, ``-b log(1 - x)`` becomes Gamma(a); and likewise with the two exchanged."""
    with np.errstate(divide="ignore", over="ignore"):
        shape, scaled = np.minimum(a, b), np.where(a < b, -b * np.log1p(-x), -a * np.log(x))
    return np.where((a < b) == upper, gamma_sf(shape, scaled), gamma_cdf(shape, scaled))


def _beta_by_saddlepoint(a: Array, b: Array, x: Array, upper: bool) -> Array:
    """Lugannani and Rice (1980): ``Φ(w) + φ(w) (1 / w - 1 / u)``, written without its 0 / 0 at the mean."""
    p, q = a / (a + b), b / (a + b)
    # One unit of u, relative to p and to q. Forty-five of them leave no probability that a float can hold.
    up, down = np.sqrt(q) / np.sqrt(a), -np.sqrt(p) / np.sqrt(b)
    with np.errstate(over="ignore"):
        u = np.clip(np.where(a < b, x - p, q - (1 - x)) / p / up, -45, 45)
    # w² = u² (1 + u slope), by the series of e - log(1 + e) for e = u up and e = u down.
    series = 2 * (-1.0) ** np.arange(1, 10) / np.arange(3, 12)
    slope = q * up * polyval(u * up, series) + p * down * polyval(u * down, series)
    ratio = np.sqrt(1 + u * slope)
    correction = -np.exp(-((u * ratio) ** 2 + LOG_2PI) / 2) * slope / (ratio * (1 + ratio))
    sign = -1 if upper else 1
    return np.maximum(special.ndtr(sign * u * ratio) + sign * correction, 0)


def only(possible: Array, log_density: Array | float = 0.0) -> Array:
    """The log density where a value is possible, and -inf elsewhere."""
    return np.where(possible, log_density, -np.inf)
