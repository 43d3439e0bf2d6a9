"""MvNormal data with a Wishart precision, and perhaps an unknown mean."""

from dataclasses import dataclass

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import wishart
from bayes_ppl.conjugate.distributions import Distribution, Wishart
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.conjugate.wishart import NormalWishart, Scatter
from bayes_ppl.posterior.blocks.base import Conditional, Solver, Summaries, Values
from bayes_ppl.posterior.blocks.records import FactorValues, WishartBlock
from bayes_ppl.posterior.statistics import SufficientStats


class WishartSolver(Solver):
    """Summarises the rows by their scatter."""

    def __init__(self, block: WishartBlock) -> None:
        self.block = block
        self.names = self.coupled = (block.mean, block.name) if block.mean else (block.name,)
        self.width = block.prior.V.size

    def summarise(self) -> Summaries:
        return {
            (sample.name, ()): SufficientStats(
                len(sample.values), -sample.values.size * LOG_2PI / 2, Scatter.of(sample.values)
            )
            for sample in self.block.samples
        }

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "WishartPosterior":
        block = self.block
        total = SufficientStats(0, 0.0, Scatter.of(np.zeros((0, block.prior.dimension))))
        for sample in block.samples if summaries else ():
            total += summaries[sample.name, ()]  # type: ignore[index]
        prior = NormalWishart(block.centre, block.kappa, block.prior) if block.mean else block.prior
        return WishartPosterior(self, prior, total)


@dataclass(frozen=True, eq=False)
class WishartPosterior(Conditional):
    """A Wishart or a normal-Wishart."""

    solver: WishartSolver
    prior: Wishart | NormalWishart
    data: SufficientStats

    @property
    def joint(self) -> Wishart | NormalWishart:
        """The posterior."""
        return wishart.update(self.prior, self.data.statistic)  # type: ignore[type-var]

    def log_evidence(self) -> Array:
        return wishart.log_evidence(self.prior, self.data.statistic) + self.data.log_constant

    def marginal(self, name: str) -> Distribution:
        if isinstance(joint := self.joint, Wishart):
            return joint
        return joint.location() if name == self.solver.names[0] else joint.precision

    def log_density(self, values: Values) -> Array:
        return self.joint.joint_logpdf(*(values[name] for name in self.solver.names))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        drawn = self.joint.rvs(size, rng)
        return dict(zip(self.solver.names, drawn if isinstance(drawn, tuple) else [drawn], strict=True))
