"""A Beta prior on a probability: Bernoulli, Binomial, Geometric and NegativeBinomial data."""

from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Beta
from bayes_ppl.conjugate.special import log_rising
from bayes_ppl.conjugate.sums import Sums
from bayes_ppl.errors import InputError


@dataclass(frozen=True, eq=False)
class Trials(Sums):
    """The likelihood ``θ^successes (1 - θ)^failures``."""

    successes: Array
    failures: Array

    @classmethod
    def out_of(cls, successes: Array, trials: Array) -> "Trials":
        """From successes and the number of trials."""
        successes, trials = np.broadcast_arrays(np.asarray(successes, float), np.asarray(trials, float))
        excess = successes > trials
        if excess.any():
            raise InputError(f"{successes[excess][0]:g} successes in {trials[excess][0]:g} trials cannot be.")
        return cls(successes, trials - successes)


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
