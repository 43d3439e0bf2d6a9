"""The table of conjugate pairs: which PyMC prior goes with which likelihood, through which parameter."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from math import prod
from types import ModuleType
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import beta, dirichlet, gamma, pareto
from bayes_ppl.conjugate.distributions import Beta, Dirichlet, Distribution, Gamma, InverseGamma, Pareto
from bayes_ppl.conjugate.row_stats import RowStats
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable, op_of, parameters
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.model.view import ModelView, Obstacle, Rows, listed
from bayes_ppl.posterior.blocks.base import FactorValues, Monomial


@dataclass(frozen=True)
class ConjugateFamily:
    """A conjugate prior whose elements are updated one by one."""

    #: Has ``update(prior, statistics)`` and ``log_evidence(prior, statistics)``.
    formulas: ModuleType
    #: Builds the statistics from their fields.
    statistics: Callable[..., Any]
    #: How each field combines over rows.
    reducers: tuple[np.ufunc, ...]
    #: What a likelihood's parameter may be: θ or 1 - θ, a whole simplex, or a multiple of a power of θ.
    link: str


BETA = ConjugateFamily(beta, beta.Trials, (np.add, np.add), link="probability")
DIRICHLET = ConjugateFamily(dirichlet, np.asarray, (np.add,), link="simplex")
GAMMA = ConjugateFamily(gamma, gamma.Events, (np.add, np.add), link="multiple")
PARETO = ConjugateFamily(pareto, pareto.Extent, (np.add, np.maximum), link="multiple")


@dataclass(frozen=True)
class PriorRule:
    """How to read a prior. Its parameters come in PyTensor's order, in which a Gamma has a scale."""

    family: ConjugateFamily
    distribution: Callable[..., Distribution]
    #: -1 if the family's θ is the reciprocal of the variable.
    orientation: int = 1
    #: The only parameters for which the prior is of this family, if it is not for all.
    only: tuple[float, ...] | None = None


@dataclass(frozen=True)
class LikelihoodRule:
    """How to read a likelihood whose parameter at ``position`` is ``c θ^power``; the others are known."""

    family: ConjugateFamily
    position: int
    tally: Callable[..., RowStats]
    power: float | Callable[[Array], Array] = 1
    #: The only values that the known parameters may have, if they may not have all.
    only: tuple[float, ...] | None = None


PRIORS = {
    pm.Beta.rv_type: PriorRule(BETA, Beta),
    pm.Uniform.rv_type: PriorRule(BETA, lambda _, upper: Beta(upper, upper), only=(0, 1)),
    pm.Dirichlet.rv_type: PriorRule(DIRICHLET, Dirichlet),
    pm.Gamma.rv_type: PriorRule(GAMMA, lambda alpha, scale: Gamma(alpha, 1 / scale)),
    pm.Exponential.rv_type: PriorRule(GAMMA, lambda scale: Gamma(1, 1 / scale)),
    pm.InverseGamma.rv_type: PriorRule(GAMMA, InverseGamma, orientation=-1),
    pm.Pareto.rv_type: PriorRule(PARETO, Pareto),
}

