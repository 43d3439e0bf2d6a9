"""Choosing the nodes of a finite mixture: as few as will do, and as many as it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.posterior.integrators.base import Components
from bayes_ppl.posterior.integrators.quadrature.expectation import TOLERANCE, chunks, shares
from bayes_ppl.posterior.integrators.quadrature.lattice import TooManyNodes
from bayes_ppl.posterior.integrators.quadrature.patch import Patch

# In nodes times elements: worth thinning; the most that refining may reach; the most kept in memory.
_LARGE, _MOST, _KEPT = 100_000, 2_000_000, 4_000_000
_MOST_NODES = 150_000


class Rule:
    """A finite mixture: the components at some nodes, and their weights."""

    def __init__(self, components: Components, shape: tuple[int, ...], nodes: Array, weights: Array) -> None:
        self._components, self._shape, self._nodes, self.weights = components, shape, nodes, weights
        self._width = int(np.prod(shape))
        self._kept = list(self._blocks()) if len(nodes) * self._width <= _KEPT else None

    def _blocks(self) -> Iterator[tuple[slice, Distribution]]:
        return ((rows, self._components(self._nodes[rows])) for rows in chunks(len(self._nodes), self._width))

    def total(self, method: str, x: Array, weights: Array | None = None) -> Array:
        """The weighted sum of the components' ``method`` at ``x``, of shape ``(k, *shape)``.

        Several rows of ``weights`` give as many sums, along the second axis.
        """
        weights = self.weights if weights is None else weights
        sums = np.zeros((len(x), *weights.shape[:-1], self._width))
        for rows, block in self._kept or self._blocks():
            count = len(self._nodes[rows])
            for part in chunks(len(x), count * self._width):
                values = getattr(block, method)(x[part, None])
                sums[part] += weights[..., rows] @ values.reshape(-1, count, self._width)
        return sums.reshape(sums.shape[:-1] + self._shape)


@dataclass(frozen=True)
class Chosen:
    """A rule, and the error of its CDF."""

    rule: Rule
    error: float


def choose_rule(patches: Sequence[Patch], components: Components, probes: Array) -> Chosen:
    """A rule whose CDF is right at ``probes``, of shape ``(k, *shape)``."""
    shape, width = probes.shape[1:], probes[0].size
    count = sum(len(_massive(patch)) for patch in patches)
    if count * width > _LARGE and (thin := _thin_rule(patches, components, probes, count)):
        return thin
    nodes, weights, error = [], [], 0.0
    for patch, share in zip(patches, shares(patches), strict=True):
        patch, errors = _refined(patch, components, probes, TOLERANCE / max(share, 1e-6))
        rows, loss = _sparsest(patch, errors)
        nodes.append(patch.nodes[rows])
        weights.append(share * _normalised([patch.lattice.weights[rows]]))
        error += share * (errors.max() + loss)
    return Chosen(Rule(components, shape, np.concatenate(nodes), _normalised(weights)), error)


def _massive(patch: Patch) -> Array:
    return np.flatnonzero(patch.lattice.below_peak < min(patch.lattice.depth, 32))


def _normalised(weights: list[Array]) -> Array:
    joined = np.concatenate(weights)
    return joined / joined.sum()


def _refined(patch: Patch, components: Components, probes: Array, tolerance: float) -> tuple[Patch, Array]:
    """Halve the spacing while narrow components leave steps in the CDF."""
    while True:
        lattice, rows = patch.lattice, _massive(patch)
        rule = Rule(components, probes.shape[1:], patch.nodes[rows], lattice.weights[rows])
        signs = lattice.signs[:, rows]
        alternating = (signs - (signs @ rule.weights)[:, None]) * rule.weights
        halves = np.abs(rule.total("cdf", probes, alternating)).reshape(len(probes), len(signs), -1)
        errors = halves.max(axis=(0, 2)) / 3
        if not errors.max() > max(tolerance, patch.noise):
            return patch, errors
        axes = lattice.rough_axes(errors, errors.max() / 3)
        if (
            len(rows) * 2 ** len(axes) > min(_MOST_NODES, _MOST / probes[0].size)
            and errors.max() < 30 * tolerance
        ):
            return patch, errors
        if len(rows) * probes[0].size > 10 * _MOST:
            return patch, errors
        try:
            patch = patch.halved(axes)
        except TooManyNodes:
            return patch, errors


def _sparsest(patch: Patch, errors: Array) -> tuple[Array, float]:
    """The nodes left when every other one goes along the axes that can spare them, and the error of that."""
    patterns, rows = patch.lattice.patterns, _massive(patch)
    for spared in sorted(patterns, key=lambda pattern: -pattern.sum()) if len(rows) > 2000 else ():
        loss = 3 * errors[(patterns <= spared).all(axis=1)].sum()
        if loss < TOLERANCE / 3:
            return rows[~(patch.lattice.cells[rows] & spared).any(axis=1)], loss
    return rows, 0.0


def _thin_rule(patches: Sequence[Patch], components: Components, probes: Array, count: int) -> Chosen | None:
    """Few nodes do if the components vary slowly, as they do when there are many groups."""
    previous = None
    for degree in (3, 5, 8, 12, 17):
        if len(patches) * comb(degree + len(patches[0].lattice.step), degree) > min(count / 2, 300):
            break
        nodes, weights = zip(*(_matching_moments(patch, degree) for patch in patches), strict=True)
        scaled = [share * part for share, part in zip(shares(patches), weights, strict=True)]
        rule = Rule(components, probes.shape[1:], np.concatenate(nodes), _normalised(scaled))
        cdf = rule.total("cdf", probes)
        if previous is not None:
            # The tails are held to a smaller error, since their quantiles magnify it.
            error = (np.abs(cdf - previous) / np.sqrt(4 * np.abs(cdf * (1 - cdf)) + 1e-4)).max()
            if error < 3 * TOLERANCE:
                return Chosen(rule, error / 3)
        previous = cdf
    return None


def _matching_moments(patch: Patch, degree: int) -> tuple[Array, Array]:
    """A subset of the nodes, with positive weights that keep all moments up to ``degree``.

    Carathéodory's theorem says that one node a moment is enough; non-negative least squares finds them.
    """
    from scipy.optimize import nnls

    rows = _massive(patch)
    weights, z = patch.lattice.weights[rows], patch.lattice.points[rows]
    z = z - weights @ z
    z = z / np.sqrt(weights @ z**2)
    powers = np.array([p for p in product(range(degree + 1), repeat=z.shape[1]) if sum(p) <= degree]).T
    norms = np.sqrt(special.factorial(np.arange(degree + 1)))

    def basis(part: slice | Array) -> Array:
        hermite = np.polynomial.hermite_e.hermevander(z[part].T, degree) / norms
        return np.prod([values[:, orders] for values, orders in zip(hermite, powers, strict=True)], axis=0)

    moments = sum(weights[part] @ basis(part) for part in chunks(len(z), powers.size))
    candidates = np.random.default_rng(0).permutation(len(z))[: 12 * powers.shape[1] + 100]
    columns = basis(candidates)
    sizes = np.linalg.norm(columns, axis=1)
    found = nnls(columns.T / sizes, moments, maxiter=50 * len(candidates))[0] / sizes
    return patch.nodes[rows[candidates[found > 0]]], found[found > 0]
