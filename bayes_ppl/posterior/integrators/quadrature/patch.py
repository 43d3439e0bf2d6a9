"""One lattice laid over one group of peaks. A posterior is the sum of its patches."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.newton import Peak, distances
from bayes_ppl.posterior.integrators.quadrature.chart import Chart
from bayes_ppl.posterior.integrators.quadrature.density import Density
from bayes_ppl.posterior.integrators.quadrature.lattice import DEPTH, STEP, Lattice, TooManyNodes

# A peak may be this much narrower along an axis than its chart's unit, before the first cells shrink with it.
_SPARE_STEP = 1.2
# A sheared lattice with a larger error takes many refinements, so an upright one is tried, if it
# has at most so many times the cells.
_ROUGH, _MOST_CROWDING = 1e-3, 30
# Peaks share one lattice unless it would be this much finer than a sheared one, or than rounding allows.
_MOST_SHEAR, _MOST_RANGE = 8, 1e7
# Up to so many peaks that all lie this many standard deviations apart get a lattice each.
_FEW_PEAKS, _APART = 6, 12
# A rival must reach the nodes that leave it this share of a patch's mass.
_LEAST_CEDED = 1e-11
# With more patches than this, they share it even so.
_MOST_PATCHES = 24
# Every peak is followed until its share of the variance is this many log units down.
_LEAST_DEPTH = 22
# A lattice of more cells is refined at one spot if that will do: by this factor, and at most so often.
_MANY_CELLS, _ZOOM, _MOST_ZOOMS = 3000, 4, 12
# The factors by which an axis may be refined.
_FACTORS = np.array([1, 1.25, 1.55, 2, 2.5, 3.2])
# Draws are as good as exact once the odd and even cells along each axis agree this well.
_DRAW_ERROR = 1e-6
# And once the weights' fourth differences add up to this, as where a standard deviation spans 1.7 cells.
_DRAW_BEND = 0.3
# Draws reach this many log units below the peak; about one in 100,000,000 would lie lower.
_DRAW_DEPTH = 20


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of a density that belongs to some of its peaks, on a lattice."""

    density: Density
    chart: Chart
    #: The peaks that this patch covers, and the central peaks of the other patches on this density.
    peaks: Sequence[Peak]
    rivals: Sequence[Peak]
    lattice: Lattice
    #: Free points near the rivals where it has mass too, which its lattice would not reach across the valley.
    islands: Sequence[Array] = ()

    @classmethod
    def lay(
        cls,
        density: Density,
        chart: Chart,
        peaks: Sequence[Peak],
        rivals: Sequence[Peak],
        depth: float,
        step: Array | None = None,
        islands: Sequence[Array] = (),
    ) -> "Patch":
        """A first lattice, centred on the first of ``peaks``."""

        def integrand(z: Array) -> Array:
            u = chart.free(z)
            return density(u) + chart.log_volume(z) + _log_shares(u, peaks[0], rivals)[0]

        seeds = chart.locate(np.array([*(peak.centre for peak in peaks), *islands]))
        if step is None:
            step = STEP[seeds.shape[1]] * np.minimum(1, _SPARE_STEP * chart.widths)
        try:
            lattice = Lattice.around(
                seeds, step, depth, integrand, lambda z: density.require_decay(chart.free(z))
            )
        except TooManyNodes:
            few = len(peaks) <= _MOST_PATCHES
            reason = "spreads too widely, and may be improper" if few else f"has over {len(peaks)} peaks"
            raise density.refusal(f"the posterior {reason}") from None
        return cls(density, chart, peaks, rivals, lattice, islands)

    def relaid(self, chart: Chart, step: Array | None = None) -> "Patch":
        """A first lattice for the same part of the density, on another chart."""
        return Patch.lay(self.density, chart, self.peaks, self.rivals, self.lattice.depth, step, self.islands)

    def straightened(self) -> "Patch":
        """This first lattice; or an upright one, if the peak's correlation does not last into a long tail."""
        chart = self.chart
        if self.error > _ROUGH and not chart.is_upright and chart.peak.crowding < _MOST_CROWDING:
            with suppress(NotConjugateError):
                return min(self, self.relaid(Chart.upright(chart.peak)), key=lambda patch: patch.error)
        return self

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

    def refined(self, factors: Array) -> "Patch":
        """The patch with ``factors`` times as many cells along each axis, or more at just one spot."""
        # Moments and marginals ask for much the same, so factors are rounded up and the answers are kept.
        rounded = tuple(_FACTORS[np.searchsorted(_FACTORS[:-1], factors / 1.03)])
        if rounded not in self._finer:
            self._finer[rounded] = self._refined(np.array(rounded))
        return self._finer[rounded]

    @cached_property
    def _finer(self) -> dict[tuple[float, ...], "Patch"]:
        return {}

    def _refined(self, factors: Array) -> "Patch":
        axis, lattice = int(factors.argmax()), self.lattice
        # The first lattices are too coarse everywhere to show a spot.
        is_fine = lattice.refinements > 0 and len(lattice.cells) > _MANY_CELLS
        may_zoom = factors[axis] >= 2 and self.chart.warps[axis].features.shape[1] < _MOST_ZOOMS
        if is_fine and may_zoom and (spot := lattice.rough_spot(axis)) is not None:
            patch = self.relaid(self.chart.zoomed(axis, spot, _ZOOM), lattice.step)
            return patch.on(replace(patch.lattice, refinements=lattice.refinements))
        try:
            return self.on(lattice.scaled(factors))
        except TooManyNodes:
            # The factors are generous, so among many peaks a smaller step may still do.
            if len(self.peaks) == 1 or factors.prod() <= _FACTORS[2]:
                raise
            return self.on(lattice.scaled(np.where(np.arange(len(factors)) == axis, _FACTORS[2], 1.0)))

    @property
    def rim(self) -> float:
        """How many log units above its depth the lattice counts as tail.

        Among many peaks, each further unit can take in a multitude, so there it is kept small at first.
        """
        depth = self.lattice.depth
        return 4.5 if len(self.peaks) > 1 and depth < 60 else depth / 5

    @cached_property
    def is_outer(self) -> Array:
        """Which nodes count as tail: those in the rim, beside unknown values, or near the edge of reach."""
        lattice = self.lattice
        is_remote = self.density.is_remote(self.chart.free(lattice.points))
        return (lattice.below_peak > lattice.depth - self.rim) | lattice.beside_unknown | is_remote

    @cached_property
    def deeper(self) -> "Patch":
        """The patch that follows the tails further down."""
        depth = self.lattice.depth
        return self.on(self.lattice.deepened(depth + self.rim if self.rim < depth / 5 else 2 * depth))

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
        masses[:, inside] = self.lattice.highest_near(z), own + _log_shares(u, self.peaks[0], self.rivals)[0]
        expected, found = masses + np.log(self.lattice.step).sum()
        return expected, found

    def require_same_mass(self, other: "Patch") -> None:
        """Refuse if another lattice for this patch has found a different integral."""
        gap = abs(other.lattice.log_mass - self.lattice.log_mass)
        if not gap < 1e-5 + 10 * (self.error + self.noise):
            raise self.density.refusal(f"two lattices differ by {gap:.0e} in the log evidence")

    def converged(self, tolerance: float) -> "Patch":
        """The patch refined until its error is within ``tolerance``, or within rounding."""
        self.require_known(tolerance)
        patch = self
        try:
            while patch.error > max(tolerance, min(self.noise, 1e-3)):
                patch = patch.refined(patch.lattice.factors(patch.lattice.errors, tolerance))
        except TooManyNodes:
            raise self.density.refusal(
                f"the error stays at {patch.error:.0e}. The posterior has a funnel, a curved ridge, or a "
                "jump or kink that runs across the axes; a non-centred or smoother form may work"
            ) from None
        patch.require_known(tolerance)
        return patch

    def require_known(self, tolerance: float) -> None:
        """Refuse if mass lies beside nodes where the density is unknown."""
        lattice = self.lattice
        doubtful = lattice.weights[lattice.beside_unknown].sum()
        if not (np.isfinite(lattice.log_mass) and doubtful < tolerance / 1000):
            raise self.density.refusal(
                "the log density overflows or is not a number where there is still mass. The posterior "
                "may be improper, or a prior on a logarithm too wide"
            )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Draws from the cubic spline through the lattice, which is a mixture of B-splines."""
        lattice, weights = self._spline
        cells = lattice.cells[rng.choice(len(lattice.cells), count, p=weights)]
        # The sum of four uniform numbers has the density of a cubic B-spline.
        jitter = sum(rng.random(cells.shape) for _ in range(4)) - 2
        u = self.chart.free((cells + jitter) * lattice.step)
        return np.column_stack([span.bounded(u[:, i]) for i, span in enumerate(self.density.ranges)])

    @cached_property
    def _spline(self) -> tuple[Lattice, Array]:
        """A lattice fine enough to interpolate, and coefficients by an iteration that keeps them positive."""
        lattice, d = self.lattice, len(self.lattice.step)
        # The log of such an error is about proportional to the number of cells.
        errors = np.clip(lattice.errors[d + 2 ** np.arange(d)[::-1]], _DRAW_ERROR, np.sqrt(_DRAW_ERROR))
        # Those errors see each marginal. Under correlation, a line through the cells is narrower than that.
        bends = np.array([np.abs(lattice.differences(axis, 4)).sum() for axis in range(d)])
        factors = np.maximum(np.log(_DRAW_ERROR) / np.log(errors), (bends / _DRAW_BEND) ** (1 / 4))
        lattice = replace(lattice, shifts=lattice.shifts[:1], values=lattice.values[:1])
        if factors.max() > 1:
            with suppress(TooManyNodes):
                lattice = replace(lattice, depth=min(lattice.depth, _DRAW_DEPTH)).scaled(factors)
        coefficients = lattice.weights
        for axis in range(d):
            target, neighbours = coefficients, lattice.neighbours(axis)
            for _ in range(8):
                spline = (4 * coefficients + coefficients[neighbours].sum(axis=0)) / 6
                coefficients = coefficients * (target / np.maximum(spline, 1e-300))
        return lattice, coefficients / coefficients.sum()


def shares(patches: Sequence[Patch]) -> Array:
    """Each patch's share of the mass."""
    return special.softmax([patch.lattice.log_mass for patch in patches])


