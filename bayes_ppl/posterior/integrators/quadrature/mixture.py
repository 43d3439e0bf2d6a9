"""The marginal posterior of a conjugate variable: its conditional law, averaged over the lattice."""

from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.arrays import Array, batches
from bayes_ppl.posterior.integrators.base import TOLERANCE
from bayes_ppl.posterior.integrators.components import ComponentSum, select
from bayes_ppl.posterior.integrators.finite_mixture import FiniteMixture
from bayes_ppl.posterior.integrators.quadrature.rules import Branches, lattice_rule, thin_rule

if TYPE_CHECKING:
    from bayes_ppl.posterior.integrators.quadrature.integral import LatticeIntegral


class LatticeMixture(FiniteMixture):
    """Nothing is computed until it is asked for. ``name`` is the variable's, for errors."""

    def __init__(self, integral: "LatticeIntegral", branches: Branches, name: str) -> None:
        self._integral, self._branches, self._name = integral, branches, name

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._branches(self._integral.heaviest)[1].shape[1:]

    @cached_property
    def _thin(self) -> FiniteMixture | None:
        cost = self._integral.integrand.cost + prod(self.shape)
        with np.errstate(all="ignore"):
            return thin_rule(self._integral.patches, self._branches, cost)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self._thin:
            return self._thin.mean(), self._thin.var()

        def conditional(nodes: Array) -> tuple[Array, Array]:
            shares, components = self._branches(nodes)
            means, variances = (
                x.reshape(*shares.shape, *self.shape) for x in (components.mean(), components.var())
            )
            if shares.shape[1] == 1:
                return means[:, 0], variances[:, 0]
            mean = np.einsum("ns,ns...->n...", shares, means)
            return mean, np.einsum("ns,ns...->n...", shares, variances + (means - mean[:, None]) ** 2)

        return self._integral.moments(conditional, self._name)

    @cached_property
    def _rule(self) -> tuple[ComponentSum, float]:
        if self._thin:
            return self._thin._sum, TOLERANCE
        with np.errstate(all="ignore"):
            rule, error = lattice_rule(self._integral.patches, self._branches)
        if not error <= max(TOLERANCE, *(patch.noise for patch in self._integral.patches)):
            reason = f"the CDF of {self._name!r} has an error of {error:.0e}"
            raise self._integral.patches[0].density.refusal(reason)
        return rule, error

    @cached_property
    def _sum(self) -> ComponentSum:
        return self._rule[0]

    @property
    def error(self) -> float:
        """An estimate of the largest error of ``cdf``."""
        return max(self._rule[1], self._integral.error)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        nodes = self._integral.draw(prod(size), rng)
        drawn = np.empty((len(nodes), *self.shape))
        for rows in batches(len(nodes), prod(self._branches(nodes[:1])[1].shape)):
            shares, components = self._branches(nodes[rows])
            chosen = rng.multinomial(1, shares).ravel() > 0
            drawn[rows] = select(components, chosen).rvs(random_seed=rng)
        return drawn.reshape(size + self.shape)
