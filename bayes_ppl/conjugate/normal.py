"""Normal data with an unknown mean and variance.

A row of weight ``w`` has variance ``v / w``, so the likelihood of a mean ``μ`` is
``v^(-count / 2) exp(-Σ w (x - μ)² / 2v)``.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.conjugate import gamma
from bayes_ppl.conjugate.distributions import InverseGamma, Normal, StudentT
from bayes_ppl.conjugate.distributions.base import Size
from bayes_ppl.conjugate.distributions.elementwise import positive
from bayes_ppl.conjugate.row_stats import group_sum


@dataclass(frozen=True, eq=False)
class Moments:
    """Rows summarised about their own mean, so that an offset costs no precision."""

    count: Array
    #: The sum of the precision weights; the same as ``count`` if there are none.
    weight: Array
    mean: Array
    #: The weighted sum of squared deviations from the mean.
    squares: Array
    #: What rounding took from ``mean``. Without it, chunks near 1e8 would merge only to 1e-8.
    rounding: Array = field(default_factory=lambda: np.zeros(()))

    @classmethod
    def of(
        cls, values: ArrayLike, group: Array | None = None, size: int = 0, weights: ArrayLike | None = None
    ) -> "Moments":
        """Summarise rows (the first axis) into ``size`` groups by index, or into one without ``group``."""
        values = np.asarray(values, float)
        rows = len(values) if group is None else np.bincount(group, minlength=size)
        count = np.multiply.outer(rows, np.ones(values.shape[1:]))
        scale = None if weights is None else np.broadcast_to(np.asarray(weights, float), values.shape)

        def total(terms: Array) -> Array:
            return group_sum(terms if scale is None else scale * terms, group, size)

        weight = count if scale is None else group_sum(scale, group, size)
        rough = _share(total(values), weight)
        deviations = values - (rough if group is None else rough[group])
        correction = _share(total(deviations), weight)
        squares = np.maximum(total(deviations**2) - weight * correction**2, 0)
        mean, rounding = _two_sum(rough, correction)
        return cls(count, weight, mean, squares, rounding)

    def gap_to(self, other: "Moments") -> Array:
        """The other's mean minus this one's."""
        return (other.mean - self.mean) + (other.rounding - self.rounding)

    def __add__(self, other: "Moments") -> "Moments":
        """Merge by the formula of Chan, Golub and LeVeque."""
        weight, gap = self.weight + other.weight, self.gap_to(other)
        # Step from the heavier side: a vague prior or an empty group may lie anywhere.
        heavier = np.abs(self.weight) >= np.abs(other.weight)
        step = gap * _share(np.where(heavier, other.weight, -self.weight), weight)
        mean, rounding = _two_sum(
            np.where(heavier, self.mean, other.mean), np.where(heavier, self.rounding, other.rounding) + step
        )
        between = self.weight * _share(other.weight, weight) * gap**2
        squares = np.where(weight > 0, np.maximum(self.squares + other.squares + between, 0), 0)
        return Moments(self.count + other.count, np.maximum(weight, 0), mean, squares, rounding)

    def __sub__(self, part: "Moments") -> "Moments":
        """Remove rows that were added. The error in ``squares`` is about 1e-16 of its former value."""
        return self + Moments(-part.count, -part.weight, part.mean, -part.squares, part.rounding)

    def __getitem__(self, index: Any) -> "Moments":
        arrays = np.broadcast_arrays(self.count, self.weight, self.mean, self.squares, self.rounding)
        return Moments(*(array[index] for array in arrays))


def _share(part: Array, whole: Array) -> Array:
    """``part / whole``, and zero for an empty group."""
    return part / np.where(whole > 0, whole, np.inf)


def _two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded sum and its exact rounding error (Knuth)."""
    total = first + second
    kept = total - first
    return total, (first - (total - kept)) + (second - kept)


class NormalInverseGamma:
    """``v ~ InverseGamma(alpha, beta)`` and ``μ | v ~ Normal(mu, sqrt(v / kappa))``, elementwise."""

    def __init__(self, mu: ArrayLike, kappa: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> None:
        self.mu, self.kappa, self.alpha, self.beta = np.broadcast_arrays(
            np.asarray(mu, float), positive("kappa", kappa), positive("alpha", alpha), positive("beta", beta)
        )

    def variance(self) -> InverseGamma:
        """The marginal of ``v``."""
        return InverseGamma(self.alpha, self.beta)

    def location(self) -> StudentT:
        """The marginal of ``μ``."""
        return StudentT(2 * self.alpha, self.mu, np.sqrt(self.beta / self.alpha / self.kappa))

    def predictive(self, weight: ArrayLike = 1.0) -> StudentT:
        """The distribution of a new row."""
        spread = 1 / self.kappa + 1 / np.asarray(weight, float)
        return StudentT(2 * self.alpha, self.mu, np.sqrt(self.beta / self.alpha * spread))

    def joint_logpdf(self, location: ArrayLike, variance: ArrayLike) -> Array:
        """The log density of pairs ``(μ, v)``."""
        return self.variance().logpdf(variance) + self._given(variance).logpdf(location)

    def rvs(self, size: Size = None, random_seed: Seed = None) -> tuple[Array, Array]:
        """Joint draws of ``μ`` and ``v``."""
        rng = np.random.default_rng(random_seed)
        variance = self.variance().rvs(size, rng)
        return self._given(variance).rvs(None, rng), variance

    def _given(self, variance: ArrayLike) -> Normal:
        return Normal(self.mu, np.sqrt(np.asarray(variance) / self.kappa))


def as_rows(mean: Array, weight: Array) -> Moments:
    """A Normal prior in the form of data: it has a weight, but adds nothing to the count."""
    return Moments(np.zeros(()), weight, mean, np.zeros(()))


def update(prior: NormalInverseGamma, statistics: Moments) -> NormalInverseGamma:
    """The posterior."""
    merged = as_rows(prior.mu, prior.kappa) + statistics
    variance = gamma.update(prior.variance(), gamma.Events(merged.count / 2, merged.squares / 2))
    return NormalInverseGamma(merged.mean, merged.weight, variance.alpha, variance.beta)


def log_evidence(prior: NormalInverseGamma, statistics: Moments) -> Array:
    """The log of the prior mean of the likelihood, which leaves out ``log(w / 2π) / 2`` a row."""
    squares = (as_rows(prior.mu, prior.kappa) + statistics).squares
    narrowing = np.log1p(statistics.weight / prior.kappa) / 2
    return gamma.log_evidence(prior.variance(), gamma.Events(statistics.count / 2, squares / 2)) - narrowing
