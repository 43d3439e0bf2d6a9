"""Choosing the components of a finite mixture from a lattice: as few as will do, as many as it takes."""

from collections.abc import Callable, Sequence
from itertools import product
from math import comb

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.posterior.integrators.base import TOLERANCE
from bayes_ppl.posterior.integrators.components import CACHED_VALUES, ComponentSum, join, select
from bayes_ppl.posterior.integrators.finite_mixture import FiniteMixture
from bayes_ppl.posterior.integrators.quadrature.lattice import Lattice, TooManyNodes
from bayes_ppl.posterior.integrators.quadrature.patch import Patch, shares

#: From ``m`` nodes to the probabilities ``(m, s)`` of the states of any discrete unknowns, and a variable's
#: distribution given each node and state, of shape ``(m * s, *shape)``. Without such unknowns, ``s`` is one.
type Branches = Callable[[Array], tuple[Array, Distribution]]

# A rule is worth thinning if all its nodes take more numbers than this.
_LARGE = 2_000_000
# A rule with more components times elements is not refined further.
_MOST = 20_000_000
# Lighter components are left out.
_LIGHTEST = 1e-13
# Of more than so many components, the lightest are left out until they add up to this much.
_MANY, _LEFT_OUT = 2000, TOLERANCE / 100
# This many components show where each element lies.
_TYPICAL = 256
# Thin rules are compared at these numbers of standard deviations from each element's centre.
_PROBES = np.array([-3.1, -1.3, -0.2, 0.9, 2.7])
# Lattices are compared at more of them, and at these distances from the spike of the narrowest components.
_CDF_PROBES, _SPIKE_PROBES = np.linspace(-3, 3, 19), (-2.2) ** -np.arange(1, 7)
# A component whose width is under this share of the distance to its neighbour makes a step in the CDF, which
# the probes may miss.
_STEP_WIDTH = 0.12
# If steps matter, each narrow component is replaced by five with more variance, by these multiples of that
# distance squared, whose weights extrapolate to none added (Richardson). The first leaves a step of
# exp(-2 π² · 0.75), which is 4e-7. The last row gives the error.
_ADDED = 0.75 * np.arange(1, 6)
_EXTRAPOLATION, _EXTRAPOLATION_ERROR = np.array([5, -10, 10, -5, 1]), np.array([1, -4, 6, -4, 1]) / 2


def lattice_rule(patches: Sequence[Patch], branches: Branches) -> tuple[ComponentSum, float]:
    """A mixture whose CDF is right, and its error."""
    weights, components, error = [], [], 0.0
    for patch, share in zip(patches, shares(patches), strict=True):
        tolerance = min(TOLERANCE / len(patches) / max(share, 1e-100), 0.01)
        rule, own_error = _refined(patch, branches, max(tolerance, patch.noise))
        sizes = np.abs(share * rule.weights)
        ordered = np.sort(sizes)
        kept = sizes >= ordered[min(np.searchsorted(np.cumsum(ordered), _LEFT_OUT), len(sizes) - 1)]
        kept |= (sizes > _LIGHTEST) & (len(sizes) < _MANY)
        weights.append(share * rule.weights[kept])
        components.append(select(rule.components, kept))
        error += share * own_error
    joined = np.concatenate(weights)
    return ComponentSum(joined / joined.sum(), join(components)), error