def log_mass(patches: Sequence[Patch]) -> float:
    """The logarithm of the integral over all the patches."""
    return float(np.logaddexp.reduce([patch.lattice.log_mass for patch in patches]))


def lay_patches(density: Density, peaks: Sequence[Peak]) -> list[Patch]:
    """First lattices for all peaks, which come heaviest first."""
    depth = DEPTH[len(peaks[0].centre)]
    centres, widths = np.array([peak.centre for peak in peaks]), np.array([peak.widths for peak in peaks])
    sds = np.array([peak.sds for peak in peaks])
    log_shares = special.log_softmax([peak.log_mass for peak in peaks])
    # Variances count on both scales: that of the free coordinates, and that of the scalars themselves.
    values = np.hstack([centres, density.values(centres)])
    spreads = np.hstack([sds, (density.values(centres + sds) - density.values(centres - sds)) / 2])
    squares = (values - np.exp(log_shares) @ values) ** 2 + spreads**2 + 1e-300
    # A far peak matters more than its mass says, since it moves the variance.
    leverages = np.log1p((squares / (np.exp(log_shares) @ squares)).max(axis=1))
    # A peak that is needed to fewer digits, out of the 16 log units of the tolerance, can have wider cells.
    coarsening = np.sqrt(16 / np.clip(16 + log_shares + leverages, 3, 16))[:, None]
    can_share = (sds / widths / coarsening).prod(axis=1).max() < _MOST_SHEAR
    can_share &= np.all(np.ptp(centres, axis=0) + sds.max(axis=0) < _MOST_RANGE * widths)
    if len(peaks) <= _FEW_PEAKS and all(a.distance(b.centre) > _APART for a, b in permutations(peaks, 2)):
        # A marginal's spline would swing in the empty valleys of a shared lattice.
        return _lay_apart(density, {Chart.at(peak): [peak] for peak in peaks}, depth)
    if not can_share:
        # A narrow peak's lattice also serves the wider ones that it resolves.
        groups: dict[Chart, list[Peak]] = {}
        for peak in sorted(peaks, key=lambda peak: peak.log_mass - peak.height):
            chart = next((x for x in groups if x.resolves(peak)), None) or Chart.at(peak)
            groups.setdefault(chart, []).append(peak)
            if len(groups) > _MOST_PATCHES:
                break
        else:
            return _lay_apart(density, groups, depth)
    depth = max(depth, _LEAST_DEPTH + leverages.max())
    step = np.full(widths.shape[1], STEP[widths.shape[1]])
    return [Patch.lay(density, Chart.over(peaks, widths * coarsening), peaks, [], depth, step)]


