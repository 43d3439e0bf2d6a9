"""Counts of events; negative binomial once the rate is integrated out."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families.base import FitSettings, Parameter, floored_log
from bayes_ppl.classifiers.families.counts import Counts, sums_and_rows
from bayes_ppl.classifiers.families.lookup import sum_count_terms
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import Matrix, stored
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate import gamma
from bayes_ppl.conjugate.distributions import Gamma


class Poisson(Counts):
    """A rate for each class and column. The prior adds ``alpha`` events at the column's overall rate."""

    name = "poisson"

    @staticmethod
    def read(features: Features) -> Matrix:
        values = features.numbers()
        cells = stored(values)
        bad = (cells < 0) | (np.floor(cells) < cells) | (cells > 2**63)
        features.refuse(values, bad, "is not a count, as the poisson family needs")
        return values

    @classmethod
    def collect(cls, features: Features, targets: Targets) -> ClassStats:
        events = gamma.Events(*sums_and_rows(cls.read(features), targets))
        return ClassStats(targets.classes, features.names, events)

    def __init__(self, stats: ClassStats, estimate: FitSettings) -> None:
        stats = stats.where(stats.values.count.any(axis=0))
        self.columns, events = stats.keys, stats.values
        overall = events.count.sum(axis=0) / events.exposure.sum(axis=0)
        self._rate: Gamma | Array
        if estimate.alpha > 0:
            posterior = gamma.update(Gamma(estimate.alpha, estimate.alpha / overall), events)
            self._rate = posterior if estimate.is_bayes else posterior.mean()
        else:
            borrowed = np.tile(overall, (len(stats.classes), 1))
            self._rate = np.divide(events.count, events.exposure, out=borrowed, where=events.exposure > 0)
        self._at_zero = gamma.log_predictive(self._rate, 0) if isinstance(self._rate, Gamma) else -self._rate

    def _gain(self, columns: Array, counts: Array) -> Array:
        if isinstance(self._rate, Gamma):
            return gamma.log_predictive(self._rate[:, columns], counts) - self._at_zero[:, columns]
        return floored_log(self._rate)[:, columns] * counts

    def _sum_gains(self, counts: Matrix) -> Array:
        if isinstance(self._rate, Gamma):
            return sum_count_terms(self._gain, counts)
        return (counts @ floored_log(self._rate).T).T

    def drawn(self, rng: np.random.Generator) -> Self:
        assert isinstance(self._rate, Gamma)
        rate = self._rate.rvs(random_seed=rng)
        return self._with(_rate=rate, _at_zero=-rate)

    def parameters(self) -> Iterator[Parameter]:
        yield Parameter("rate", self.columns, self._rate)