def _refined(patch: Patch, branches: Branches, tolerance: float) -> tuple[ComponentSum, float]:
    """Refine the lattice until its two copies give the same mixture."""
    while True:
        lattice, rows = patch.lattice, patch.lattice.massive
        probabilities, components = branches(patch.nodes[rows])
        weights = (lattice.weights[rows, None] * probabilities).ravel()
        rule = ComponentSum(weights / weights.sum(), components)
        probes = _probes(rule)
        rule, origins, extrapolation_error, cause = _smoothed(rule, lattice, tolerance)
        signs = lattice.contrasts[:, origins // probabilities.shape[1]]
        alternating = (signs - (signs @ rule.weights)[:, None]) * rule.weights
        contrasts = np.vstack([alternating, extrapolation_error])
        sums = _cdf_errors(rule, contrasts, *probes)
        errors, bias = lattice.fold(sums[:-1]), sums[-1]
        error = float(errors[0] + bias)
        if error < tolerance / 4:
            # One copy is enough, at half the cost.
            first = signs[0] > 0
            half = rule.weights[first]
            return ComponentSum(half / half.sum(), select(rule.components, first)), 2 * error
        if not error > tolerance or np.prod(rule.components.shape) > _MOST:
            return rule, error
        try:
            if bias > errors[0]:
                # The extrapolation's error goes as the eighth power of the spacing.
                factor = np.clip(1.1 * (2 * bias / tolerance) ** (1 / 8), 1.2, 4)
                patch = patch.on(lattice.scaled(np.maximum(factor * np.sqrt(cause / cause.max()), 1)))
            else:
                patch = patch.refined(lattice.factors(errors, tolerance))
        except TooManyNodes:
            return rule, error


def _probes(rule: ComponentSum) -> tuple[Array, Array]:
    """Each element's centre and typical width, from components spread evenly over the weight."""
    typical = np.searchsorted(np.cumsum(rule.weights)[:-1], (np.arange(_TYPICAL) + 0.5) / _TYPICAL)
    rows, counts = np.unique(typical, return_counts=True)
    centres, widths = (x[rows] for x in rule.spreads)
    centre = counts @ centres / _TYPICAL
    width = np.exp(counts @ np.log(np.hypot(widths, centres - centre)) / _TYPICAL)
    return centre[:, None], width[:, None]


def _cdf_errors(rule: ComponentSum, contrasts: Array, centre: Array, width: Array) -> Array:
    """About the largest sum of the components' CDFs under each row of ``contrasts``."""
    places = np.hstack([centre + width * _CDF_PROBES, rule.narrowest[0][:, None] + width * _SPIKE_PROBES])
    # A component's error swings within its own width, so it adds up to about half of that times its density.
    sums = rule.densities(places, contrasts.T, np.arange(len(centre)), standardised=True)
    return np.abs(sums).max(axis=(0, 1), initial=0) / 2


def _smoothed(
    rule: ComponentSum, lattice: Lattice, tolerance: float
) -> tuple[ComponentSum, Array, Array, Array]:
    """Replace the components that are narrower than the lattice, as where a group scale nears zero.

    Also returns the position of the component from which each one comes, weights that sum to the error of
    this step, and each axis's share in its cause.
    """
    centres, widths = rule.spreads
    everything = np.arange(len(centres))
    neighbours = [_neighbours(lattice, axis) for axis in range(len(lattice.step))]
    by_node = centres.reshape(len(lattice.massive), -1)

    def squared_moves(nodes: slice) -> Array:
        """How far the centres move with one cell along each axis."""
        moves = [(by_node[b[nodes]] - by_node[a[nodes]]) / cells[nodes, None] for a, b, cells in neighbours]
        return np.square(moves).reshape(len(moves), -1, centres.shape[1])

    runs = batches(len(by_node), by_node.shape[1], CACHED_VALUES)
    ratios = np.fmin(widths**2 / np.concatenate([squared_moves(nodes).sum(axis=0) for nodes in runs]), 30)
    if not (rule.weights @ (ratios < _STEP_WIDTH**2)).max(initial=0) > tolerance / 3:
        return rule, everything, 0 * rule.weights, np.ones(len(neighbours))
    cause = rule.weights @ (squared_moves(slice(None)) * np.exp(-ratios))
    is_narrow = (ratios < 3).any(axis=1)
    narrow, wide = everything[is_narrow], everything[~is_narrow]
    # What is added fades smoothly as components get wide, so that it puts no jump into the integrand.
    added = np.exp(-ratios[narrow] / _ADDED[0]) / ratios[narrow]
    parts = [rule.widened(narrow, 1 + times * added) for times in _ADDED]
    weights = np.append(rule.weights[wide], np.outer(_EXTRAPOLATION, rule.weights[narrow]))
    errors = np.append(np.zeros(len(wide)), np.outer(_EXTRAPOLATION_ERROR, rule.weights[narrow]))
    smoothed = ComponentSum(weights, join([select(rule.components, wide), *parts]))
    return smoothed, np.append(wide, np.tile(narrow, len(_ADDED))), errors, cause.max(axis=1)


def _neighbours(lattice: Lattice, axis: int) -> tuple[Array, Array, Array]:
    """Among the massive nodes, those before and after each along an axis, and how many cells lie between."""
    rows, cells = lattice.massive, len(lattice.cells)
    own, positions = np.arange(len(rows)), np.full(len(lattice.weights), -1)
    positions[rows] = own
    sides = positions[lattice.neighbours(axis)[:, rows % cells] + rows // cells * cells]
    before, after = np.where(sides < 0, own, sides)
    return before, after, np.maximum((before != own) * 1 + (after != own), 1)


def thin_rule(patches: Sequence[Patch], branches: Branches, cost: int) -> FiniteMixture | None:
    """A few nodes in place of many costly ones, if the components vary slowly, as with many groups."""
    count = sum(len(patch.lattice.massive) for patch in patches)
    previous = None
    for degree in (3, 5, 8, 12, 17) if count * cost > _LARGE else ():
        if len(patches) * comb(degree + len(patches[0].lattice.step), degree) > min(count / 4, 200):
            break
        nodes, parts = zip(*(_matching_moments(patch, degree) for patch in patches), strict=True)
        probabilities, components = branches(np.concatenate(nodes))
        weights = np.concatenate([share * part for share, part in zip(shares(patches), parts, strict=True)])
        weights = (weights[:, None] * probabilities).ravel() / weights.sum()
        rule, mixture = ComponentSum(weights, components), FiniteMixture(weights, components)
        if previous is None:
            centre, width = _probes(rule)
            probes = centre + width * _PROBES
        densities = rule.densities(probes, weights[:, None], np.arange(len(probes)))[..., 0].T
        moments = np.reshape([mixture.mean(), mixture.std()], (2, -1))
        if previous is not None:
            errors = np.vstack([(densities - previous[0]) * width.T, (moments - previous[1]) / moments[1]])
            # The difference is the error of the previous rule, and this one is several degrees better.
            if (error := np.abs(errors).max()) < 3 * TOLERANCE:
                return mixture
            if not error < 0.1 / degree**3:
                break
        previous = densities, moments
    return None


def _matching_moments(patch: Patch, degree: int) -> tuple[Array, Array]:
    """A subset of the nodes, with positive weights that keep all moments up to ``degree``.

    Carathéodory's theorem says that one node a moment is enough; non-negative least squares finds them.
    """
    from scipy.optimize import nnls

    rows = patch.lattice.massive
    weights, z = patch.lattice.weights[rows], patch.lattice.points[rows]
    z = z - weights @ z
    z = z / np.sqrt(weights @ z**2)
    powers = np.array([p for p in product(range(degree + 1), repeat=z.shape[1]) if sum(p) <= degree]).T
    norms = np.sqrt(special.factorial(np.arange(degree + 1)))

    def basis(part: slice | Array) -> Array:
        hermite = np.polynomial.hermite_e.hermevander(z[part].T, degree) / norms
        return np.prod([values[:, orders] for values, orders in zip(hermite, powers, strict=True)], axis=0)

    moments = sum(weights[part] @ basis(part) for part in batches(len(z), powers.size))
    candidates = np.random.default_rng(0).permutation(len(z))[: 12 * powers.shape[1] + 100]
    columns = basis(candidates)
    sizes = np.linalg.norm(columns, axis=1)
    found = nnls(columns.T / sizes, moments, maxiter=50 * len(candidates))[0] / sizes
    return patch.nodes[rows[candidates[found > 0]]], found[found > 0]
