"""Columns of 0 and 1, such as whether a word occurs."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families.base import FitSettings, Parameter, Shares
from bayes_ppl.classifiers.families.counts import Counts, remainder, sums_and_rows
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import Matrix, dense, stored, with_stored
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate.beta import Trials


class Bernoulli(Counts):
    """The probability of a 1 for each class and column."""

    name = "bernoulli"

    @staticmethod
    def read(features: Features) -> Matrix:
        values = features.numbers()
        cells = stored(values)
        bad = (cells != 0) & (cells != 1) & ~np.isnan(cells)
        features.refuse(values, bad, "is neither 0 nor 1, as the bernoulli family needs")
        return values

    @classmethod
    def collect(cls, features: Features, targets: Targets) -> ClassStats:
        ones, rows = sums_and_rows(cls.read(features), targets)
        return ClassStats(targets.classes, features.names, Trials(ones, remainder(rows, ones)))

    def __init__(self, stats: ClassStats, estimate: FitSettings) -> None:
        self.columns, trials = stats.keys, stats.values
        #: Has the axes (classes, columns, value).
        self.shares = Shares(np.stack([trials.failures, trials.successes], axis=-1), estimate)
        self._at_zero, self._log_odds = _split(self.shares.log_p)

    def _gain(self, columns: Array, counts: Array) -> Array:
        return self._log_odds[:, columns] * counts

    def _sum_gains(self, counts: Matrix) -> Array:
        return (counts @ self._log_odds.T).T

    def drawn(self, rng: np.random.Generator) -> Self:
        at_zero, log_odds = _split(self.shares.draw_log_p(rng))
        return self._with(_at_zero=at_zero, _log_odds=log_odds)

    def parameters(self) -> Iterator[Parameter]:
        posterior = self.shares.posterior
        ones = np.exp(self.shares.log_p[..., 1]) if posterior is None else posterior.marginals()[..., 1]
        yield Parameter("p", self.columns, ones)


class InferredBernoulli(Bernoulli):
    """Columns that held two values in training, or nearly always the same. Any number is read as 0 or 1."""

    def __init__(self, stats: ClassStats, estimate: FitSettings, thresholds: Array | None = None) -> None:
        """A value above its column's threshold is a 1. Without thresholds, any value but zero is."""
        super().__init__(stats, estimate)
        self._thresholds, self.keeps_sparse = thresholds, thresholds is None

    def read(self, features: Features) -> Matrix:  # type: ignore[override]
        values = features.numbers()
        if self._thresholds is None:
            return with_stored(values, np.abs(np.sign(stored(values))))
        return np.heaviside(dense(values) - self._thresholds, 0)


def _split(log_p: Array) -> tuple[Array, Array]:
    return log_p[..., 0], log_p[..., 1] - log_p[..., 0]
