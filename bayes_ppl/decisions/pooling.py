"""Learning a prior from all the items, with its uncertainty.

The items share a Beta, Dirichlet or Gamma prior whose mean and strength are unknown. Their posterior is found
by importance sampling on a fixed Sobol sequence, and reduced to a few weighted priors with the same moments.
Among thousands of items it is narrow and nearly Normal, so Laplace's approximation gives those priors.
Whatever holds for the items under one prior is then averaged over them.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement, count, islice
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.conjugate.special import log_gamma_kernel, log_rising
from bayes_ppl.errors import InputError

_LOG_STRENGTHS = (-12.0, 30.0)  # The hyperprior holds under 1e-5 outside these.
_SEARCH_POINTS, _PROPOSAL_POINTS = 29, 85  # Of a grid of log strengths.
_MOST_ZOOMS = 6
_NEGLIGIBLE = 14  # A log density this far below the highest holds no mass that matters.
# With this sd of the log strength, which takes thousands of items, the best prior alone stands for all:
# the others would add about 0.1% to an item's variance.
_KNOWN = 0.03
# Up to this sd, priors with the right mean and covariance are as accurate as the importance sampling.
_NARROW = 0.08
# Up to this sd, moments of the fourth degree are enough.
_MODERATE = 0.3
_POINTS = 2**12  # Of the Sobol sequence.
_NEWTON_STEPS = 30
_SETTLED = 1e-3  # The squared length, in sds, of a Newton step that ends the search.
# Shrinks the proposal's precision, so that its tails cover those of the posterior.
_WIDEN = 0.6


class _Counts:
    """Rows of counts under a Dirichlet prior, whose mean is uniform and is given by logits."""

    def __init__(self, counts: Array) -> None:
        self.start = np.log((counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).sum(axis=0) + 0.5)
        self._columns = [np.unique(column, return_counts=True) for column in counts.T]
        self._sizes = np.unique(counts.sum(axis=1), return_counts=True)
        self._examples = _examples(counts, counts.sum(axis=1))

    def parameters(self, strength: Array, logits: Array) -> Array:
        return strength[:, None] * special.softmax(logits, axis=1)

    def example_moments(self, parameters: Array) -> tuple[Array, Array]:
        """Under each prior, the posterior means and variances of some items' share of the first level."""
        updated = parameters + self._examples[:, None]
        share = Beta(updated[..., 0], updated[..., 1:].sum(axis=-1))
        return share.mean(), share.var()

    def log_density(self, strength: Array, logits: Array) -> Array:
        levels = self._by_level(log_rising, self.parameters(strength, logits))
        hyperprior = special.log_softmax(logits, axis=1)
        return (levels + hyperprior).sum(axis=1) - _total(log_rising, strength, *self._sizes)

    def newton(self, strength: Array, logits: Array) -> tuple[Array, Array]:
        """A step towards the best logits, and the Dirichlet parameters that have the same curvature."""
        a = self.parameters(strength, logits)
        slope = 1 + a * self._by_level(lambda a, n: special.psi(a + n) - special.psi(a), a)
        curvature = 1 + a**2 * self._by_level(lambda a, n: _trigamma(a) - _trigamma(a + n), a)
        # A Lagrange multiplier keeps the strength as it is.
        multiplier = np.vecdot(a / curvature, slope) / np.vecdot(a / curvature, a)
        return (slope - multiplier[:, None] * a) / curvature, curvature

    def _by_level(self, term: Callable[[Array, Array], Array], a: Array) -> Array:
        return np.stack(
            [_total(term, each, *column) for each, column in zip(a.T, self._columns, strict=True)], 1
        )


