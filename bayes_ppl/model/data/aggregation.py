"""Replacing many rows by a few weighted ones of the same likelihood, before the model is read on them.

Rows whose whole-number columns agree form a cell, and count once with a weight. A Normal outcome may vary
within a cell: three weighted values have its count, mean and variance, and so its likelihood.
"""

from math import prod

import numpy as np
import pymc as pm
from numba import njit

from bayes_ppl.arrays import Array
from bayes_ppl.graph.data_variables import DataVariable
from bayes_ppl.graph.nodes import op_of, operands, upstream_values
from bayes_ppl.model.data.binding import Binder, BoundData

# Below these, aggregating costs more time than it saves.
FEWEST_ROWS = 20_000
_FEWEST_ROWS_PER_CELL = 8

#: Whole-number columns, with the start and the stop of the range of each.
type KeyColumns = tuple[tuple[Array, ...], tuple[int, ...], tuple[int, ...]]


class Aggregator:
    """Turns the rows of one model into cells with frequency weights."""

    def __init__(self, binder: Binder) -> None:
        model, axes = binder.model, binder.row_axes
        self._axis = axes[0] if len(axes) == 1 else None
        self._variables = binder.along(self._axis) if self._axis else []
        self._applies = bool(
            self._axis
            and self._axis.is_separable
            and not self._axis.has_fixed_length
            and all(len(variable.axes) == 1 for variable in self._variables)
            and all(model[name].ndim == 1 for name in self._axis.outcomes)
        )
        self._normal_outcome = next(
            (variable.name for variable in self._variables if _is_normal_outcome(model, variable)), None
        )

    def __call__(self, bound: BoundData) -> tuple[BoundData, dict[str, Array]]:
        """The fewer rows and, by observed variable, their weights; else the same rows and no weights."""
        axis = self._axis
        if not (axis and self._applies) or bound.gaps or bound.lengths.get(axis, 0) < FEWEST_ROWS:
            return bound, {}
        keys = [
            variable
            for variable in self._variables
            if variable.name in bound.values and variable.name != self._normal_outcome
        ]
        if not all(_holds_whole_numbers(variable, bound.values[variable.name]) for variable in keys):
            return bound, {}
        ranges = [_range(variable, bound.values[variable.name]) for variable in keys]
        shape = [stop - start for start, stop in ranges]
        if prod(shape) * _FEWEST_ROWS_PER_CELL > bound.lengths[axis]:
            return bound, {}
        columns = tuple(_read_only(bound.values[variable.name], np.int64) for variable in keys)
        cells = columns, tuple(start for start, _ in ranges), tuple(stop for _, stop in ranges)
        values = dict(bound.values)
        if self._normal_outcome:
            points, weights = _three_points(
                cells, _read_only(bound.values[self._normal_outcome], float), prod(shape)
            )
            if not np.all(weights >= 0):  # The values differ in their last digit only, or overflow.
                return bound, {}
            values[self._normal_outcome] = points[weights > 0]
        else:
            weights = _count(cells, prod(shape))[:, None]
        positions = np.unravel_index(np.nonzero(weights)[0], [*shape, 1])
        for variable, (start, _), position in zip(keys, ranges, positions, strict=False):
            values[variable.name] = position + start
        lengths = bound.lengths | {axis: len(positions[0])}
        return BoundData(values, lengths), dict.fromkeys(axis.outcomes, weights[weights > 0])


def _is_normal_outcome(model: pm.Model, variable: DataVariable) -> bool:
    """Whether the data is the outcome of one Normal, as it stands, and enters nothing else."""
    data = model[variable.name]
    owners = [rv for rv in model.observed_RVs if model.rvs_to_values[rv] is data]
    if len(owners) != 1 or type(op_of(owners[0])) is not pm.Normal.rv_type:
        return False
    others = [model.rvs_to_values[rv] for rv in model.observed_RVs if rv not in owners]
    parameters = [x for rv in model.basic_RVs for x in operands(rv)]
    return {data, *owners}.isdisjoint(upstream_values([*others, *parameters]))


def _holds_whole_numbers(variable: DataVariable, values: Array) -> bool:
    return values.dtype.kind == "i" or variable.is_cast_to_integer or variable.dtype.kind != "f"


def _range(variable: DataVariable, values: Array) -> tuple[int, int]:
    return (
        (0, variable.picks_from.length) if variable.picks_from else (int(values.min()), int(values.max()) + 1)
    )


def _read_only(values: Array, dtype: type) -> Array:
    """Numba compiles anew for each layout and writability of an array, so give it only one."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def _three_points(cells: KeyColumns, values: Array, size: int) -> tuple[Array, Array]:
    """For each cell, values about its mean and their weights.

    The weights are solved for the values as they were rounded, so an offset of 1e8 costs no digits.
    """
    with np.errstate(all="ignore"):
        count, centre, first, second = _moments(cells, values, size) if cells[0] else _of_one_cell(values)
        reach = 2 * np.sqrt(second / count)
        points = np.column_stack([centre - reach, centre, centre + reach])
        below, _, above = (points - centre[:, None]).T
        low = np.where(second > 0, (second - first * above) / (below * (below - above)), 0)
        high = np.where(second > 0, (second - first * below) / (above * (above - below)), 0)
        weights = np.column_stack([low, count - low - high, high])
    return points, np.where(np.isfinite(second)[:, None], weights, np.nan)


def _of_one_cell(values: Array) -> Array:
    """As ``_moments``, in which each addition would wait for the last."""
    deviations = values - values[0]
    centre = values[0] + deviations.mean()
    np.subtract(values, centre, out=deviations)
    return np.array([len(values), centre, deviations.sum(), deviations @ deviations])[:, None]


@njit(inline="always")
def _cell_of(cells: KeyColumns, row: int) -> int:
    columns, starts, stops = cells
    cell = 0
    for k in range(len(columns)):
        cell = cell * (stops[k] - starts[k]) + (columns[k][row] - starts[k])
    return cell


@njit(nogil=True, cache=True)
def _count(cells: KeyColumns, size: int) -> Array:
    count = np.zeros(size, np.int64)
    for row in range(len(cells[0][0])):
        count[_cell_of(cells, row)] += 1
    return count


@njit(nogil=True, cache=True)
def _moments(cells: KeyColumns, values: Array, size: int) -> tuple[Array, Array, Array, Array]:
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
