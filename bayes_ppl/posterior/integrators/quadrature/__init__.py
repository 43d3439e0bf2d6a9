"""Numerical integration over one to three scalars, and the marginals that follow from it."""

from bayes_ppl.posterior.integrators.quadrature.integral import (
    MOST_SCALARS,
    LatticeIntegral,
    integrate,
    require_lattice,
)

__all__ = ["MOST_SCALARS", "LatticeIntegral", "integrate", "require_lattice"]
