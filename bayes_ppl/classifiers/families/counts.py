"""What the families of counts share: cells that may be sparse, where a zero is a value and NaN a gap."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.families.base import FeatureFamily
from bayes_ppl.classifiers.matrices import Matrix, stored, with_stored, without_gaps
from bayes_ppl.classifiers.targets import Targets


class Counts(FeatureFamily):
    """Independent columns, each with the log likelihood of a zero plus a gain from a higher count."""

    keeps_sparse = True
    #: The log likelihood of a zero, by class and column.
    _at_zero: Array

    @abstractmethod
    def _gain(self, columns: Array, counts: Array) -> Array:
        """What ``counts`` in ``columns`` add to ``_at_zero``, with the classes on a new first axis."""

    @abstractmethod
    def _sum_gains(self, counts: Matrix) -> Array:
        """The sum of ``_gain`` over each row, of shape (classes, rows)."""

    def terms(self, values: Any) -> Array:
        columns = values.indices if sparse.issparse(values) else np.arange(values.shape[1])[None]
        terms = self._at_zero[:, columns] + self._gain(columns, stored(without_gaps(values)))
        return np.where(np.isnan(stored(values)), 0.0, terms)

    def log_likelihood(self, values: Matrix) -> Array:
        counts = without_gaps(values)
        total = self._at_zero.sum(axis=1, keepdims=True) + self._sum_gains(counts)
        return total if counts is values else total - (_gaps(values) @ self._at_zero.T).T


def sums_and_rows(values: Matrix, targets: Targets) -> tuple[Array, Array]:
    """By class and column, the sum of the counts and the number of rows that have one."""
    counts, rows = without_gaps(values), targets.counts()[:, None]
    sums = targets.sums(counts)
    if counts is values:
        return sums, np.repeat(rows, sums.shape[1], axis=1)
    return sums, remainder(rows, targets.sums(_gaps(values)))


def remainder(whole: Array, part: Array) -> Array:
    """``whole - part`` for weights of rows; exactly zero where fractional weights leave only rounding."""
    return np.where(whole - part > 1e-12 * whole, whole - part, 0.0)


def _gaps(values: Matrix) -> Matrix:
    return with_stored(values, np.isnan(stored(values)))
