"""A Gamma prior on a rate or precision, or an InverseGamma prior on a scale or variance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Gamma, InverseGamma
from bayes_ppl.conjugate.special import log_rising
from bayes_ppl.conjugate.sums import Sums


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
