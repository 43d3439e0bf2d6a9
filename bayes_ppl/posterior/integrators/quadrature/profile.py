"""The marginal law of one scalar within one patch, interpolated from the lattice's rows."""

import numpy as np
from scipy.interpolate import make_interp_spline

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.quadrature.chart import Chart
from bayes_ppl.posterior.integrators.quadrature.lattice import DEPTH, Lattice, TooManyNodes
from bayes_ppl.posterior.integrators.quadrature.patch import Patch

_DEGREE = 9
_GAUSS_POINTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(5)


class Profile:
    """A spline of the log density between the outermost rows, and exponential tails beyond them."""

    def __init__(self, patch: Patch, axis: int, tolerance: float) -> None:
        original = patch
        if not patch.chart.isolates(axis):
            patch = patch.relaid(Chart.sheared(patch.chart.peak, lead=axis)).straightened()
            patch = patch.converged(tolerance)
        self.range = patch.density.ranges[axis]
        self._centre, self._width = patch.chart.centre[axis], patch.chart.matrix[axis, axis]
        patch = _with_smooth_rows(patch, axis, max(tolerance, patch.noise))
        original.require_same_mass(patch)
        self._warp = patch.chart.warps[axis]
        self._rows, heights = _rows(patch, axis)
        self._spline = make_interp_spline(self._rows, heights, k=_DEGREE)
        # Each tail falls at the rate seen between its last two rows, on the free scale.
        self._ends = self._width * self._warp.value(self._rows[[0, -1]])
        outer, inner = [0, -1], [1, -2]
        free = heights - self._warp.log_slope(self._rows) - np.log(self._width)
        rates = (free[inner] - free[outer]) / np.abs(
            self._width * self._warp.value(self._rows[inner]) - self._ends
        )
        # A rate of one is a density that is finite at a bound, which a rounding error must not undo.
        self._rates = np.where(np.abs(rates - 1) < 1e-3, 1, np.maximum(rates, 1 / np.ptp(self._ends)))
        self._end_heights = free[outer]
        masses = self._mass(self._rows[:-1], self._rows[1:])
        tails = np.exp(self._end_heights) / self._rates
        self._below = np.cumsum([tails[0], *masses])
        self._above = np.cumsum([tails[1], *masses[::-1]])[::-1]
        self._total = self._below[-1] + tails[1]

    def _mass(self, start: Array, stop: Array) -> Array:
        half = (stop - start) / 2
        points = (start + half)[..., None] + half[..., None] * _GAUSS_POINTS
        return half * (np.exp(self._spline(points)) @ _GAUSS_WEIGHTS)

    def _place(self, u: Array) -> tuple[Array, Array, Array]:
        """The nearest lattice coordinate within the rows, and how far below and above them ``u`` lies."""
        offset = u - self._centre
        z = np.clip(self._warp.locate(offset / self._width), self._rows[0], self._rows[-1])
        return z, np.maximum(self._ends[0] - offset, 0), np.maximum(offset - self._ends[1], 0)

    def places(self) -> Array:
        """The scalar's value at each row."""
        return self.range.bounded(self._centre + self._width * self._warp.value(self._rows))

    def logpdf(self, x: Array) -> Array:
        """The log density."""
        u = self.range.free(x)
        finite = np.clip(u, -1e4, 1e4) if self.range.bounds else u
        z, under, over = self._place(finite)
        height = self._spline(z) - self._warp.log_slope(z) - np.log(self._width * self._total)
        height = height - self._rates[0] * under - self._rates[1] * over - self.range.log_slope(finite)
        # At a bound the tail tends to zero or to infinity, unless it is level.
        height = np.where(np.isinf(u) & (np.abs(height) > 700), height * np.inf, height)
        return np.where((x < self.range.lower) | (x > self.range.upper) | np.isinf(x), -np.inf, height)

    def tail(self, x: Array, below: bool) -> Array:
        """The probability below ``x``, or above it."""
        z, under, over = self._place(self.range.free(x))
        row = np.clip(np.searchsorted(self._rows, z) - 1, 0, len(self._rows) - 2)
        lost = -np.expm1([-self._rates[0] * under, -self._rates[1] * over])
        moved = self._above[-1] * lost[1] - self._below[0] * lost[0]
        if below:
            mass = self._below[row] + self._mass(self._rows[row], z) + moved
        else:
            mass = self._above[row + 1] + self._mass(z, self._rows[row + 1]) - moved
        return np.where((under if below else over) == np.inf, 0, np.clip(mass / self._total, 0, 1))