class _Events:
    """Events and exposure under a Gamma prior, whose strength is its shape.

    The mean is the highest observed rate times the odds of two logits. Its hyperprior is flat in the
    logarithm up to that rate and falls off beyond, or an item with no exposure would have no finite mean.
    """

    def __init__(self, totals: Array) -> None:
        if not totals[:, 0].any():
            raise InputError("A pooled prior cannot be learned from items that have no events at all.")
        events, exposure = totals[totals[:, 1] > 0].T
        self._highest = (events / exposure).max()
        self._counts = np.unique(events, return_counts=True)
        # Rows with the same exposure enter only through their number and their sum of events.
        self._expected, which, self._rows = np.unique(
            exposure * self._highest, return_inverse=True, return_counts=True
        )
        self._events = np.bincount(which, events)
        self.start = np.log([1, events.sum() / (self._rows @ self._expected)])
        self._examples = _examples(totals, totals[:, 1])

    def parameters(self, strength: Array, logits: Array) -> Array:
        return np.stack([strength, strength / (self._highest * np.exp(logits[:, 1] - logits[:, 0]))], axis=1)

    def example_moments(self, parameters: Array) -> tuple[Array, Array]:
        rate = Gamma(*(parameters + self._examples[:, None]).transpose(2, 0, 1))
        return rate.mean(), rate.var()

    def log_density(self, strength: Array, logits: Array) -> Array:
        mean = np.exp(logits[:, 1] - logits[:, 0])
        density = _total(log_rising, strength, *self._counts) - mean
        for rows in batches(len(mean), len(self._rows)):
            odds = np.outer(mean[rows] / strength[rows], self._expected)
            density[rows] -= (
                strength[rows] * (np.log1p(odds) @ self._rows) + np.log1p(1 / odds) @ self._events
            )
        return density

    def newton(self, strength: Array, logits: Array) -> tuple[Array, Array]:
        """As for counts."""
        mean = np.exp(logits[:, 1] - logits[:, 0])
        share = 1 / (1 + strength[:, None] / np.outer(mean, self._expected))
        prior_events = np.outer(strength, self._rows)
        slope = ((1 - share) * self._events - share * prior_events).sum(axis=1) - mean
        curvature = (share * (1 - share) * (self._events + prior_events)).sum(axis=1) + mean
        # The odds of Dirichlet(2c, 2c) have curvature c. The floor keeps their draws from underflowing.
        return np.outer(slope / curvature, [0, 1]), np.outer(np.maximum(curvature, 0.2), [2, 2])


def _examples(totals: Array, sizes: Array) -> Array:
    """The items with the least and the most data, and those that lie furthest above and below the rest."""
    excess = (totals[:, 0] - sizes * totals[:, 0].sum() / sizes.sum()) / np.sqrt(np.where(sizes, sizes, 1))
    return np.unique(totals[[sizes.argmin(), sizes.argmax(), excess.argmin(), excess.argmax()]], axis=0)


def _trigamma(x: Array) -> Array:
    """Right to 2%, which is enough for a curvature, and twenty times as quick as SciPy's."""
    return 1 / x**2 + 1 / (x + 0.5)


def _total(term: Callable[[Array, Array], Array], a: Array, counts: Array, rows: Array) -> Array:
    """For each ``a``, the sum of ``term(a, count)`` over the rows that hold each of the distinct counts."""
    return np.concatenate([term(a[some, None], counts) @ rows for some in batches(len(a), len(counts))])


class _Profile(NamedTuple):
    """At each log strength of an even ``grid``: the best logits, their curvature, and the log posterior."""

    grid: Array
    logits: Array
    curvature: Array
    density: Array

    def at(self, log_strength: Array, values: Array) -> Array:
        """Interpolate ``values``, which have a row for each point of the grid."""
        return np.stack([np.interp(log_strength, self.grid, column) for column in values.T], axis=1)

    def marginal(self) -> Array:
        """The log posterior of the log strength alone, by Laplace's approximation."""
        return self.density - _log_proposal(self.curvature, self.curvature)

    def refined(self, items: _Counts | _Events, first: int, last: int, points: int) -> "_Profile":
        """The profile on a new grid between two points of this one."""
        grid = np.linspace(self.grid[first], self.grid[last], points)
        return _profile(items, grid, self.at(grid, self.logits))


