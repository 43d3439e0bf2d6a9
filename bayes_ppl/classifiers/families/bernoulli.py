"""Columns of 0 and 1, such as whether a word occurs."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.families.base import Estimate, Parameter, Shares
from bayes_ppl.classifiers.families.counts import Counts, sums_and_rows
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import Matrix, stored
from bayes_ppl.classifiers.tally import Tally
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate.beta import Trials


class Bernoulli(Counts):
    """The probability of a 1 for each class and column."""

    @staticmethod
    def read(features: Features) -> Matrix:
        values = features.numbers()
        cells = stored(values)
        bad = (cells != 0) & (cells != 1) & ~np.isnan(cells)
        features.refuse(values, bad, "is neither 0 nor 1, as the bernoulli family needs")
        return values

    @classmethod
    def tally(cls, features: Features, targets: Targets) -> Tally:
        ones, rows = sums_and_rows(cls.read(features), targets)
        zeros = np.where(rows - ones > 1e-12 * rows, rows - ones, 0.0)
        return Tally(targets.classes, features.names, Trials(ones, zeros))

    def __init__(self, tally: Tally, estimate: Estimate) -> None:
        self.columns, trials = tally.keys, tally.statistics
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


def _split(log_p: Array) -> tuple[Array, Array]:
    return log_p[..., 0], log_p[..., 1] - log_p[..., 0]
