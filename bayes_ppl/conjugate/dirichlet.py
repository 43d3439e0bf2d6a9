"""A Dirichlet prior on probabilities: Categorical and Multinomial data.

The sufficient statistic is an array of counts with the categories on its last axis, standing for
the likelihood ``∏ θ^counts``.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.conjugate.row_stats import Link, RowStats, non_negative
from bayes_ppl.conjugate.special import log_rising, only


def update(prior: Dirichlet, counts: ArrayLike) -> Dirichlet:
    """The posterior."""
    return Dirichlet(prior.a + non_negative("counts", counts))


def log_evidence(prior: Dirichlet, counts: ArrayLike) -> Array:
    """The log of the prior mean of the likelihood. Under a posterior, the predictive of new counts."""
    counts = non_negative("counts", counts)
    return log_rising(prior.a, counts).sum(axis=-1) - log_rising(prior.a.sum(axis=-1), counts.sum(axis=-1))


def categorical(y: Array, link: Link) -> RowStats:
    """Rows that each name a category. The link's index has the categories on its last axis."""
    possible = (y >= 0) & (y < link.index.shape[-1])
    vectors = np.arange(len(link.index)) if link.lookup is None else link.lookup
    return RowStats(link.index[vectors, np.where(possible, y, 0).astype(np.intp)], (1.0,), only(possible))


def multinomial(y: Array, link: Link, n: Array) -> RowStats:
    """Rows of counts that sum to ``n``."""
    possible = (y >= 0).all(axis=-1) & (y.sum(axis=-1) == n)
    return RowStats(link.index, (y,), only(possible, log_rising(1, n) - log_rising(1, y).sum(axis=-1)))
