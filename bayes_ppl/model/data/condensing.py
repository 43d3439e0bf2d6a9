"""Replacing many rows by a few weighted ones of the same likelihood, before the model is read on them.

Rows whose whole-number columns agree form a cell, and count once with a weight. A Normal outcome may vary
within a cell: three weighted values have its count, mean and variance, and so its likelihood.
"""

from math import prod

import numpy as np
import pymc as pm
from numba import njit
from pytensor.graph.traversal import walk
from pytensor.tensor.random.basic import NormalRV

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import value_inputs
from bayes_ppl.model.data.binding import Batch, Binder
from bayes_ppl.model.data.slots import Slot

FEWEST_ROWS = 20_000
_ROWS_PER_CELL = 8

#: Whole-number columns, with the start and the stop of the range of each.
type Cells = tuple[tuple[Array, ...], tuple[int, ...], tuple[int, ...]]


class Condenser:
    """Condenses the batches of one model."""

    def __init__(self, model: pm.Model, binder: Binder) -> None:
        axes = binder.row_axes
        self._axis = axes[0] if len(axes) == 1 else None
        self._slots = binder.along(self._axis) if self._axis else []
        self._applies = bool(
            self._axis
            and self._axis.is_separable
            and not self._axis.has_fixed_length
            and all(len(slot.axes) == 1 for slot in self._slots)
            and all(model[name].ndim == 1 for name in self._axis.outcomes)
        )
        self._measure = next((slot.name for slot in self._slots if _is_measure(model, slot)), None)

    def __call__(self, batch: Batch) -> tuple[Batch, dict[str, Array]]:
        """The fewer rows and, by observed variable, their weights; else the batch itself and no weights."""
        axis = self._axis
        if not (axis and self._applies) or batch.gaps or batch.lengths.get(axis, 0) < FEWEST_ROWS:
            return batch, {}
        keys = [slot for slot in self._slots if slot.name in batch.values and slot.name != self._measure]
        if not all(_holds_whole_numbers(slot, batch.values[slot.name]) for slot in keys):
            return batch, {}
        ranges = [_range(slot, batch.values[slot.name]) for slot in keys]
        shape = [stop - start for start, stop in ranges]
        if prod(shape) * _ROWS_PER_CELL > batch.lengths[axis]:
            return batch, {}
        cells = _cells([batch.values[slot.name] for slot in keys], ranges, batch.lengths[axis])
        values = dict(batch.values)
        if self._measure:
            points, weights = _three_points(cells, _frozen(batch.values[self._measure], float), prod(shape))
            if not np.all(weights >= 0):  # The values differ in their last digit only, or overflow.
                return batch, {}
            values[self._measure] = points[weights > 0]
        else:
            weights = _count(cells, prod(shape))[:, None]
        positions = np.unravel_index(np.nonzero(weights)[0], [*shape, 1])
        for slot, (start, _), position in zip(keys, ranges, positions, strict=False):
            values[slot.name] = position + start
        lengths = batch.lengths | {axis: len(positions[0])}
        return Batch(values, lengths), dict.fromkeys(axis.outcomes, weights[weights > 0])


def _is_measure(model: pm.Model, slot: Slot) -> bool:
    """Whether the data is the outcome of one Normal, as it stands, and enters nothing else."""
    data = model[slot.name]
    owners = [rv for rv in model.observed_RVs if model.rvs_to_values[rv] is data]
    if len(owners) != 1 or type(owners[0].owner.op) is not NormalRV:
        return False
    others = [model.rvs_to_values[rv] for rv in model.observed_RVs if rv not in owners]
    parameters = [x for rv in model.basic_RVs for x in rv.owner.inputs]
    return {data, *owners}.isdisjoint(walk([*others, *parameters], value_inputs))


def _holds_whole_numbers(slot: Slot, values: Array) -> bool:
    return values.dtype.kind == "i" or slot.is_cast_to_integer or slot.dtype.kind != "f"


def _range(slot: Slot, values: Array) -> tuple[int, int]:
    return (0, slot.picks_from.length) if slot.picks_from else (int(values.min()), int(values.max()) + 1)


def _frozen(values: Array, dtype: type) -> Array:
    """Always the same kind of array, so that each kernel is compiled once."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def _cells(keys: list[Array], ranges: list[tuple[int, int]], length: int) -> Cells:
    columns = tuple(_frozen(key, np.int64) for key in keys or [np.zeros(length, np.int64)])
    starts, stops = zip(*ranges or [(0, 1)], strict=True)
    return columns, starts, stops


def _three_points(cells: Cells, values: Array, size: int) -> tuple[Array, Array]:
    """For each cell, values about its mean and their weights.

    The weights are solved for the values as they were rounded, so an offset of 1e8 costs no digits.
    """
    count, centre, first, second = _moments(cells, values, size)
    with np.errstate(all="ignore"):
        reach = 2 * np.sqrt(second / count)
        points = np.column_stack([centre - reach, centre, centre + reach])
        below, _, above = (points - centre[:, None]).T
        low = np.where(second > 0, (second - first * above) / (below * (below - above)), 0)
        high = np.where(second > 0, (second - first * below) / (above * (above - below)), 0)
        weights = np.column_stack([low, count - low - high, high])
    return points, np.where(np.isfinite(second)[:, None], weights, np.nan)


@njit(inline="always")
def _cell_of(cells: Cells, row: int) -> int:
    columns, starts, stops = cells
    cell = 0
    for k in range(len(columns)):
        cell = cell * (stops[k] - starts[k]) + (columns[k][row] - starts[k])
    return cell


@njit(nogil=True, cache=True)
def _count(cells: Cells, size: int) -> Array:
    count = np.zeros(size, np.int64)
    for row in range(len(cells[0][0])):
        count[_cell_of(cells, row)] += 1
    return count


@njit(nogil=True, cache=True)
def _moments(cells: Cells, values: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """Each cell's count, rough mean, and sums of the deviations from that and of their squares."""
    count, centre, first, second = np.zeros((4, size))
    for row in range(len(values)):
        cell = _cell_of(cells, row)
        if count[cell] == 0:
            centre[cell] = values[row]
        count[cell] += 1
        first[cell] += values[row] - centre[cell]
    for cell in range(size):
        centre[cell] += first[cell] / max(count[cell], 1)
        first[cell] = 0
    for row in range(len(values)):
        cell = _cell_of(cells, row)
        deviation = values[row] - centre[cell]
        first[cell] += deviation
        second[cell] += deviation * deviation
    return count, centre, first, second
