"""What is kept of a column of numbers: enough to choose its family afterwards, and to fit any of them."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.families.counts import remainder, sums_and_rows
from bayes_ppl.classifiers.families.kernels import KERNEL_TERMS, compiled, sum_dense_cells, sum_positive_cells
from bayes_ppl.classifiers.matrices import Matrix, canonical, without_gaps
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate.normal import Moments

_TINY = np.finfo(float).tiny
_WIDE = 8  # Fewer columns are summarised too quickly to repay loading Numba.
# With this share of zeros the spread is not small beside the mean, and plain squares lose under three digits.
_MANY_ZEROS = 0.001


@dataclass(frozen=True, eq=False)
class NumberStats:
    """Arrays by class and column."""

    moments: Moments
    #: The weights of the rows whose value is not zero, and of those that hold the column's lowest.
    nonzero: Array
    at_lowest: Array
    #: By column alone: the extremes over all classes.
    lowest: Array = field(metadata={"empty": np.inf})
    highest: Array = field(metadata={"empty": -np.inf})

    @classmethod
    def collect(cls, values: Matrix, targets: Targets) -> "NumberStats":
        """The statistics of some rows."""
        return _of_sparse(values, targets) if sparse.issparse(values) else _of_dense(values, targets)

    def __add__(self, other: "NumberStats") -> "NumberStats":
        return NumberStats(
            self.moments + other.moments,
            self.nonzero + other.nonzero,
            self.at_lowest * (self.lowest <= other.lowest) + other.at_lowest * (other.lowest <= self.lowest),
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
        )


def _of_dense(values: Array, targets: Targets) -> NumberStats:
    """Two passes over rows that are in the cache: a rough mean and the extremes, then what needs them."""
    if values.shape[1] >= _WIDE and values.size >= KERNEL_TERMS:
        values = np.require(values, requirements=["C", "W"])  # One layout, so that it is compiled once.
        count, rough, first, second, nonzero, at_lowest, lowest, highest = compiled(sum_dense_cells)(
            values, targets.codes, targets.row_weights, len(targets.classes)
        )
    else:
        # NumPy reduces slowly along short rows, and SciPy would copy columns for every sum.
        columns, values = np.asfortranarray(values), np.ascontiguousarray(values)
        lowest, highest = np.fmin.reduce(columns, initial=np.inf), np.fmax.reduce(columns, initial=-np.inf)
        gaps, sums = np.isnan(values), targets.sums(without_gaps(values))
        count = targets.sums(~gaps) if gaps.any() else targets.counts()[:, None] * np.ones(len(lowest))
        nonzero = targets.sums(abs(values) > 0) if (values == 0).any() else count
        which, rows = np.divmod(np.flatnonzero((columns == lowest).T), len(values))
        some = targets.take(rows)
        at_lowest = np.bincount(some.codes * len(lowest) + which, some.row_weights, count.size)
        at_lowest, rough = at_lowest.reshape(count.shape), sums / np.maximum(count, _TINY)
        deviations = values - rough.take(targets.codes, axis=0)
        deviations[gaps] = 0  # Not every NaN: one from an infinity must show in the moments.
        first, second = targets.sums(deviations), targets.sums(deviations**2)
    rounding = first / np.maximum(count, _TINY)
    moments = Moments(count, count, rough, np.maximum(second - count * rounding**2, 0), rounding)
    return NumberStats(moments, nonzero, at_lowest, lowest, highest)


def _of_sparse(values: sparse.csr_array, targets: Targets) -> NumberStats:
    """The statistics of a sparse matrix, whose zeros are counted and not visited."""
    shape, rows = (len(targets.classes), values.shape[1]), targets.counts()[:, None]
    powers, (lowest, highest) = np.zeros((3, *shape)), np.zeros((2, shape[1]))
    again = np.zeros(shape[1], bool)
    # The kernel takes a row's cells in any order. Sorting those of a vectorizer would take most of the time.
    if len(powers) * values.nnz < KERNEL_TERMS or not compiled(sum_positive_cells)(
        values.indptr, values.indices, values.data, targets.codes, targets.row_weights, powers, highest
    ):
        values = canonical(values)
        if not (values.data > 0).all():
            rows, values = sums_and_rows(values, targets)[1], without_gaps(values).copy()
            values.eliminate_zeros()
            again[values.indices[values.data < 0]] = True
        slots, highest = targets.slots(values), np.zeros(shape[1])
        for power in range(3):
            powers[power] = targets.slot_sums(values, slots, values.data**power)
        np.maximum.at(highest, values.indices, values.data)
    count, (nonzero, sums, squares) = np.broadcast_to(rows, shape), powers
    mean, zeros, rounding = sums / np.maximum(rows, _TINY), rows - nonzero, np.zeros(shape)
    squares -= np.multiply(sums, mean, out=sums)
    # That is right for columns whose lowest value is a common zero. The others take a second pass.
    again |= (zeros < _MANY_ZEROS * rows).any(axis=0) | ~rows.any(axis=0)
    if again.any():
        found = _about_mean(values[:, again], targets, count[:, again], nonzero[:, again], mean[:, again])
        rounding[:, again], squares[:, again], zeros[:, again], lowest[again], highest[again] = found
    return NumberStats(Moments(count, count, mean, squares, rounding), nonzero, zeros, lowest, highest)


def _about_mean(
    values: sparse.csr_array, targets: Targets, count: Array, nonzero: Array, rough: Array
) -> tuple[Array, ...]:
    """The rounding of a ``rough`` mean, the squares about it, the weight at the lowest, and the extremes."""
    slots, cells, zeros = targets.slots(values), values.data, remainder(count, nonzero)
    total, deviations = partial(targets.slot_sums, values, slots), cells - rough.take(slots)
    rounding = (total(deviations) - zeros * rough) / np.maximum(count, _TINY)
    squares = total(deviations**2) + zeros * rough**2 - count * rounding**2
    lowest = np.where(zeros.any(axis=0), 0, np.inf)
    highest = -lowest
    np.maximum.at(highest, values.indices, cells)
    np.minimum.at(lowest, values.indices, cells)
    at_lowest = np.where(lowest == 0, zeros, total(cells == lowest.take(values.indices)))
    return rounding, np.maximum(squares, 0), at_lowest, lowest, highest
