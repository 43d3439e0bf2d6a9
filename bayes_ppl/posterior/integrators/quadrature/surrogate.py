"""Standing in for a costly density with a polynomial, which with very many rows it nearly is."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.newton import Peak
from bayes_ppl.posterior.integrators.quadrature.density import Density

# The fit holds within this many standard deviations of the peak, beyond which there is no mass.
_RADIUS = 11.0
# The degrees that are tried in turn, and how far the log density must have fallen near the radius.
_DEGREES, _LEAST_FALL = (5, 7, 10), 30


@dataclass(frozen=True, kw_only=True)
class Surrogate(Density):
    """A polynomial in the standardised distances from a peak."""

    peak: Peak
    powers: Array
    coefficients: Array

    def __call__(self, u: Array) -> Array:
        y = np.linalg.solve(self.peak.frame, (u - self.peak.centre).T).T / _RADIUS
        stretch = np.maximum(np.linalg.norm(y, axis=1), 1)
        # Beyond the radius it keeps falling as a Gaussian does.
        return (
            self.peak.height + _monomials(y / stretch[:, None], self.powers) @ self.coefficients * stretch**2
        )


def _monomials(y: Array, powers: Array) -> Array:
    table = np.polynomial.polynomial.polyvander(y.T, powers.max())
    return np.prod([values[:, orders] for values, orders in zip(table, powers, strict=True)], axis=0)


def fit_surrogate(density: Density, peak: Peak, tolerance: float) -> Density:
    """A surrogate that matches at twice as many points as it has coefficients, or else ``density``."""
    d, rng = len(peak.centre), np.random.default_rng(0)
    y, heights = np.empty((0, d)), np.empty(0)
    for degree in _DEGREES:
        powers = np.array([p for p in product(range(degree + 1), repeat=d) if sum(p) <= degree]).T
        more = rng.standard_normal((2 * powers.shape[1] + 8 - len(y), d))
        more *= np.sin(np.pi / 2 * rng.random((len(more), 1))) / np.linalg.norm(more, axis=1, keepdims=True)
        y = np.vstack([y, more])
        heights = np.append(heights, density(peak.centre + _RADIUS * more @ peak.frame.T) - peak.height)
        if not np.isfinite(heights).all():
            break
        design = _monomials(y, powers)
        coefficients = np.linalg.lstsq(design, heights)[0]
        is_close = np.abs(design @ coefficients - heights).max() < tolerance / 5 + 20 * np.spacing(
            abs(peak.height)
        )
        if is_close and heights[np.linalg.norm(y, axis=1) > 0.9].max(initial=-np.inf) < -_LEAST_FALL:
            fields = (density.log_density, density.names, density.ranges)
            return Surrogate(*fields, peak=peak, powers=powers, coefficients=coefficients)
    return density
