"""A Gamma prior on a rate or precision, or an InverseGamma prior on a scale or variance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Gamma, InverseGamma
from bayes_ppl.conjugate.row_stats import Link, RowStats, Sums
from bayes_ppl.conjugate.special import LOG_2PI, log_factorial, log_rising, only


@dataclass(frozen=True, eq=False)
class Events(Sums):
    """The likelihood ``θ^count exp(-exposure θ)``. An InverseGamma prior is on ``1 / θ``."""

    count: Array
    exposure: Array


def update[Prior: (Gamma, InverseGamma)](prior: Prior, statistics: Events) -> Prior:
    """The posterior."""
    return type(prior)(prior.alpha + statistics.count, prior.beta + statistics.exposure)


def log_evidence(prior: Gamma | InverseGamma, statistics: Events) -> Array:
    """The log of the prior mean of the likelihood."""
    return (
        log_rising(prior.alpha, statistics.count)
        - prior.alpha * np.log1p(statistics.exposure / prior.beta)
        - statistics.count * np.log(prior.beta + statistics.exposure)
    )


def log_predictive(rate: Gamma, count: ArrayLike, exposure: ArrayLike = 1.0) -> Array:
    """The log probability of a new Poisson count, which is negative binomial."""
    new = Events(np.asarray(count), np.asarray(exposure))
    return log_evidence(rate, new) + special.xlogy(new.count, new.exposure) - special.gammaln(new.count + 1)


def poisson(y: Array, link: Link) -> RowStats:
    """Counts with mean ``c θ``."""
    log_constant = special.xlogy(y, link.coefficient) - log_factorial(y)
    return RowStats(link.index, (y, link.coefficient), only(y >= 0, log_constant))


def gamma(y: Array, link: Link, alpha: Array) -> RowStats:
    """Gamma rows of known shape and scale ``c / θ``."""
    log_constant = special.xlogy(alpha - 1, y) - special.gammaln(alpha)
    return _tally(link, 1 / link.coefficient, alpha, y, only((y >= 0) & (alpha > 0), log_constant))


def exponential(y: Array, link: Link) -> RowStats:
    """Waiting times with mean ``c / θ``."""
    return _tally(link, 1 / link.coefficient, 1.0, y, only(y >= 0))


def inverse_gamma(y: Array, link: Link, alpha: Array) -> RowStats:
    """InverseGamma rows of known shape and scale ``c θ``."""
    log_constant = -(alpha + 1) * np.log(y) - special.gammaln(alpha)
    return _tally(link, link.coefficient, alpha, 1 / y, only(alpha > 0, log_constant))


def normal(y: Array, link: Link, mu: Array) -> RowStats:
    """Normal rows of known mean and sd ``c / √θ``."""
    return _tally(
        link, link.coefficient**-2.0, 0.5, (y - mu) ** 2 / 2, only(np.isfinite(y - mu), -LOG_2PI / 2)
    )


def half_normal(y: Array, link: Link, lower: Array) -> RowStats:
    """HalfNormal rows with ``sigma = c / √θ``."""
    whole = normal(y, link, lower)
    return RowStats(link.index, whole.columns, only(y >= lower, whole.log_constant + np.log(2)))


def log_normal(y: Array, link: Link, mu: Array) -> RowStats:
    """LogNormal rows of known ``mu`` and ``sigma = c / √θ``."""
    logs = normal(np.log(y), link, mu)
    return RowStats(link.index, logs.columns, logs.log_constant - np.log(y))


def laplace(y: Array, link: Link, mu: Array) -> RowStats:
    """Laplace rows of known centre and scale ``c / θ``."""
    return _tally(link, 1 / link.coefficient, 1.0, abs(y - mu), only(np.isfinite(y - mu), -np.log(2)))


def pareto(y: Array, link: Link, m: Array) -> RowStats:
    """Pareto rows of known minimum and shape ``c θ``."""
    return _tally(link, link.coefficient, 1.0, np.log1p((y - m) / m), only((y >= m) & (m > 0), -np.log(y)))


def weibull(y: Array, link: Link, alpha: Array) -> RowStats:
    """Weibull rows of known shape and scale ``c θ^(-1 / alpha)``."""
    log_constant = only(y >= 0, np.log(alpha) + special.xlogy(alpha - 1, y))
    return _tally(link, link.coefficient**-alpha, 1.0, y**alpha, log_constant)


def _tally(link: Link, weight: Array, count: Array | float, exposure: Array, log_constant: Array) -> RowStats:
    """Rows of density ``constant λ^count exp(-exposure λ)``, where ``λ = weight θ``."""
    return RowStats(link.index, (count, weight * exposure), log_constant + count * np.log(weight))
