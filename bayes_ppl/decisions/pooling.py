"""Learning a prior from all the items (empirical Bayes).

The prior's mean and strength maximise the evidence times a weak hyperprior. The evidence alone
sends the strength to infinity when the items look alike, and to zero when each is all or nothing.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import dirichlet, gamma
from bayes_ppl.conjugate.distributions import Dirichlet, Gamma
from bayes_ppl.errors import InputError

_LOG_STRENGTHS = np.arange(-3.0, 28, 1.5)


def pool_counts(counts: Array) -> Array:
    """The Dirichlet parameters for rows of counts; with two columns, the Beta parameters."""
    evidence, sizes = dirichlet.shared_log_evidence(counts), counts.sum(axis=1)

    def parameters(point: Array) -> Array:
        return np.exp(point[0]) * special.softmax([0, *point[1:]])

    def score(point: Array) -> float:
        return evidence(Dirichlet(parameters(point))) + special.log_softmax([0, *point[1:]]).sum()

    def start(strength: float) -> Array:
        shares = (strength + 1) / (strength + sizes) @ counts + 1
        return np.log([strength, *shares[1:] / shares[0]])

    return parameters(_maximise(score, start))


def pool_events(totals: Array) -> Array:
    """The Gamma shape and rate for rows of events and exposure."""
    events = gamma.Events(*totals.T)
    if not events.count.any():
        raise InputError("A pooled prior cannot be learned from items that have no events at all.")
    overall = events.count.sum() / events.exposure.sum()

    def parameters(point: Array) -> Array:
        return np.exp([point[0], point[0] - point[1]]) / [1, overall]

    def score(point: Array) -> float:
        return gamma.log_evidence(Gamma(*parameters(point)), events).sum()

    def start(strength: float) -> Array:
        weights = 1 / (strength + overall * events.exposure)
        return np.log([strength, (weights @ events.count) / (weights @ events.exposure) / overall])

    return parameters(_maximise(score, start))


def _maximise(score: Callable[[Array], float], start: Callable[[float], Array]) -> Array:
    """The best point, whose first coordinate is the log strength; ``start`` guesses it from a strength."""

    def cost(point: Array) -> float:
        tame = np.clip(point, -50, 50)
        # The hyperprior makes (1 + strength)^(-1/2), the spread between items, uniform.
        return 1.5 * np.logaddexp(0, tame[0]) - tame[0] - score(tame) + np.sum((point - tame) ** 2)

    # The evidence can have two peaks in the strength, so the whole range is scanned first.
    first = min((start(strength) for strength in np.exp(_LOG_STRENGTHS)), key=cost)
    # Powell's tolerance is relative to the cost, whose constant part grows with the counts.
    level = cost(first) + 1
    return optimize.minimize(lambda point: cost(point) - level, first, method="Powell", tol=1e-6).x
