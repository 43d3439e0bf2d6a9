"""Normal groups that each have their own mean and their own variance or precision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import normal
from bayes_ppl.conjugate.distributions import Distribution, Gamma
from bayes_ppl.conjugate.normal import Moments, NormalInverseGamma
from bayes_ppl.conjugate.special import LOG_2PI, only
from bayes_ppl.graph.nodes import Variable, op_of
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.base import (
    LEAST_SHARE,
    Block,
    Conditional,
    FactorValues,
    Pointwise,
    Summaries,
    Values,
    sum_elements,
)
from bayes_ppl.posterior.blocks.equations import (
    Equation,
    has_normal_prior,
    layouts_of,
    offset_at,
    read_equations,
)
from bayes_ppl.posterior.blocks.families import Prior
from bayes_ppl.posterior.blocks.gaussians import zero_sum_axes
from bayes_ppl.posterior.statistics import Key, SufficientStats


def _as_measurements(equation: Equation, at: FactorValues) -> tuple[Array, Array, Array]:
    """Each row as a measurement of its group's mean: its value, precision weight and log constant."""
    [slope] = (term.coefficient[:, 0] for term in equation.terms if term.variable)
    offset = offset_at(equation.terms, at)
    sd = equation.noise.at(at)
    log_constant = equation.log_jacobian - np.log(sd) - LOG_2PI / 2
    value, weight, log_constant, _ = np.broadcast_arrays(
        -offset / slope, (slope / sd) ** 2, log_constant, np.empty(equation.rows)
    )
    return value, weight, log_constant


class GroupedNormalBlock(Block):
    """One mean and one variance for each group: every row holds the same element of both."""

    stored_records: ClassVar = {"Moments": Moments}

    def __init__(self, mean: str, variance: Prior, equations: Sequence[Equation]) -> None:
        self.mean, self.variance, self.shape = mean, variance, variance.shape
        self._prior, *self.likelihoods = equations
        self.names = self.coupled = (mean, variance.name)
        self.factors = self._prior.factors + variance.factors
        self.width = prod(self.shape)

    @staticmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        return type(op_of(variable)) is pm.Normal.rv_type

    @classmethod
    def claims(cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> bool:
        variances = [variable for variable in group if not has_normal_prior(view, variable)]
        return 0 < len(variances) < len(group) and view.graph.size(variances[0]) != 1

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        equations, variance = read_equations(view, group, children)
        assert variance is not None
        means = [variable for variable in group if has_normal_prior(view, variable)]
        if (
            [view.graph.shape(mean) for mean in means] != [variance.shape]
            or len(equations) != 1 + len(children)
            or zero_sum_axes(means[0])
            or not all(map(_is_by_group, equations))
        ):
            reason = f"the variances '{variance.name}' are conjugate only with one mean for each"
            raise Obstacle(reason, [view.model[variance.name], *means])
        return [cls(means[0].name, variance, equations)]

    def layouts(self) -> dict[str, str]:
        return layouts_of(self.names, self.likelihoods)

    def summarise(self) -> Summaries:
        summaries: dict[Key, SufficientStats] = {}
        for equation in self.likelihoods:
            value, weight, log_constant = _as_measurements(equation, {})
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
        centre, kappa, log_constant = _as_measurements(self._prior, at)
        variance = self.variance.at(at, (self.width,))
        total = SufficientStats(0, 0.0, Moments.of(np.zeros(0), np.zeros(0, int), self.width))
        for equation in self.likelihoods if summaries else ():
            total += summaries[equation.name, ()]  # type: ignore[index]
        valid = self.variance.is_valid(at) & np.isfinite(log_constant).all(axis=-1)
        prior = NormalInverseGamma(centre, np.where(kappa > 0, kappa, np.nan), variance.alpha, variance.beta)
        return GroupedNormalPosterior(self, prior, isinstance(variance, Gamma), total, valid)


@dataclass(frozen=True, eq=False)
class GroupedNormalPosterior(Conditional):
    """A normal-inverse-gamma for each group, which lie along the last axis."""

    block: GroupedNormalBlock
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
        flat = joint.location() if name == self.block.mean else spread
        return flat[..., np.arange(self.block.width).reshape(self.block.shape)]

    def log_density(self, values: Values) -> Array:
        mean, spread = (np.ravel(values[name]) for name in self.block.names)
        if self.is_precision:
            return sum_elements(self.joint.joint_logpdf(mean, 1 / spread) - 2 * np.log(spread), 1)
        return sum_elements(self.joint.joint_logpdf(mean, spread), 1)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        mean, variance = self.joint.rvs(size, rng)
        drawn = mean, 1 / variance if self.is_precision else variance
        return {
            n: x.reshape(x.shape[:-1] + self.block.shape)
            for n, x in zip(self.block.names, drawn, strict=True)
        }

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        for equation in self.block.likelihoods:
            if equation.outcome and equation.name == name:
                value, weight, constant = _as_measurements(equation, {})
                group = np.broadcast_to(np.asarray(equation.variance_index), equation.rows)
                row, prior = Moments(np.ones(()), weight, value, np.zeros(())), self.prior
                before = NormalInverseGamma(
                    *(x[..., group] for x in (prior.mu, prior.kappa, prior.alpha, prior.beta))
                )
                everything = self.data.statistic[group]
                without, within = normal.update(before, everything - row), normal.update(before, everything)
                left_out = np.where(
                    without.beta > LEAST_SHARE * within.beta, normal.log_evidence(without, row), np.nan
                )
                yield Pointwise(
                    equation.outcome, constant + left_out, constant + normal.log_evidence(within, row)
                )


def _is_by_group(equation: Equation) -> bool:
    """Whether each row holds the mean whose variance it has. Only the prior may vary by node."""
    means = [term for term in equation.terms if term.variable]
    return (
        len(means) == 1
        and means[0].index.shape[1] == 1
        and not means[0].sums
        and bool(np.all(means[0].index[:, 0] == equation.variance_index) and np.all(means[0].coefficient))
        and not (equation.factors if equation.outcome else means[0].factors)
    )