def _with_smooth_rows(patch: Patch, axis: int, tolerance: float) -> Patch:
    """The patch refined until a spline through its rows gives the CDF."""
    is_own = np.arange(len(patch.lattice.step)) == axis
    axes, previous = is_own, np.inf
    try:
        while True:
            rows, heights = _rows(patch, axis)
            # A spline through rows that are summed too coarsely can swing without limit.
            error = np.fmin(_error(rows, heights), 0.5) if len(rows) > 2 * _DEGREE + 3 else 1.0
            # The estimate can fall a little short, so one just inside the tolerance is refined if it can be.
            if error < max(tolerance / 2, patch.noise):
                return patch
            # The rows are too far apart or, if closer ones did not help, each is summed too coarsely.
            if previous / 2 < error < 1 and not is_own.all():
                # While the spline swings, its error cannot show what has helped.
                roughness = _roughness(patch.lattice, axis) * (~axes if error < 0.5 else 1)
                axes = roughness >= roughness.max() / 4
            previous = error
            # The error falls as about the sixth power of the spacing, once it is small.
            factor = max(1.5, (2 * error / tolerance) ** (1 / 6)) if error < 1e-3 else 2
            patch = patch.refined(np.where(axes, factor, 1.0))
    except TooManyNodes:
        if error < tolerance:
            return patch
        name = patch.density.names[axis]
        raise patch.density.refusal(f"the marginal density of {name!r} is too rough") from None


def _roughness(lattice: Lattice, axis: int) -> Array:
    """Along ``axis``, how far apart the rows are; along the others, how coarsely each row is summed."""
    rows, copies = lattice.cells[:, axis] - lattice.cells[:, axis].min(), lattice.weights.reshape(2, -1)
    signs = 1 - 2 * (lattice.cells.T & 1)
    found = [sum(np.abs(np.bincount(rows, copy * odd)).sum() for copy in copies) for odd in signs]
    # Scaled like the others: weights that alternate from cell to cell give their own size.
    found[axis] = np.abs(lattice.differences(axis, 12)).sum() / 2**12
    return np.array(found)


def _error(rows: Array, heights: Array) -> float:
    """About the largest error of the CDF of a spline through the rows of both copies of the lattice."""
    spline, lower = (make_interp_spline(rows, heights, k) for k in (_DEGREE, _DEGREE - 2))
    half = np.diff(rows)[:, None] / 2
    points = rows[:-1, None] + half * (1 + _GAUSS_POINTS)
    masses, others = ((half * np.exp(x(points))) @ _GAUSS_WEIGHTS for x in (spline, lower))
    # Errors in the sums along the rows cancel in the lattice's own total, but not in the spline's.
    total = np.exp(heights).sum() * (rows[2] - rows[0]) / 2
    return max(
        np.abs(np.cumsum(masses - others)).max() / total,
        2 * abs(masses.sum() / total - 1),
        # One copy alone is far worse than both. Either can look right by chance, so each is tried.
        (_one_copy_error(rows, heights) + _one_copy_error(rows[1:], heights[1:])) / 8,
    )


def _one_copy_error(rows: Array, heights: Array) -> float:
    """How far a spline through every other row misses the CDF of the rows between them."""
    actual = np.exp(heights[1:-1:2])
    predicted = np.exp(make_interp_spline(rows[::2], heights[::2], _DEGREE)(rows[1:-1:2]))
    return float(np.abs(np.cumsum(predicted - actual)).max() / actual.sum())


def _rows(patch: Patch, axis: int) -> tuple[Array, Array]:
    """The place and log mass of the rows of both copies in turn, from the first to the last with mass."""
    lattice = patch.lattice
    cells, depth = lattice.cells[:, axis], DEPTH[len(lattice.step)]
    masses = np.transpose([np.bincount(cells - cells.min(), copy) for copy in lattice.weights.reshape(2, -1)])
    rows = np.add.outer(cells.min() + np.arange(len(masses)), lattice.shifts[:, axis]) * lattice.step[axis]
    heights = np.log(masses.ravel() / masses.max() + np.exp(-1.5 * depth))
    # A row is summed in full only if the lattice reaches well below it.
    first, last = np.flatnonzero(heights > 4 - depth)[[0, -1]]
    return rows.ravel()[first : last + 1], heights[first : last + 1]
