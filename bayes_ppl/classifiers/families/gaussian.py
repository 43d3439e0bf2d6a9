"""Numbers that are Normal within each class; Student-t once mean and variance are integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families.base import FeatureFamily, FitSettings, Parameter
from bayes_ppl.classifiers.families.gaussian_prior import Pooled, class_variances, weak_prior
from bayes_ppl.classifiers.families.kernels import KERNEL_TERMS, compiled, sum_log_densities
from bayes_ppl.classifiers.families.number_stats import NumberStats
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import dense, stored
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate import normal
from bayes_ppl.conjugate.distributions import Normal, StudentT
from bayes_ppl.conjugate.normal import Moments
from bayes_ppl.errors import InputError

# Further out than this many scales, a value is as decisive as it will get, and its square would overflow.
_FAR = 1e100
_LARGEST = 1e150  # Its square is near the largest float.
# Under "mle", a class with no spread gets this share of its column's variance, as in scikit-learn.
_SPIKE = 1e-9


@dataclass(frozen=True)
class Curves:
    """Log densities ``peak - power * f(z²)`` with ``z = (x - origin) * slope - shift``, by class and column.

    ``f`` is ``log1p`` for heavy tails (Student-t), and nothing for a Normal. Measuring from an
    ``origin`` near the mean keeps every digit of data that have a large offset.
    """

    origin: Array
    slope: Array
    shift: Array
    peak: Array
    power: Array
    heavy_tails: bool

    @classmethod
    def of(cls, origin: Array, law: Normal | StudentT) -> Self:
        """The curves of ``x`` where ``x - origin`` follows ``law``."""
        if isinstance(law, StudentT):
            slope, power = 1 / (law.sigma * np.sqrt(law.nu)), (law.nu + 1) / 2
        else:
            slope, power = 1 / law.sigma, np.full(law.shape, 0.5)
        return cls(origin, slope, law.mu * slope, law.logpdf(law.mu), power, isinstance(law, StudentT))

    def terms(self, values: Array) -> Array:
        """The log densities, of shape (classes, rows, columns)."""
        reach = _FAR / self.slope.max(axis=0)
        terms = np.clip(values, self.origin[0] - reach, self.origin[0] + reach) - self.origin[:, None]
        terms *= self.slope[:, None]
        terms -= self.shift[:, None]
        terms *= terms
        if self.heavy_tails:
            np.log1p(terms, out=terms)
        terms *= -self.power[:, None]
        terms += self.peak[:, None]
        terms[:, np.isnan(values)] = 0
        return terms

    def sums(self, values: Array) -> Array:
        """The sum of ``terms`` over columns."""
        if len(self.origin) * values.size < KERNEL_TERMS:
            return np.einsum("krc->kr", self.terms(values))
        sums = np.empty((len(self.origin), len(values)))
        curves = self.origin, self.slope, self.shift, self.peak, self.power
        # One layout for every input, so that the kernel is compiled once.
        compiled(sum_log_densities)(
            np.require(values, requirements=["C", "W"]),
            *map(np.ascontiguousarray, curves),
            self.heavy_tails,
            sums,
        )
        if (overflowed := ~np.isfinite(sums).all(axis=0)).any():
            sums[:, overflowed] = self.terms(values[overflowed]).sum(axis=-1)
        return sums


class Gaussian(FeatureFamily):
    """A mean and a variance for each class and column."""

    name = "gaussian"

    @staticmethod
    def read(features: Features) -> Array:
        return dense(features.numbers())

    @classmethod
    def collect(cls, features: Features, targets: Targets) -> ClassStats:
        values = features.numbers(raw=True)  # An infinity shows in the moments.
        with np.errstate(over="ignore", invalid="ignore"):
            found = NumberStats.collect(values, targets)
        moments = found.moments
        if not (moments.squares < _LARGEST**2).all() or (np.abs(moments.mean) > _LARGEST).any():
            values = features.numbers()
            features.refuse(
                values, np.abs(stored(values)) > _LARGEST / len(features), "is too large to square"
            )
        return ClassStats(targets.classes, features.names, found)

    def __init__(self, stats: ClassStats, estimate: FitSettings) -> None:
        pooled = Pooled.of(stats.values.moments)
        if not (varies := pooled.varies()).all():
            _refuse_underflow(stats.where(~varies))
            stats = stats.where(varies)
            pooled = Pooled.of(stats.values.moments)
        self.columns, moments = stats.keys, stats.values.moments
        origin = np.where(moments.count > 0, moments.mean, pooled.origin)
        centre = (pooled.origin - origin) + pooled.offset
        variances = class_variances(moments, pooled)
        if estimate.is_bayes:
            centred = Moments(moments.count, moments.weight, moments.rounding, moments.squares)
            prior = weak_prior(centre, variances, moments.count, pooled)
            self._posterior = normal.update(prior, centred)
            self._curves = Curves.of(origin, self._posterior.predictive())
        else:
            # A class with no values borrows the column's; one with no spread gets a narrow spike.
            stand_in = pooled.variance * np.where(moments.count > 0, _SPIKE, 1)
            mean = np.where(moments.count > 0, moments.rounding, centre)
            self._law = Normal(mean, np.sqrt(np.where(variances > 0, variances, stand_in)))
            self._curves = Curves.of(origin, self._law)

    def terms(self, values: Array) -> Array:
        return self._curves.terms(values)

    def log_likelihood(self, values: Array) -> Array:
        return self._curves.sums(values)

    def drawn(self, rng: np.random.Generator) -> Self:
        mean, variance = self._posterior.rvs(random_seed=rng)
        return self._with(_curves=Curves.of(self._curves.origin, Normal(mean, np.sqrt(variance))))

    def parameters(self) -> Iterator[Parameter]:
        origin = self._curves.origin
        if self._curves.heavy_tails:
            mean = self._posterior.location()
            yield Parameter("mean", self.columns, StudentT(mean.nu, origin + mean.mu, mean.sigma))
            yield Parameter("variance", self.columns, self._posterior.variance())
        else:
            yield Parameter("mean", self.columns, origin + self._law.mu)
            yield Parameter("variance", self.columns, self._law.var())


def _refuse_underflow(constant: ClassStats) -> None:
    """A column of tiny values only looks constant, as its squares are zero."""
    sizes = np.abs(constant.values.moments.mean).max(axis=0)
    if tiny := constant.where((sizes > 0) & (sizes < 1 / _LARGEST)).keys:
        raise InputError(f"The values of column {tiny[0]!r} are too small to square. Rescale it.")
