"""Multivariate Normal data with an unknown precision matrix, and perhaps an unknown mean.

The likelihood is ``|Λ|^(count / 2) exp(-Σ (x - μ)' Λ (x - μ) / 2)``. Under a Wishart prior the mean
is known, and is taken off the rows before they are summarised.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.conjugate.distributions import StudentT, Wishart
from bayes_ppl.conjugate.distributions.base import Size
from bayes_ppl.conjugate.distributions.elementwise import positive
from bayes_ppl.conjugate.normal import Moments, as_rows
from bayes_ppl.conjugate.special import LOG_2PI, log_rising


@dataclass(frozen=True, eq=False)
class Scatter:
    """Vectors summarised about their own mean."""

    columns: Moments
    #: The sum of the outer products of the deviations from the mean.
    products: Array

    @classmethod
    def of(cls, rows: ArrayLike) -> "Scatter":
        """Summarise an array of shape ``(rows, ..., dimension)``; the middle axes are a batch."""
        rows = np.asarray(rows, float)
        columns = Moments.of(rows)
        deviations = np.moveaxis((rows - columns.mean) - columns.rounding, 0, -2)
        return cls(columns, deviations.mT @ deviations)

    @property
    def count(self) -> Array:
        """The number of rows."""
        return self.columns.count[..., 0]

    def __add__(self, other: "Scatter") -> "Scatter":
        merged = self.columns + other.columns
        between = _between(self.columns, other.columns)
        return Scatter(merged, self.products + other.products + between)

    def __sub__(self, part: "Scatter") -> "Scatter":
        """Remove rows that were added."""
        rest = self.columns - part.columns
        return Scatter(rest, self.products - part.products - _between(rest, part.columns))


def _between(first: Moments, second: Moments) -> Array:
    """The scatter that two groups of rows owe to the gap between their means."""
    total = np.maximum(first.weight + second.weight, np.finfo(float).tiny)
    return _outer(first.gap_to(second) * np.sqrt(first.weight * second.weight / total))


def _outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


class NormalWishart:
    """``Λ ~ precision`` and ``μ | Λ ~ MvNormal(mu, tau=kappa Λ)``."""

    def __init__(self, mu: ArrayLike, kappa: ArrayLike, precision: Wishart) -> None:
        self.mu = np.asarray(mu, float) + np.zeros(precision.shape[:-1])
        self.kappa = positive("kappa", kappa)
        self.precision = precision

    def location(self) -> StudentT:
        """The marginal of each element of ``μ``."""
        nu = (self.precision.nu - self.precision.dimension + 1)[..., None]
        spread = np.diagonal(np.linalg.inv(self.precision.V), axis1=-2, axis2=-1)
        return StudentT(nu, self.mu, np.sqrt(spread / nu / self.kappa[..., None]))

    def joint_logpdf(self, location: ArrayLike, precision: ArrayLike) -> Array:
        """The log density of pairs ``(μ, Λ)``."""
        tau, gap = self.kappa[..., None, None] * np.asarray(precision), np.asarray(location) - self.mu
        distance = np.vecdot(gap, np.matvec(tau, gap))
        normal = (np.linalg.slogdet(tau).logabsdet - distance - self.precision.dimension * LOG_2PI) / 2
        return self.precision.joint_logpdf(precision) + normal

    def rvs(self, size: Size = None, random_seed: Seed = None) -> tuple[Array, Array]:
        """Joint draws of ``μ`` and ``Λ``."""
        rng = np.random.default_rng(random_seed)
        root = self.precision.draw_factors(size, rng)
        noise = np.linalg.solve(root.mT, rng.standard_normal((*root.shape[:-1], 1)))[..., 0]
        return self.mu + noise / np.sqrt(self.kappa[..., None]), root @ root.mT


def _residual_products(prior: Wishart | NormalWishart, statistics: Scatter) -> Array:
    """What the rows add to the inverse of the scale matrix."""
    columns = statistics.columns
    if isinstance(prior, Wishart):
        return statistics.products + _outer(columns.mean * np.sqrt(columns.weight))
    return statistics.products + _between(as_rows(prior.mu, prior.kappa[..., None]), columns)


def update[Prior: (Wishart, NormalWishart)](prior: Prior, statistics: Scatter) -> Prior:
    """The posterior."""
    before = prior if isinstance(prior, Wishart) else prior.precision
    scale = np.linalg.inv(np.linalg.inv(before.V) + _residual_products(prior, statistics))
    after = Wishart(before.nu + statistics.count, (scale + scale.mT) / 2)
    if isinstance(prior, Wishart):
        return after
    merged = as_rows(prior.mu, prior.kappa[..., None]) + statistics.columns
    return NormalWishart(merged.mean, prior.kappa + statistics.count, after)


def log_evidence(prior: Wishart | NormalWishart, statistics: Scatter) -> Array:
    """The log of the prior mean of the likelihood, which leaves out ``-log(2π) / 2`` a number."""
    before = prior if isinstance(prior, Wishart) else prior.precision
    count, root = statistics.count, np.linalg.cholesky(before.V)
    # The two determinants are taken as a ratio, since each is multiplied by a possibly huge nu.
    growth = np.log1p(np.linalg.eigvalsh(root.mT @ _residual_products(prior, statistics) @ root)).sum(axis=-1)
    shapes = (before.nu[..., None] - np.arange(before.dimension)) / 2
    evidence = (
        log_rising(shapes, count[..., None] / 2).sum(axis=-1)
        + count / 2 * np.linalg.slogdet(2 * before.V).logabsdet
        - (before.nu + count) / 2 * growth
    )
    if isinstance(prior, Wishart):
        return evidence
    return evidence - before.dimension / 2 * np.log1p(count / prior.kappa)
