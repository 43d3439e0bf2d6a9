"""Draws on the scale of the exact CDF.

Each marginal is cut at fixed quantiles, and a draw scores the normal quantile of its cell. Whatever the
posterior's shape, the scores are bounded and all their moments are known exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution

_LOWER_HALF = np.array([0.001, 0.004, 0.01, 0.025, 0.05, 0.1, 0.17, 0.25, 0.33, 0.42])
PROBABILITIES = np.concatenate([_LOWER_HALF, [0.5], (1 - _LOWER_HALF[::-1]).round(3)])
# Samplers round in different ways, so draws this many representable numbers from a bound count as ties.
ROUNDING_STEPS = 32


@dataclass(frozen=True)
class Cells:
    """The ``cuts`` and the exact mass ``below`` them, by (probability, element)."""

    cuts: Array
    below: Array

    @classmethod
    def of(cls, marginal: Distribution, precision: np.dtype) -> "Cells":
        """Cut where rounding to ``precision`` cannot move a draw from one side to the other."""
        quantiles = marginal.ppf(PROBABILITIES.reshape(-1, *[1] * len(marginal.shape)))
        cuts = np.clip(quantiles, *resolved_range(marginal, precision)).astype(precision)
        cuts = cuts.astype(float) + np.abs(np.spacing(cuts)).astype(float) / 2
        cuts = np.maximum.accumulate(cuts)
        below = np.maximum.accumulate(marginal.cdf(cuts))
        return cls(cuts.reshape(len(cuts), -1), below.reshape(len(cuts), -1))

    def __getitem__(self, elements: slice) -> "Cells":
        return Cells(self.cuts[:, elements], self.below[:, elements])

    @property
    def mass(self) -> Array:
        return np.diff(self.below, axis=0, prepend=0, append=1)

    @property
    def scores(self) -> Array:
        middles = self.mass.cumsum(axis=0) - self.mass / 2
        least = PROBABILITIES[0] / 2
        return special.ndtri(np.clip(middles, least, 1 - least))

    def locate(self, draws: Array) -> Array:
        """The cell of each draw; elements are on the last axis."""
        cell = np.zeros(draws.shape, dtype=np.int8)
        for cut in self.cuts:
            cell += draws > cut
        return cell

    def score(self, draws: Array) -> Array:
        """The score of each draw; elements are on the last axis."""
        return self.scores[self.locate(draws), np.arange(draws.shape[-1])]


def precision_of(draws: Array) -> np.dtype:
    """The float type the draws were computed in: single precision often arrives stored as double."""
    if draws.dtype.kind == "f" and draws.itemsize < 8:
        return draws.dtype
    with np.errstate(over="ignore"):
        return np.dtype(np.float32 if (draws.astype(np.float32) == draws).all() else float)


def resolved_range(marginal: Distribution, precision: np.dtype) -> tuple[Array, Array]:
    """The part of the support in which ``precision`` tells draws from the bounds and from infinity."""
    lower, upper = (np.asarray(bound, dtype=float) for bound in marginal.support())
    limits = np.finfo(precision)
    # On a bounded support a draw may be one minus another, so both ends are as coarse as the coarser.
    width = np.where(upper - lower < np.inf, upper - lower, 0)
    coarsest = np.maximum(width * np.finfo(float).eps, float(limits.tiny))
    largest = float(limits.max) / 4

    def margin(bound: Array) -> Array:
        size = np.where(np.isfinite(bound), np.abs(bound), 0)
        return ROUNDING_STEPS * np.maximum(size * float(limits.eps) / 2, coarsest)

    return np.maximum(lower + margin(lower), -largest), np.minimum(upper - margin(upper), largest)
