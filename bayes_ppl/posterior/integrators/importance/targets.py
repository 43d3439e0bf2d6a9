"""What an importance sampler draws: a few outer coordinates, and perhaps many effects given those."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.vectorized import join_nodes
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.joint import JointPosterior

# A logit of 37 rounds to one. Points this far out are moved further by the margin, to see if they hold.
_FAR, _MARGIN, _MOST_AT_THE_EDGE = 25, 8, 1e-4
# The starts of the search for peaks are picked from this many draws of the prior.
_PRIOR_DRAWS = 512


class Target(ABC):
    """A density over the unconstrained coordinates of ``outer``, which a proposal has to cover."""

    #: The variables that the proposal draws.
    outer: Parameters
    #: The model as the nodes see it: they hold its nonconjugate variables.
    factorized: FactorizedModel

    @abstractmethod
    def weigh(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        """The log of an unbiased estimate of the density at each point, and the node that goes with it.

        Without ``rng`` the estimate is a smooth approximation, for the search.
        """

    def log_density(self, points: Array) -> Array:
        """The smooth approximation."""
        return self.weigh(points, None)[0]

    def settle(self, point: Array) -> bool:
        """Tune what is drawn given a point to this one. Returns whether that changes the density much."""
        return False

    @property
    def terms(self) -> list[Variable]:
        """The model's variables and potentials, but for those that are merely predicted."""
        model, predicted = self.factorized.model, self.factorized.structure.predicted
        return [x for x in (*model.basic_RVs, *model.potentials) if x not in predicted]

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The bounds of each column of the nodes."""
        lower, upper = np.transpose([(x.lower, x.upper) for x in self.factorized.scalars.coordinates])
        return lower, upper

    def require_in_reach(self, points: Array, weights: Array) -> None:
        """Refuse if mass lies so near a bound that floats give out; some may then lie beyond, unseen."""
        far = (weights > 0) & (abs(points[:, ~self.outer.is_untransformed]) > _FAR).any(axis=1)
        if far.any():
            margin = np.where(self.outer.is_untransformed, 0, np.sign(points[far]) * _MARGIN)
            if weights[far] @ ~np.isfinite(self.log_density(points[far] + margin)) > _MOST_AT_THE_EDGE:
                raise NotConjugateError("some of the mass lies too near a bound for floating point")

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        """Points around PyMC's initial one: few and not far out, since effects are fitted at each."""
        return self.outer.centre + rng.uniform(-2, 2, (max(4, count // 4), len(self.outer.centre)))


class Collapsed(Target):
    """The nonconjugate variables, with every conjugate block integrated out."""

    def __init__(self, joint: JointPosterior) -> None:
        self.factorized, self._joint = joint.factorized, joint
        self.outer = Parameters(self.factorized.view, free=self.factorized.structure.nonconjugate)
        self.log_jacobian = LogDensity(self.factorized.view, [], self.outer)

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        """Half are draws from the prior, where it has any, and the centres of its mixture components."""
        points, scalars = super().starts(4 * count, rng), self.factorized.scalars
        prior = scalars.prior(_PRIOR_DRAWS)
        nodes = rng.permutation(prior.draws)[: count // 2 + min(len(prior.components), count)]
        components = rng.permutation(np.array(prior.components))
        for node, (column, centre, _) in zip(nodes[count // 2 :], components, strict=False):
            node[int(column)] = centre
        drawn = self.outer.unconstrain(scalars.values(nodes))
        spare = points[np.arange(len(drawn)) % len(points)]
        return np.vstack([np.where(np.isfinite(drawn), drawn, spare), points[count // 2 :]])

    def nodes(self, points: Array) -> Array:
        """The points on the variables' own scales."""
        return join_nodes([points[:, :0], *self.outer.free_values(points).values()])

    def weigh(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        nodes = self.nodes(points)
        return self._joint.log_density(nodes) + self.log_jacobian(points), nodes
