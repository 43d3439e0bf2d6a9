"""The integral of a density over one to three scalars, and the posterior that it normalises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from math import prod

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import Components, Estimate, Integral, Integrand, LogDensityFunction
from bayes_ppl.posterior.integrators.quadrature.breaks import find_breaks
from bayes_ppl.posterior.integrators.quadrature.density import Density, Range
from bayes_ppl.posterior.integrators.quadrature.expectation import TOLERANCE, expect, shares
from bayes_ppl.posterior.integrators.quadrature.marginal import Marginal, stack
from bayes_ppl.posterior.integrators.quadrature.mixture import Mixture
from bayes_ppl.posterior.integrators.quadrature.patch import Patch, lay_patches
from bayes_ppl.posterior.integrators.quadrature.peaks import find_peaks
from bayes_ppl.posterior.integrators.quadrature.surrogate import fit_surrogate

#: A lattice grows as a power of its dimension, and in four it would take minutes.
MOST_SCALARS = 3
# Splitting at breaks may give this many boxes.
_MAX_BOXES = 16


def integrate(integrand: Integrand) -> "LatticeIntegral":
    """Integrate over a box. Raises ``NotConjugateError`` if that is infinite or misses the tolerance."""
    axes, sketch = integrand.coordinates, integrand.sketch
    if len(axes) > MOST_SCALARS:
        names = ", ".join(map(repr, dict.fromkeys(axis.name.partition("[")[0] for axis in axes)))
        raise NotConjugateError(
            f"No exact posterior: {integrand.cause}. That leaves {len(axes)} scalars ({names}) for "
            f"quadrature, which takes at most {MOST_SCALARS}. Conjugate priors on them or fewer of them "
            "would work. bp.reference gives weighted draws, and bp.sample takes any model."
        )
    ranges = [Range(float(axis.lower), float(axis.upper)) for axis in axes]
    density = Density(integrand.log_density, [axis.name for axis in axes], ranges)
    with np.errstate(all="ignore"):
        patches = _first_patches(density, np.array([axis.start for axis in axes], float), 2, sketch)
        if not patches:
            raise density.refusal("no values were found at which the data are possible")
        main = patches[shares(patches).argmax()].chart.peak
        # A light patch may be rough, unless it lies so far off that it moves the variance.
        leverage = [(1 + main.distance(patch.chart.peak.centre)) ** 2 for patch in patches]
        importance = np.clip(shares(patches) * leverage, 1e-4, 1)
        return LatticeIntegral([p.converged(TOLERANCE / i) for p, i in zip(patches, importance, strict=True)])


def _first_patches(
    density: Density, start: Array, splits: int, sketch: LogDensityFunction | None
) -> list[Patch]:
    """Unrefined patches that cover a box, split at its breaks so that each sees a smooth density."""
    origin = np.array([span.free(x) for span, x in zip(density.ranges, start, strict=True)])
    peaks = find_peaks(density, np.where(np.isfinite(origin), origin, 0), sketch)
    if not peaks:
        return []
    cheap = fit_surrogate(density, peaks[0], TOLERANCE) if sketch and len(peaks) == 1 else density
    patches = lay_patches(cheap.within_sound_limits(peaks[0].centre), peaks)
    rough = [patch for patch in patches if splits and max(patch.error, patch.noise) > TOLERANCE]
    pieces = []
    for axis, span in enumerate(density.ranges):
        breaks = {place for patch in rough for place in find_breaks(patch, axis)}
        pieces.append([Range(*ends) for ends in pairwise(sorted({span.lower, *breaks, span.upper}))])
    if not 1 < prod(map(len, pieces)) <= _MAX_BOXES:
        return patches
    heaviest = patches[shares(patches).argmax()]
    centre = density.values(heaviest.chart.peak.centre)
    boxes = [replace(density, ranges=ranges) for ranges in product(*pieces)]
    return [patch for box in boxes for patch in _first_patches(box, centre, splits - 1, sketch)]


@dataclass(frozen=True)
class LatticeIntegral(Integral):
    """A normalised density over the scalars."""

    patches: Sequence[Patch]
    method = "quadrature"

    @property
    def log_mass(self) -> float:
        """The logarithm of the integral."""
        return float(special.logsumexp([patch.lattice.log_mass for patch in self.patches]))

    @property
    def error(self) -> float:
        """A bound on the error of ``log_mass``, of probabilities, and of means in standard deviations."""
        return float(shares(self.patches) @ [patch.error for patch in self.patches])

    @property
    def nodes(self) -> Array:
        """Points ``(m, d)`` of a rule for bounded functions; ``expect`` is safe for all functions."""
        return self._rule[0]

    @property
    def weights(self) -> Array:
        """The weights of ``nodes``, which sum to one."""
        return self._rule[1]

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        pairs = zip(self.patches, shares(self.patches), strict=True)
        weights = np.concatenate([share * patch.lattice.weights for patch, share in pairs])
        kept = weights > 1e-12 / len(weights)
        return np.concatenate([patch.nodes for patch in self.patches])[kept], weights[kept] / weights[
            kept
        ].sum()

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Independent draws, of shape ``(n, d)``."""
        counts = rng.multinomial(n, shares(self.patches))
        drawn = [patch.draw(count, rng) for patch, count in zip(self.patches, counts, strict=True)]
        return np.concatenate(drawn)[rng.permutation(n)]

    def expect(self, function: Callable[[Array], Array]) -> Estimate:
        """The mean of a function from ``(m, d)`` points to ``(m, *shape)`` values."""
        return expect(self.patches, function)

    def moments(self, conditional: Callable[[Array], tuple[Array, Array]], name: str) -> tuple[Array, Array]:
        """The mean and variance of a variable, from a function that gives both at each point."""
        typical = self.nodes[np.searchsorted(np.cumsum(self.weights), np.arange(0.5, 16) / 16)]
        with np.errstate(all="ignore"):
            means, variances = conditional(typical)
            centre = np.nan_to_num(np.median(means, axis=0), posinf=0, neginf=0)
            spread = np.sqrt(np.median(variances + (means - centre) ** 2, axis=0))
        spread = np.nan_to_num(spread, posinf=0) + np.spacing(np.abs(centre)) / TOLERANCE

        def deviations(nodes: Array) -> Array:
            mean, variance = conditional(nodes)
            shift = mean - centre
            # The mean exists only if the spread has one too.
            width = np.sqrt(np.where(np.isfinite(variance), variance, 0))
            return np.stack(np.broadcast_arrays(shift, variance + shift**2, width), axis=1)

        found = expect(
            self.patches, deviations, np.stack([spread, spread**2, np.full_like(spread, 1e3) * spread])
        )
        shift, square, width = found.value
        with np.errstate(invalid="ignore"):
            mean = np.where(np.isfinite(width) | np.isinf(shift), centre + shift, np.nan)
            variance = np.where(np.isfinite(mean), np.maximum(square - shift**2, 0), np.abs(mean))
            size = np.where(np.isfinite(variance), np.sqrt(variance), np.abs(shift)) + spread
            error = np.nanmax([found.error[0] / size, found.error[1] / size**2, 0 * spread], initial=0)
        if error > max(30 * TOLERANCE, *(3 * patch.noise for patch in self.patches)):
            raise self.patches[0].density.refusal(f"the moments of {name!r} have an error of {error:.0e}")
        return mean[()], variance[()]

    def marginal(self, columns: Array) -> Distribution:
        return stack([Marginal(self, int(axis)) for axis in np.ravel(columns)], np.shape(columns))

    def mixture(self, components: Components, name: str = "") -> Distribution:
        return Mixture(self, components, name)
