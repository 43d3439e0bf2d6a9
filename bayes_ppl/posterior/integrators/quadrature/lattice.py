"""The trapezoid rule on an even lattice, kept only where there is mass.

On a smooth density the rule converges exponentially, and the lattice with every other node left out
tells how far it has got.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from bayes_ppl.arrays import Array

MAX_NODES = 1_500_000
# By dimension: the first spacing, how many cells the lattice spreads at a time,
# and how far below its peak (in log units) the density is followed.
_STEP, _SPREAD, DEPTH = {1: 0.2, 2: 0.36, 3: 0.4}, {1: 16, 2: 3, 3: 1}, {1: 40, 2: 32, 3: 25}


class TooManyNodes(Exception):
    """The lattice would outgrow ``MAX_NODES``."""


@dataclass(frozen=True)
class Lattice:
    """The logarithm of an integrand at the points ``cells * step``, sorted by cell."""

    integrand: Callable[[Array], Array]
    step: Array
    depth: float
    #: Points that are always looked at: peaks that the spreading from the origin might not reach.
    seeds: Array
    cells: Array
    values: Array
    #: Called with the points that hold mass, as they are found.
    watch: Callable[[Array], None]

    @classmethod
    def around(
        cls, seeds: Array, integrand: Callable[[Array], Array], watch: Callable[[Array], None]
    ) -> "Lattice":
        """The first lattice for an integrand that is roughly a standard Normal."""
        d = seeds.shape[1]
        empty = cls(
            integrand, np.full(d, _STEP[d]), DEPTH[d], seeds, np.empty((0, d), int), np.empty(0), watch
        )
        cube = np.indices([2 * int(5 / _STEP[d]) + 1] * d).reshape(d, -1).T - int(5 / _STEP[d])
        return empty._with(empty._keys(cube[np.linalg.norm(cube, axis=1) * _STEP[d] <= 5]))._spread()

    @property
    def points(self) -> Array:
        """The coordinates of the nodes."""
        return self.cells * self.step

    @cached_property
    def below_peak(self) -> Array:
        """How far each node's log density lies below the highest; inf where it is zero or unknown."""
        known = np.where(np.isfinite(self.values), self.values, -np.inf)
        return max(known.max(), -1e300) - known

    @cached_property
    def weights(self) -> Array:
        """Each node's share of the mass."""
        masses = np.exp(-self.below_peak)
        return masses / masses.sum()

    @cached_property
    def log_mass(self) -> float:
        """The logarithm of the integral."""
        top = self.weights.argmax()
        return self.values[top] - np.log(self.weights[top]) + np.log(self.step).sum()

    @cached_property
    def patterns(self) -> Array:
        """Every non-empty set of axes, as rows of zeros and ones."""
        return np.array(list(product([0, 1], repeat=len(self.step)))[1:])

    @cached_property
    def signs(self) -> Array:
        """For each pattern, +1 on the even half of the nodes and -1 on the odd half."""
        return (1 - 2 * (self.patterns @ self.cells.T & 1)).astype(np.int8)

    @cached_property
    def roughness(self) -> Array:
        """For each pattern, how much the two halves of the lattice disagree: a bound on the error."""
        alternating = self.signs * self.weights
        tests = np.column_stack([np.ones(len(self.cells)), self.points / 4])
        errors = np.abs(alternating @ tests).max(axis=1)
        # The halves agree by chance on a kink midway between nodes; a slightly slower wave does not.
        for axis, cells in enumerate(self.cells.T):
            profile = np.bincount(cells - cells.min(), self.weights)
            wave = abs(profile @ np.exp(0.94j * np.pi * np.arange(len(profile))))
            row = 2 ** (len(self.step) - 1 - axis) - 1
            errors[row] = max(errors[row], wave / 2)
        return errors

    def rough_axes(self, errors: Array, tolerance: float) -> tuple[int, ...]:
        """The axes to refine, given an error for each pattern."""
        failing = self.patterns[errors > tolerance]
        simplest = failing[failing.sum(axis=1) == failing.sum(axis=1).min()]
        return tuple(np.flatnonzero(simplest.any(axis=0)).tolist())

    @cached_property
    def beside_unknown(self) -> Array:
        """Which nodes have a neighbour where the integrand is NaN."""
        unknown = self.keys[np.isnan(self.values)]
        return np.isin(self.keys, unknown[:, None] + np.concatenate([self._units, -self._units]))

    def halved(self, axes: Sequence[int]) -> "Lattice":
        """The lattice with half the spacing along ``axes``."""
        factor = np.ones(len(self.step), int)
        factor[list(axes)] = 2
        if len(self.cells) * factor.prod() > MAX_NODES:
            raise TooManyNodes
        finer = replace(self, step=self.step / factor, cells=self.cells * factor)
        between = np.indices(factor.tolist()).reshape(len(factor), -1).T[1:] @ self._units
        return finer._with(finer.keys[self.below_peak < self.depth, None] + between)._spread()

    def deepened(self, depth: float) -> "Lattice":
        """The lattice that follows the tails further down."""
        ceiling = self.values[self.weights.argmax()] - self.depth / 2

        def falling(points: Array) -> Array:
            # A tail that rises again this far out is the model's arithmetic breaking down.
            values = self.integrand(points)
            return np.where(values > ceiling, np.nan, values)

        deep = replace(self, integrand=falling, depth=depth, watch=lambda points: None)._spread()
        return replace(deep, integrand=self.integrand)

    def neighbours(self, values: Array, axis: int) -> Array:
        """At each node, the sum of ``values`` at the two nodes beside it along ``axis``."""
        places, found = _locate(self.keys + np.array([[-1], [1]]) * self._units[axis], self.keys)
        return (values[places] * found).sum(axis=0)

    @cached_property
    def _units(self) -> Array:
        """Cells are packed into single integers; this is the change for one step along each axis."""
        d = len(self.step)
        return 1 << (60 // d * np.arange(d)[::-1])

    @cached_property
    def keys(self) -> Array:
        """The packed cells."""
        return self._keys(self.cells)

    def _keys(self, cells: Array) -> Array:
        return cells @ self._units

    def _cells(self, keys: Array) -> Array:
        half = 1 << (60 // len(self.step) - 1)
        return (keys[:, None] + half * self._units.sum()) // self._units % (2 * half) - half

    def _with(self, keys: Array) -> "Lattice":
        """The lattice with further cells, none of which it has."""
        keys = keys.ravel()
        cells = self._cells(keys)
        order = np.argsort(np.concatenate([self.keys, keys]), kind="stable")
        values = np.concatenate([self.values, self.integrand(cells * self.step)])
        return replace(self, cells=np.concatenate([self.cells, cells])[order], values=values[order])

    def _spread(self) -> "Lattice":
        """Add nodes until all that hold mass are surrounded."""
        d = len(self.step)
        moves = np.concatenate([self._units, -self._units])
        block = self._keys(np.indices([3] * d).reshape(d, -1).T - 1)
        seeds = self._keys(np.rint(self.seeds / self.step).astype(int))
        wanted = np.concatenate([self.keys[self.below_peak < self.depth] + move for move in moves])
        wanted = np.concatenate([wanted, (seeds[:, None] + block).ravel()])
        top = self.values[self.below_peak.argmin()]
        seen, keys, values = self.keys, [self.keys], [self.values]
        while len(added := _without(wanted, seen)):
            for _ in range(_SPREAD[d] - 1):
                added = _without((added[:, None] + np.append(moves, 0)).ravel(), seen)
            seen = np.insert(seen, np.searchsorted(seen, added), added)
            if len(seen) > MAX_NODES or len(keys) > 1000:
                raise TooManyNodes
            points = self._cells(added) * self.step
            found = self.integrand(points)
            keys.append(added)
            values.append(found)
            top = np.fmax(top, np.fmax.reduce(found))
            massive = found > top - self.depth
            self.watch(points[massive])
            wanted = (added[massive, None] + moves).ravel()
        order = np.argsort(np.concatenate(keys), kind="stable")
        return replace(self, cells=self._cells(seen), values=np.concatenate(values)[order])


def _locate(keys: Array, among: Array) -> tuple[Array, Array]:
    """Where keys stand among sorted ones, and whether they are there."""
    places = np.minimum(np.searchsorted(among, keys), len(among) - 1)
    return places, among[places] == keys


def _without(keys: Array, seen: Array) -> Array:
    """The keys that are not among the sorted ``seen``, sorted and each once."""
    fresh = np.sort(keys[~_locate(keys, seen)[1]])
    return fresh[np.diff(fresh, prepend=fresh[:1] - 1) > 0]
