"""Draws on the scale of the reference's CDF.

Each marginal is cut into bins at fixed quantiles, and a draw scores the normal quantile of its bin. Whatever
the posterior's shape, the scores are bounded and all their moments are known.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.checking.statistics.resolution import Resolution, resolved_range
from bayes_ppl.conjugate.distributions import Distribution

_LOWER_HALF = np.array([0.001, 0.004, 0.01, 0.025, 0.05, 0.1, 0.17, 0.25, 0.33, 0.42])
PROBABILITIES = np.concatenate([_LOWER_HALF, [0.5], (1 - _LOWER_HALF[::-1]).round(3)])


@dataclass(frozen=True)
class QuantileBins:
    """``cuts`` near the ``quantiles``, and the mass ``below`` them, by (probability, element)."""

    quantiles: Array
    cuts: Array
    below: Array

    @classmethod
    def of(cls, marginal: Distribution, resolution: Resolution) -> "QuantileBins":
        """Cut where rounding cannot move a draw from one side to the other."""
        quantiles = marginal.ppf(PROBABILITIES.reshape(-1, *[1] * len(marginal.shape)))
        cuts = np.clip(quantiles, *resolved_range(*marginal.support(), resolution.precision))
        cuts = np.maximum.accumulate(resolution.boundaries(cuts.reshape(len(cuts), -1)))
        below = np.maximum.accumulate(marginal.cdf(cuts.reshape(-1, *marginal.shape)))
        return cls(quantiles.reshape(cuts.shape), cuts, below.reshape(cuts.shape))

    def __getitem__(self, elements: slice) -> "QuantileBins":
        return QuantileBins(self.quantiles[:, elements], self.cuts[:, elements], self.below[:, elements])

    @cached_property
    def mass(self) -> Array:
        return np.diff(self.below, axis=0, prepend=0, append=1)

    @cached_property
    def scores(self) -> Array:
        middles = self.mass.cumsum(axis=0) - self.mass / 2
        least = PROBABILITIES[0] / 2
        return special.ndtri(np.clip(middles, least, 1 - least))

    def locate(self, draws: Array) -> Array:
        """The bin of each draw. Elements are on the last axis of ``draws`` and the first of the result."""
        by_element = np.ascontiguousarray(draws.reshape(-1, draws.shape[-1]).T)
        bins = np.zeros(by_element.shape, dtype=np.int8)
        for cut in self.cuts:
            bins += by_element > cut[:, None]
        return bins

    def score(self, draws: Array) -> Array:
        """The score of each draw, laid out as by ``locate``."""
        return np.take_along_axis(self.scores.T.astype(np.float32), self.locate(draws), axis=1)
