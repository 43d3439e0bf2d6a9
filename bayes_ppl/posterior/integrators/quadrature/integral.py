"""The integral of a density over one to three scalars, and the posterior that it normalises."""

from collections.abc import Callable, Sequence

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import (
    TOLERANCE,
    Components,
    Coordinate,
    Estimate,
    Integrand,
    WeightedPoints,
    listed_variables,
)
from bayes_ppl.posterior.integrators.quadrature.covering import Cover
from bayes_ppl.posterior.integrators.quadrature.expectation import expect
from bayes_ppl.posterior.integrators.quadrature.marginal import Marginal, Marginals
from bayes_ppl.posterior.integrators.quadrature.mixture import LatticeMixture
from bayes_ppl.posterior.integrators.quadrature.patch import Patch, log_mass, shares

#: A lattice grows as a power of its dimension, and in four it would take minutes.
MOST_SCALARS = 3


def integrate(integrand: Integrand) -> "LatticeIntegral":
    """Integrate over a box. Raises ``NotConjugateError`` if that is infinite or misses the tolerance."""
    require_lattice(integrand, integrand.coordinates)
    with np.errstate(all="ignore"):
        return LatticeIntegral(integrand, Cover(integrand).patches())


def require_lattice(integrand: Integrand, scalars: Sequence[Coordinate]) -> None:
    """Refuse continuous unknowns that a lattice cannot take."""
    if len(scalars) > MOST_SCALARS:
        raise NotConjugateError(
            f"No exact posterior: {integrand.cause}. That leaves {len(scalars):,} scalars "
            f"({listed_variables(scalars)}) for quadrature, which takes at most {MOST_SCALARS}. "
            "bp.reference gives weighted draws with a stated error, and bp.sample takes any model."
        )
    if integrand.obstacle:
        raise NotConjugateError(integrand.obstacle)


class LatticeIntegral(WeightedPoints):
    """A normalised density over the scalars. Its nodes suit bounded functions, and ``expect`` suits all."""

    method = "quadrature"

    def __init__(self, integrand: Integrand, patches: Sequence[Patch]) -> None:
        self.integrand, self.patches, self.log_mass = integrand, patches, log_mass(patches)
        #: It bounds the error of ``log_mass`` and of probabilities too.
        self.error = float(shares(patches) @ [patch.error for patch in patches])
        self.nodes = np.concatenate([patch.nodes for patch in patches])
        pairs = zip(patches, shares(patches), strict=True)
        self.weights = np.concatenate([share * patch.lattice.weights for patch, share in pairs])

    def checked_against(self, points: Array) -> "LatticeIntegral":
        with np.errstate(all="ignore"):
            patches = Cover(self.integrand).checked_against(self.patches, points)
        return self if patches is self.patches else LatticeIntegral(self.integrand, patches)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(n, shares(self.patches))
        drawn = [patch.draw(count, rng) for patch, count in zip(self.patches, counts, strict=True)]
        return np.concatenate(drawn)[rng.permutation(n)]

    def expect(self, function: Callable[[Array], Array], scale: float = 0) -> Estimate:
        """The tolerance is relative to the function's mean magnitude plus ``scale``."""
        return expect(self.patches, function, scale)

    def moments(self, conditional: Callable[[Array], tuple[Array, Array]], name: str) -> tuple[Array, Array]:
        """The mean and variance of a variable, from a function that gives both at each point."""
        # Deviations are taken from a rough centre, so that the variance loses no digits.
        with np.errstate(all="ignore"):
            means, variances = conditional(self.typical(16))
            centre = np.nan_to_num(np.median(means, axis=0), posinf=0, neginf=0)
            spread = np.sqrt(np.median(variances + (means - centre) ** 2, axis=0))
        spread = np.nan_to_num(spread, posinf=0) + np.spacing(np.abs(centre)) / TOLERANCE

        def deviations(nodes: Array) -> Array:
            mean, variance = conditional(nodes)
            shift = mean - centre
            # The mean exists only if the spread has one too.
            width = np.sqrt(np.where(np.isfinite(variance), variance, 0))
            return np.stack(np.broadcast_arrays(shift, variance + shift**2, width), axis=1)

        # The width need only be finite, so its tolerance is loose.
        found = expect(self.patches, deviations, np.stack([spread / 4, spread**2 / 4, 1e3 * spread]))
        shift, square, width = found.value
        with np.errstate(invalid="ignore"):
            mean = np.where(np.isfinite(width) | np.isinf(shift), centre + shift, np.nan)
            variance = np.where(np.isfinite(mean), np.maximum(square - shift**2, 0), np.abs(mean))
            size = np.fmax(np.where(np.isfinite(variance), np.sqrt(variance), np.abs(shift)), spread)
            error = np.nanmax([found.error[0] / size, found.error[1] / size**2 / 1.5, 0 * spread], initial=0)
        # The estimate is the error of one copy of the lattice, and the result is the mean of both.
        if error > 2 * max(TOLERANCE, *(patch.noise for patch in self.patches)):
            raise self.patches[0].density.refusal(f"the moments of {name!r} have an error of {error:.0e}")
        return mean[()], variance[()]

    def marginal(self, columns: Array) -> Distribution:
        parts = [Marginal(self, int(axis)) for axis in np.ravel(columns)]
        return Marginals(parts, np.shape(columns)) if np.ndim(columns) else parts[0]

    def mixture(self, components: Components, name: str) -> Distribution:
        return LatticeMixture(self, lambda nodes: (np.ones((len(nodes), 1)), components(nodes)), name)
