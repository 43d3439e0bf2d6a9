"""Summing over every state of the discrete unknowns, alone or at each node of a lattice over the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Discrete, Distribution
from bayes_ppl.errors import ImproperPosteriorError, NotConjugateError
from bayes_ppl.posterior.integrators.base import (
    TOLERANCE,
    Components,
    Coordinate,
    Estimate,
    Integral,
    Integrand,
    PriorDraws,
    WeightedPoints,
    in_batches,
    listed_variables,
    remembering,
)
from bayes_ppl.posterior.integrators.finite_mixture import FiniteMixture
from bayes_ppl.posterior.integrators.quadrature.integral import LatticeIntegral, integrate, require_lattice
from bayes_ppl.posterior.integrators.quadrature.mixture import LatticeMixture

#: The most joint states of the discrete unknowns.
MOST_STATES = 4_000_000
# The most numbers that may be computed in all, which takes about a minute. By the number of continuous
# scalars: about how often each state is visited. A visit costs as much as some numbers, whatever it computes.
_MOST_WORK, _VISITS, _OVERHEAD = 4e9, (1, 3000, 6000, 20_000), 30
# A step of the progress bar computes this many numbers, which takes about a tenth of a second.
_STEP = 2**23
# Less probable states are left out of mixtures.
_LIGHT = 1e-15
# An unbounded count is summed until the rest holds at most this share of the mass and of its square's mean.
_TAIL = TOLERANCE / 1000
# How often the range of such a count is extended.
_MOST_EXTENSIONS = 8


def integrate_exactly(integrand: Integrand) -> Integral:
    """Sum over the discrete unknowns and integrate over the continuous ones, or refuse with the reason."""
    coordinates = integrand.coordinates
    if not any(x.discrete for x in coordinates):
        return integrate(integrand)
    require_lattice(integrand, [x for x in coordinates if not x.discrete])
    # The evidence decides how far an unbounded count must go, so it is first found from part of the range.
    wanted, summed = np.log(_TAIL), None
    for _ in range(_MOST_EXTENSIONS):
        bounded = [
            x if _is_finite(x) else replace(x, upper=integrand.count_limit(x, wanted)) for x in coordinates
        ]
        if summed is None or bounded != summed[0]:
            summed = bounded, _sum(replace(integrand, coordinates=bounded))
        integral = summed[1]
        if integral and (bounded == list(coordinates) or wanted <= integral.log_mass + np.log(_TAIL)):
            return integral
        if bounded == list(coordinates):
            break
        # Far from the mass, the evidence so far is much too low, so the range grows by steps.
        wanted = max(8 * wanted, integral.log_mass + np.log(_TAIL) - 1 if integral else -np.inf)
    raise NotConjugateError(
        f"The data are impossible for all values tried of {listed_variables(coordinates)}."
    )


def _is_finite(coordinate: Coordinate) -> bool:
    return not coordinate.discrete or np.isfinite(coordinate.upper - coordinate.lower)


def _sum(integrand: Integrand) -> Integral | None:
    """The integral within finite bounds; None if no state is possible."""
    coordinates = integrand.coordinates
    is_discrete = np.array([x.discrete for x in coordinates])
    states = _states(integrand, [x for x in coordinates if x.discrete], int(np.sum(~is_discrete)))
    if is_discrete.all():
        values = _in_steps(integrand.log_density, states, integrand.cost)
        if not np.all(values < np.inf):
            state = states[np.argmin(values < np.inf)].astype(int).tolist()
            raise ImproperPosteriorError(
                f"The posterior is improper, or its density is not a number, where "
                f"{listed_variables(coordinates)} is {state}. Proper priors would help."
            )
        return Enumeration(states, values) if values.max() > -np.inf else None
    joint = _States(integrand, is_discrete, states)

    def prior(count: int) -> PriorDraws | None:
        if (whole := integrand.prior(count)) is None:
            return None
        columns = np.cumsum(~is_discrete) - 1
        components = [(int(columns[i]), x, width) for i, x, width in whole.components if not is_discrete[i]]
        log_prior = _States(replace(integrand, log_density=whole.log_density), is_discrete, states).summed
        return replace(
            whole, draws=whole.draws[:, ~is_discrete], log_density=log_prior, components=components
        )

    scalars = [x for x in coordinates if not x.discrete]
    summed = Integrand(joint.summed, scalars, cost=len(states) * (integrand.cost + 1), prior=prior)
    return SummedLattice(integrate(summed), joint)


def _states(integrand: Integrand, discrete: Sequence[Coordinate], scalars: int) -> Array:
    """All combinations of values, as rows."""
    counts = [max(int(x.upper - x.lower) + 1, 0) for x in discrete]
    most = min(MOST_STATES, _MOST_WORK / _VISITS[scalars] / (integrand.cost + _OVERHEAD))
    if not 0 < prod(counts) <= most:
        digits = np.log10(np.maximum(counts, 1)).sum()
        raise NotConjugateError(
            f"No exact posterior: {integrand.cause}. Summing over {listed_variables(discrete)} takes "
            f"{f'{prod(counts):,}' if digits < 15 else f'10^{digits:.0f}'} states, and with these data "
            f"{f'and {scalars} continuous scalars ' * (scalars > 0)}the limit is {int(most):,}. Narrower "
            "ranges or conjugate priors would help, and bp.sample takes any model."
        )
    return np.indices(counts).reshape(len(counts), -1).T + np.array([x.lower for x in discrete], float)


def _in_steps(function: Callable[[Array], Array], points: Array, cost: int) -> Array:
    """Apply a function that computes ``cost`` numbers for each point."""
    return np.concatenate(in_batches(function, points, cost + _OVERHEAD, "Summing over states", _STEP))


def _marginal(states: Array, probabilities: Array, columns: Array) -> Discrete:
    """The distribution of some columns of the states."""
    chosen = states[:, np.ravel(columns)].astype(int).T
    values = np.arange(chosen.min(), chosen.max() + 1)
    p = np.array([np.bincount(row - values[0], probabilities, len(values)) for row in chosen])
    return Discrete(values, p.reshape(*np.shape(columns), -1) / probabilities.sum())


class Enumeration(WeightedPoints):
    """Every state, weighted by its density."""

    method, error = "enumeration", 0.0

    def __init__(self, states: Array, log_densities: Array) -> None:
        self.nodes, self.weights = states, special.softmax(log_densities)
        self.log_mass = float(special.logsumexp(log_densities))

    def marginal(self, columns: Array) -> Distribution:
        return _marginal(self.nodes, self.weights, columns)

    def mixture(self, components: Components, name: str) -> Distribution:
        kept = self.weights > _LIGHT
        return FiniteMixture(self.weights[kept] / self.weights[kept].sum(), components(self.nodes[kept]))


@dataclass(frozen=True, eq=False)
class _States:
    """The density of some states, at points that hold the continuous columns only."""

    integrand: Integrand
    is_discrete: Array
    states: Array

    def expanded(self, points: Array) -> Array:
        """Each point with each state, as whole points."""
        whole = np.empty((len(points), len(self.states), len(self.is_discrete)))
        whole[..., self.is_discrete], whole[..., ~self.is_discrete] = self.states, points[:, None]
        return whole.reshape(-1, whole.shape[-1])

    def _reduced(self, reduce: Callable[..., Array], points: Array) -> Array:
        def step(some: Array) -> Array:
            with np.errstate(all="ignore"):
                values = self.integrand.log_density(self.expanded(some))
                return reduce(values.reshape(len(some), len(self.states)), axis=1)

        return _in_steps(step, points, len(self.states) * (self.integrand.cost + _OVERHEAD))

    def summed(self, points: Array) -> Array:
        """The log density with the states summed out."""
        return self._reduced(special.logsumexp, points)

    def probabilities(self, points: Array) -> Array:
        """The probability of each state at each point. Where all of them are impossible, any will do."""
        return np.nan_to_num(self._reduced(special.softmax, points), nan=1 / len(self.states))


class SummedLattice(Integral):
    """A lattice over the continuous unknowns, whose density is the sum over all states."""

    method = "enumeration and quadrature"

    def __init__(self, lattice: LatticeIntegral, joint: _States) -> None:
        self.lattice, self.joint = lattice, joint
        self.log_mass, self.error = lattice.log_mass, lattice.error

    @cached_property
    def _probabilities(self) -> Array:
        # An error of the tolerance in each of many states would add up.
        return self.lattice.expect(self.joint.probabilities, 1 / len(self.joint.states)).value

    @cached_property
    def _likely(self) -> _States:
        return replace(self.joint, states=self.joint.states[self._probabilities > _LIGHT])

    @cached_property
    def _given(self) -> Callable[[Array], Array]:
        return remembering(self._likely.probabilities)

    @property
    def heaviest(self) -> Array:
        point = self.lattice.heaviest
        return self.joint.expanded(point)[[self.joint.probabilities(point).argmax()]]

    def typical(self, count: int) -> Array:
        return self._with_states(self.lattice.typical(count), self.joint, np.random.default_rng(0))

    def checked_against(self, points: Array) -> Integral:
        lattice = self.lattice.checked_against(points[:, ~self.joint.is_discrete])
        return self if lattice is self.lattice else SummedLattice(lattice, self.joint)

    def _with_states(self, points: Array, joint: _States, rng: np.random.Generator) -> Array:
        def drawn(some: Array) -> Array:
            return joint.expanded(some)[rng.multinomial(1, joint.probabilities(some)).ravel() > 0]

        return np.concatenate(in_batches(drawn, points, len(joint.states)))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self._with_states(self.lattice.draw(n, rng), self._likely, rng)

    def expect(self, function: Callable[[Array], Array]) -> Estimate:
        def over_states(points: Array) -> Array:
            shares = self._likely.probabilities(points)
            values = function(self._likely.expanded(points)[shares.ravel() > 0])
            weighted = values * shares[shares > 0].reshape(-1, *[1] * (values.ndim - 1))
            return np.add.reduceat(weighted, np.append(0, np.cumsum((shares > 0).sum(axis=1))[:-1]))

        width = len(self._likely.states) * np.size(function(self.heaviest))
        return self.lattice.expect(lambda points: np.concatenate(in_batches(over_states, points, width)))

    def marginal(self, columns: Array) -> Distribution:
        is_discrete = self.joint.is_discrete
        if is_discrete[columns].all():
            return _marginal(self.joint.states, self._probabilities, np.cumsum(is_discrete)[columns] - 1)
        return self.lattice.marginal(np.cumsum(~is_discrete)[columns] - 1)

    def mixture(self, components: Components, name: str) -> Distribution:
        def branches(points: Array) -> tuple[Array, Distribution]:
            shares, whole = self._given(points), self._likely.expanded(points)
            # An impossible state may have no distribution, so the likeliest one stands in for it.
            given = whole.reshape(*shares.shape, -1)
            likeliest = given[np.arange(len(points)), shares.argmax(axis=1), None]
            return shares, components(np.where(shares[..., None] > 0, given, likeliest).reshape(whole.shape))

        return LatticeMixture(self.lattice, branches, name)
