"""Vectorised distributions with PyMC's parameter names."""

from bayes_ppl.conjugate.distributions.base import Distribution
from bayes_ppl.conjugate.distributions.bounded import Beta, Dirichlet
from bayes_ppl.conjugate.distributions.discrete import Discrete
from bayes_ppl.conjugate.distributions.elementwise import Elementwise
from bayes_ppl.conjugate.distributions.positive import Gamma, InverseGamma, Pareto
from bayes_ppl.conjugate.distributions.real import Normal, StudentT
from bayes_ppl.conjugate.distributions.wishart import Wishart

__all__ = [
    "Beta",
    "Dirichlet",
    "Discrete",
    "Distribution",
    "Elementwise",
    "Gamma",
    "InverseGamma",
    "Normal",
    "Pareto",
    "StudentT",
    "Wishart",
]
