"""Normal groups that each have their own mean and their own variance or precision."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import normal
from bayes_ppl.conjugate.distributions import Distribution, Gamma
from bayes_ppl.conjugate.normal import Moments, NormalInverseGamma
from bayes_ppl.conjugate.row_stats import only
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.posterior.blocks.base import Conditional, Solver, Summaries, Values, sum_elements
from bayes_ppl.posterior.blocks.records import Equation, FactorValues, GroupedNormalBlock, offset_at
from bayes_ppl.posterior.statistics import Key, SufficientStats


def as_measurements(equation: Equation, at: FactorValues) -> tuple[Array, Array, Array]:
    """Each row as a measurement of its group's mean: its value, precision weight and log constant."""
    [slope] = (term.coefficient[:, 0] for term in equation.terms if term.variable)
    offset = offset_at(equation.terms, at)
    sd = equation.noise.at(at)
    log_constant = equation.log_jacobian - np.log(sd) - LOG_2PI / 2
    value, weight, log_constant, _ = np.broadcast_arrays(
        -offset / slope, (slope / sd) ** 2, log_constant, np.empty(equation.rows)
    )
    return value, weight, log_constant


class GroupedNormalSolver(Solver):
    """Summarises each group by its moments."""

    def __init__(self, block: GroupedNormalBlock) -> None:
        self.block, self.shape = block, block.variance.shape
        [self.mean] = block.shapes
        self.names = self.coupled = (self.mean, block.variance.name)
        self.width = prod(self.shape)
        self._prior, *self.samples = block.equations

    def summarise(self) -> Summaries:
        summaries: dict[Key, SufficientStats] = {}
        for equation in self.samples:
            value, weight, log_constant = as_measurements(equation, {})
            group = np.broadcast_to(np.asarray(equation.variance_index), equation.rows)
            if equation.outcome is None or equation.outcome.repeats is None:
                moments = Moments.of(value, group, self.width, weight)
            else:
                repeats = equation.outcome.weights
                count, log_constant = np.rint(np.bincount(group, repeats, self.width)), log_constant * repeats
                moments = replace(Moments.of(value, group, self.width, weight * repeats), count=count)
            summaries[equation.name, ()] = SufficientStats(equation.rows, float(log_constant.sum()), moments)
        return summaries

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "GroupedNormalPosterior":
        centre, kappa, log_constant = as_measurements(self._prior, at)
        variance = self.block.variance.at(at, (self.width,))
        total = SufficientStats(0, 0.0, Moments.of(np.zeros(0), np.zeros(0, int), self.width))
        for equation in self.samples if summaries else ():
            total += summaries[equation.name, ()]  # type: ignore[index]
        valid = self.block.variance.is_valid(at) & np.isfinite(log_constant).all(axis=-1)
        prior = NormalInverseGamma(centre, np.where(kappa > 0, kappa, np.nan), variance.alpha, variance.beta)
        return GroupedNormalPosterior(self, prior, isinstance(variance, Gamma), total, valid)


@dataclass(frozen=True, eq=False)
class GroupedNormalPosterior(Conditional):
    """A normal-inverse-gamma for each group, which lie along the last axis."""

    solver: GroupedNormalSolver
    prior: NormalInverseGamma
    is_precision: bool
    data: SufficientStats
    valid: Array

    @property
    def joint(self) -> NormalInverseGamma:
        """The posterior."""
        return normal.update(self.prior, self.data.statistic)

    def log_evidence(self) -> Array:
        return only(
            self.valid,
            normal.log_evidence(self.prior, self.data.statistic).sum(axis=-1) + self.data.log_constant,
        )

    def marginal(self, name: str) -> Distribution:
        joint = self.joint
        spread = Gamma(joint.alpha, joint.beta) if self.is_precision else joint.variance()
        flat = joint.location() if name == self.solver.mean else spread
        return flat[..., np.arange(self.solver.width).reshape(self.solver.shape)]

    def log_density(self, values: Values) -> Array:
        mean, spread = (np.ravel(values[name]) for name in self.solver.names)
        if self.is_precision:
            return sum_elements(self.joint.joint_logpdf(mean, 1 / spread) - 2 * np.log(spread), 1)
        return sum_elements(self.joint.joint_logpdf(mean, spread), 1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        mean, variance = self.joint.rvs(size, rng)
        drawn = mean, 1 / variance if self.is_precision else variance
        return {
            n: x.reshape(x.shape[:-1] + self.solver.shape)
            for n, x in zip(self.solver.names, drawn, strict=True)
        }
