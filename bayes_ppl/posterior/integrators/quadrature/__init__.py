"""Numerical integration over one to three scalars, and the marginals that follow from it."""

from bayes_ppl.posterior.integrators.quadrature.integral import Integral, integrate
from bayes_ppl.posterior.integrators.quadrature.marginal import stack
from bayes_ppl.posterior.integrators.quadrature.mixture import Mixture

__all__ = ["Integral", "Mixture", "integrate", "stack"]
