"""A Beta prior on a probability: Bernoulli, Binomial, Geometric and NegativeBinomial data."""

from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Beta
from bayes_ppl.conjugate.row_stats import Link, RowStats, Sums
from bayes_ppl.conjugate.special import log_rising, only


@dataclass(frozen=True, eq=False)
class Trials(Sums):
    """The likelihood ``θ^successes (1 - θ)^failures``."""

    successes: Array
    failures: Array


def update(prior: Beta, statistics: Trials) -> Beta:
    """The posterior."""
    return Beta(prior.alpha + statistics.successes, prior.beta + statistics.failures)


def log_evidence(prior: Beta, statistics: Trials) -> Array:
    """The log of the prior mean of the likelihood. Under a posterior, the predictive of new trials."""
    return (
        log_rising(prior.alpha, statistics.successes)
        + log_rising(prior.beta, statistics.failures)
        - log_rising(prior.alpha + prior.beta, statistics.successes + statistics.failures)
    )


def bernoulli(y: Array, link: Link) -> RowStats:
    """Rows of zeros and ones."""
    return _tally(link, y, 1 - y, only((y == 0) | (y == 1)))


def binomial(y: Array, link: Link, n: Array) -> RowStats:
    """Successes in ``n`` trials."""
    possible = (y >= 0) & (y <= n) & (n % 1 == 0)
    return _tally(link, y, n - y, only(possible, log_rising(n - y + 1, y) - log_rising(1, y)))


def geometric(y: Array, link: Link) -> RowStats:
    """Trials up to and including the first success."""
    return _tally(link, 1.0, y - 1, only(y >= 1))


def negative_binomial(y: Array, link: Link, n: Array) -> RowStats:
    """Failures before success number ``n``."""
    return _tally(link, n, y, only((y >= 0) & (n > 0), log_rising(n, y) - log_rising(1, y)))


def _tally(link: Link, hits: Array | float, misses: Array, log_constant: Array) -> RowStats:
    if np.any(flipped := link.coefficient < 0):
        hits, misses = np.where(flipped, misses, hits), np.where(flipped, hits, misses)
    return RowStats(link.index, (hits, misses), log_constant)
