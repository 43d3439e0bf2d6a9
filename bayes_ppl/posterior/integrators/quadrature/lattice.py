"""The trapezoid rule on an even lattice, kept only where there is mass.

On a smooth density the rule converges exponentially in the spacing. It is applied twice, on the lattice
and on a shifted copy, and the difference between the two estimates the error.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product
from math import prod

import numpy as np

from bayes_ppl.arrays import Array, batches
from bayes_ppl.posterior.integrators.base import in_batches

# The most cells. From so many peaks on, twice as many are allowed, as the size is then no sign of trouble.
_MOST_CELLS, _MANY_PEAKS = 750_000, 8
#: By dimension: the first spacing, in standard deviations of the peak.
STEP = {1: 0.4, 2: 0.66, 3: 0.72}
#: By dimension: how far below its peak the density is followed, in log units.
DEPTH = {1: 40, 2: 30, 3: 24}
# By dimension: how many cells the lattice first grows at a time. More cells save calls of the density.
_REACH = {1: 8, 2: 2, 3: 1}
# The copy's shift along each axis, in cells. No sum or difference of these is whole, so that an error along
# any axis or diagonal differs between the copies.
_SHIFT = np.array([0.5, 0.25, 0.375])
# The first lattice fills a ball of this many standard deviations.
_RADIUS = 5.5
# A lattice that is still growing after so many rounds has no end.
_MOST_ROUNDS = 300
# One step of the progress bar evaluates this many points.
_SHOWN = 4096
# The periods, in cells, of the waves under which the copies are compared.
_PERIODS = (10, 4)


class TooManyNodes(Exception):
    """The lattice would have too many cells."""


@dataclass(frozen=True)
class Lattice:
    """The logarithm of an integrand at the points ``(cells + shift) * step``, for each of the ``shifts``.

    Arrays over nodes hold all the cells of the first copy, and then those of the second.
    """

    integrand: Callable[[Array], Array]
    step: Array
    shifts: Array
    depth: float
    #: Points that are always looked at: peaks that growing from the origin might not reach.
    seeds: Array
    #: Called with the points that hold mass, as they are found.
    watch: Callable[[Array], None]
    #: The cells, sorted, and the values with the axes (copy, cell).
    cells: Array
    values: Array
    refinements: int = 0

    @classmethod
    def around(
        cls,
        seeds: Array,
        step: Array,
        depth: float,
        integrand: Callable[[Array], Array],
        watch: Callable[[Array], None],
    ) -> "Lattice":
        """The first lattice, for an integrand that is roughly a standard Normal about the first seed."""
        d = seeds.shape[1]
        shifts = np.array([np.zeros(d), _SHIFT[:d]])
        empty = cls(integrand, step, shifts, depth, seeds, watch, np.empty((0, d), int), np.empty((2, 0)))
        radius = _RADIUS / STEP[d]
        cube = np.indices([2 * int(radius) + 1] * d).reshape(d, -1).T - int(radius)
        ball = cube[np.linalg.norm(cube, axis=1) <= radius]
        return empty._grown(ball + np.rint(seeds[0] / step).astype(int))

    @cached_property
    def points(self) -> Array:
        """The coordinates of the nodes."""
        return self._points(self.cells)

    def _points(self, cells: Array) -> Array:
        return ((cells + self.shifts[:, None]) * self.step).reshape(-1, len(self.step))

    @cached_property
    def top(self) -> float:
        """The highest value."""
        return float(np.max(self.values, where=np.isfinite(self.values), initial=-1e300))

    @cached_property
    def below_peak(self) -> Array:
        """How far each node's log density lies below the highest; inf where it is zero or unknown."""
        return np.where(np.isfinite(self.values), self.top - self.values, np.inf).ravel()

    @cached_property
    def massive(self) -> Array:
        """The positions of the nodes that lie within the depth."""
        return np.flatnonzero(self.below_peak < self.depth)

    @cached_property
    def weights(self) -> Array:
        """Each node's share of the mass."""
        masses = np.exp(-self.below_peak)
        return masses / masses.sum()

    @cached_property
    def log_mass(self) -> float:
        """The logarithm of the integral."""
        return self.top - np.log(self.weights.max() * len(self.shifts)) + np.log(self.step).sum()

    @cached_property
    def _patterns(self) -> Array:
        """Every non-empty set of axes, as rows of zeros and ones."""
        return np.array(list(product([0, 1], repeat=len(self.step)))[1:])

    @cached_property
    def contrasts(self) -> Array:
        """Rows of factors on the massive nodes, under which a smooth function sums to nearly zero.

        The first rows take one copy from the other, which leaves the error. As the copies can agree by the
        chance of that error's phase, they are also compared under a slow wave along each axis. The other rows
        show which axes cause it: a faster wave along each, and odd cells less even ones along each set.
        """
        copies, cells = np.divmod(self.massive, len(self.cells))
        indices = self.cells[cells].T
        # Every wave repeats within this many cells, so its values are looked up.
        cycle = prod(_PERIODS)
        turns = 2 * np.pi * (np.arange(cycle) + self.shifts.T[..., None]).reshape(len(indices), -1)
        signs = np.array([1, -1], np.float32)
        waves = np.array([wave(turns / period) for period in _PERIODS for wave in (np.cos, np.sin)])
        waves = (waves * signs.repeat(cycle)).astype(np.float32)
        places = copies * cycle + indices % cycle
        rows = [table[axis][places[axis]] for table in waves for axis in range(len(indices))]
        is_odd = (indices & 1).astype(np.int8)
        parities = [1 - 2 * np.bitwise_xor.reduce(is_odd[axes == 1]) for axes in self._patterns]
        return np.vstack([signs[copies], *rows, *parities], dtype=np.float32)

    def contrast_sums(self, values: Array, nodes: slice = slice(None)) -> Array:
        """The sums of ``(m, k)`` values at the massive ``nodes`` under each contrast."""
        contrasts = self.contrasts[:, nodes]
        # A whole copy in double precision would take longer than the sums.
        return np.sum(
            [contrasts[:, run] @ values[run] for run in batches(len(values), len(contrasts))], axis=0
        )

    def fold(self, sums: Array) -> Array:
        """From sums under the ``contrasts``: the error, then roughness by axis, then by set of axes."""
        d = len(self.step)
        slow, cosines, sines, parities = np.split(np.abs(sums), [2 * d + 1, 3 * d + 1, 4 * d + 1])
        return np.concatenate([slow.max(axis=0, keepdims=True), np.hypot(cosines, sines), parities])

    @cached_property
    def errors(self) -> Array:
        """The folded contrasts of the mass and the means."""
        z, weights = self.points[self.massive], self.weights[self.massive]
        z = z - weights @ z
        tests = np.column_stack([np.ones(len(z)), z / np.sqrt(1 + weights @ z**2) / 3]) * weights[:, None]
        return self.fold(self.contrast_sums(tests)).max(axis=1)

    def factors(self, errors: Array, tolerance: float) -> Array:
        """How many times more cells each axis needs to meet the tolerance, given ``errors`` from ``fold``.

        The log of an error is about proportional to the number of cells along the axis that causes it.
        """
        d = len(self.step)
        error, waves, parities = np.split(np.log(np.clip(errors, 1e-300, 0.5)), [1, d + 1])
        # The two measures are errors at a half and at three quarters of the lattice's own frequency.
        logs, singles = 2 * parities, 2 ** np.arange(d)[::-1] - 1
        # An axis's own roughness falls with the frequency, so a wave above its parity is another axis's.
        is_own = waves < parities[singles] + np.log(1.5)
        logs[singles[is_own]] = np.maximum(logs[singles], waves * 4 / 3)[is_own]
        needed = np.log(min(tolerance, 0.1) / 5) / error * logs.max() / logs
        # A kink converges only as a power of the spacing, and would take many small steps.
        least = 1.2 if self.refinements < 3 else 2
        needed = np.clip(np.where(logs == logs.max(), np.maximum(needed, least), needed), 1, 2.5)
        factors = np.ones(d)
        for pattern, factor in sorted(zip(self._patterns, needed, strict=True), key=lambda x: x[0].sum()):
            # Refining one axis of a diagonal refines the diagonal too.
            if factors[pattern == 1].max() < factor / 1.1:
                factors[pattern == 1] = factor
        return factors

    def differences(self, axis: int, order: int) -> Array:
        """The weights' central differences of an even order along an axis, by copy and cell."""
        before, after = self.neighbours(axis)
        changes = self.weights.reshape(self.values.shape)
        for _ in range(order // 2):
            changes = changes[:, before] + changes[:, after] - 2 * changes
        return changes

    def rough_spot(self, axis: int) -> float | None:
        """The one place along an axis where the cells are too wide, as in a funnel's neck; else None."""
        # High differences are large only where the weights change within a cell or two.
        changes = self.differences(axis, 12)
        rows = self.cells[:, axis] - self.cells[:, axis].min()
        sizes = np.bincount(rows, np.abs(changes).sum(axis=0))
        near = np.arange(max((worst := int(sizes.argmax())) - 4, 0), min(worst + 5, len(sizes)))
        if sizes[near].sum() < 0.85 * sizes.sum():
            return None
        middle = np.average(near, weights=sizes[near]) + self.cells[:, axis].min()
        return float((middle + self.shifts[:, axis].mean()) * self.step[axis])

    def scaled(self, factors: Array) -> "Lattice":
        """The lattice with ``factors`` times as many cells along each axis."""
        kept = self.cells[self._massive_cells]
        if len(kept) * factors.prod() > self._most_cells:
            raise TooManyNodes
        for axis, factor in enumerate(factors):
            first, stop = (np.ceil((kept[:, axis] + side) * factor).astype(int) for side in (-0.5, 0.5))
            ends = np.cumsum(stop - first)
            kept = kept.repeat(stop - first, axis=0)
            kept[:, axis] = np.arange(len(kept)) + (stop - ends).repeat(stop - first)
        empty = replace(
            self,
            step=self.step / factors,
            cells=self.cells[:0],
            values=self.values[:, :0],
            refinements=self.refinements + 1,
        )
        return empty._grown(kept)

    def deepened(self, depth: float) -> "Lattice":
        """The lattice that follows the tails further down."""
        ceiling = self.top - self.depth / 2

        def falling(points: Array) -> Array:
            # A tail that rises again this far out is the model's arithmetic breaking down.
            values = self.integrand(points)
            return np.where(values > ceiling, np.nan, values)

        deep = replace(self, integrand=falling, depth=depth, watch=lambda points: None)
        return replace(deep._grown(self.cells[:0]), integrand=self.integrand)

    def seeded(self, points: Array) -> "Lattice":
        """The lattice that also grows from these points."""
        return replace(self, seeds=np.concatenate([self.seeds, points]))._grown(self.cells[:0])

    @cached_property
    def beside_unknown(self) -> Array:
        """Which nodes have a neighbour in the other copy where the integrand is NaN."""
        first, second = (self._keys[np.isnan(values), None] for values in self.values)
        return np.append(
            np.isin(self._keys, second + self._corners), np.isin(self._keys, first - self._corners)
        )

    def highest_near(self, points: Array) -> Array:
        """The highest value at the corners of the cells that hold some points; -inf beyond the lattice."""
        places, found = _locate(self._cell_keys(points)[:, None] + self._corners, self._keys)
        return np.where(found, self.top - self.below_peak[places], -np.inf).max(axis=1)

    def neighbours(self, axis: int) -> Array:
        """The positions of the cells before and after each cell along ``axis``; its own where it has none."""
        places, found = _locate(self._keys + np.array([[-1], [1]]) * self._units[axis], self._keys)
        return np.where(found, places, np.arange(len(self.cells)))

    @property
    def _most_cells(self) -> int:
        return _MOST_CELLS * (2 if len(self.seeds) >= _MANY_PEAKS else 1)

    @cached_property
    def _massive_cells(self) -> Array:
        return (self.below_peak < self.depth).reshape(self.values.shape).any(axis=0)

    @cached_property
    def _units(self) -> Array:
        """Each cell is packed into one integer, its key. This is the change for a step along each axis."""
        d = len(self.step)
        return 1 << (60 // d * np.arange(d)[::-1])

    @property
    def _half_range(self) -> int:
        return 1 << (60 // len(self.step) - 1)

    @cached_property
    def _corners(self) -> Array:
        return np.append(0, self._patterns @ self._units)

    @cached_property
    def _keys(self) -> Array:
        return self.cells @ self._units

    def _cell_keys(self, points: Array) -> Array:
        limit = self._half_range // 2
        return np.clip(np.floor(points / self.step), -limit, limit).astype(int) @ self._units

    def _cells(self, keys: Array) -> Array:
        half = self._half_range
        return (keys[:, None] + half * self._units.sum()) // self._units % (2 * half) - half

    def _grown(self, cells: Array) -> "Lattice":
        """Add cells and those around the seeds, then further ones until all that hold mass are surrounded."""
        d, moves = len(self.step), np.concatenate([self._units, -self._units])
        wanted = np.append(cells @ self._units, self._cell_keys(self.seeds)[:, None] + self._corners)
        front, top = self._keys[self._massive_cells], self.top
        seen, keys, values = self._keys, [self._keys], [self.values]
        for done in count():
            reach = np.arange(1, _REACH[d] * (1 + done // 4) ** (2 if d == 1 else 1) + 1)
            onward = [front[~_locate(front + move, seen)[1], None] + move * reach for move in moves]
            # Sorting is several times faster than np.unique, which hashes.
            added, wanted = np.sort(np.concatenate([wanted, *map(np.ravel, onward)])), wanted[:0]
            added = added[(np.diff(added, prepend=added[:1] - 1) > 0) & ~_locate(added, seen)[1]]
            if not len(added):
                break
            seen = np.insert(seen, np.searchsorted(seen, added), added)
            if len(seen) > self._most_cells or done > _MOST_ROUNDS:
                raise TooManyNodes
            points = self._points(self._cells(added))
            found = np.concatenate(in_batches(self.integrand, points, 1, "Quadrature", _SHOWN))
            top = np.fmax(top, np.fmax.reduce(found))
            self.watch(points[found > top - self.depth])
            keys.append(added)
            values.append(found.reshape(len(self.shifts), -1))
            front = added[(values[-1] > top - self.depth).any(axis=0)]
        order = np.argsort(np.concatenate(keys), kind="stable")
        return replace(self, cells=self._cells(seen), values=np.concatenate(values, axis=1)[:, order])


def _locate(keys: Array, among: Array) -> tuple[Array, Array]:
    """Where keys stand among sorted ones, and whether they are there."""
    if not len(among):
        return np.zeros_like(keys), np.zeros(keys.shape, bool)
    places = np.minimum(np.searchsorted(among, keys), len(among) - 1)
    return places, among[places] == keys