LIKELIHOODS = {
    pm.Bernoulli.rv_type: LikelihoodRule(BETA, 0, beta.bernoulli),
    pm.Binomial.rv_type: LikelihoodRule(BETA, 1, beta.binomial),
    pm.Geometric.rv_type: LikelihoodRule(BETA, 0, beta.geometric),
    pm.NegativeBinomial.rv_type: LikelihoodRule(BETA, 1, beta.negative_binomial),
    pm.Categorical.rv_type: LikelihoodRule(DIRICHLET, 0, dirichlet.categorical),
    pm.Multinomial.rv_type: LikelihoodRule(DIRICHLET, 1, dirichlet.multinomial),
    pm.Poisson.rv_type: LikelihoodRule(GAMMA, 0, gamma.poisson),
    pm.Exponential.rv_type: LikelihoodRule(GAMMA, 0, gamma.exponential, power=-1),
    pm.Gamma.rv_type: LikelihoodRule(GAMMA, 1, gamma.gamma, power=-1),
    pm.InverseGamma.rv_type: LikelihoodRule(GAMMA, 1, gamma.inverse_gamma),
    pm.Normal.rv_type: LikelihoodRule(GAMMA, 1, gamma.normal, power=-0.5),
    pm.HalfNormal.rv_type: LikelihoodRule(GAMMA, 1, gamma.half_normal, power=-0.5),
    pm.LogNormal.rv_type: LikelihoodRule(GAMMA, 1, gamma.log_normal, power=-0.5),
    pm.Laplace.rv_type: LikelihoodRule(GAMMA, 1, gamma.laplace, power=-1),
    pm.Pareto.rv_type: LikelihoodRule(GAMMA, 0, gamma.pareto),
    pm.Weibull.rv_type: LikelihoodRule(GAMMA, 1, gamma.weibull, power=lambda alpha: -1 / alpha),
    pm.Uniform.rv_type: LikelihoodRule(PARETO, 1, pareto.uniform, only=(0,)),
}


@dataclass(frozen=True, eq=False)
class Prior:
    """A variable whose prior is of a conjugate family."""

    name: str
    shape: tuple[int, ...]
    family: ConjugateFamily
    distribution: Callable[..., Distribution]
    parameters: tuple[Monomial, ...]

    @property
    def factors(self) -> tuple[Power, ...]:
        """The nonconjugate expressions on which the parameters depend."""
        return tuple(factor for parameter in self.parameters for factor in parameter.factors)

    def at(self, at: FactorValues, shape: tuple[int, ...] | None = None) -> Any:
        """The distribution, perhaps in another ``shape``, behind an axis of nodes if it depends on them."""
        shape = self.shape if shape is None else shape
        values = [
            _positive_or_nan(given.at(at)) if given.factors else given.at(at) for given in self.parameters
        ]
        *values, _ = np.broadcast_arrays(*values, np.empty(prod(shape)))
        return self.distribution(*(value.reshape(value.shape[:-1] + shape) for value in values))

    def compact_at(self, at: FactorValues) -> Any:
        """The distribution with axes of length one if all elements have the same, which saves work."""
        rows = (
            len(x)
            for given in self.parameters
            for x in (given.coefficient, *(f.index for f in given.factors))
        )
        return self.at(
            at, (1,) * len(self.shape) if max(rows) == 1 and self.family.link != "simplex" else None
        )

    def is_valid(self, at: FactorValues) -> Array:
        """Whether the parameters are positive, by node."""
        valid = [np.all(given.at(at) > 0, axis=-1) for given in self.parameters if given.factors]
        return np.all(valid, axis=0)


def _positive_or_nan(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)


def read_prior(view: ModelView, variable: Variable, conjugate: Collection[Variable]) -> Prior:
    """A prior from the table, whose parameters depend on the nonconjugate variables at most."""
    if parents := [parent for parent in view.parents[variable] if parent in conjugate]:
        raise Obstacle(f"the prior of '{variable.name}' depends on {listed(parents)}", parents)
    rule, shape = PRIORS[type(op_of(variable))], view.graph.shape(variable)
    given = tuple(read_monomial(view, parameter, Rows(shape, None)) for parameter in parameters(variable))
    if not rule.only and not all(np.all(np.isfinite(g.coefficient) & (g.coefficient > 0)) for g in given):
        raise InputError(f"The parameters of the prior of '{variable.name}' must be positive and finite.")
    return Prior(variable.name, shape, rule.family, rule.distribution, given)


def read_monomial(view: ModelView, expression: Variable, rows: Rows) -> Monomial:
    """An expression of the nonconjugate variables and the data, by row."""
    known = not view.graph.sources(expression)
    [term] = rows.of(view.forms.read(expression) if known else view.forms.whole(expression)).terms
    return Monomial(
        term.coefficient[:, 0], tuple(replace(power, index=power.index[:, 0]) for power in term.powers)
    )
