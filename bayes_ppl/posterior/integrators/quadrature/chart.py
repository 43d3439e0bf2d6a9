"""The map from an even lattice to the free coordinates: fine at the peaks, and coarse in the tails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import PPoly, make_interp_spline

from bayes_ppl.arrays import Array, batches
from bayes_ppl.posterior.integrators.newton import Peak

# The lattice is even within about this many standard deviations, and widens geometrically beyond ...
_CORE = 4.0
# ... and, after this many e-folds, faster still, so that a Cauchy tail takes a few dozen nodes.
_FOLDS = 3.0
# Around each further peak it is even within this many of that peak's standard deviations.
_PEAK_CORE = 3.0
# A scalar of weaker multiple correlation with the others keeps an axis of its own in a sheared chart.
_WEAK = 0.55
# A sheared lattice is laid again for each marginal, so an upright one may have this many times its cells.
_LITTLE_CROWDING = 3
# ``stretch`` reaches the largest floats at this coordinate.
_END = 66


def stretch(z: Array) -> Array:
    """Standard deviations from the peak, at lattice coordinate ``z``."""
    return _CORE * np.sinh(np.clip(_FOLDS * np.sinh(z / (_CORE * _FOLDS)), -400, 400))


def unstretch(y: Array) -> Array:
    """The inverse of ``stretch``."""
    return _CORE * _FOLDS * np.arcsinh(np.arcsinh(y / _CORE) / _FOLDS)


def _log_stretch_slope(z: Array) -> Array:
    inner = z / (_CORE * _FOLDS)
    outer = _FOLDS * np.sinh(inner)
    # Where cosh would overflow, its logarithm is a straight line.
    held = np.minimum(np.abs(outer), 400)
    return np.log(np.cosh(held) * np.cosh(inner)) + (np.abs(outer) - held)


class Warp:
    """The map of one axis, from the lattice coordinate to standard deviations from one peak."""

    #: The centres and widths of further features, in standard deviations.
    features = np.empty((2, 0))

    def zoomed(self, z: float, factor: float) -> "Warp":
        """The warp with cells that are ``factor`` times smaller around one lattice coordinate."""
        at = np.array(z)
        return PeakedWarp(
            *np.column_stack([self.features, [self.value(at), np.exp(self.log_slope(at)) / factor]])
        )

    def value(self, z: Array) -> Array:
        """The standard deviations at lattice coordinates."""
        return stretch(z)

    def locate(self, y: Array) -> Array:
        """The inverse of ``value``."""
        return unstretch(y)

    def log_slope(self, z: Array) -> Array:
        """The logarithm of the derivative of ``value``."""
        return _log_stretch_slope(z)


class PeakedWarp(Warp):
    """A warp that also slows down at other peaks, so that a unit of the lattice spans about their width."""

    def __init__(self, centres: Array, widths: Array) -> None:
        self.features = np.array([centres, widths])
        # A peak that needs it adds asinh(offset / inner) - asinh(offset / outer) to the lattice coordinate.
        terms = np.empty((3, 0))
        for i in np.argsort(-widths):
            rates = 1 / np.hypot(centres[i] - terms[0], terms[1:])
            rate = np.exp(-_log_stretch_slope(unstretch(centres[i]))) + _PEAK_CORE * np.sum(
                rates[0] - rates[1]
            )
            if rate * widths[i] < 0.8:
                terms = np.column_stack([terms, [centres[i], _PEAK_CORE * widths[i], _PEAK_CORE / rate]])

        def coordinate(plain: Array) -> Array:
            z, y = plain.copy(), stretch(plain)
            for rows in batches(len(y), terms.size):
                parts = np.arcsinh((y[rows, None] - terms[0]) / terms[1:, None])
                z[rows] += _PEAK_CORE * (parts[0] - parts[1]).sum(axis=1)
            return z

        # The map itself is a spline through that, from the lattice coordinate to that of the plain warp.
        near = [
            c + inner * np.sinh(np.linspace(-1, 1, 61) * np.log(20 * outer / inner))
            for c, inner, outer in terms.T
        ]
        plain = np.unique(np.concatenate([np.linspace(-_END, _END, 200), *map(unstretch, near)]))
        z = coordinate(plain)
        plain = np.interp(np.linspace(z[0], z[-1], int(3 * np.ptp(z))), z, plain)
        self._knots, self._plain = coordinate(plain), plain
        # As a piecewise polynomial it is many times faster at unsorted points.
        self._spline = PPoly.from_spline(make_interp_spline(self._knots, plain, k=7))

    def _within(self, z: Array) -> Array:
        return np.clip(z, self._knots[0], self._knots[-1])

    def value(self, z: Array) -> Array:
        return stretch(self._spline(self._within(z)))

    def locate(self, y: Array) -> Array:
        plain = np.clip(unstretch(y), -_END, _END)
        z = np.interp(plain, self._plain, self._knots)
        for _ in range(3):
            z = z - (self._spline(z) - plain) / self._spline(z, 1)
        return z

    def log_slope(self, z: Array) -> Array:
        z = self._within(z)
        return _log_stretch_slope(self._spline(z)) + np.log(self._spline(z, 1))


@dataclass(frozen=True, eq=False)
class Chart:
    """The map ``centre + matrix @ warps(z)``. ``peak`` is the heaviest of those that it serves."""

    peak: Peak
    centre: Array
    matrix: Array
    warps: Sequence[Warp]

    @classmethod
    def upright(cls, peak: Peak) -> "Chart":
        """A chart for one peak with an axis for each scalar, so that its lattice gives every marginal."""
        return cls(peak, peak.centre, np.diag(peak.sds), [Warp()] * len(peak.centre))

    @classmethod
    def sheared(cls, peak: Peak, lead: int = 0) -> "Chart":
        """A chart that follows one peak's correlation. Scalar ``lead`` varies along one lattice axis only."""
        order, matrix = np.roll(np.arange(len(peak.centre)), -lead), np.diag(peak.sds)
        order = order[(1 - (peak.widths / peak.sds) ** 2 > _WEAK**2)[order]]
        triangle = np.linalg.qr(peak.frame[order].T, mode="r").T
        matrix[np.ix_(order, order)] = triangle * np.sign(np.diag(triangle))
        return replace(cls.upright(peak), matrix=matrix)

    @classmethod
    def at(cls, peak: Peak) -> "Chart":
        """The cheaper of the two."""
        return cls.upright(peak) if peak.crowding < _LITTLE_CROWDING else cls.sheared(peak)

    @classmethod
    def over(cls, peaks: Sequence[Peak], widths: Array) -> "Chart":
        """An unsheared chart whose units, at each peak, are no longer than its row of ``widths``."""
        centres, axes = np.array([peak.centre for peak in peaks]), np.arange(widths.shape[1])
        widest = widths.argmax(axis=0)
        centre, scale = centres[widest, axes], widths[widest, axes]
        warps = list(map(PeakedWarp, ((centres - centre) / scale).T, (widths / scale).T))
        return cls(peaks[0], centre, np.diag(scale), warps)

    def zoomed(self, axis: int, z: float, factor: float) -> "Chart":
        """The chart with cells that are ``factor`` times smaller around one place of one lattice axis."""
        return replace(
            self, warps=[x.zoomed(z, factor) if i == axis else x for i, x in enumerate(self.warps)]
        )

    @property
    def is_upright(self) -> bool:
        """Whether each scalar has a lattice axis of its own."""
        return np.count_nonzero(self.matrix) == len(self.matrix)

    @property
    def widths(self) -> Array:
        """In a chart for one peak, its standard deviation along each axis while the others are held."""
        return 1 / np.linalg.norm(self.peak.inverse @ self.matrix, axis=0)

    def free(self, z: Array) -> Array:
        """The free coordinates of lattice points."""
        y = np.stack([warp.value(z[..., i]) for i, warp in enumerate(self.warps)], axis=-1)
        return self.centre + y @ self.matrix.T

    def locate(self, u: Array) -> Array:
        """The lattice coordinates of free points."""
        y = np.linalg.solve(self.matrix, (u - self.centre).T)
        return np.stack([warp.locate(row) for warp, row in zip(self.warps, y, strict=True)], axis=-1)

    def log_slopes(self, z: Array) -> Array:
        """The log derivative of each warp."""
        return np.stack([warp.log_slope(z[..., i]) for i, warp in enumerate(self.warps)], axis=-1)

    def log_volume(self, z: Array) -> Array:
        """The log Jacobian determinant of ``free``."""
        return self.log_slopes(z).sum(axis=-1) + np.log(np.diag(self.matrix)).sum()

    def resolves(self, peak: Peak) -> bool:
        """Whether a few refinements of a lattice on this chart will do where another peak lies."""
        spacing = self.matrix * np.exp(self.log_slopes(self.locate(peak.centre)))
        return bool(np.linalg.norm(peak.inverse @ spacing, 2) < 5)

    def isolates(self, axis: int) -> bool:
        """Whether scalar ``axis`` depends on its own lattice axis alone."""
        return np.count_nonzero(self.matrix[axis]) == 1