def pool(totals: Array, are_events: bool) -> tuple[Array, Array, Array]:
    """The most probable prior's parameters, those of some priors that stand for all, and their weights."""
    if np.count_nonzero(totals.any(axis=1)) < 2:
        raise InputError("A pooled prior needs at least two items with data.")
    items = _Events(totals) if are_events else _Counts(totals)
    profile = _search(items)
    shares = special.softmax(profile.marginal())
    mean = shares @ profile.grid
    sd = np.sqrt(shares @ (profile.grid - mean) ** 2)
    if sd < _KNOWN:
        log_strength, offsets, weights = _peak(profile), np.zeros(1), np.ones(1)
    elif sd < _NARROW:
        log_strength, offsets, weights = _simplex(profile, mean, sd)
    else:
        profile = profile.refined(items, 0, -1, _PROPOSAL_POINTS)
        # With more items the posterior is nearer to a Normal, and each prior costs more.
        is_plain = sd < _MODERATE or len(totals) > 1000
        size = 15 if is_plain else 28 if len(totals) > 200 else 66  # Degree 4, 6, 10 in two axes.
        log_strength, offsets, weights = _importance_sample(items, profile, size)
    peak = _peak(profile)
    [mode] = items.parameters(np.exp(peak), profile.at(peak, profile.logits))
    logits = profile.at(log_strength, profile.logits) + offsets
    return mode, items.parameters(np.exp(log_strength), logits), weights


def _profile(items: _Counts | _Events, grid: Array, logits: Array) -> _Profile:
    """Find the best logits at each log strength, by Newton's method from the given ones."""
    for _ in range(_NEWTON_STEPS):
        step, curvature = items.newton(np.exp(grid), logits)
        logits = special.log_softmax(logits + step.clip(-1, 1), axis=1)
        if (step**2 * curvature).max() < _SETTLED:
            break
    return _Profile(grid, logits, curvature, _log_density(items, grid, logits))


def _search(items: _Counts | _Events) -> _Profile:
    """Scan all strengths, since there may be two peaks, and zoom until the posterior fills half the grid."""
    grid = np.linspace(*_LOG_STRENGTHS, _SEARCH_POINTS)
    profile = _profile(items, grid, np.tile(items.start, (len(grid), 1)))
    for _ in range(_MOST_ZOOMS):
        held = np.flatnonzero(profile.density >= profile.density.max() - _NEGLIGIBLE)
        first, last = max(held[0] - 1, 0), min(held[-1] + 1, len(grid) - 1)
        if last - first > len(grid) / 2:
            break
        profile = profile.refined(items, first, last, len(grid))
    return profile


def _peak(profile: _Profile) -> Array:
    """The most probable log strength: where the slope, taken between grid points, crosses zero."""
    best = np.clip(profile.density.argmax(), 1, len(profile.grid) - 2)
    grid, density = profile.grid[best - 1 : best + 2], profile.density[best - 1 : best + 2]
    return np.interp([0], -np.diff(density), (grid[1:] + grid[:-1]) / 2)


def _simplex(profile: _Profile, mean: float, sd: float) -> tuple[Array, Array, Array]:
    """The fewest points with the posterior's mean and covariance, as ``_importance_sample`` gives them."""
    [variances] = 1 / profile.at(np.array([mean]), profile.curvature)
    corners = len(variances) + 1
    scores = linalg.helmert(corners)[::-1].T * np.sqrt(corners)
    # Only the differences from the first logit matter.
    offsets = scores[:, :-1] @ linalg.cholesky(np.diag(variances[1:]) + variances[0])
    return mean + sd * scores[:, -1], np.insert(offsets, 0, 0, axis=1), np.full(corners, 1 / corners)


