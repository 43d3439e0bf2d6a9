"""The table of conjugate pairs: which PyMC prior goes with which likelihood, through which parameter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pymc.distributions.continuous import WeibullBetaRV
from pytensor.tensor.random import basic as rv

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import beta, dirichlet, gamma, pareto
from bayes_ppl.conjugate.distributions import Beta, Dirichlet, Distribution, Gamma, InverseGamma, Pareto
from bayes_ppl.conjugate.row_stats import RowStats
from bayes_ppl.posterior.blocks.records import Family

BETA = Family(beta, beta.Trials, (np.add, np.add), link="probability")
DIRICHLET = Family(dirichlet, np.asarray, (np.add,), link="simplex")
GAMMA = Family(gamma, gamma.Events, (np.add, np.add), link="multiple")
PARETO = Family(pareto, pareto.Extent, (np.add, np.maximum), link="multiple")


@dataclass(frozen=True)
class PriorRule:
    """How to read a prior. Its parameters come in PyTensor's order, in which a Gamma has a scale."""

    family: Family
    distribution: Callable[..., Distribution]
    #: -1 if the family's θ is the reciprocal of the variable.
    orientation: int = 1
    #: The only parameters for which the prior is of this family, if it is not for all.
    only: tuple[float, ...] | None = None


@dataclass(frozen=True)
class LikelihoodRule:
    """How to read a likelihood whose parameter at ``position`` is ``c θ^power``; the others are known."""

    family: Family
    position: int
    tally: Callable[..., RowStats]
    power: float | Callable[[Array], Array] = 1
    #: The only values that the known parameters may have, if they may not have all.
    only: tuple[float, ...] | None = None


PRIORS = {
    rv.BetaRV: PriorRule(BETA, Beta),
    rv.UniformRV: PriorRule(BETA, lambda _, upper: Beta(upper, upper), only=(0, 1)),
    rv.DirichletRV: PriorRule(DIRICHLET, Dirichlet),
    rv.GammaRV: PriorRule(GAMMA, lambda alpha, scale: Gamma(alpha, 1 / scale)),
    rv.ExponentialRV: PriorRule(GAMMA, lambda scale: Gamma(1, 1 / scale)),
    rv.InvGammaRV: PriorRule(GAMMA, InverseGamma, orientation=-1),
    rv.ParetoRV: PriorRule(PARETO, Pareto),
}

LIKELIHOODS = {
    rv.BernoulliRV: LikelihoodRule(BETA, 0, beta.bernoulli),
    rv.BinomialRV: LikelihoodRule(BETA, 1, beta.binomial),
    rv.GeometricRV: LikelihoodRule(BETA, 0, beta.geometric),
    rv.NegBinomialRV: LikelihoodRule(BETA, 1, beta.negative_binomial),
    rv.CategoricalRV: LikelihoodRule(DIRICHLET, 0, dirichlet.categorical),
    rv.MultinomialRV: LikelihoodRule(DIRICHLET, 1, dirichlet.multinomial),
    rv.PoissonRV: LikelihoodRule(GAMMA, 0, gamma.poisson),
    rv.ExponentialRV: LikelihoodRule(GAMMA, 0, gamma.exponential, power=-1),
    rv.GammaRV: LikelihoodRule(GAMMA, 1, gamma.gamma, power=-1),
    rv.InvGammaRV: LikelihoodRule(GAMMA, 1, gamma.inverse_gamma),
    rv.NormalRV: LikelihoodRule(GAMMA, 1, gamma.normal, power=-0.5),
    rv.HalfNormalRV: LikelihoodRule(GAMMA, 1, gamma.half_normal, power=-0.5),
    rv.LogNormalRV: LikelihoodRule(GAMMA, 1, gamma.log_normal, power=-0.5),
    rv.LaplaceRV: LikelihoodRule(GAMMA, 1, gamma.laplace, power=-1),
    rv.ParetoRV: LikelihoodRule(GAMMA, 0, gamma.pareto),
    WeibullBetaRV: LikelihoodRule(GAMMA, 1, gamma.weibull, power=lambda alpha: -1 / alpha),
    rv.UniformRV: LikelihoodRule(PARETO, 1, pareto.uniform, only=(0,)),
}
