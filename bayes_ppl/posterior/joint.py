"""The joint posterior: conjugate blocks in closed form, and the other unknowns by an integrator."""

from functools import cached_property, partial

import numpy as np

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import Discrete, Distribution
from bayes_ppl.posterior.blocks.base import Block, Conditional, Values
from bayes_ppl.posterior.counts import count_limit
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.integrators.base import Components, Integral, Integrand, in_batches, remembering
from bayes_ppl.posterior.integrators.components import join
from bayes_ppl.posterior.integrators.enumeration import integrate_exactly
from bayes_ppl.posterior.statistics import Statistics


class _SampledDiscrete(Discrete):
    """Probabilities averaged over weighted draws."""

    def __init__(self, values: Array, p: Array, ess: float = np.inf) -> None:
        super().__init__(values, p)
        self.ess = ess

    def mcse(self) -> Array:
        return self.std() / np.sqrt(self.ess)


class JointPosterior:
    """The posterior of a factorized model given statistics, which may hold more rows than its model does.

    The nonconjugate variables are integrated exactly, unless their ``integral`` is given.
    """

    def __init__(
        self, factorized: FactorizedModel, statistics: Statistics, integral: Integral | None = None
    ) -> None:
        self.factorized, self.statistics, self._given = factorized, statistics, integral
        blocks = factorized.structure.blocks
        #: The blocks that depend on the nonconjugate variables, and the posteriors of those that do not.
        self.varying = [block for block in blocks if block.factors]
        self.fixed_blocks = {x: x.condition(statistics.summaries, {}) for x in blocks if not x.factors}
        for conditional in self.fixed_blocks.values():
            conditional.require_determined()
        self.block_of = {name: block for block in blocks for name in block.names}
        self._block_marginals = {
            block: remembering(partial(self._marginals, block)) for block in self.varying
        }

    @cached_property
    def integral(self) -> Integral | None:
        """The posterior of the nonconjugate variables, if there are any."""
        if not self.factorized.structure.nonconjugate:
            return None
        self._require_determined(self.start, accurately=False)
        integral = self._given or integrate_exactly(self._integrand())
        self._require_determined(integral.heaviest, accurately=True)
        return integral

    @property
    def ess(self) -> float:
        """The number of independent draws that would be as precise; infinite if the posterior is exact."""
        return self.integral.ess if self.integral else np.inf

    def _integrand(self) -> Integrand:
        """The log density of the nonconjugate variables, with the blocks integrated out."""
        scalars = self.factorized.scalars
        return Integrand(
            self.log_density,
            scalars.coordinates,
            self.factorized.structure.cause,
            scalars.obstacle,
            scalars.cost + sum(block.cost for block in self.varying),
            lambda: None if self.varying else scalars.sketch,
            scalars.prior,
            partial(count_limit, self.factorized),
        )

    def checked_against(self, values: Values) -> "JointPosterior":
        """This posterior; or a new one, if draws by name lie where its integral missed mass."""
        unknowns = self.factorized.structure.nonconjugate
        if not self.integral or any(x.name not in values for x in unknowns):
            return self
        points = np.hstack([np.reshape(values[x.name], (len(values[x.name]), -1)) for x in unknowns])
        integral = self.integral.checked_against(points.astype(float))
        return (
            self if integral is self.integral else JointPosterior(self.factorized, self.statistics, integral)
        )

    @property
    def start(self) -> Array:
        """One node at which the prior is positive."""
        return np.array([[axis.start for axis in self.factorized.scalars.coordinates]])

    def _require_determined(self, node: Array, accurately: bool) -> None:
        for block in self.varying:
            self.conditional(block, node).require_determined(accurately)

    def conditional(self, block: Block, nodes: Array) -> Conditional:
        """The posterior of a block at each node."""
        if block in self.fixed_blocks:
            return self.fixed_blocks[block]
        with np.errstate(all="ignore"):
            return block.condition(self.statistics.summaries, self.factorized.at(nodes))

    def log_density(self, nodes: Array) -> Array:
        """The log posterior of the nonconjugate variables, up to a constant."""
        total = np.array(self.factorized.scalars.log_density(nodes), float)
        with np.errstate(all="ignore"):
            scored = self.factorized.scored
            width = sum(block.width for block in scored)
            for rows in batches(len(nodes), width) if self.varying else ():
                at, excluded = self.factorized.scored_at(nodes[rows]), total[rows] == -np.inf
                blocks = sum(s.condition(self.statistics.summaries, at).log_evidence() for s in scored)
                total[rows] += np.where(excluded, 0, blocks)
        # A scale such as exp(-800) rounds to zero, which must not pass for the end of the support.
        if (impossible := np.flatnonzero(total == -np.inf)).size:
            total[impossible[self.factorized.scalars.overflows(nodes[impossible])]] = np.nan
        return total

    @property
    def log_evidence(self) -> float:
        """The log of the integral of prior times likelihood."""
        fixed = (self.statistics.summaries[term.name, ()].log_constant for term in self.factorized.fixed)
        fixed_blocks = (float(conditional.log_evidence()) for conditional in self.fixed_blocks.values())
        return sum(fixed) + sum(fixed_blocks) + (self.integral.log_mass if self.integral else 0.0)

    def marginal(self, name: str) -> Distribution:
        """The posterior of a free variable."""
        if block := self.block_of.get(name):
            if block in self.fixed_blocks:
                return self.fixed_blocks[block].marginal(name)
            assert self.integral is not None
            if self.factorized.view.support(self.factorized.model[name]).is_discrete:
                return self._averaged_probabilities(block, name)
            return self.integral.mixture(lambda nodes: self._block_marginals[block](nodes)[name], name)
        assert self.integral is not None
        graph, nonconjugate = self.factorized.view.graph, self.factorized.structure.nonconjugate
        owners = [variable.name for variable in nonconjugate for _ in range(graph.size(variable))]
        columns = np.flatnonzero(np.array(owners) == name)
        return self.integral.marginal(columns.reshape(graph.shape(self.factorized.model[name])))

    def _averaged_probabilities(self, block: Block, name: str) -> Discrete:
        assert self.integral is not None
        given = self._block_marginals[block]
        # Adding one makes the tolerance absolute: a probability of 1e-30 need not be known to six digits.
        found = self.integral.expect(lambda nodes: 1 + given(nodes)[name].params["p"])
        p = np.maximum(found.value - 1, 0)
        kind = Discrete if self.ess == np.inf else partial(_SampledDiscrete, ess=self.ess)
        return kind(given(self.integral.heaviest)[name].params["values"][0], p / p.sum(-1, keepdims=True))

    def _marginals(self, block: Block, nodes: Array) -> dict[str, Distribution]:
        """The marginals of all of a block's variables at each node, which share most of the work."""

        def marginals(some: Array) -> list[Distribution]:
            return list(map(self.conditional(block, some).marginal, block.names))

        with np.errstate(all="ignore"):
            parts = in_batches(marginals, nodes, block.width, "Marginals")
        return dict(zip(block.names, map(join, zip(*parts, strict=True)), strict=True))

    def mixture(self, name: str, width: int, components: Components) -> Distribution:
        """Average a distribution over the nodes; ``width`` is the cost in memory of one."""
        assert self.integral is not None

        def batched(nodes: Array) -> Distribution:
            with np.errstate(all="ignore"):
                return join(in_batches(components, nodes, width, f"Marginal of {name}"))

        return self.integral.mixture(remembering(batched), name)

    def draw(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        """Independent joint draws of the variables that are not merely predicted."""
        drawn: dict[str, Array] = {}
        for conditional in self.fixed_blocks.values():
            drawn |= conditional.draw(rng, (n,))
        if self.integral:
            nodes = self.integral.draw(n, rng)
            drawn |= self.factorized.scalars.values(nodes)
            for block in self.varying:
                parts = [
                    self.conditional(block, nodes[rows]).draw(rng, ()) for rows in batches(n, block.width)
                ]
                drawn |= {name: np.concatenate([part[name] for part in parts]) for name in block.names}
        return drawn
