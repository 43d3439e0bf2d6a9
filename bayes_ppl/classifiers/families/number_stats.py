"""What is kept of a column of numbers: enough to choose its family afterwards, and to fit any of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.families.counts import remainder, sums_and_rows
from bayes_ppl.classifiers.matrices import Matrix, without_gaps
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate.normal import Moments

_FOLD = 64
# With this share of zeros the spread is not small beside the mean, and plain squares lose under three digits.
_MANY_ZEROS = 0.001


@dataclass(frozen=True, eq=False)
class NumberStats:
    """Arrays by class and column."""

    moments: Moments
    #: The weights of the rows whose value is not zero, and of those that hold the column's lowest.
    nonzero: Array
    at_lowest: Array
    #: The column's extremes over all classes, repeated for each class that has values.
    lowest: Array
    highest: Array

    @classmethod
    def collect(cls, values: Matrix, targets: Targets) -> "NumberStats":
        """The statistics of some rows."""
        if sparse.issparse(values):
            return _of_sparse(values, targets)
        values = np.ascontiguousarray(values)
        moments, lowest = _moments(values, targets), _by_column(np.fmin, values)
        nonzero = targets.sums(np.abs(values) > 0) if (values == 0).any() else moments.count
        # A lowest value other than zero is rare as a rule, so its cells are visited one by one.
        rows, columns = np.divmod(np.flatnonzero(values == np.where(lowest, lowest, np.nan)), len(lowest))
        some = targets.take(rows)
        at_lowest = np.bincount(some.codes * len(lowest) + columns, some.weights, nonzero.size)
        at_lowest = np.where(lowest, at_lowest.reshape(nonzero.shape), remainder(moments.count, nonzero))
        return _record(moments, nonzero, at_lowest, lowest, _by_column(np.fmax, values))

    def extremes(self) -> tuple[Array, Array]:
        """The lowest and highest value of each column."""
        seen = self.moments.count > 0
        return np.where(seen, self.lowest, np.inf).min(0), np.where(seen, self.highest, -np.inf).max(0)

    def __add__(self, other: "NumberStats") -> "NumberStats":
        (low, high), (other_low, other_high) = self.extremes(), other.extremes()
        return _record(
            self.moments + other.moments,
            self.nonzero + other.nonzero,
            self.at_lowest * (low <= other_low) + other.at_lowest * (other_low <= low),
            np.minimum(low, other_low),
            np.maximum(high, other_high),
        )


def _record(moments: Moments, nonzero: Array, at_lowest: Array, *extremes: Array) -> NumberStats:
    return NumberStats(
        moments, nonzero, at_lowest, *(each[None].repeat(len(nonzero), 0) for each in extremes)
    )


def _by_column(extreme: np.ufunc, values: Array) -> Array:
    """Reduce over the rows. NumPy is ten times quicker along long rows, so ``_FOLD`` are first joined."""
    if (whole := len(values) // _FOLD * _FOLD) > 10 * _FOLD:
        folded = extreme.reduce(values[:whole].reshape(-1, _FOLD * values.shape[1]))
        values = np.vstack([folded.reshape(_FOLD, -1), values[whole:]])
    return extreme.reduce(values, initial=np.nan)


def _moments(values: Array, targets: Targets) -> Moments:
    """Two passes over rows that are in the cache: a rough mean, then the deviations from it."""
    sums = targets.sums(values)
    gaps = np.isnan(values) if np.isnan(sums).any() else None
    if gaps is None:
        count = np.multiply.outer(targets.counts(), np.ones(values.shape[1]))
    else:
        count, sums = targets.sums(~gaps), targets.sums(without_gaps(values))
    divisor = np.where(count > 0, count, 1)
    rough = sums / divisor
    deviations = rough.take(targets.codes, axis=0)
    np.subtract(values, deviations, out=deviations)
    if gaps is not None:
        deviations[gaps] = 0
    rounding = targets.sums(deviations) / divisor
    squares = targets.sums(np.square(deviations, out=deviations)) - count * rounding**2
    return Moments(count, count, rough, np.maximum(squares, 0), rounding)


def _of_sparse(values: sparse.csr_array, targets: Targets) -> NumberStats:
    """The statistics of a sparse matrix, whose zeros are counted and not visited."""
    count = np.multiply.outer(targets.counts(), np.ones(values.shape[1]))
    if not (smallest := values.data.min(initial=np.inf)) > 0 and not (np.abs(values.data) > 0).all():
        count, values = sums_and_rows(values, targets)[1], without_gaps(values).copy()
        values.eliminate_zeros()
    slots, cells = targets.slots(values), values.data
    total = partial(targets.slot_sums, values, slots)
    sums, nonzero = total(cells), total(np.broadcast_to(1.0, len(cells)))
    zeros, divisor = remainder(count, nonzero), np.where(count > 0, count, 1)
    rough = sums / divisor
    if (zeros >= _MANY_ZEROS * count).all():
        rounding, squares = np.zeros_like(rough), total(cells**2) - sums * rough
    else:
        deviations = cells - rough.take(slots)
        rounding = (total(deviations) - zeros * rough) / divisor
        squares = total(deviations**2) + zeros * rough**2 - count * rounding**2
    lowest = np.where(zeros.any(axis=0), 0, np.inf)
    highest, at_lowest = -lowest, zeros
    np.maximum.at(highest, values.indices, cells)
    if lowest.any() or not smallest >= 0:
        np.minimum.at(lowest, values.indices, cells)
        at_lowest = np.where(lowest == 0, zeros, total(cells == lowest.take(values.indices)))
    moments = Moments(count, count, rough, np.maximum(squares, 0), rounding)
    return _record(moments, nonzero, at_lowest, lowest, highest)
