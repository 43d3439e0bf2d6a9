"""The vector θ of a linear block, and how its variables are made from it.

Mostly a variable's elements are its coordinates. A variable whose cumulative sums appear in the model has
those sums as coordinates instead, and so has one that sums to zero, which lacks the last sum. Each element is
then a difference of two coordinates, and every row stays short.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.sparse_qr import MOST_DENSE, ScaledMatrix, too_dense
from bayes_ppl.graph.cumulative import Summed
from bayes_ppl.posterior.blocks.equations import LinearTerm


class Coordinates:
    """The place in θ of each variable. θ ends with a one, whose column holds the offsets."""

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        zero_sums: Mapping[str, tuple[int, ...]],
        terms: Iterable[LinearTerm],
    ) -> None:
        self.shapes, self.zero_sums = shapes, zero_sums
        self._sums = {name: Counter(zero_sums[name]) for name in shapes}
        self._weights: dict[str, Array | None] = {}
        for sums in (term.sums for term in terms if term.sums and not zero_sums[term.sums.source.name]):
            if self._weights.setdefault(name := sums.source.name, sums.weights) is sums.weights:
                self._sums[name] |= Counter(sums.axes)
        self._grids = {
            name: tuple(n - (axis in zero_sums[name]) for axis, n in enumerate(shape))
            for name, shape in shapes.items()
        }
        ends = np.cumsum([0, *map(prod, self._grids.values())]).tolist()
        self.slots = dict(zip(shapes, map(slice, ends, ends[1:]), strict=True))
        self.size: int = ends[-1]
        #: The log of the volume of values that a unit volume of θ makes.
        self.log_stretch = sum(
            prod(grid) / grid[axis] * np.log(grid[axis] + 1) / 2
            for name, grid in self._grids.items()
            for axis in zero_sums[name]
        ) - sum(np.log(abs(weights)).sum() for weights in self._weights.values() if weights is not None)

    def place(self, name: str | None, sums: Summed | None, matrix: ScaledMatrix) -> ScaledMatrix:
        """From a matrix over the elements of a variable's cumulative ``sums`` to the same over θ."""
        shape = matrix.shape[0], self.size + 1
        if name is None:
            return replace(matrix, shape=shape, column=matrix.column + self.size)
        if sums or self._sums[name]:
            index = np.array(np.unravel_index(matrix.column, self.shapes[name]))
            axes, weights = (Counter(sums.axes), sums.weights) if sums else (Counter(), None)
            is_alike = weights is self._weights.get(name)
            shared = axes & self._sums[name] if is_alike else Counter()
            for axis in (axes - shared).elements():
                matrix, index = _written_out(matrix, index, axis)
            if not is_alike:
                ratios = (1 if weights is None else weights.reshape(self.shapes[name])) / self._scale(name)
                matrix = replace(matrix, value=matrix.value * ratios[*index])
            for axis in (self._sums[name] - shared).elements():
                before = index - (np.arange(len(index)) == axis)[:, None]
                matrix = ScaledMatrix.total(shape, [matrix, replace(matrix, value=-matrix.value)])
                index = np.hstack([index, before])
            kept = np.all((index >= 0) & (index < np.array(self._grids[name])[:, None]), axis=0)
            matrix = replace(
                matrix[kept], column=np.ravel_multi_index(tuple(index[:, kept]), self._grids[name])
            )
        return replace(matrix, shape=shape, column=matrix.column + self.slots[name].start)

    def values(self, name: str, theta: Array) -> Array:
        """A variable from coordinates, which lie along the last axis."""
        grid = self._grids[name]
        values = theta[..., self.slots[name]].reshape(theta.shape[:-1] + grid)
        for axis in self._sums[name].elements():
            end = {"append": 0} if self.zero_sums[name] else {}
            values = np.diff(values, axis=axis - len(grid), prepend=0, **end)
        return values if self._weights.get(name) is None else values / self._scale(name)

    def of_values(self, values: Mapping[str, Array]) -> Array:
        """The coordinates of one value of each variable."""
        theta = np.empty(self.size)
        for name, shape in self.shapes.items():
            sums = np.reshape(values[name], shape) * self._scale(name)
            for axis in self._sums[name].elements():
                sums = sums.cumsum(axis)
            theta[self.slots[name]] = np.ravel(sums[tuple(map(slice, self._grids[name]))])
        return theta

    def _scale(self, name: str) -> Array:
        weights = self._weights.get(name)
        return np.ones(self.shapes[name]) if weights is None else weights.reshape(self.shapes[name])


def _written_out(matrix: ScaledMatrix, index: Array, axis: int) -> tuple[ScaledMatrix, Array]:
    """Replace each cumulative sum by all its summands."""
    counts = index[axis] + 1
    if counts.sum() > MOST_DENSE**2:
        raise too_dense(int(counts.max()))
    entries = np.repeat(np.arange(len(counts)), counts)
    index = index[:, entries]
    index[axis] = np.arange(len(entries)) - (counts.cumsum() - counts)[entries]
    return matrix[entries], index
