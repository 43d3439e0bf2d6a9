"""One lattice laid over one group of peaks. A posterior is the sum of its patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.quadrature.climbing import Peak
from bayes_ppl.posterior.integrators.quadrature.density import Density
from bayes_ppl.posterior.integrators.quadrature.lattice import Lattice, TooManyNodes

# The lattice is even within about this many standard deviations, and widens geometrically beyond ...
_CORE = 4.0
# ... and, after this many e-folds, faster still, so that a Cauchy tail takes a few dozen nodes.
_FOLDS = 3.0
# Weaker correlation is left alone, since every marginal can be read off a lattice that is not sheared.
_WEAK = 0.45


def stretch(z: Array) -> Array:
    """Standard deviations from the peak, at lattice coordinate ``z``."""
    return _CORE * np.sinh(np.clip(_FOLDS * np.sinh(z / (_CORE * _FOLDS)), -400, 400))


def unstretch(y: Array) -> Array:
    """The inverse of ``stretch``."""
    return _CORE * _FOLDS * np.arcsinh(np.arcsinh(y / _CORE) / _FOLDS)


def log_stretch_slope(z: Array) -> Array:
    """The logarithm of the derivative of ``stretch``."""
    inner = z / (_CORE * _FOLDS)
    outer = _FOLDS * np.sinh(inner)
    return np.logaddexp(outer, -outer) + np.logaddexp(inner, -inner) - np.log(4)


@dataclass(frozen=True)
class Chart:
    """The map from lattice coordinates to free ones: ``centre + matrix @ stretch(z)``."""

    peak: Peak
    matrix: Array

    @classmethod
    def at(cls, peak: Peak, lead: int = 0) -> "Chart":
        """A chart in which scalar ``lead`` varies along one lattice axis only."""
        d = len(peak.centre)
        widths = np.linalg.norm(peak.frame, axis=1)
        unit = peak.frame / widths[:, None]
        if np.abs(unit @ unit.T - np.eye(d)).max() < _WEAK:
            return cls(peak, np.diag(widths))
        order = np.roll(np.arange(d), -lead)
        triangle = np.linalg.qr(peak.frame[order].T, mode="r").T
        matrix = np.empty((d, d))
        matrix[np.ix_(order, order)] = triangle * np.sign(np.diag(triangle))
        return cls(peak, matrix)

    def free(self, z: Array) -> Array:
        """The free coordinates of lattice points."""
        return self.peak.centre + stretch(z) @ self.matrix.T

    def locate(self, u: Array) -> Array:
        """The lattice coordinates of free points."""
        return unstretch(np.linalg.solve(self.matrix, (u - self.peak.centre).T).T)

    def log_volume(self, z: Array) -> Array:
        """The log Jacobian determinant of ``free``."""
        return log_stretch_slope(z).sum(axis=-1) + np.log(np.diag(self.matrix)).sum()

    def resolves(self, peak: Peak) -> bool:
        """Whether a lattice on this chart is fine enough where another peak lies."""
        spacing = self.matrix * np.exp(log_stretch_slope(self.locate(peak.centre)))
        return bool(np.linalg.norm(np.linalg.solve(peak.frame, spacing), 2) < 5)

    def isolates(self, axis: int) -> bool:
        """Whether scalar ``axis`` depends on its own lattice axis alone."""
        return np.count_nonzero(self.matrix[axis]) == 1


@dataclass(frozen=True)
class Patch:
    """The part of a density that belongs to some of its peaks, on a lattice."""

    density: Density
    chart: Chart
    #: The peaks that this patch covers, and the central peaks of the other patches on this density.
    peaks: Sequence[Peak]
    rivals: Sequence[Peak]
    lattice: Lattice

    @classmethod
    def lay(cls, density: Density, peaks: Sequence[Peak], rivals: Sequence[Peak], lead: int = 0) -> "Patch":
        """A first lattice, centred on the first of ``peaks``."""
        chart = Chart.at(peaks[0], lead)

        def integrand(z: Array) -> Array:
            u = chart.free(z)
            return density(u) + chart.log_volume(z) + _log_share(u, peaks[0], rivals)

        seeds = chart.locate(np.array([peak.centre for peak in peaks]))
        try:
            lattice = Lattice.around(seeds, integrand, lambda z: density.require_decay(chart.free(z)))
        except TooManyNodes:
            raise density.refusal("the posterior spreads too widely, and may be improper") from None
        return cls(density, chart, peaks, rivals, lattice)

    @cached_property
    def nodes(self) -> Array:
        """The scalars at each node of the lattice."""
        return self.density.values(self.chart.free(self.lattice.points))

    @property
    def error(self) -> float:
        """A bound on the error of the mass and the CDFs, and of the means in standard deviations."""
        return float(self.lattice.roughness.max())

    @cached_property
    def noise(self) -> float:
        """The error that rounding alone causes, in the scalars and in the log density."""
        peak = self.chart.peak
        blur = np.abs(np.linalg.inv(peak.frame)) @ self.density.rounding(peak.centre)
        return float(blur.max() + np.spacing(abs(peak.height)))

    def halved(self, axes: Sequence[int]) -> "Patch":
        """The patch with half the spacing along ``axes``."""
        return replace(self, lattice=self.lattice.halved(axes))

    def deepened(self, depth: float) -> "Patch":
        """The patch that follows the tails further down."""
        return replace(self, lattice=self.lattice.deepened(depth))

    @cached_property
    def deeper(self) -> "Patch":
        """The patch that follows the tails twice as far down."""
        return self.deepened(2 * self.lattice.depth)

    def require_same_mass(self, other: "Patch") -> None:
        """Refuse if another lattice for this patch has found a different integral."""
        gap = abs(other.lattice.log_mass - self.lattice.log_mass)
        if not gap < 1e-5 + 10 * (self.error + self.noise):
            raise self.density.refusal(f"two lattices differ by {gap:.0e} in the log evidence")

    def converged(self, tolerance: float) -> "Patch":
        """The patch refined until its error is within ``tolerance``, or within rounding."""
        patch = self._known(tolerance)
        try:
            while patch.error > max(tolerance, min(self.noise, 1e-3)):
                patch = patch.halved(patch.lattice.rough_axes(patch.lattice.roughness, tolerance))
        except TooManyNodes:
            raise self.density.refusal(
                f"the error stays at {patch.error:.0e}. The posterior has a funnel, a curved ridge, or a "
                "jump or kink that runs across the axes; a non-centred or smoother form may work"
            ) from None
        return patch._known(tolerance)

    def _known(self, tolerance: float) -> "Patch":
        lattice = self.lattice
        if not (
            np.isfinite(lattice.log_mass) and lattice.weights[lattice.beside_unknown].sum() < 1e-3 * tolerance
        ):
            raise self.density.refusal(
                "the log density overflows or is not a number where there is still mass. The posterior "
                "may be improper, or a prior on a logarithm too wide"
            )
        return self

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Draws from the cubic spline through the lattice, which is a mixture of B-splines."""
        lattice = self.lattice
        cells = lattice.cells[rng.choice(len(lattice.cells), count, p=self._spline_weights)]
        jitter = sum(rng.random(cells.shape) for _ in range(4)) - 2
        u = self.chart.free((cells + jitter) * lattice.step)
        return np.column_stack([span.bounded(u[:, i]) for i, span in enumerate(self.density.ranges)])

    @cached_property
    def _spline_weights(self) -> Array:
        """The spline's coefficients, by an iteration that keeps them positive."""
        coefficients = self.lattice.weights
        for axis in range(len(self.lattice.step)):
            target = coefficients
            for _ in range(8):
                spline = (4 * coefficients + self.lattice.neighbours(coefficients, axis)) / 6
                coefficients = coefficients * (target / np.maximum(spline, 1e-300))
        return coefficients / coefficients.sum()


def lay_patches(density: Density, peaks: Sequence[Peak]) -> list[Patch]:
    """First lattices for all peaks. A narrow peak's lattice also serves the wider ones that it resolves."""
    groups: list[list[Peak]] = []
    for peak in sorted(peaks, key=lambda peak: peak.log_mass - peak.height):
        group = next((group for group in groups if Chart.at(group[0]).resolves(peak)), None)
        if group is None:
            groups.append([peak])
        else:
            group.append(peak)
    return [
        Patch.lay(density, group, [other[0] for other in groups if other is not group]) for group in groups
    ]


def _log_share(u: Array, own: Peak, rivals: Sequence[Peak]) -> Array | float:
    """A smooth partition of unity, which gives each point mostly to the peak fewest widths away."""
    if not rivals:
        return 0.0
    claims = np.array([-16 * np.log(np.hypot(3, peak.distance(u))) for peak in (own, *rivals)])
    return claims[0] - special.logsumexp(claims, axis=0)