def _importance_sample(items: _Counts | _Events, profile: _Profile, size: int) -> tuple[Array, Array, Array]:
    """About ``size`` points: their log strengths, their offsets from the best logits, and their weights."""
    from scipy.stats import qmc  # Slow to import.

    # Propose a log strength by Laplace's approximation, and then a mean from a Dirichlet about the best one.
    grid, laplace = profile.grid, profile.marginal()
    heights = np.exp(_WIDEN * (laplace - laplace.max()))
    heights = (heights[1:] + heights[:-1]) / 2
    cumulative = np.append(0, (heights * np.diff(grid)).cumsum())
    uniform = qmc.Sobol(1 + len(items.start), rng=0).random(_POINTS)
    log_strength = np.interp(uniform[:, 0] * cumulative[-1], cumulative, grid)
    shape = profile.at(log_strength, _WIDEN * profile.curvature)
    gammas = np.maximum(special.gammaincinv(shape, uniform[:, 1:]), 1e-30)
    offsets = np.log(gammas / shape)
    logits = profile.at(log_strength, profile.logits) + offsets
    log_weights = _log_density(items, log_strength, logits) - _log_proposal(shape, gammas)
    weights = special.softmax(log_weights - np.log(heights[np.searchsorted(grid[1:-1], log_strength)]))

    scaled = (offsets[:, 1:] - offsets[:, :1]) / np.sqrt(1 / shape[:, 1:] + 1 / shape[:, :1])
    # Among items that are nearly alike, a thin tail of weak priors holds most of each item's variance.
    means, variances = items.example_moments(items.parameters(np.exp(log_strength), logits))
    exact = np.vstack([means, variances + (means - (means @ weights)[:, None]) ** 2])
    weights = _thin(np.column_stack([log_strength, scaled]), weights, size, exact)
    kept = weights > 0
    return log_strength[kept], offsets[kept], weights[kept]


def _log_density(items: _Counts | _Events, log_strength: Array, logits: Array) -> Array:
    """The posterior, under a hyperprior that makes (1 + strength)^(-1/2), the items' spread, uniform."""
    return (
        items.log_density(np.exp(log_strength), logits) + log_strength - 1.5 * np.logaddexp(0, log_strength)
    )


def _log_proposal(shape: Array, gammas: Array) -> Array:
    """The density of the logits of Dirichlet(shape), at the shares of ``gammas``."""
    total = shape.sum(axis=1, keepdims=True)
    kernels = log_gamma_kernel(shape, total * gammas / gammas.sum(axis=1, keepdims=True))
    return kernels.sum(axis=1) - log_gamma_kernel(total, total)[:, 0]


def _thin(points: Array, weights: Array, size: int, exact: Array) -> Array:
    """New weights, nearly all zero, that keep about ``size`` low moments and each row's mean in ``exact``."""
    centred = points - weights @ points
    # Three sds are brought within bounds, so that far tails do not rule the higher moments.
    angles = np.arccos(np.tanh(centred / (3 * np.sqrt(weights @ centred**2) + 1e-12))).T
    powers = (
        np.bincount(axes, minlength=len(angles))
        for degree in count(1)
        for axes in sorted(
            combinations_with_replacement(range(len(angles)), degree), key=lambda axes: len(set(axes))
        )
    )
    # Products of Chebyshev polynomials: with many axes, at least the mean and the spread of each.
    moments = [
        np.cos(each[:, None] * angles).prod(axis=0) for each in islice(powers, max(size - 1, 2 * len(angles)))
    ]
    exact = exact / (exact @ weights)[:, None]
    system = np.array([np.ones(len(weights)), *moments, *exact]) * np.sqrt(weights)
    factors, _ = optimize.nnls(system, system @ np.sqrt(weights), maxiter=100 * len(system))
    thinned = factors * np.sqrt(weights)
    return thinned / thinned.sum()
