"""The joint posterior: conjugate blocks in closed form, and the other unknowns by an integrator."""

from functools import cached_property

import numpy as np

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.posterior.blocks.base import Conditional, Solver
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.integrators.base import Components, Coordinate, Integral, Integrand, Integrator
from bayes_ppl.posterior.integrators.quadrature import integrate
from bayes_ppl.posterior.statistics import Statistics

# The least share of a column that others may leave unexplained: to be proper at all, and to be accurate.
_PROPER, ACCURATE = 1e-14, 1e-12


class JointPosterior:
    """The posterior of a factorized model given statistics, which may hold more rows than its model does."""

    def __init__(
        self, factorized: FactorizedModel, statistics: Statistics, integrator: Integrator = integrate
    ) -> None:
        self.factorized, self.statistics, self.integrator = factorized, statistics, integrator
        blocks = factorized.structure.blocks
        #: The blocks that depend on the remaining scalars, and the posteriors of those that do not.
        self.varying = [
            solver for solver, block in zip(factorized.solvers, blocks, strict=True) if block.factors
        ]
        self.fixed_blocks = {
            s: s.condition(statistics.summaries, {}) for s in factorized.solvers if s not in self.varying
        }
        for conditional in self.fixed_blocks.values():
            conditional.require_determined(ACCURATE)
        self.solver_of = {name: solver for solver in factorized.solvers for name in solver.names}

    @cached_property
    def integral(self) -> Integral | None:
        """The posterior of the remaining scalars, if there are any."""
        if not self.factorized.structure.nonconjugate:
            return None
        self._require_determined(self.start, _PROPER)
        integral = self.integrator(self.integrand)
        self._require_determined(integral.heaviest, ACCURATE)
        return integral

    @property
    def integrand(self) -> Integrand:
        """The log density of the nonconjugate variables, with the blocks integrated out."""
        scalars = self.factorized.scalars
        coordinates = [Coordinate(x.name, x.lower, x.upper, x.start) for x in scalars.axes]
        return Integrand(self.log_density, coordinates, sketch=None if self.varying else scalars.sketch)

    @property
    def start(self) -> Array:
        """One node at which the prior is positive."""
        return np.array([[axis.start for axis in self.factorized.scalars.axes]])

    def _require_determined(self, node: Array, tolerance: float) -> None:
        for solver in self.varying:
            self.conditional(solver, node).require_determined(tolerance)

    def conditional(self, solver: Solver, nodes: Array) -> Conditional:
        """The posterior of a block at each node."""
        if solver in self.fixed_blocks:
            return self.fixed_blocks[solver]
        with np.errstate(all="ignore"):
            return solver.condition(self.statistics.summaries, self.factorized.at(nodes))

    def log_density(self, nodes: Array) -> Array:
        """The log posterior of the remaining scalars, up to a constant."""
        total = np.array(self.factorized.scalars.log_density(nodes), float)
        with np.errstate(all="ignore"):
            width = sum(solver.width for solver in self.varying)
            for rows in batches(len(nodes), width) if self.varying else ():
                at, excluded = self.factorized.at(nodes[rows]), total[rows] == -np.inf
                blocks = sum(s.condition(self.statistics.summaries, at).log_evidence() for s in self.varying)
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
        if solver := self.solver_of.get(name):
            if solver in self.fixed_blocks:
                return self.fixed_blocks[solver].marginal(name)
            return self.mixture(
                name, solver.width, lambda nodes: self.conditional(solver, nodes).marginal(name)
            )
        assert self.integral is not None
        graph, nonconjugate = self.factorized.view.graph, self.factorized.structure.nonconjugate
        owners = [variable.name for variable in nonconjugate for _ in range(graph.size(variable))]
        columns = np.flatnonzero(np.array(owners) == name)
        return self.integral.marginal(columns.reshape(graph.shape(self.factorized.model[name])))

    def mixture(self, name: str, width: int, components: Components) -> Distribution:
        """Average a distribution over the remaining scalars; ``width`` is the cost in memory of one node."""
        assert self.integral is not None

        def batched(nodes: Array) -> Distribution:
            with np.errstate(all="ignore"):
                parts = [components(nodes[rows]) for rows in batches(max(len(nodes), 1), width)]
            return type(parts[0])(
                **{k: np.concatenate([p.params[k] for p in parts]) for k in parts[0].params}
            )

        return self.integral.mixture(batched, name)

    def draw(self, n: int, rng: np.random.Generator) -> dict[str, Array]:
        """Independent joint draws of the variables that are not merely predicted."""
        drawn: dict[str, Array] = {}
        for conditional in self.fixed_blocks.values():
            drawn |= conditional.draw(rng, (n,))
        if self.integral:
            nodes = self.integral.draw(n, rng)
            drawn |= self.factorized.scalars.values(nodes)
            for solver in self.varying:
                parts = [
                    self.conditional(solver, nodes[rows]).draw(rng, ()) for rows in batches(n, solver.width)
                ]
                drawn |= {name: np.concatenate([part[name] for part in parts]) for name in solver.names}
        return drawn