def _lay_apart(density: Density, groups: Mapping[Chart, Sequence[Peak]], depth: float) -> list[Patch]:
    """A patch for each group of peaks, which also covers whatever mass the others leave to it."""
    patches = [
        Patch.lay(density, chart, peaks, [x.peak for x in groups if x is not chart], depth).straightened()
        for chart, peaks in groups.items()
    ]
    islands: dict[Peak, list[Array]] = {patch.peaks[0]: [] for patch in patches}
    for patch in patches if len(patches) > 1 else ():
        rows = patch.lattice.massive
        u = patch.chart.free(patch.lattice.points[rows])
        own, *others = _log_shares(u, patch.peaks[0], patch.rivals)
        for rival, share in zip(patch.rivals, others, strict=True):
            islands[rival] += list(u[patch.lattice.weights[rows] * np.exp(share - own) > _LEAST_CEDED])
    return [
        replace(x, islands=found).relaid(x.chart, x.lattice.step) if (found := islands[x.peaks[0]]) else x
        for x in patches
    ]


def _log_shares(u: Array, own: Peak, rivals: Sequence[Peak]) -> Array:
    """A smooth partition of unity, which gives each point mostly to the peak fewest widths away."""
    if not rivals:
        return np.zeros((1, 1))
    # The claims fall as a power of the distance: steeply enough to part the peaks, yet with no sharp edge.
    peaks = [own, *rivals]
    claims = -16 * np.log(np.hypot(3, distances(peaks, u)))
    # A wide peak's lattice cannot see what a narrow one far away cedes to it, so that one claims more.
    nearest = np.sort(distances(peaks, np.array([peak.centre for peak in peaks])), axis=1)[:, 1:2]
    if nearest.min() > _APART:
        claims += 8 * np.log(nearest)
    return np.asarray(claims - special.logsumexp(claims, axis=0))
