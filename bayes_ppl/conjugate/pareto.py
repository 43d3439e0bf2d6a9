"""A Pareto prior on the upper bound of Uniform(0, θ) data."""

from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Pareto
from bayes_ppl.conjugate.row_stats import Link, RowStats
from bayes_ppl.conjugate.special import only


@dataclass(frozen=True, eq=False)
class Extent:
    """The likelihood ``θ^-count`` for ``θ >= maximum``. With no rows, both are zero."""

    count: Array
    maximum: Array

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(self.count + other.count, np.maximum(self.maximum, other.maximum))


def update(prior: Pareto, statistics: Extent) -> Pareto:
    """The posterior."""
    return Pareto(prior.alpha + statistics.count, np.maximum(prior.m, statistics.maximum))


def log_evidence(prior: Pareto, statistics: Extent) -> Array:
    """The log of the prior mean of the likelihood."""
    bound = np.maximum(prior.m, statistics.maximum)
    return (
        -np.log1p(statistics.count / prior.alpha)
        - prior.alpha * np.log1p((bound - prior.m) / prior.m)
        - statistics.count * np.log(bound)
    )


def uniform(y: Array, link: Link, lower: Array) -> RowStats:
    """Uniform rows from ``lower``, which is zero, to ``c θ``."""
    return RowStats(link.index, (1.0, y / link.coefficient), only(y >= lower, -np.log(link.coefficient)))
