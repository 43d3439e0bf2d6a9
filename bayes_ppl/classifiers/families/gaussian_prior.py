"""A prior for Gaussian columns that takes its origin and units from each column's own data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.normal import Moments, NormalInverseGamma

# The prior holds, with the weight of a few rows, that a class is twice as wide as the typical one.
# Erring wide costs little, while a variance that came out small by chance is confidently wrong.
_PRIOR_ROWS = 4.0
_PRIOR_WIDTH = 2.0
# The variance of the whole column counts as this many rows towards that of the typical class.
_POOLED_ROWS = 2.0

_EPSILON = np.finfo(float).eps
_NO_SPREAD = 1e-28  # Of the column's variance: an sd of some 50 roundings.


@dataclass(frozen=True)
class Pooled:
    """The mean, ``origin + offset``, and the variance of each column over all classes."""

    origin: Array
    offset: Array
    variance: Array

    @classmethod
    def of(cls, moments: Moments) -> Self:
        """Pool moments of shape (classes, columns)."""
        count = moments.count
        total = np.maximum(count.sum(axis=0), np.finfo(float).tiny)
        origin = moments.mean[count.argmax(axis=0), np.arange(count.shape[1])]
        means = (moments.mean - origin) + moments.rounding
        offset = (count * means).sum(axis=0) / total
        return cls(origin, offset, (moments.squares + count * (means - offset) ** 2).sum(axis=0) / total)

    def varies(self) -> Array:
        """Which columns differ from a constant by more than rounding."""
        return self.variance > (_EPSILON * self.origin) ** 2


def class_variances(moments: Moments, pooled: Pooled) -> Array:
    """Squared deviations over the count; exactly zero where they are only rounding."""
    variances = moments.squares / np.where(moments.count > 0, moments.count, 1)
    noise = np.maximum((_EPSILON * moments.mean) ** 2, _NO_SPREAD * pooled.variance)
    return np.where(variances > noise, variances, 0.0)


def weak_prior(centre: Array, variances: Array, count: Array, pooled: Pooled) -> NormalInverseGamma:
    """A prior under which class means scatter about ``centre`` as widely as the column does.

    The typical variance is a geometric mean, so that one far or wide class does not blur the others.
    """
    freedom = np.where(variances > 0, np.maximum(count - 1, 0), 0)
    ratios = np.divide(variances * count, freedom * pooled.variance, np.ones(count.shape), where=freedom > 0)
    log_typical = (freedom * np.log(ratios)).sum(axis=0) / (freedom.sum(axis=0) + _POOLED_ROWS)
    share = _PRIOR_WIDTH**2 * np.exp(log_typical)
    return NormalInverseGamma(centre, share, _PRIOR_ROWS / 2, _PRIOR_ROWS / 2 * share * pooled.variance)
