"""One lattice laid over one group of peaks. A posterior is the sum of its patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.newton import Peak, distances
from bayes_ppl.posterior.integrators.quadrature.density import Density
from bayes_ppl.posterior.integrators.quadrature.lattice import STEP, Lattice, TooManyNodes

# The lattice is even within about this many standard deviations, and widens geometrically beyond ...
_CORE = 4.0
# ... and, after this many e-folds, faster still, so that a Cauchy tail takes a few dozen nodes.
_FOLDS = 3.0
# Weaker correlation is left alone, since every marginal can be read off a lattice that is not sheared.
_WEAK = 0.45
# By dimension: with more patches than this, one even lattice over all the peaks is cheaper.
_MOST_PATCHES = {1: 6, 2: 12, 3: 32}
# Draws are as good as exact once the odd and even cells along each axis agree this well.
_DRAW_ERROR = 1e-6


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

    @classmethod
    def over(cls, peaks: Sequence[Peak]) -> "Chart":
        """A chart that is about even across many peaks."""
        centres = np.array([peak.centre for peak in peaks])
        widest = np.max([np.linalg.norm(peak.frame, axis=1) for peak in peaks], axis=0)
        matrix = np.diag(np.maximum(np.ptp(centres, axis=0) / _CORE, widest))
        return cls(peaks[0], matrix)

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

    def step(self, peaks: Sequence[Peak]) -> Array:
        """The spacing at which a lattice on an unsheared chart is fine enough for all these peaks."""
        slopes = np.exp(log_stretch_slope(self.locate(np.array([peak.centre for peak in peaks]))))
        return STEP[3] * np.min([peak.widths for peak in peaks] / (slopes * np.diag(self.matrix)), axis=0)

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
    def lay(
        cls,
        density: Density,
        chart: Chart,
        peaks: Sequence[Peak],
        rivals: Sequence[Peak],
        step: Array | None = None,
    ) -> "Patch":
        """A first lattice, centred on the first of ``peaks``."""

        def integrand(z: Array) -> Array:
            u = chart.free(z)
            return density(u) + chart.log_volume(z) + _log_share(u, peaks[0], rivals)

        seeds, d = chart.locate(np.array([peak.centre for peak in peaks])), len(chart.matrix)
        step = np.full(d, STEP[d]) if step is None else step
        try:
            lattice = Lattice.around(seeds, step, integrand, lambda z: density.require_decay(chart.free(z)))
        except TooManyNodes:
            few = len(peaks) <= _MOST_PATCHES[d]
            reason = "spreads too widely, and may be improper" if few else f"has over {len(peaks)} peaks"
            raise density.refusal(f"the posterior {reason}") from None
        return cls(density, chart, peaks, rivals, lattice)

    @cached_property
    def nodes(self) -> Array:
        """The scalars at each node of the lattice."""
        return self.density.values(self.chart.free(self.lattice.points))

    @property
    def error(self) -> float:
        """A bound on the error of the mass and the CDFs, and of the means in standard deviations."""
        return float(self.lattice.errors[0])

    @cached_property
    def noise(self) -> float:
        """The error that rounding alone causes, in the scalars and in the log density."""
        peak = self.chart.peak
        blur = np.abs(peak.inverse) @ self.density.rounding(peak.centre)
        return float(blur.max() + np.spacing(abs(peak.height)))

    def on(self, lattice: Lattice) -> "Patch":
        """The patch with another lattice."""
        return replace(self, lattice=lattice)

    @cached_property
    def deeper(self) -> "Patch":
        """The patch that follows the tails twice as far down."""
        return self.on(self.lattice.deepened(2 * self.lattice.depth))

    def compare(self, x: Array, log_density: Array) -> tuple[Array, Array]:
        """Hold the lattice against the log density at points ``x``, which it has not seen.

        Returns the log mass of a cell at each point: by the lattice's highest node there, and by the point.
        Both are -inf outside the patch's box, and where the model's arithmetic is noise.
        """
        u = self.density.inside(x)
        inside = self.density.is_sound(u)
        u, masses = u[inside], np.full((2, len(x)), -np.inf)
        z = self.chart.locate(u)
        own = log_density[inside] + self.density.log_slope(u) + self.chart.log_volume(z)
        masses[:, inside] = self.lattice.highest_near(z), own + _log_share(u, self.peaks[0], self.rivals)
        expected, found = masses + np.log(self.lattice.step).sum()
        return expected, found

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
                patch = patch.on(patch.lattice.refined(patch.lattice.errors, tolerance))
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
        lattice, weights = self._spline
        cells = lattice.cells[rng.choice(len(lattice.cells), count, p=weights)]
        jitter = sum(rng.random(cells.shape) for _ in range(4)) - 2
        u = self.chart.free((cells + jitter) * lattice.step)
        return np.column_stack([span.bounded(u[:, i]) for i, span in enumerate(self.density.ranges)])

    @cached_property
    def _spline(self) -> tuple[Lattice, Array]:
        """A lattice fine enough to interpolate, and coefficients by an iteration that keeps them positive."""
        lattice, d = self.lattice, len(self.lattice.step)
        factors = np.where(lattice.errors[2 ** np.arange(d)[::-1]] > _DRAW_ERROR, 2.0, 1.0)
        try:
            lattice = replace(lattice, depth=min(lattice.depth, 20)).scaled(factors, copies=1)
        except TooManyNodes:
            lattice = replace(lattice, shifts=lattice.shifts[:1], values=lattice.values[:1])
        coefficients = lattice.weights
        for axis in range(d):
            target, neighbours = coefficients, lattice.neighbours(axis)
            for _ in range(8):
                spline = (4 * coefficients + coefficients[neighbours].sum(axis=0)) / 6
                coefficients = coefficients * (target / np.maximum(spline, 1e-300))
        return lattice, coefficients / coefficients.sum()


def lay_patches(density: Density, peaks: Sequence[Peak]) -> list[Patch]:
    """First lattices for all peaks. A narrow peak's lattice also serves the wider ones that it resolves."""
    groups: dict[Peak, list[Peak]] = {}
    charts: list[Chart] = []
    for peak in sorted(peaks, key=lambda peak: peak.log_mass - peak.height):
        if not (chart := next((chart for chart in charts if chart.resolves(peak)), None)):
            charts.append(chart := Chart.at(peak))
        groups.setdefault(chart.peak, []).append(peak)
        if len(charts) > _MOST_PATCHES[len(peak.centre)]:
            chart = Chart.over(peaks)
            return [Patch.lay(density, chart, peaks, [], chart.step(peaks))]
    return [
        Patch.lay(density, chart, groups[chart.peak], [peak for peak in groups if peak is not chart.peak])
        for chart in charts
    ]


def _log_share(u: Array, own: Peak, rivals: Sequence[Peak]) -> Array | float:
    """A smooth partition of unity, which gives each point mostly to the peak fewest widths away."""
    if not rivals:
        return 0.0
    claims = -16 * np.log(np.hypot(3, distances([own, *rivals], u)))
    return claims[0] - special.logsumexp(claims, axis=0)
