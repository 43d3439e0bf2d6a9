"""How far an unbounded count must be summed, so that what is left is provably negligible."""

import numpy as np
import pymc as pm

from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of, parameters
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView, listed
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.integrators.base import Coordinate

# For these, no later ratio of successive probabilities exceeds p(n + 1) / p(n) by more than (n + 1) / n.
_GEOMETRIC_TAILS = ("poisson", "geometric", "negative_binomial")


def count_limit(factorized: FactorizedModel, coordinate: Coordinate, log_mass: float) -> float:
    """A value beyond which prior times likelihood, times the count's square, sums to less than a log mass.

    The prior's tail is bounded by a geometric series, and the likelihood by its largest possible value.
    """
    view = factorized.view
    variable = next(
        x for x in factorized.structure.nonconjugate if x.name == coordinate.name.partition("[")[0]
    )
    family = getattr(op_of(variable), "base_rv_op", op_of(variable)).name
    if family not in _GEOMETRIC_TAILS or view.parents[variable] or view.graph.size(variable) > 1:
        raise _refusal(variable, "it is not one Poisson, Geometric or NegativeBinomial with known parameters")
    allowed = log_mass - _highest_log_likelihood(view, variable)
    counts = np.unique(np.ceil(max(coordinate.lower, 1) + np.geomspace(1, 1e12, 1000)))
    prior = LogDensity(view, [variable], [variable])
    at, after = prior(counts[:, None]), prior(counts[:, None] + 1)
    with np.errstate(all="ignore"):
        ratios = np.exp(after - at) * (counts + 1) / counts
        tails = at + np.log(2 * (counts + 1) ** 2) - 3 * np.log1p(-ratios)
    if not np.any(tails < allowed):
        raise _refusal(variable, "its prior falls too slowly")
    return float(counts[np.argmax(tails < allowed)])


def _highest_log_likelihood(view: ModelView, variable: Variable) -> float:
    """A bound on the log likelihood, however the other unknowns are averaged over."""
    model, total = view.model, 0.0
    if improper := [*model.potentials, *(x for x in model.free_RVs if not view.support(x).is_normalized)]:
        raise _refusal(variable, f"nothing bounds the factor that {listed(improper)} contributes")
    for term, values in view.observed.items():
        if view.support(term).is_discrete:
            continue
        if not isinstance(op_of(term), pm.Normal.rv_type) or view.graph.sources(parameters(term)[1]):
            raise _refusal(variable, f"nothing bounds the density of {term.name!r}")
        peaks = -np.log(np.sqrt(2 * np.pi) * view.graph.value(parameters(term)[1]))
        total += np.maximum(peaks + np.zeros(values.shape), 0).sum()
    return total


def _refusal(variable: Variable, reason: str) -> NotConjugateError:
    return NotConjugateError(
        f"No exact posterior: {variable.name!r} ({distribution_name(variable)}) is a discrete unknown "
        f"without bounds, and its tail cannot be shown to be negligible, as {reason}. Bound it, as "
        "with pm.DiscreteUniform or pm.Truncated, or use bp.sample."
    )
